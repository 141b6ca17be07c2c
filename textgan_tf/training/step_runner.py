"""Runs a phase's step on every replica, with that replica's batches and random seed."""

import time
from typing import Any

import numpy as np
import tensorflow as tf

from textgan_tf.base.batch import Batch
from textgan_tf.data.corpus import Corpus
from textgan_tf.ops.randomness import derive_seed
from textgan_tf.training.batches import IndexSampler
from textgan_tf.training.cluster import Cluster
from textgan_tf.training.phases import Phase, StepContext


class StepRunner:
    def __init__(
        self,
        name: str,
        phase: Phase,
        corpus: Corpus,
        cluster: Cluster,
        batch_size: int,
        seed: int,
        index_sampler: IndexSampler,
    ) -> None:
        self.name, self.phase, self._corpus, self._cluster = name, phase, corpus, cluster
        self._batch_size, self._seed, self._index_sampler = batch_size, seed, index_sampler
        self.function = tf.function(self._run_distributed_step, autograph=False)

    def __call__(self, step: int, schedule_steps: int) -> dict[str, float]:
        """Runs the step with index `step`, and returns its scalars, averaged over replicas."""
        start_time, batch_count = time.perf_counter(), self.phase.batches
        inputs, scalars = self._prepare_inputs(step)
        tensors = self.function(
            self._get_texts(step), np.int64(step), np.int64(schedule_steps), inputs
        )
        scalars |= {name: float(value) for name, value in tensors.items()}
        seconds = time.perf_counter() - start_time
        return scalars | {"texts_per_second": self._batch_size * batch_count / seconds}

    def trace(self) -> None:
        """Builds the step's graph without running it."""
        self.function.get_concrete_function(self._get_texts(0), np.int64(0), np.int64(1))

    def _get_batch_indices(self, step: int) -> list[np.ndarray]:
        batch_count = self.phase.batches
        return [
            self._index_sampler.get_indices(step * batch_count + offset, self._batch_size)
            for offset in range(batch_count)
        ]

    def _get_texts(self, step: int) -> Batch:
        batch_indices = self._get_batch_indices(step)

        def get_replica_texts(replica: int) -> Batch:
            rows = [indices[replica :: self._cluster.replica_count] for indices in batch_indices]
            return self._corpus.train.take(np.concatenate(rows), self._corpus.shape.positions)

        return self._cluster.distribute_values(get_replica_texts)

    def _prepare_inputs(self, step: int) -> tuple[Any, dict[str, float]]:
        if self.phase.prepare_inputs is None:
            return (), {}
        labels = self._corpus.train.labels[np.stack(self._get_batch_indices(step))]
        arrays, scalars = self.phase.prepare_inputs(step, labels)

        def get_replica_rows(replica: int) -> Any:
            return tf.nest.map_structure(
                lambda rows: rows[replica :: self._cluster.replica_count], arrays
            )

        return self._cluster.distribute_values(get_replica_rows), scalars

    def _run_distributed_step(
        self, texts: Batch, step: tf.Tensor, schedule_steps: tf.Tensor, inputs: Any = ()
    ) -> dict[str, tf.Tensor]:
        @tf.autograph.experimental.do_not_convert
        def run_replica_step(texts: Batch, inputs: Any) -> dict[str, tf.Tensor]:
            replica = tf.distribute.get_replica_context().replica_id_in_sync_group
            seed = derive_seed(tf.constant([self._seed, 0], tf.int64), self.name, step, replica)
            columns = (tf.split(column, self.phase.batches) for column in texts)
            batches = [Batch(*batch) for batch in zip(*columns, strict=True)]
            return self.phase.step(batches, StepContext(step, schedule_steps, seed, inputs))

        strategy = self._cluster.strategy
        scalars = strategy.run(run_replica_step, (texts, inputs))
        return {name: strategy.reduce("MEAN", value, None) for name, value in scalars.items()}
