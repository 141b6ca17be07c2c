"""Imports TensorFlow without its start-up messages, and configures it before its first op."""

import contextlib
import gc
import os
import sys

_LOG_LEVEL_FATAL = "3"
# Importing TensorFlow and tracing allocate a million objects that live until the process exits.
_GC_THRESHOLD = 100_000

_should_freeze_imports = False


def configure_garbage_collector() -> None:
    """Collects less often, and never TensorFlow's modules. Only a command's process calls this.

    The interpreter otherwise traverses those modules for seconds when it exits. They are frozen
    before any module of the user's is imported, since a frozen file object is never flushed.
    """
    global _should_freeze_imports
    _should_freeze_imports = True
    gc.set_threshold(_GC_THRESHOLD)


def import_tensorflow() -> None:
    """Imports TensorFlow silently, unless the user has set TF_CPP_MIN_LOG_LEVEL."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if "tensorflow" in sys.modules:
        return
    # Without a memory pool, each large tensor is mapped anew, and every page of it faults.
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", _LOG_LEVEL_FATAL) == _LOG_LEVEL_FATAL:
        _import_tensorflow_silently()
        if _should_freeze_imports:
            gc.freeze()


def _import_tensorflow_silently() -> None:
    # The first messages are written before TensorFlow reads that variable.
    sys.stderr.flush()
    stderr, null = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 2)
    try:
        import tensorflow as tf
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
        os.close(null)
    tf.get_logger().setLevel("ERROR")


def enable_gpu_memory_growth() -> None:
    """Allocates GPU memory on demand, unless the user has set a limit or already run an op."""
    import tensorflow as tf

    gpus = tf.config.list_physical_devices("GPU")
    if any(map(tf.config.get_logical_device_configuration, gpus)):
        return
    with contextlib.suppress(RuntimeError):  # The devices are already initialized.
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
