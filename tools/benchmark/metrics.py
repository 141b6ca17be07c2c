"""Times BLEU and Self-BLEU beside the C++ package fast-bleu, and at ten times the texts.

    pip install fast-bleu  # Needs a C++ compiler.
    python -m tools.benchmark.metrics --samples_file=mle.txt --reference_file=test.txt

fast-bleu receives tokenized texts, while our time includes tokenization.
"""

import dataclasses
import importlib
import importlib.util
import timeit
import tracemalloc
from collections.abc import Sequence

import numpy as np

from textgan_tf import metrics
from textgan_tf.base.errors import UserError
from textgan_tf.base.settings import Settings, setting
from textgan_tf.cli.command import run_command
from textgan_tf.data.readers import read_texts

SCALE_FACTOR = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class MetricsBenchmarkSettings(Settings):
    samples_file: str | None = setting(None, "File of generated texts. Required.")
    reference_file: str | None = setting(None, "File of reference texts. Required.")
    repeats: int = setting(3, "Number of timings, of which the fastest is reported.", minimum=1)


def compute_bleu(samples: Sequence[str], references: Sequence[str]) -> list[float]:
    scores = metrics.bleu(samples, references), metrics.self_bleu(samples, group_size=None)
    return [score for by_order in scores for score in by_order.values()]


def compute_fast_bleu(samples: list[list[str]], references: list[list[str]]) -> list[float]:
    fast_bleu = importlib.import_module("fast_bleu")
    weights = {order: (1 / order,) * order for order in metrics.ORDERS}
    scores = (
        fast_bleu.BLEU(references, weights).get_score(samples),
        fast_bleu.SelfBLEU(samples, weights).get_score(),
    )
    return [float(np.mean(by_order[order])) for by_order in scores for order in weights]


def enlarge_corpus(texts: Sequence[str]) -> list[str]:
    """Shuffles the words of each added copy, since exact repeats would add no n-grams."""
    rng = np.random.default_rng(0)
    copies = [" ".join(rng.permutation(text.split())) for text in list(texts) * (SCALE_FACTOR - 1)]
    return [*texts, *copies]


def measure_time_and_memory(
    samples: Sequence[str], references: Sequence[str], repeats: int
) -> tuple[float, float]:
    """Returns seconds and peak megabytes, measured separately because tracemalloc is slow."""
    seconds = min(
        timeit.repeat(lambda: compute_bleu(samples, references), number=1, repeat=repeats)
    )
    tracemalloc.start()
    compute_bleu(samples, references)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(f"ours, {len(samples):,} x {len(references):,}: {seconds:.3f} s, {peak / 1e6:.0f} MB")
    return seconds, peak / 1e6


def benchmark_metrics(settings: MetricsBenchmarkSettings) -> None:
    if not (settings.samples_file and settings.reference_file):
        raise UserError("--samples_file and --reference_file are required: give both.")
    samples = read_texts([settings.samples_file]).texts
    references = read_texts([settings.reference_file]).texts

    seconds, memory = measure_time_and_memory(samples, references, settings.repeats)
    enlarged_seconds, enlarged_memory = measure_time_and_memory(
        enlarge_corpus(samples), enlarge_corpus(references), settings.repeats
    )
    print(
        f"{SCALE_FACTOR}x the texts: {enlarged_seconds / seconds:.1f}x the time, "
        f"{enlarged_memory / memory:.1f}x the memory"
    )

    if importlib.util.find_spec("fast_bleu") is None:
        raise UserError("The comparison needs fast-bleu: pip install fast-bleu.")
    tokens, scores = (metrics.tokenize(samples), metrics.tokenize(references)), []
    timings = timeit.repeat(
        lambda: scores.append(compute_fast_bleu(*tokens)), number=1, repeat=settings.repeats
    )
    difference = np.abs(np.subtract(scores[0], compute_bleu(samples, references))).max()
    print(f"fast-bleu: {min(timings):.3f} s, which is {min(timings) / seconds:.0f}x ours")
    print(f"largest difference between the eight scores: {difference:.1e}")


if __name__ == "__main__":
    run_command(benchmark_metrics, MetricsBenchmarkSettings, doc=__doc__)
