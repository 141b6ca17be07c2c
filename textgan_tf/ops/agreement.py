"""Checks at start-up that a fast form still computes what the plain code does.

No type check can detect an edit to a layer's `call` or to a loss. A digest of the source can.
"""

import dataclasses
import hashlib
import inspect
import linecache
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from textgan_tf.base.console import log_message
from textgan_tf.ops.randomness import seed_initializers

_RELATIVE_TOLERANCE = 1e-4


def is_unmodified(name: str, digest: str, tested_digest: str) -> bool:
    """Returns whether plain code is the version that the tests compared with its fast form.

    Any other version must run itself: an edit may take effect only on some inputs.
    """
    if digest != tested_digest:
        log_message(f"Using the plain form of {name}, whose source has been edited.")
    return digest == tested_digest


def check_agreement(name: str, compute_both: Callable[[], tuple[Any, Any]]) -> bool:
    """Returns whether a plain form and its fast form agree, and logs one line if they do not.

    Args:
        name: What the fast form replaces, for the message.
        compute_both: Builds small float32 networks and returns (plain results, fast results), two
            structures of tensors. It runs eagerly on the CPU, outside any distribution strategy.
            An exception counts as disagreement: an edit may remove what a fast form reads.
    """

    def compare() -> bool:
        with tf.device("CPU"), seed_initializers(0):
            plain_results, fast_results = map(tf.nest.flatten, compute_both())
        return all(_is_close(*pair) for pair in zip(plain_results, fast_results, strict=True))

    # A strategy's scope is thread-local, so the small networks are not mirrored.
    with ThreadPoolExecutor(1) as executor:
        comparison = executor.submit(compare)
    error = comparison.exception()
    if error is None and comparison.result():
        return True
    reason = f"raised {type(error).__name__}" if error else "gives different results"
    log_message(f"Using the plain form of {name}: its comparison with fast/ {reason}.")
    return False


def compute_source_digest(*classes: type) -> str:
    """Returns a hash that changes if a class's file is edited, or one of its methods is patched."""
    digest = hashlib.sha256()
    for cls in classes:
        path = getattr(inspect.getmodule(cls), "__file__", "")
        patched_names = [
            name
            for name, member in vars(cls).items()
            if callable(member)
            and getattr(getattr(member, "__code__", None), "co_filename", None) != path
            and not (dataclasses.is_dataclass(cls) and name.startswith("__"))
        ]
        digest.update("".join([*linecache.getlines(path), *patched_names]).encode())
    return digest.hexdigest()[:16]


def randomize_weights(layers: Iterable[keras.layers.Layer], seed: int = 0) -> None:
    """Assigns random weights, because initial zeros and ones would hide differences."""
    generator = np.random.default_rng(seed)
    for layer in layers:
        for weight in layer.weights:
            values = generator.normal(scale=0.5, size=weight.shape)
            weight.assign(np.exp(values) if "variance" in weight.name else values)


def _is_close(expected: Any, actual: Any) -> bool:
    expected, actual = np.asarray(expected, np.float64), np.asarray(actual, np.float64)
    if expected.shape != actual.shape:
        return False
    tolerance = _RELATIVE_TOLERANCE * max(np.abs(expected).max(initial=0), 0.1)
    return bool(np.all(np.abs(actual - expected) <= tolerance))
