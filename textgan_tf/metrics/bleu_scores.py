"""BLEU as RelGAN and Texygen define it: NLTK's `sentence_bleu` with smoothing method 1.

Every reference is a reference for every sample, so the references reduce to their lengths and the
maximum count of each n-gram in any one of them.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from textgan_tf.base.errors import UserError
from textgan_tf.metrics.checks import require_texts
from textgan_tf.metrics.ngrams import (
    MAX_ORDER,
    ORDERS,
    NgramCounts,
    Tokenized,
    count_ngrams,
    count_shared_ngrams,
    get_lengths,
)
from textgan_tf.metrics.tokens import tokenize

SELF_BLEU_TEXTS = 1_000
_SMOOTHING = 0.1  # Method 1 replaces a match count of 0 with this.


def sentence_bleu(
    samples: Sequence[str],
    references: Sequence[str],
    *,
    tokenizer: str = "words",
    smoothed: bool = True,
) -> np.ndarray:
    """Returns BLEU-2..5 of each sample against all the references, as [samples, 4].

    If not `smoothed`, a sample with no matching n-gram has a BLEU-n of 0.
    """
    require_texts(samples=samples, references=references)
    sample_tokens, reference_tokens = tokenize(samples, tokenizer), tokenize(references, tokenizer)
    lengths = get_lengths(sample_tokens)
    counts_and_limits = (
        (sample_counts, reference_counts.compute_maxima())
        for sample_counts, reference_counts in count_shared_ngrams(sample_tokens, reference_tokens)
    )
    closest_lengths = _find_closest_lengths(lengths, get_lengths(reference_tokens))
    return _compute_scores(counts_and_limits, lengths, closest_lengths, smoothed)


def bleu(
    samples: Sequence[str], references: Sequence[str], *, tokenizer: str = "words"
) -> dict[int, float]:
    """Returns the mean of `sentence_bleu` for each order, a measure of quality.

    >>> bleu(["a red bus"], ["a red car", "the red bus"])[2]
    1.0
    """
    return average_by_order(sentence_bleu(samples, references, tokenizer=tokenizer))


def backward_bleu(
    samples: Sequence[str], references: Sequence[str], *, tokenizer: str = "words"
) -> dict[int, float]:
    """Returns the BLEU of the references against the samples, a measure of coverage."""
    require_texts(samples=samples, references=references)
    return bleu(references, samples, tokenizer=tokenizer)


def sentence_self_bleu(
    samples: Sequence[str],
    *,
    tokenizer: str = "words",
    group_size: int | None = SELF_BLEU_TEXTS,
    smoothed: bool = True,
) -> np.ndarray:
    """Returns BLEU-2..5 of each sample against the rest of its group, as [groups, size, 4].

    Groups are disjoint and drawn with a fixed seed, since a file may be sorted. Samples that do
    not fill a last group are skipped. With too few for one group, or a `group_size` of None,
    all the samples are one group, in their own order.
    """
    require_texts(2, samples=samples)
    if group_size is not None and group_size < 2:
        raise UserError(f"group_size must be at least 2, or None for all, not {group_size}.")
    texts = tokenize(samples, tokenizer)
    if group_size is None or group_size >= len(texts):
        return _score_group(texts, smoothed)[np.newaxis]
    shuffled = np.random.default_rng(0).permutation(len(texts))
    groups = shuffled[: len(texts) - len(texts) % group_size].reshape(-1, group_size)
    return np.stack([_score_group([texts[i] for i in group], smoothed) for group in groups])


def self_bleu(
    samples: Sequence[str], *, tokenizer: str = "words", group_size: int | None = SELF_BLEU_TEXTS
) -> dict[int, float]:
    """Returns the mean of `sentence_self_bleu` for each order. Lower is more diverse.

    It grows with the number of texts, so compare only figures at the same `group_size`:
    1,000 by default, 32 for TILGAN's protocol, None for all the samples at once.
    """
    return average_by_order(sentence_self_bleu(samples, tokenizer=tokenizer, group_size=group_size))


def average_by_order(scores: np.ndarray) -> dict[int, float]:
    return dict(zip(ORDERS, scores.reshape(-1, len(ORDERS)).mean(axis=0).tolist(), strict=True))


def _score_group(texts: Tokenized, smoothed: bool) -> np.ndarray:
    lengths = get_lengths(texts)
    # Only the text that holds an n-gram most often can exceed all others, and its limit is the
    # second-largest count. No other text exceeds that either, so one limit serves them all.
    counts_and_limits = ((counts, _find_second_maxima(counts)) for counts in count_ngrams(texts))
    closest_lengths = _find_closest_lengths(lengths, lengths, skip_own=True)
    return _compute_scores(counts_and_limits, lengths, closest_lengths, smoothed)


def _find_second_maxima(counts: NgramCounts) -> np.ndarray:
    maxima = counts.compute_maxima()
    is_largest = counts.occurrences == maxima[counts.ngram_ids]
    tied = np.bincount(counts.ngram_ids[is_largest], minlength=counts.ngram_count) > 1
    return np.where(tied, maxima, counts.select_rows(~is_largest).compute_maxima())


def _find_closest_lengths(
    lengths: np.ndarray, candidates: np.ndarray, skip_own: bool = False
) -> np.ndarray:
    """Returns the nearest of `candidates` to each length, and the shorter one in a tie."""
    sorted_lengths = np.concatenate([[-np.inf], np.sort(candidates), [np.inf]])
    indices = np.searchsorted(sorted_lengths, lengths)
    shorter, longer = sorted_lengths[indices - 1], sorted_lengths[indices + skip_own]
    return np.where(lengths - shorter <= longer - lengths, shorter, longer)


def _compute_scores(
    counts_and_limits: Iterable[tuple[NgramCounts, np.ndarray]],
    lengths: np.ndarray,
    closest_lengths: np.ndarray,
    smoothed: bool,
) -> np.ndarray:
    """Returns BLEU-2..5 from each order's counts and the clipping limit of each n-gram."""
    matches = np.column_stack(
        [
            np.bincount(
                counts.text_indices,
                np.minimum(counts.occurrences, limit[counts.ngram_ids]),
                len(lengths),
            )
            for counts, limit in counts_and_limits
        ]
    )  # [texts, 5]
    orders = np.arange(1, MAX_ORDER + 1)
    ngram_totals = np.maximum(lengths[:, np.newaxis] - orders + 1, 1)
    precisions = np.maximum(matches, _SMOOTHING) / ngram_totals
    geometric_means = np.exp(np.log(precisions).cumsum(axis=1) / orders)
    brevity_penalty = np.exp(np.minimum(1 - closest_lengths / np.maximum(lengths, 1), 0))
    matched = matches[:, :1] if smoothed else matches[:, 1:]  # NLTK never smooths single tokens.
    return geometric_means[:, 1:] * brevity_penalty[:, np.newaxis] * (matched > 0)
