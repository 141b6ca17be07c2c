"""Compares sources of latents for one TILGAN checkpoint's decoder, at the same Self-BLEU.

A lower temperature raises BLEU and Self-BLEU together, so BLEU alone cannot rank the sources.
"""

from collections.abc import Callable

import numpy as np

from textgan_tf import metrics
from textgan_tf.evaluation import evaluate_texts
from tilgan_tf.run import TILGANRun

_SELF_BLEU_2 = 0.61  # In groups of 32 texts. The 2021 paper has 0.616.
_SAMPLE_COUNT = 4_096
_MAX_TEMPERATURE = 3.0
_BISECTION_COUNT = 8

TextSource = Callable[[float], list[str]]  # Maps a temperature to texts, from fixed noise.


def score_latent_sources(
    run: TILGANRun, train_texts: list[str], references: list[str]
) -> dict[str, float]:
    """Returns each source's temperature and unsmoothed scores, under names that start with its own.

    The source "encoded" is the latents of training texts, scaled about their mean. At temperature
    1 it is the distribution that the generator is trained to match.
    """
    rng, gaussian = np.random.default_rng(0), run.model.gaussian
    generator_noise, gaussian_noise = (
        rng.standard_normal((_SAMPLE_COUNT, size), np.float32)
        for size in (run.config.noise_size, gaussian.noise_dim)
    )
    encoded = run.encode(rng.choice(np.array(train_texts, object), _SAMPLE_COUNT))
    mean = encoded.mean(0)
    latent_sources = {
        "generator": lambda temperature: run.generator(temperature * generator_noise),
        "gaussian": lambda temperature: gaussian(temperature * gaussian_noise),
        "encoded": lambda temperature: mean + temperature * (encoded - mean),
    }
    scores = {}
    for name, make_latents in latent_sources.items():

        def decode(temperature: float, make_latents: Callable = make_latents) -> list[str]:
            latents = np.reshape(make_latents(temperature), encoded.shape)
            return run.decode(latents, allow_copies=True)

        temperature = find_temperature(decode)
        report = evaluate_texts(decode(temperature), references, metrics="unsmoothed")
        scores[f"{name}_temperature"] = temperature
        scores |= {f"{name}_{key}": report[key] for key in report if key.startswith("unsmoothed")}
    return scores


def find_temperature(make_texts: TextSource) -> float:
    """Returns the temperature at which Self-BLEU-2 falls to its target, or else the maximum."""
    low, high = 0.0, _MAX_TEMPERATURE
    for _ in range(_BISECTION_COUNT):
        middle = (low + high) / 2
        self_bleu = metrics.sentence_self_bleu(make_texts(middle), group_size=32, smoothed=False)
        low, high = (middle, high) if self_bleu[..., 0].mean() > _SELF_BLEU_2 else (low, middle)
    return high
