"""The Python half of a reward step: generate texts, call the reward function, select rows."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from textgan_tf.base.batch import END, Batch
from textgan_tf.decoding.sampler import Sampler, decode_texts, to_python_strings
from textgan_tf.decoding.token_sampling import SamplingParameters
from textgan_tf.ops.randomness import draw_row_uniforms
from textgan_tf.training.cluster import Cluster
from textgan_tf.training.reward_adapter import RewardAdapter
from textgan_tf.training.reward_advantages import compute_advantages, find_repeats, select_rows
from textgan_tf.training.reward_function import RewardError, RewardFunction, compute_rewards

Value = TypeVar("Value")

# A text among this many earlier samples loses this share of `reward_weight`. A single roll-out is
# too small to reveal the repeats in 10,000 samples. The penalty is smaller than that of a failure,
# so that a rule with few solutions is still learned.
_RECENT_TEXT_COUNT = 2**14
_RECENT_TEXT_PENALTY = 1.5


class RewardInputs(NamedTuple):
    """The generated texts of one step. Every array has one row for each text of a batch."""

    fakes: list[Batch]  # For the discriminator: one batch for each real batch, with its labels.
    texts: Batch  # For the generator: the selected rows.
    seeds: Any  # The seeds from which `texts` were generated.
    advantages: Any  # In nats.
    weights: Any  # They compensate for the selection.


def run_on_chief(cluster: Cluster, function: Callable[[], Value]) -> Value:
    """Returns the chief's `function()` on every worker, or raises its `RewardError` on each."""
    value = failure = None
    try:
        value = function() if cluster.is_chief else None
    except RewardError as error:
        failure = error
    if message := cluster.broadcast(failure and str(failure)):
        raise failure or RewardError(message)
    return cluster.broadcast(value)  # type: ignore[return-value]


class RewardRollOut:
    """A step's inputs depend only on the weights, the run's seed, the step and `recent_hashes`.

    Args:
        adapter: Generates the texts.
        sampler: Provides the model, the tokenizer and the size of an inference batch.
        reward_function: Only the chief calls it.
        find_copies: Returns, for each text, whether sampling would reject it as a copy.
        cluster: The workers.

    Attributes:
        recent_hashes: The hashes of the latest samples, which checkpoints must store.
        baseline_rewards: On the chief, the rewards of the pre-trained checkpoint's samples. Only
            the steps that a time budget times and reverts run before they are set.
    """

    def __init__(
        self,
        adapter: RewardAdapter,
        sampler: Sampler,
        reward_function: RewardFunction,
        find_copies: Callable[[list[str]], np.ndarray],
        cluster: Cluster,
    ) -> None:
        self._adapter, self._sampler, self._config = adapter, sampler, sampler.model.config
        self._reward_function, self._find_copies = reward_function, find_copies
        self._cluster, self.baseline_rewards = cluster, np.zeros(1)
        with tf.device("CPU"):
            self.recent_hashes = tf.Variable(np.full(_RECENT_TEXT_COUNT, -1), trainable=False)
        signature = [tf.TensorSpec([None], tf.int64), tf.TensorSpec([None], tf.int32)]
        self._generate = tf.function(self._generate_batch, signature, autograph=False)

    def __call__(self, step: int, real_labels: np.ndarray) -> tuple[RewardInputs, dict[str, float]]:
        """Returns the inputs of `step`, and scalars to log. `real_labels` is [batches, B]."""
        config, batch_size = self._config, real_labels.shape[1]
        generator = np.random.default_rng([config.seed, step])
        labels = np.resize(real_labels, max(config.reward_samples, real_labels.size))
        labels, seeds = labels.astype(np.int32), generator.integers(2**63, size=len(labels))
        *columns, scalars = run_on_chief(
            self._cluster, lambda: self._sample_and_score(seeds, labels)
        )
        ids, advantages, hashes = map(np.array, columns)
        recent_hashes = self.recent_hashes.numpy()
        self.recent_hashes.assign(np.append(recent_hashes, hashes)[-_RECENT_TEXT_COUNT:])
        is_recent = np.isin(hashes, recent_hashes)
        advantages -= _RECENT_TEXT_PENALTY * (is_recent - is_recent.mean())
        advantages *= config.reward_weight
        rows, weights = select_rows(advantages, batch_size, generator)

        def take_texts(rows: np.ndarray) -> Batch:
            lengths = np.count_nonzero(ids[rows] != END, axis=1)
            return Batch(ids[rows].astype(np.int32), lengths.astype(np.int32), labels[rows])

        inputs = RewardInputs(
            list(map(take_texts, np.arange(real_labels.size).reshape(real_labels.shape))),
            take_texts(rows),
            seeds[rows],
            advantages[rows].astype(np.float32),
            weights.astype(np.float32),
        )
        return inputs, scalars | {"recent": float(is_recent.mean())}

    def _sample_and_score(
        self, seeds: np.ndarray, labels: np.ndarray
    ) -> tuple[list, list, list, dict[str, float]]:
        """Returns each text's ids, advantage and hash, and scalars to log, as JSON values."""
        ids, texts, size = [], [], self._sampler.batch_size
        for start in range(0, len(seeds), size):
            rows = slice(start, start + size)
            batch_ids, batch_texts = self._generate(seeds[rows], labels[rows])
            ids += batch_ids.numpy().tolist()
            texts += to_python_strings(batch_texts)
        rewards = compute_rewards(self._reward_function, texts)
        is_repeat, is_copy = find_repeats(texts), self._find_copies(texts)
        advantages = compute_advantages(rewards, is_repeat, is_copy, self.baseline_rewards)
        scalars = {"reward": float(rewards.mean()), "novel": float(np.mean(~(is_repeat | is_copy)))}
        return ids, advantages.tolist(), [zlib.crc32(text.encode()) for text in texts], scalars

    def _generate_batch(self, seeds: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        ones = tf.ones_like(labels, tf.float32)
        parameters = SamplingParameters(ones, tf.zeros_like(labels), ones, labels)
        uniforms = draw_row_uniforms(seeds, self._sampler.model.num_uniforms)
        decoded = self._adapter.generate(uniforms, parameters)
        return decoded.ids, decode_texts(self._sampler.tokenizer, decoded, seeds)
