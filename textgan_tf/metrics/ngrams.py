"""NgramCounts the n-grams of a whole corpus with two sorts per order, and no loop over texts."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

MAX_ORDER = 5
ORDERS = tuple(range(2, MAX_ORDER + 1))  # Those that the papers report.

Tokenized = Sequence[Sequence[str]]


class NgramCounts(NamedTuple):
    """A sparse table: n-gram `ngram_ids[i]` has `occurrences[i]` in text `text_indices[i]`."""

    text_indices: np.ndarray
    ngram_ids: np.ndarray
    occurrences: np.ndarray
    ngram_count: int  # The number of distinct n-grams, and the exclusive bound of `ngram_ids`.

    def select_rows(self, rows: np.ndarray) -> "NgramCounts":
        return NgramCounts(
            self.text_indices[rows], self.ngram_ids[rows], self.occurrences[rows], self.ngram_count
        )

    def compute_totals(self) -> np.ndarray:
        """Returns the count of each n-gram, summed over the texts."""
        return np.bincount(self.ngram_ids, self.occurrences, minlength=self.ngram_count)

    def compute_maxima(self) -> np.ndarray:
        """Returns the maximum count of each n-gram in any one text."""
        maxima = np.zeros(self.ngram_count, self.occurrences.dtype)
        np.maximum.at(maxima, self.ngram_ids, self.occurrences)
        return maxima


def get_lengths(texts: Tokenized) -> np.ndarray:
    return np.fromiter(map(len, texts), np.int64, len(texts))


def count_ngrams(texts: Tokenized, max_order: int = MAX_ORDER) -> Iterator[NgramCounts]:
    """Yields the counts of 1-grams, 2-grams and so on."""
    flat = list(itertools.chain.from_iterable(texts))
    ids = {token: index for index, token in enumerate(dict.fromkeys(flat))}
    tokens = np.fromiter(map(ids.__getitem__, flat), np.int64, len(flat))
    text_indices = np.repeat(np.arange(len(texts)), get_lengths(texts))
    continues = np.append(text_indices[1:] == text_indices[:-1], False)

    ends, ngram_ids, ngram_count = np.arange(len(tokens)), tokens, len(ids)
    for order in range(1, max_order + 1):
        if order > 1:
            # An n-gram is the pair of a numbered (n-1)-gram and a token: exact, unlike a hash.
            fits = continues[ends]
            ends = ends[fits] + 1
            pairs = ngram_ids[fits] * len(ids) + tokens[ends]
            unique_pairs, ngram_ids = np.unique(pairs, return_inverse=True)
            ngram_count = len(unique_pairs)
        cells, occurrences = np.unique(
            ngram_ids * len(texts) + text_indices[ends], return_counts=True
        )
        yield NgramCounts(cells % len(texts), cells // len(texts), occurrences, ngram_count)


def count_shared_ngrams(
    first: Tokenized, second: Tokenized, max_order: int = MAX_ORDER
) -> Iterator[tuple[NgramCounts, NgramCounts]]:
    """Like `count_ngrams` on each corpus, but an n-gram has the same id in both."""
    for counts in count_ngrams([*first, *second], max_order):
        in_first = counts.text_indices < len(first)
        rest = counts.select_rows(~in_first)
        yield (
            counts.select_rows(in_first),
            rest._replace(text_indices=rest.text_indices - len(first)),
        )
