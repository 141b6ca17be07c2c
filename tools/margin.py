"""Measures what RelGAN's adversarial phase adds to temperature or top-p sampling of its baseline.

    python -m tools.margin --train_file=train.txt --reference_file=test.txt --work_dir=runs/margin

It takes the settings of relgan-train. For each seed it trains the GAN, and a control whose
generator ignores the discriminator. Repeating the command resumes. docs/margin.md has the results.
"""

import dataclasses
import io
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tabulate import tabulate

import relgan_tf
from textgan_tf import api, metrics
from textgan_tf.base.errors import UserError
from textgan_tf.base.settings import Settings, setting
from textgan_tf.cli.command import run_command
from textgan_tf.data.readers import read_file_groups
from textgan_tf.data.writers import write_file_atomically
from textgan_tf.evaluation import frontier
from textgan_tf.evaluation.frontier import Point
from textgan_tf.evaluation.inputs import EvaluationInputs
from textgan_tf.evaluation.run_protocol import EvaluatedRun

SAMPLE_COUNT = 5_000
_SHARED_DEFAULTS = ("dropout", "input_dropout", "batch_size")
SWEEPS = {"temperature": (1.2, 1.0, 0.9, 0.8, 0.7, 0.6, 0.5), "top_p": (1.0, 0.93, 0.85, 0.75, 0.6)}
SELF_BLEU_LEVELS = (0.45, 0.50, 0.55, 0.60)  # The curves are compared at these values.
_COLUMN_FORMATS = {
    "Self-BLEU-4": ".2f",
    "Baseline BLEU-4": ".3f",
    "Margin": "+.3f",
    "By seed": "s",
    "Control's margin": "+.3f",
    "Backward BLEU-4 margin": "+.3f",
    "Copied": ".1%",
    "Length ratio": ".2f",
}

Curves = dict[str, list[Point]]  # By the sampling parameter that is swept.
SeedResult = dict[str, Curves]  # By model: "GAN", "pre-trained" and "control".


@dataclasses.dataclass(frozen=True, kw_only=True)
class MarginSettings(Settings):
    reference_file: str | None = setting(None, "Held-out texts to score against.")
    work_dir: str = setting("runs/margin", "Directory for the runs, margin.json and margin.png.")
    seeds: int = setting(3, "Number of consecutive seeds, starting at --seed.", minimum=1)


def measure_margin(settings: MarginSettings, config: relgan_tf.Config) -> None:
    if not settings.reference_file:
        raise UserError("Give held-out texts with --reference_file.")
    if not config.adversarial_iterations:
        raise UserError("There is no margin to measure with --adversarial_iterations=0.")
    # With the training files, since a flag such as --text_column may apply only to those.
    paths = {"reference": [settings.reference_file], "train": list(config.train_file)}
    references = read_file_groups(paths, config)["reference"].texts
    tokenizer = metrics.choose_tokenizer(references)
    directory, results = Path(settings.work_dir), []
    for seed in range(config.seed, config.seed + settings.seeds):
        runs = _train_models(dataclasses.replace(config, seed=seed), directory)
        inputs = EvaluationInputs(
            (), references, tokenizer=tokenizer, run=runs["GAN"], sampling={"temperature": 1.0}
        )
        results.append({name: _measure_curves(inputs, run) for name, run in runs.items()})
    write_file_atomically(directory / "margin.json", json.dumps(results).encode())
    write_file_atomically(directory / "margin.png", _plot_curves(results))
    print(format_table(results))


def _train_models(config: relgan_tf.Config, directory: Path) -> dict[str, EvaluatedRun]:
    gan, control = (directory / f"{name}_{config.seed}" for name in ("gan", "control"))
    api.run_training(config, gan)
    from textgan_tf.training.losses import LOSSES  # It imports TensorFlow.

    control_loss = LOSSES[config.gan_loss]._replace(generator=_compute_zero_loss)
    gan_run = api.load(gan, "adversarial", config.precision)
    # With `init_from` these defaults would differ, and they shape the likelihood term.
    shared = {name: getattr(gan_run.config, name) for name in _SHARED_DEFAULTS}
    control_config = dataclasses.replace(config, init_from=str(gan), pretrain_epochs=0, **shared)
    api.run_training(control_config, control, gan_loss=control_loss)
    return {
        "GAN": gan_run,
        "pre-trained": api.load(gan, "pretrained", config.precision),
        "control": api.load(control, "adversarial", config.precision),
    }


def _compute_zero_loss(real: np.ndarray, fake: np.ndarray) -> np.ndarray:
    return 0 * fake


def _measure_curves(inputs: EvaluationInputs, run: EvaluatedRun) -> Curves:
    return {
        name: frontier.measure_curve(inputs, run, name, values, SAMPLE_COUNT, _measure_point)
        for name, values in SWEEPS.items()
    }


def _measure_point(inputs: EvaluationInputs, samples: Sequence[str]) -> Point:
    references = inputs.require_references()
    point = {
        **frontier.measure_point(inputs, samples),
        "backward": metrics.backward_bleu(samples, references, tokenizer=inputs.tokenizer)[4],
        "length": inputs.compute_lengths(samples).mean()
        / inputs.compute_lengths(references).mean(),
    }
    return {name: round(float(score), 4) for name, score in point.items()}


def find_best_point(self_bleu: float, *models: Curves) -> Point | None:
    """Returns the point with the highest BLEU among the curves whose range includes `self_bleu`."""
    points = []
    for curve in (curve for model in models for curve in model.values()):
        minimum, maximum = frontier.get_self_bleu_range(curve)
        if minimum <= self_bleu <= maximum:
            points.append(frontier.interpolate_curve(curve, self_bleu))
    return max(points, key=lambda point: point["bleu"], default=None)


def format_table(results: Sequence[SeedResult]) -> str:
    """Returns a Markdown table of means over seeds.

    The baseline is the better of the pre-trained model and the control.
    """
    rows = []
    for self_bleu in SELF_BLEU_LEVELS:
        scores = []
        for result in results:
            gan, control = (find_best_point(self_bleu, result[name]) for name in ("GAN", "control"))
            baseline = find_best_point(self_bleu, result["pre-trained"], result["control"])
            if gan and control and baseline:
                margins = (model["bleu"] - baseline["bleu"] for model in (gan, control))
                backward = gan["backward"] - baseline["backward"]
                scores.append([baseline["bleu"], *margins, backward, gan["copied"], gan["length"]])
        if len(scores) == len(results):
            bleu, margin, *other_means = np.mean(scores, 0)
            by_seed = ", ".join(f"{seed_scores[1]:+.3f}" for seed_scores in scores)
            values = (self_bleu, bleu, margin, by_seed, *other_means)
            rows.append(list(map(format, values, _COLUMN_FORMATS.values())))
    return tabulate(rows, list(_COLUMN_FORMATS), tablefmt="github", disable_numparse=True)


def _plot_curves(results: Sequence[SeedResult]) -> bytes:
    figure = Figure((9, 3.6), layout="constrained")
    titles = {"bleu": "BLEU-4", "backward": "Backward BLEU-4"}
    for axes, (score, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for color, model in enumerate(results[0]):
            for style, parameter in zip(("o-", "x--"), SWEEPS, strict=True):
                curves = [result[model][parameter] for result in results]
                points = [[(p["self_bleu"], p[score]) for p in curve] for curve in curves]
                line = np.mean(points, 0).T
                axes.plot(*line, f"C{color}{style}", ms=4, lw=1, label=f"{model}, {parameter}")
        axes.set(xlabel="Self-BLEU-4 (left is more diverse)", ylabel=title)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
    figure.axes[0].legend(fontsize=8)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=90, metadata={"Software": None})
    return png.getvalue()


if __name__ == "__main__":
    run_command(measure_margin, MarginSettings, relgan_tf.Config, doc=__doc__)
