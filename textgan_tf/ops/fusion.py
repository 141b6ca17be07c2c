"""Lets a CPU train step compile the element-wise work between matrix products.

A step that skips padding has too many shapes to compile whole. Its small element-wise parts
compile quickly, and each then takes a single pass over memory. Outside `fusion_scope`
they are ordinary ops, which keeps XLA out of exports.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator

import tensorflow as tf

_state = threading.local()  # Each replica is traced in a thread of its own.


def is_fusing() -> bool:
    """Whether a CPU train step is being traced."""
    return getattr(_state, "enabled", False)


@contextlib.contextmanager
def fusion_scope(enabled: bool = True) -> Iterator[None]:
    """Within this context, each `mark_fusable` function is compiled by XLA if `enabled`."""
    was_enabled = is_fusing()
    _state.enabled = enabled
    try:
        yield
    finally:
        _state.enabled = was_enabled


def compile_with_xla(function: Callable) -> Callable:
    return tf.function(fusion_scope(False)(function), jit_compile=True, autograph=False)


def mark_fusable(function: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """Marks a cheap, pure function of tensors. Keyword arguments are constants."""
    forward = compile_with_xla(function)

    @compile_with_xla
    def backward(inputs: tuple[tf.Tensor, ...], upstream: tf.Tensor, **constants: object) -> list:
        # Recomputing the forward pass is cheaper than storing its intermediate tensors.
        with tf.GradientTape() as tape:
            tape.watch([tensor for tensor in inputs if tensor.dtype.is_floating])
            output = function(*inputs, **constants)
        return tape.gradient(output, list(inputs), upstream)

    @functools.wraps(function)
    def call(*inputs: tf.Tensor, **constants: object) -> tf.Tensor:
        if not is_fusing():
            return function(*inputs, **constants)

        @tf.custom_gradient
        def call_compiled(*inputs: tf.Tensor) -> tuple[tf.Tensor, Callable]:
            output = forward(*map(tf.stop_gradient, inputs), **constants)
            return output, lambda upstream: backward(inputs, upstream, **constants)

        return call_compiled(*map(tf.convert_to_tensor, inputs))

    return call
