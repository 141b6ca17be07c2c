"""Generated batches with the teacher's states, kept so that each serves several updates."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from textgan_tf.base.batch import Batch
from textgan_tf.decoding.model import Model
from textgan_tf.teacher.language_model import Teacher

UPDATES_PER_ITERATION = 4
_MAX_BATCH_COUNT = 128
_MAX_CACHE_BYTES = 2**28


class ScoredBatch(NamedTuple):
    texts: Batch
    latents: Any  # [B, ...] from `Model.roll_out`, or ().
    teacher_states: Any  # [B, T, D]


class ReplayBuffer:
    """A ring buffer of the generator's latest batches.

    The teacher costs about ten times as much as an update of the generator. Each iteration
    therefore scores one new batch, and takes its other batches from the buffer. A second thread
    scores the new batch during the updates, so it is first used in the next iteration.

    Attributes:
        variables: The texts and latents, which checkpoints store. The teacher's states are a
            function of them, and are computed again after resuming.
    """

    def __init__(self, model: Model, teacher: Teacher, mean_token_count: float) -> None:
        self._model, self._state_size = model, teacher.state_size
        self._seed, batch_size = model.config.seed, model.config.batch_size
        batch_bytes = 2 * batch_size * mean_token_count * teacher.state_size
        self._capacity = int(np.clip(_MAX_CACHE_BYTES // batch_bytes, 2, _MAX_BATCH_COUNT))
        self._roll_out: Callable = tf.function(self._generate_batch, autograph=False)
        self.compute_states = model.execution.compile_function(teacher.compute_states)
        self._outputs = self._roll_out.get_concrete_function(
            tf.TensorSpec([batch_size], tf.int32), tf.TensorSpec([2], tf.int64)
        ).structured_outputs
        self.variables = {
            f"replay/{index}": tf.Variable(
                tf.zeros([self._capacity, *tensor.shape], tensor.dtype), trainable=False
            )
            for index, tensor in enumerate(tf.nest.flatten(self._outputs))
        }
        # By slot: the texts as bytes, which restoring a checkpoint can change, and their states.
        self._cache: dict[int, tuple[bytes, Future[np.ndarray]]] = {}
        self._executor = ThreadPoolExecutor(1)

    def __call__(self, step: int, labels: np.ndarray) -> tuple[list[ScoredBatch], dict[str, float]]:
        """Adds a batch with the labels `labels[0]`, and returns the batches of iteration `step`."""
        generator = np.random.default_rng([self._seed, step])
        batch = self._roll_out(labels[0].astype(np.int32), generator.integers(2**63, size=2))
        slot = step % self._capacity
        for variable, tensor in zip(self.variables.values(), tf.nest.flatten(batch), strict=True):
            variable.assign(tf.tensor_scatter_nd_update(variable, [[slot]], tensor[None]))
        ages = generator.integers(np.clip(step, 1, self._capacity - 1), size=UPDATES_PER_ITERATION)
        ages[0] = 0
        batches = [self._read_batch(int(max(step - 1 - age, 0) % self._capacity)) for age in ages]
        self._request_states(slot)
        return batches, {}

    def generate_scored_batch(self, labels: np.ndarray, seed: np.ndarray) -> ScoredBatch:
        """Returns a new batch, which does not enter the buffer."""
        texts, latents = self._roll_out(labels.astype(np.int32), seed)
        return ScoredBatch(texts, latents, self.compute_states(texts))

    def _generate_batch(self, labels: tf.Tensor, seed: tf.Tensor) -> tuple[Batch, Any]:
        texts, latents = self._model.roll_out(labels, seed)
        ids = tf.ensure_shape(texts.ids, [*labels.shape, self._model.shape.positions])
        texts = Batch(ids, tf.ensure_shape(texts.lengths, labels.shape), labels)
        return texts, () if latents is None else latents

    def _read_batch(self, slot: int) -> ScoredBatch:
        texts, latents = self._read_slot(slot)
        states = np.zeros((*texts.ids.shape, self._state_size), np.float16)
        states[_make_state_mask(texts)] = self._request_states(slot).result()
        return ScoredBatch(texts, latents, states)

    def _read_slot(self, slot: int) -> tuple[Batch, Any]:
        arrays = [tf.gather(variable, slot).numpy() for variable in self.variables.values()]
        return tf.nest.pack_sequence_as(self._outputs, arrays)

    def _request_states(self, slot: int) -> Future[np.ndarray]:
        """Returns the [N, D] states of a slot's texts, without their padding."""
        texts, _ = self._read_slot(slot)
        key = texts.ids.tobytes() + texts.labels.tobytes()
        if slot not in self._cache or self._cache[slot][0] != key:
            self._cache[slot] = key, self._executor.submit(self._compute_packed_states, texts)
        return self._cache[slot][1]

    def _compute_packed_states(self, texts: Batch) -> np.ndarray:
        return self.compute_states(texts).numpy()[_make_state_mask(texts)].astype(np.float16)


def _make_state_mask(texts: Batch) -> np.ndarray:
    return np.arange(texts.ids.shape[1]) <= texts.lengths[:, None]
