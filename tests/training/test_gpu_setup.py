"""GPU configuration, with mock devices. These tests show only which calls are made."""

from unittest import mock

import pytest
import tensorflow as tf

from textgan_tf import api
from textgan_tf.ops import execution

GPU = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")


@pytest.fixture
def config(monkeypatch):
    """A mock of `tf.config` with one GPU."""
    config = mock.Mock()
    config.list_physical_devices.return_value = config.get_visible_devices.return_value = [GPU]
    config.get_logical_device_configuration.return_value = None
    monkeypatch.setattr(tf, "config", config)
    return config


def test_memory_growth_is_enabled_before_the_model_package_is_imported(config, monkeypatch):
    monkeypatch.setattr(api, "importlib", config.importlib)
    api.load_model_spec("relgan")
    assert config.mock_calls[-2:] == [
        mock.call.experimental.set_memory_growth(GPU, True),
        mock.call.importlib.import_module("relgan_tf.spec"),
    ]


def test_memory_growth_respects_a_memory_limit_and_initialized_devices(config):
    config.experimental.set_memory_growth.side_effect = RuntimeError
    api.enable_gpu_memory_growth()
    config.get_logical_device_configuration.return_value = [mock.Mock(memory_limit=1024)]
    api.enable_gpu_memory_growth()
    config.experimental.set_memory_growth.assert_called_once()


def test_float32_disables_tf32(config):
    execution.Execution.choose("mixed_bfloat16")
    config.experimental.enable_tensor_float_32_execution.assert_not_called()
    execution.Execution.choose("float32")
    config.experimental.enable_tensor_float_32_execution.assert_called_once_with(False)


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(("capability", "precision"), [(7, "float32"), (8, "mixed_bfloat16")])
def test_automatic_choices_on_a_gpu(capability, precision, fast, config):
    config.experimental.get_device_details.return_value = {"compute_capability": (capability, 0)}
    assert execution.Execution.choose(fast=fast) == execution.Execution(precision, True, fast)


def test_training_on_a_gpu_enables_op_determinism(config):
    execution.prepare_gpus_for_training()
    config.experimental.enable_op_determinism.assert_called_once()


@pytest.mark.parametrize(
    ("has_driver", "visible_devices", "line_count"),
    [(True, "0", 1), (True, "", 0), (False, "0", 0)],
)
def test_unusable_nvidia_gpu_is_reported(
    has_driver, visible_devices, line_count, config, monkeypatch, tmp_path, capsys
):
    config.list_physical_devices.return_value = config.get_visible_devices.return_value = []
    monkeypatch.setattr(execution, "_NVIDIA_CONTROL_DEVICE", tmp_path / ("" if has_driver else "x"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    execution.prepare_gpus_for_training()
    assert capsys.readouterr().err.count("no usable GPU") == line_count
    config.experimental.enable_op_determinism.assert_not_called()
