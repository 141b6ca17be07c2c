"""Scores samples against the validation texts, and compares checkpoints by those scores."""

import math
from typing import NamedTuple

import numpy as np

from textgan_tf import metrics
from textgan_tf.base.errors import UserError
from textgan_tf.data.corpus import Corpus
from textgan_tf.data.oracle import oracle_nll
from textgan_tf.decoding.copy_guard import CopyGuard
from textgan_tf.decoding.filtered_sampling import sample_without_copies
from textgan_tf.decoding.sampler import Sampler, make_row_seeds
from textgan_tf.decoding.settings import SampleSettings

Scores = dict[str, float]

SAMPLE_COUNT = 1_000
_ORACLE_SAMPLE_COUNT = 300
# The quality checks, which apply regardless of the score.
_MAX_LENGTH_STANDARD_ERRORS = 3  # Of the validation texts' mean. A criterion may allow more.
_MIN_DISTINCT_RATIO = 0.85  # Relative to the distinct share of the training texts.
_MAX_COPIED_INCREASE = 0.06  # Relative to the pre-trained checkpoint.
# The relative decrease up to which a passing checkpoint replaces a baseline that fails a check.
_MAX_SCORE_DECREASE = 0.1


class Decision(NamedTuple):
    """Whether an adversarial checkpoint replaces the pre-trained one as `best`, and why."""

    is_better: bool
    reason: str


class Criterion(NamedTuple):
    """The validation score that selects adversarial checkpoints. Higher is better.

    Attributes:
        name: The score's key. `NAME_error` is the key of its standard error.
        title: The noun phrase for it in messages.
        has_quality_checks: Whether a checkpoint must also pass the quality checks.
        related_names: The keys of further scores that the final summary shows.
        max_length_deviation: The relative difference in mean length that the checks allow.
    """

    name: str
    title: str
    has_quality_checks: bool = True
    related_names: tuple[str, ...] = ()
    max_length_deviation: float = 0.12


BLEU_CRITERION = Criterion("score", "the score")


class CheckpointSelector:
    def __init__(
        self,
        sampler: Sampler,
        corpus: Corpus,
        guard: CopyGuard,
        *,
        select_by: str = "balance",
        uses_oracle: bool = False,
        criterion: Criterion = BLEU_CRITERION,
        quality_checks: bool = True,
    ) -> None:
        self._sampler, self._guard = sampler, guard
        self._select_by, self._uses_oracle = select_by, uses_oracle
        self.criterion = (
            criterion if quality_checks else criterion._replace(has_quality_checks=False)
        )
        self._references = corpus.validation_texts
        self.scoring_tokenizer = corpus.scoring_tokenizer
        lengths = self._compute_lengths(self._references)
        self._reference_length = lengths.mean()
        relative_error = lengths.std() / len(lengths) ** 0.5 / lengths.mean()
        self._max_length_deviation = max(
            criterion.max_length_deviation, _MAX_LENGTH_STANDARD_ERRORS * relative_error
        )
        rows = metrics.sample_subset_indices(len(corpus.train), SAMPLE_COUNT)
        ids = corpus.train.take(rows, corpus.shape.positions).ids
        self._training_distinct_share = len(np.unique(ids, axis=0)) / len(ids)

    @property
    def protocol(self) -> str:
        return f"{len(self._references):,} validation texts, scored in {self.scoring_tokenizer}"

    def sample_texts(self, count: int = SAMPLE_COUNT) -> list[str]:
        """Returns unfiltered samples. Fixed seeds reduce the variance between checkpoints."""
        return self._sampler.sample(make_row_seeds(0, 0, count), SampleSettings())[0]

    def sample_without_copies(self, count: int) -> list[str]:
        """Returns the texts of `Run.sample`, or none if the model generates only copies."""
        seeds, find_copies = make_row_seeds(0, 0, count), self._guard.find_copies
        try:
            return sample_without_copies(self._sampler, find_copies, seeds, SampleSettings())[0]
        except UserError:
            return []

    def remove_copies(self, texts: list[str]) -> list[str]:
        is_copy = self._guard.find_copies(texts)
        return [text for text, is_removed in zip(texts, is_copy, strict=True) if not is_removed]

    def score_samples(self, samples: list[str]) -> Scores:
        """Returns `score`, its standard error, and the values that the quality checks use.

        `score` is the harmonic mean of BLEU, which measures quality, and backward BLEU, which
        measures diversity. Each is averaged over orders 2 to 5.
        """
        tokenizer = self.scoring_tokenizer
        forward = metrics.sentence_bleu(samples, self._references, tokenizer=tokenizer)
        backward = metrics.sentence_bleu(self._references, samples, tokenizer=tokenizer)
        directions = [forward] if self._select_by == "bleu" else [forward, backward]
        per_text = [bleu.mean(axis=1) + 1e-9 for bleu in directions]
        score = len(directions) / sum(1 / bleu.mean() for bleu in per_text)
        errors = [bleu.std() / len(bleu) ** 0.5 / bleu.mean() ** 2 for bleu in per_text]
        scores = {
            "score": score,
            "score_error": score**2 / len(directions) * np.linalg.norm(errors),
            "bleu_2": forward[:, 0].mean(),
            "bleu_3": forward[:, 1].mean(),
            "bleu_4": forward[:, 2].mean(),
            "backward_bleu_4": backward[:, 2].mean(),
            "self_bleu_4": metrics.self_bleu(samples, tokenizer=tokenizer)[4],
            "distinct": len(set(samples)) / len(samples),
            "copied": self._guard.find_whole_copies(samples).mean(),
            "length_ratio": self._compute_lengths(samples).mean() / self._reference_length,
        }
        if self._uses_oracle:  # It is logged, but no checkpoint is selected by it.
            scores["nll_oracle"] = oracle_nll(samples[:_ORACLE_SAMPLE_COUNT])
        return {name: float(value) for name, value in scores.items()}

    def find_failed_check(self, scores: Scores, baseline: Scores) -> str | None:
        """Returns a description of the first quality check that `scores` fails, if any."""
        if not self.criterion.has_quality_checks:
            return None
        if scores["distinct"] < _MIN_DISTINCT_RATIO * self._training_distinct_share:
            return "generates too many duplicates"
        if abs(scores["length_ratio"] - 1) > self._max_length_deviation:
            return "generates texts of the wrong length"
        if scores["copied"] > baseline["copied"] + _MAX_COPIED_INCREASE:
            return "copies more training texts"
        return None

    def is_better_checkpoint(self, scores: Scores, previous: Scores, baseline: Scores) -> bool:
        """Compares two adversarial checkpoints: by the quality checks first, then by score."""
        new_rank, previous_rank = (
            (self.find_failed_check(values, baseline) is None, values[self.criterion.name])
            for values in (scores, previous)
        )
        return new_rank > previous_rank

    def compare_with_baseline(self, scores: Scores, baseline: Scores) -> Decision:
        """Compares an adversarial checkpoint with the pre-trained one.

        If both or neither pass the quality checks, the score must be higher by two standard
        errors, because the maximum of many noisy scores is biased upwards.
        """
        failure, baseline_failure = (
            self.find_failed_check(s, baseline) for s in (scores, baseline)
        )
        if failure and not baseline_failure:
            return Decision(False, f"The adversarial checkpoint {failure}")
        name, title = self.criterion.name, self.criterion.title
        if baseline_failure and not failure:
            if scores[name] > baseline[name] - _MAX_SCORE_DECREASE * abs(baseline[name]):
                return Decision(True, f"The pre-trained checkpoint {baseline_failure}")
            return Decision(False, f"The adversarial phase lowered {title}")
        if self.is_significantly_higher(scores, baseline):
            return Decision(True, f"The adversarial phase raised {title}")
        return Decision(False, f"The adversarial phase did not raise {title} significantly")

    def is_significantly_higher(self, scores: Scores, other: Scores) -> bool:
        """Whether the criterion is higher in `scores` than in `other` by two standard errors."""
        name = self.criterion.name
        error = math.hypot(scores[f"{name}_error"], other[f"{name}_error"])
        return scores[name] > other[name] + 2 * error

    def _compute_lengths(self, texts: list[str]) -> np.ndarray:
        tokenized = metrics.tokenize(texts, self.scoring_tokenizer)
        return np.array([len(tokens) for tokens in tokenized])
