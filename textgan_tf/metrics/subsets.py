"""The fixed random subset, which bounds the cost of a score on many texts."""

from collections.abc import Sequence

import numpy as np


def sample_subset_indices(size: int, count: int) -> np.ndarray:
    """Returns at most `count` distinct indices below `size`, in ascending order.

    The indices are random, because a file may be sorted, and the seed is fixed.
    """
    return np.sort(np.random.default_rng(0).permutation(size)[:count])


def sample_subset(texts: Sequence[str], count: int) -> list[str]:
    """Returns the texts at `sample_subset_indices`."""
    return [texts[index] for index in sample_subset_indices(len(texts), count)]
