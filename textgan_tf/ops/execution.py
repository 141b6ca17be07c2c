"""The precision, shapes and compilation with which a model runs on this machine."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

from textgan_tf.base.console import log_message
from textgan_tf.ops.fusion import compile_with_xla, fusion_scope

_NVIDIA_CONTROL_DEVICE = Path("/dev/nvidiactl")


@dataclasses.dataclass(frozen=True)
class Execution:
    precision: str = "float32"  # A Keras dtype policy.
    static_shapes: bool = False
    fast: bool = True  # Whether a model may replace its plain layers and steps by those in fast/.

    @classmethod
    def choose(
        cls, precision: str = "auto", static_shapes: bool | None = None, fast: bool = True
    ) -> "Execution":
        """Resolves "auto" and None for this machine's devices."""
        gpus = tf.config.get_visible_devices("GPU")
        if precision == "auto":
            has_bfloat16 = all(map(_has_gpu_bfloat16, gpus)) if gpus else _has_cpu_bfloat16()
            precision = "mixed_bfloat16" if has_bfloat16 else "float32"
        if gpus and precision == "float32":  # TF32 has a 10-bit mantissa, and changes samples.
            tf.config.experimental.enable_tensor_float_32_execution(False)
        return cls(precision, bool(gpus) if static_shapes is None else static_shapes, fast)

    def compile_function(self, function: Callable) -> Callable:
        """Compiles part of a train step: with static shapes all of it, else its fusable ops."""
        if self.static_shapes:
            return compile_with_xla(function)
        return tf.function(fusion_scope()(function), autograph=False)


def prepare_gpus_for_training() -> None:
    """Makes GPU kernels deterministic, for exact resuming, or reports an unusable NVIDIA GPU."""
    if tf.config.get_visible_devices("GPU"):
        tf.config.experimental.enable_op_determinism()
    elif (
        _NVIDIA_CONTROL_DEVICE.exists()
        and not tf.config.list_physical_devices("GPU")
        and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")
    ):
        log_message(
            "This machine has an NVIDIA driver, but TensorFlow found no usable GPU and trains on "
            "the CPU. Install textgan-tf[gpu] for the CUDA libraries; TF_CPP_MIN_LOG_LEVEL=0 "
            "shows the cause."
        )


def _has_gpu_bfloat16(gpu: tf.config.PhysicalDevice) -> bool:
    details = tf.config.experimental.get_device_details(gpu)
    return details.get("compute_capability", (0, 0)) >= (8, 0)


def _has_cpu_bfloat16() -> bool:
    info = Path("/proc/cpuinfo")
    return info.exists() and "avx512_bf16" in info.read_text()
