"""Texts as token ids: the form in which every model sees them."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

END = 0  # Ends a text and pads it. It is also a decoder's first input.
UNKNOWN = 1  # Any token outside the vocabulary.
FIRST_TOKEN = 2  # The id of the vocabulary's first string.


@dataclasses.dataclass(frozen=True)
class TextShape:
    """The dimensions of a corpus that determine a network's shapes."""

    num_ids: int  # The vocabulary's size plus FIRST_TOKEN.
    max_length: int  # In tokens, without END.
    min_length: int = 1
    num_labels: int = 0

    @property
    def positions(self) -> int:
        """The width of a batch: the longest text and its END."""
        return self.max_length + 1


class Batch(NamedTuple):
    """Arrays or tensors of int32."""

    ids: Any  # [B, positions], padded with END
    lengths: Any  # [B], without END
    labels: Any  # [B], all 0 when there are no labels


@dataclasses.dataclass(frozen=True)
class EncodedTexts:
    """Concatenated token ids with row offsets, so that no text is padded."""

    ids: np.ndarray  # [total tokens]
    offsets: np.ndarray  # [texts + 1]
    labels: np.ndarray  # [texts]

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def estimate_token_count(self, text_count: int) -> float:
        """Returns the expected token count of `text_count` texts, including END.

        As the divisor of a loss, it gives each token the same weight however a batch is sharded.
        """
        return text_count * (len(self.ids) / max(len(self), 1) + 1)

    def take(self, rows: np.ndarray, positions: int) -> Batch:
        """Returns the texts at indices `rows`, padded with END to the width `positions`."""
        starts = self.offsets[rows]
        lengths = (self.offsets[rows + 1] - starts).astype(np.int32)
        token_mask = np.arange(positions) < lengths[:, None]
        ids = np.full(token_mask.shape, END, np.int32)
        ids[token_mask] = self.ids[(starts[:, None] + np.arange(positions))[token_mask]]
        return Batch(ids, lengths, self.labels[rows].astype(np.int32))
