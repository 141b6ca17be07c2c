"""Finds the training text that a sample most resembles, to show near-copies."""

from collections.abc import Sequence

import numpy as np

from textgan_tf.metrics.checks import require_texts
from textgan_tf.metrics.ngrams import count_shared_ngrams
from textgan_tf.metrics.tokens import tokenize


def nearest_texts(
    samples: Sequence[str], train_texts: Sequence[str], *, tokenizer: str = "words"
) -> list[tuple[str, float]]:
    """Returns each sample's nearest training text, and their Dice similarity over 1- to 3-grams.

    Each sample is compared with every training text, so pass only a few samples.
    """
    require_texts(samples=samples, train_texts=train_texts)
    corpora = tokenize(samples, tokenizer), tokenize(train_texts, tokenizer)
    tables = list(count_shared_ngrams(*corpora, max_order=3))
    sizes = sum(
        np.bincount(train_counts.text_indices, train_counts.occurrences, len(train_texts))
        for _, train_counts in tables
    )
    nearest = []
    for index in range(len(samples)):
        shared, size = np.zeros(len(train_texts)), 0
        for sample_counts, train_counts in tables:
            sample_totals = sample_counts.select_rows(
                sample_counts.text_indices == index
            ).compute_totals()
            size += sample_totals.sum()
            matches = np.minimum(train_counts.occurrences, sample_totals[train_counts.ngram_ids])
            shared += np.bincount(train_counts.text_indices, matches, len(train_texts))
        similarity = 2 * shared / np.maximum(sizes + size, 1)
        nearest.append((train_texts[int(similarity.argmax())], float(similarity.max())))
    return nearest
