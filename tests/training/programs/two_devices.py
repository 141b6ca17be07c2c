"""Runs pytest with two logical CPU devices, which must be made before TensorFlow starts."""

import sys

import pytest

from textgan_tf.base.startup import import_tensorflow

import_tensorflow()

import tensorflow as tf  # noqa: E402

tf.config.set_visible_devices([], "GPU")
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
sys.exit(pytest.main(sys.argv[1:]))
