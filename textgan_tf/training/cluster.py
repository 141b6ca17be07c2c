"""The devices and workers that train together. A single device is a cluster of one replica."""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from textgan_tf.base import console
from textgan_tf.base.errors import UserError
from textgan_tf.training.rendezvous import wait_for_workers

Value = TypeVar("Value")

# The group key and instance key of a collective op. The strategy's own keys start at 1.
_DEVICE_COUNT_KEY = 2**30


class Cluster:
    """Every worker must call the collective methods in the same order."""

    def __init__(self, strategy_name: str) -> None:
        self._is_multi_worker = strategy_name == "multi_worker"
        if self._is_multi_worker:
            self.strategy = _create_multi_worker_strategy()
            self.is_chief = self.strategy.extended.should_checkpoint
            if not self.is_chief:
                console.disable_logging()
        else:
            self.strategy, self.is_chief = _create_mirrored_strategy(), True
        self.replica_count = self.strategy.num_replicas_in_sync
        self._all_gather = tf.function(
            self._gather_from_replicas, [tf.TensorSpec([None], tf.float64)], autograph=False
        )

    @property
    def description(self) -> str:
        devices = map(tf.DeviceSpec.from_string, self.strategy.extended.worker_devices)
        names = ", ".join(f"{device.device_type}:{device.device_index}" for device in devices)
        return f"{names} ({self.replica_count} replica{'s' * (self.replica_count > 1)} in all)"

    def distribute_values(self, get_value: Callable[[int], Any]) -> Any:
        """Calls `get_value` with the index of each replica on this worker."""
        return self.strategy.experimental_distribute_values_from_function(
            lambda context: tf.nest.map_structure(
                tf.constant, get_value(context.replica_id_in_sync_group)
            )
        )

    def all_reduce_max(self, value: float) -> float:
        """Returns the maximum of `value` over the workers."""
        if not self._is_multi_worker:
            return value
        return float(np.max(self._all_gather(np.array([value], np.float64))))

    def broadcast(self, value: Value) -> Value:
        """Returns the chief's `value`, which must be JSON-serializable, on every worker."""
        if not self._is_multi_worker:
            return value
        encoded = json.dumps(value).encode() if self.is_chief else b""
        size = int(self.all_reduce_max(len(encoded)))
        row = np.frombuffer(encoded.ljust(size, b"\0"), np.uint8).astype(np.float64)
        return json.loads(self._all_gather(row).numpy().max(axis=0).astype(np.uint8).tobytes())

    def is_equal_on_all_workers(self, text: str) -> bool:
        return not self.all_reduce_max(float(self.broadcast(text) != text))

    def wait_for_all(self) -> None:
        self.all_reduce_max(0)

    def _gather_from_replicas(self, row: tf.Tensor) -> tf.Tensor:
        return self.strategy.gather(self.strategy.run(tf.identity, (row[None],)), axis=0)


# A process reuses its strategy. A second one would number its collective ops from the start,
# and TensorFlow would confuse them with those of the first.
@functools.cache
def _create_mirrored_strategy() -> tf.distribute.Strategy:
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return tf.distribute.MirroredStrategy(devices)


@functools.cache
def _create_multi_worker_strategy() -> tf.distribute.Strategy:
    try:
        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        cluster_spec = resolver.cluster_spec()
        address = cluster_spec.task_address(resolver.task_type, resolver.task_id)
    except (ValueError, TypeError, AttributeError, KeyError):
        raise UserError(
            "--strategy=multi_worker needs TF_CONFIG to list the workers and name this one, as in "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
        ) from None
    jobs = cluster_spec.as_dict()
    addresses = [*jobs.get("chief", ()), *jobs.get("worker", ())]
    wait_for_workers(address, addresses)
    try:
        strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
    except RuntimeError:
        raise UserError(
            "--strategy=multi_worker must be the first use of TensorFlow: train in a new process."
        ) from None
    _check_device_counts(strategy.extended.worker_devices, len(addresses))
    return strategy


def _check_device_counts(devices: Sequence[str], worker_count: int) -> None:
    """Compares the counts between hosts. The strategy's collectives assume that they are equal."""
    host = tf.DeviceSpec.from_string(devices[0]).replace(device_type="CPU", device_index=0)
    with tf.device(host.to_string()):
        counts = tf.raw_ops.CollectiveGatherV2(
            input=tf.constant([len(devices)]),
            group_size=worker_count,
            group_key=_DEVICE_COUNT_KEY,
            instance_key=_DEVICE_COUNT_KEY,
            ordering_token=[],
        ).numpy()
    if len(set(counts)) > 1:
        raise UserError(
            f"The workers have unequal numbers of devices: {', '.join(map(str, counts))}. "
            "Set CUDA_VISIBLE_DEVICES so that each has the same number."
        )
