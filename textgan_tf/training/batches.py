"""Batch order and batch iteration. The order depends only on the step, so it has no state."""

import functools
import zlib
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from textgan_tf import metrics
from textgan_tf.base.batch import Batch, EncodedTexts, TextShape
from textgan_tf.decoding.model import Model
from textgan_tf.storage.progress import PRETRAIN
from textgan_tf.training.settings import TrainSettings

# In units of `estimate_bytes_per_text`, which includes the backward pass.
_MAX_INFERENCE_BYTES = 2**29
_MAX_INFERENCE_BATCH_SIZE = 256


class BatchIndexSampler:
    """An infinite sequence of row indices, with a new permutation for each epoch."""

    def __init__(self, row_count: int, seed: int, phase_name: str) -> None:
        @functools.lru_cache(maxsize=2)
        def get_permutation(epoch: int) -> np.ndarray:
            entropy = [seed, zlib.crc32(phase_name.encode()), epoch]
            return np.random.default_rng(entropy).permutation(row_count)

        self._row_count, self._get_permutation = row_count, get_permutation

    def get_indices(self, batch_index: int, batch_size: int) -> np.ndarray:
        start = batch_index * batch_size
        epochs, offsets = np.divmod(np.arange(start, start + batch_size), self._row_count)
        return np.concatenate(
            [self._get_permutation(epoch)[offsets[epochs == epoch]] for epoch in np.unique(epochs)]
        )


class BucketedBatchIndexSampler(BatchIndexSampler):
    """Sorts the rows of every `bucket_count` consecutive batches by length, and divides them again.

    A recurrent step takes as many positions as its longest text, so only one of these batches
    then has many.
    """

    def __init__(self, lengths: np.ndarray, seed: int, phase_name: str, bucket_count: int) -> None:
        super().__init__(len(lengths), seed, phase_name)
        self._lengths, self._seed, self._bucket_count = lengths, seed, bucket_count

    def get_indices(self, batch_index: int, batch_size: int) -> np.ndarray:
        group_index, offset = divmod(batch_index, self._bucket_count)
        rows = super().get_indices(group_index, self._bucket_count * batch_size)
        buckets = rows[np.argsort(self._lengths[rows], kind="stable")].reshape(-1, batch_size)
        return np.random.default_rng([self._seed, group_index]).permutation(buckets)[offset]


class FixedBatchIndexSampler:
    """Batches of consecutive rows: in order in pre-training, and at random in any other phase."""

    def __init__(self, row_count: int, seed: int, phase_name: str) -> None:
        self._row_count, self._seed, self._is_ordered = row_count, seed, phase_name == PRETRAIN

    def get_indices(self, batch_index: int, batch_size: int) -> np.ndarray:
        batch_count = max(self._row_count // batch_size, 1)
        if not self._is_ordered:
            batch_index = int(
                np.random.default_rng([self._seed, batch_index]).integers(batch_count)
            )
        return (batch_index % batch_count * batch_size + np.arange(batch_size)) % self._row_count


IndexSampler = BatchIndexSampler | FixedBatchIndexSampler


def create_index_sampler(
    config: TrainSettings, texts: EncodedTexts, phase_name: str
) -> IndexSampler:
    if not config.shuffle:
        return FixedBatchIndexSampler(len(texts), config.seed, phase_name)
    # In any other phase, a batch is compared with generated texts of all lengths.
    if phase_name == PRETRAIN and config.length_buckets > 1:
        return BucketedBatchIndexSampler(
            texts.lengths, config.seed, phase_name, config.length_buckets
        )
    return BatchIndexSampler(len(texts), config.seed, phase_name)


def make_batch_spec(shape: TextShape, size: int | None = None) -> Batch:
    per_text = tf.TensorSpec([size], tf.int32)
    return Batch(tf.TensorSpec([size, shape.positions], tf.int32), per_text, per_text)


def iterate_batches(texts: EncodedTexts, model: Model, limit: int | None = None) -> Iterator[Batch]:
    """Yields inference batches whose size bounds the memory that `model` needs for them.

    Args:
        texts: The texts, which are yielded in their original order.
        model: The model that will process the batches.
        limit: The size of a fixed random subset to use instead of all the texts.
    """
    shape, static_shapes = model.shape, model.execution.static_shapes
    size = model.config.count_texts_that_fit(_MAX_INFERENCE_BYTES, texts, shape, static_shapes)
    size = min(size, _MAX_INFERENCE_BATCH_SIZE)
    rows = metrics.sample_subset_indices(len(texts), len(texts) if limit is None else limit)
    for start in range(0, len(rows), size):
        yield texts.take(rows[start : start + size], shape.positions)
