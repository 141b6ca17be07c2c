"""Metrics that detect mode collapse and memorization."""

from collections.abc import Sequence

import numpy as np

from textgan_tf.metrics.checks import require_texts
from textgan_tf.metrics.ngrams import ORDERS, count_ngrams, count_shared_ngrams
from textgan_tf.metrics.tokens import make_copy_keys, tokenize


def ms_jaccard(
    samples: Sequence[str], references: Sequence[str], *, tokenizer: str = "words"
) -> dict[int, float]:
    """Returns the overlap of n-gram frequencies for each order (Montahaei et al., 2019).

    MS-Jaccard-n is the geometric mean, over orders up to n, of sum(min) / sum(max) of the two
    corpora's counts per text. An order that no text is long enough for is omitted.
    """
    require_texts(samples=samples, references=references)
    overlaps = []
    corpora = tokenize(samples, tokenizer), tokenize(references, tokenizer)
    for sample_counts, reference_counts in count_shared_ngrams(*corpora):
        if sample_counts.ngram_count:
            rates = (
                sample_counts.compute_totals() / len(samples),
                reference_counts.compute_totals() / len(references),
            )
            overlaps.append(np.minimum(*rates).sum() / np.maximum(*rates).sum())
    return {n: float(np.prod(overlaps[:n]) ** (1 / n)) for n in ORDERS if n <= len(overlaps)}


def distinct_ngrams(samples: Sequence[str], *, tokenizer: str = "words") -> dict[int, float]:
    """Returns distinct n-grams over all n-grams, for each order from 1 to 4 that occurs."""
    require_texts(samples=samples)
    return {
        order: counts.ngram_count / int(counts.occurrences.sum())
        for order, counts in enumerate(count_ngrams(tokenize(samples, tokenizer), 4), start=1)
        if counts.ngram_count
    }


def distinct_share(samples: Sequence[str], *, tokenizer: str = "words") -> float:
    """Returns distinct texts over all texts. Texts with equal copy keys count as one."""
    require_texts(samples=samples)
    return len(set(make_copy_keys(samples, tokenizer))) / len(samples)


def copied_share(
    samples: Sequence[str], train_texts: Sequence[str], *, tokenizer: str = "words"
) -> float:
    """Returns the share of samples whose copy key equals that of a training text."""
    require_texts(samples=samples, train_texts=train_texts)
    train_keys = set(make_copy_keys(train_texts, tokenizer))
    return sum(key in train_keys for key in make_copy_keys(samples, tokenizer)) / len(samples)


def tokens_used(samples: Sequence[str], *, tokenizer: str = "words") -> int:
    """Returns the number of distinct words or characters. A small vocabulary inflates BLEU."""
    return len({token for text in tokenize(samples, tokenizer) for token in text})
