"""Format 1 runs, written by commit 54678a4. Never write the directory `stored` again.

NAME.json holds what that commit computed from the run NAME: samples, logits, and the metrics of the
steps that followed when it resumed with `resume_settings`. Event files were removed, and the path
of the training file in run.json was made relative.
"""

import dataclasses
import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import relgan_tf
import textgan_tf
from relgan_tf.migration import migrate_weights
from textgan_tf.api import run_training
from textgan_tf.ops.execution import Execution

STORED = Path(__file__).parent / "stored"
FINISHED_RUNS = ["labels_subwords", "highway", "lstm", "custom_cell"]


@keras.saving.register_keras_serializable("stored_runs")
class ScaledGRUCell(keras.layers.GRUCell):
    def call(self, inputs, states, training=False):
        outputs, states = super().call(inputs, states, training=training)
        return 2 * outputs, states


@pytest.fixture(autouse=True)
def disable_fusion(monkeypatch):
    """XLA would take most of the time, and test_algorithm.py covers the fused forms."""
    monkeypatch.setattr(
        Execution, "compile_function", lambda _, function: tf.function(function, autograph=False)
    )


def resume_copy(name, tmp_path, settings, **components):
    directory = shutil.copytree(STORED / name, tmp_path / name, copy_function=shutil.copyfile)
    config = textgan_tf.load(directory, "last").config
    config = dataclasses.replace(config, train_file=str(STORED / "texts.csv"), **settings)
    run_training(config, directory, **components)
    return textgan_tf.load(directory, "last")


def read_expected(name):
    return json.loads((STORED / f"{name}.json").read_text())


@pytest.mark.parametrize("name", [*FINISHED_RUNS, "memory_cell"])
def test_samples_and_logits_are_unchanged(name):
    run, expected = textgan_tf.load(STORED / name, "last"), read_expected(name)
    assert run.sample(8, seed=1, allow_copies=True) == expected["samples"]
    logits = run.model.generator(tf.constant([[5, 9, 2, 0]]), tf.constant([1]))
    np.testing.assert_allclose(np.ravel(logits), expected["logits"], atol=1e-5)


@pytest.mark.parametrize("name", FINISHED_RUNS)
def test_resumed_losses_and_gradient_norms_are_unchanged(name, tmp_path):
    expected = read_expected(name)
    components = {"cell": ScaledGRUCell(4)} if name == "custom_cell" else {}
    run = resume_copy(name, tmp_path, expected["resume_settings"], **components)
    rows = [row for row in run.history() if "train/texts_per_second" in row]
    expected_rows = expected["resumed_metrics"]
    for row, expected_row in zip(rows[-len(expected_rows) :], expected_rows, strict=True):
        for key in expected_row.keys() - {"phase", "train/texts_per_second"}:
            # In a memory of width 4, rounding in one step changes the next gradient noticeably.
            tolerance = 1e-2 if key.endswith("gradient_norm") else 1e-4
            assert row[key] == pytest.approx(expected_row[key], rel=tolerance), key


def test_interrupted_run_resumes_with_a_memory_cell_stored_under_its_old_names(tmp_path):
    cell = relgan_tf.RelationalMemoryCell(num_slots=2, num_heads=2, head_size=2)
    assert textgan_tf.load(STORED / "memory_cell", "last").step == 1
    run = resume_copy("memory_cell", tmp_path, {}, cell=cell)
    assert run.load_checkpoint("pretrained").step == 3
    assert run.model.generator.cell.num_slots == 2


def test_stored_export_and_new_export_give_the_same_samples(tmp_path):
    shutil.unpack_archive(STORED / "lstm_export.tar.xz", tmp_path, filter="data")
    new_export = textgan_tf.load(STORED / "lstm", "last").export(tmp_path, allow_copies=True)
    for directory in (tmp_path / "1", new_export):
        model = tf.saved_model.load(str(directory))
        texts = model.signatures["serving_default"](seed=tf.constant([1, 2, 3], tf.int64))["text"]
        assert list(map(bytes.decode, texts.numpy())) == read_expected("lstm")["exported_samples"]


def test_migration_keeps_custom_cell_weights_and_current_names():
    names = "generator/cell/input_kernel", "generator/cell/bias", "generator/logits_dense/bias"
    assert tuple(migrate_weights(dict.fromkeys(names, np.ones(2)))) == names
