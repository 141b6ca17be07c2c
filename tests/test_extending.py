"""Custom losses, cells and latent generators, and the examples of docs/extending.md."""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import relgan_tf
import textgan_tf
from textgan_tf import GanLoss, UserError
from textgan_tf.api import run_training
from textgan_tf.storage.custom_components import (
    is_same_component,
    rebuild_components,
    serialize_components,
)

MANUAL = Path(__file__).parents[1] / "docs" / "extending.md"
GRU_EXAMPLE, EXPERIMENT_EXAMPLE, DENSE_EXAMPLE, LAYER_EXAMPLE = re.findall(
    r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.S
)


def run_example(example, directory):
    names = {"__name__": "my_project"}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        exec(example, names)
    return names


@pytest.fixture(scope="module")
def gru_example(tmp_path_factory):
    directory = tmp_path_factory.mktemp("example")
    return run_example(GRU_EXAMPLE, directory) | {"directory": directory / "runs" / "gru"}


def test_cell_example_trains_and_resumes(gru_example):
    run = textgan_tf.load(gru_example["directory"], "last")
    assert type(run.model.generator.cell) is gru_example["NormalizedGRUCell"]
    assert (run.phase, run.step) == ("adversarial", 4)
    rows = [row for row in run.history() if "train/generator_loss" in row]
    assert [row["step"] for row in rows] == [2, 4]


def test_custom_cell_call_determines_the_samples(gru_example, monkeypatch):
    def sample_texts():
        return textgan_tf.load(gru_example["directory"]).sample(3, allow_copies=True)

    texts = sample_texts()
    monkeypatch.setattr(gru_example["NormalizedGRUCell"], "call", keras.layers.GRUCell.call)
    assert sample_texts() != texts


@pytest.mark.slow
def test_edited_layer_is_used_in_training_sampling_and_export(
    make_tiny_config, monkeypatch, tmp_path
):
    call = relgan_tf.Generator.call

    def favor_token_5(self, *args, **kwargs):
        outputs = call(self, *args, **kwargs)
        bias = tf.one_hot(5, self.vocabulary_size, 50.0, 0.0)
        return (outputs[0] + bias, outputs[1]) if isinstance(outputs, tuple) else outputs + bias

    monkeypatch.setattr(relgan_tf.Generator, "call", functools.wraps(call)(favor_token_5))
    config = make_tiny_config("relgan", pretrain_epochs=0.1, adversarial_iterations=0)
    run = textgan_tf.train(config, tmp_path / "run")
    assert all(row["train/nll"] > 30 for row in run.history() if "train/nll" in row)
    assert any("train/nll" in row for row in run.history())
    expected = run.tokenizer.decode(tf.ragged.constant([[5] * run.shape.max_length])).numpy()[0]
    assert run.sample(2) == [expected.decode()] * 2
    model = tf.saved_model.load(str(run.export(tmp_path / "export")))
    outputs = model.signatures["serving_default"](seed=tf.constant([0], tf.int64))
    assert outputs["text"].numpy().tolist() == [expected]


LOAD_MODEL = """
import sys
import relgan_tf
assert "tensorflow" not in sys.modules
import keras, numpy as np
np.save("outputs.npy", keras.saving.load_model("model.keras")(np.int32([[3, 4, 5, 6, 7]])))
"""


@pytest.mark.slow
def test_layer_example_trains_and_loads_in_a_new_process(tmp_path, monkeypatch):
    expected = run_example(LAYER_EXAMPLE, tmp_path)["model"](np.int32([[3, 4, 5, 6, 7]]))
    assert np.argmax(expected) == 8
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    subprocess.run([sys.executable, "-c", LOAD_MODEL], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "outputs.npy"), expected, atol=1e-6)


def test_custom_loss_is_used_in_training(make_tiny_config, tmp_path):
    loss = GanLoss(lambda real, fake: 0 * real + 3, lambda real, fake: 0 * fake + 7)
    run = textgan_tf.train(make_tiny_config("relgan", pretrain_epochs=0), tmp_path, gan_loss=loss)
    (row,) = (row for row in run.history() if "train/generator_loss" in row)
    assert (row["train/discriminator_loss"], row["train/generator_loss"]) == (3, 7)


@pytest.mark.slow
def test_latent_generator_example_trains_and_samples(tmp_path, read_checkpoint):
    run_example(DENSE_EXAMPLE, tmp_path)
    run = textgan_tf.load(tmp_path / "runs" / "dense", "last")
    assert isinstance(run.model.generator, keras.Sequential)
    assert read_checkpoint(run.run_dir)[1][
        "generator/layers/1/bias"
    ].any()  # Its initial value is zero.
    assert len(run.sample(3)) == 3


def test_resuming_rejects_different_components(gru_example):
    with pytest.raises(UserError, match=r"cell.*gan_loss|gan_loss.*cell"):
        run_training(
            gru_example["longer_config"],
            gru_example["directory"],
            cell=gru_example["NormalizedGRUCell"](32),
        )


def test_component_comparison_ignores_generated_names():
    def serialize(units):
        noise = keras.Input([8])
        model = keras.Model(noise, keras.layers.Dense(units)(keras.layers.Dense(4)(noise)))
        return serialize_components({"latent_generator": model})

    first, second, wider = (serialize(units)["latent_generator"] for units in (6, 6, 7))
    assert is_same_component(first, second) and not is_same_component(first, wider)
    assert rebuild_components(serialize(6))["latent_generator"].output_shape == (None, 6)


@pytest.mark.parametrize(
    ("components", "message"),
    [
        ({"gan_loss": "hinge"}, "two functions"),
        ({"gan_loss": max}, "two functions"),
        ({"cell": keras.layers.GRU(2)}, "state_size"),
        ({"cell": "gru"}, "cell must be a Keras layer"),
        ({"latent_generator": keras.layers.Dense(2)}, "latent_generator does not apply to relgan"),
        ({"cell": type("Unregistered", (keras.layers.GRUCell,), {})(4)}, "not registered"),
    ],
)
def test_invalid_component_is_rejected_before_training(components, message, tmp_path):
    with pytest.raises(UserError, match=message):
        run_training(relgan_tf.Config(), tmp_path / "run", **components)
    assert not (tmp_path / "run").exists()


PLANTED = {"module": "planted", "class_name": "Cell", "registered_name": "Cell", "config": {}}
FUNCTION = {"module": "planted", "class_name": "function", "config": "run"}
GRU = {"module": "keras.layers", "class_name": "GRUCell"}


@pytest.mark.parametrize(
    "cell",
    [
        PLANTED,
        FUNCTION,
        {"class_name": "planted.Cell", "config": {}},
        GRU | {"config": {"units": 4, "activation": FUNCTION}},
        GRU | {"config": {"units": 4, "activation": {"class_name": "__lambda__", "config": {}}}},
    ],
)
def test_loading_imports_no_module_named_in_run_json(cell, gru_example, tmp_path, monkeypatch):
    directory = shutil.copytree(gru_example["directory"], tmp_path / "run")
    (directory / "planted.py").touch()
    monkeypatch.syspath_prepend(directory)
    stored = json.loads((directory / "run.json").read_text())
    (directory / "run.json").write_text(json.dumps(stored | {"parts": {"cell": cell}}))
    with pytest.raises(UserError, match=r"not registered|lambda|cannot rebuild"):
        textgan_tf.load(directory)
    assert "planted" not in sys.modules


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    directory = tmp_path_factory.mktemp("experiment")
    return run_example(EXPERIMENT_EXAMPLE, directory) | {"directory": directory / "runs/experiment"}


@pytest.mark.slow
def test_experiment_example_uses_its_components(experiment):
    rows = textgan_tf.load(experiment["directory"]).history()
    (last_row,) = (row for row in rows if "train/beta" in row)
    assert last_row["train/beta"] == 2  # The mean of 1, 2 and 3.
    assert last_row["train/extra_loss"] < 0
    assert 0 <= last_row["train/discriminator_accuracy"] <= 1
    rates = list(map(keras.optimizers.schedules.CosineDecay(0.01, 20), range(10)))
    assert rows[0]["train/learning_rate"] == pytest.approx(np.mean(rates))


@pytest.mark.slow
def test_stopped_experiment_resumes_exactly(experiment, read_checkpoint, tmp_path):
    class StopAfterTwoIterations(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            self.model.stop_training = (self.model.phase, self.model.step) == ("adversarial", 2)

    config, components = experiment["config"], experiment["components"]
    run_training(config, tmp_path, callbacks=[StopAfterTwoIterations()], **components)
    assert read_checkpoint(tmp_path)[0].position == "adversarial step 2"
    functions = {keyword: components[keyword] for keyword in ("extra_loss", "beta_schedule")}
    run_training(config, tmp_path, **functions)
    np.testing.assert_equal(
        read_checkpoint(tmp_path)[1], read_checkpoint(experiment["directory"])[1]
    )
