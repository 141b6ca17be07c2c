"""Format 1 runs that release 54678a4 wrote, with what it sampled and logged on resuming them.

Never regenerate the archive. All but six hidden units of each MLP were initialized to zero, and
stay zero, so that it compresses.
"""

import dataclasses
import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import textgan_tf
from textgan_tf.ops.execution import Execution
from textgan_tf.training.phases import StepContext
from tilgan_tf.discriminator_ensemble import DiscriminatorEnsemble
from tilgan_tf.migration import migrate_weights

STORED_DIRECTORY = Path(__file__).parent / "stored"
every_run = pytest.mark.parametrize(
    "name", ["five_steps_2021", "attention_generator", "custom_generator"]
)


@pytest.fixture
def runs_directory(tmp_path):
    shutil.unpack_archive(STORED_DIRECTORY / "format_1_runs.tar.xz", tmp_path, filter="data")
    return tmp_path


def read_expected(name):
    return json.loads((STORED_DIRECTORY / f"{name}.json").read_text())


@every_run
def test_stored_run_gives_same_samples_and_latents(name, runs_directory):
    expected = read_expected(name)
    for checkpoint in ("pretrained", "last"):
        run = textgan_tf.load(runs_directory / name, checkpoint)
        assert run.sample(8, allow_copies=True) == expected["samples"][checkpoint]
    latents = run.encode(["the old cat runs"])
    np.testing.assert_allclose(latents.ravel(), expected["latent"], atol=1e-5)


@every_run
def test_stored_run_resumes_with_same_losses(name, runs_directory, monkeypatch):
    # Compilation takes most of the time, and test_algorithm.py covers it.
    monkeypatch.setattr(Execution, "compile_function", lambda self, function: function)
    # 54678a4 extended a phase at the final rate of its schedule, which is 2% of the peak.
    monkeypatch.setattr(
        StepContext, "compute_learning_rate", lambda _, peak, schedule: tf.constant(0.02 * peak)
    )
    # It also ran the discriminators in training mode in the generator's step.
    compute_outputs = DiscriminatorEnsemble.compute_outputs
    monkeypatch.setattr(
        DiscriminatorEnsemble, "compute_outputs", lambda *args, **_: compute_outputs(*args)
    )
    components = {}
    if name == "custom_generator":
        layers = [keras.layers.Dense(6, activation="relu"), keras.layers.Dense(12)]
        components["latent_generator"] = keras.Sequential(layers)
    config = dataclasses.replace(
        textgan_tf.load(runs_directory / name).config,
        train_file=str(runs_directory / "texts.csv"),
        adversarial_iterations=4,
    )
    history = textgan_tf.train(config, runs_directory / name, **components).history()
    rows = [row for row in history if (row["phase"], row["step"]) == ("adversarial", 4)]
    logged = {key: value for row in rows for key, value in row.items()}
    for key, expected in read_expected(name)["resumed"].items():
        assert logged[key] == pytest.approx(expected, rel=1e-3), key


def test_migration_keeps_current_names_and_custom_generator_names():
    names = [
        "autoencoder/decoder_blocks/0/cross_attention_bias",
        "autoencoder/decoder_blocks/0/cross_attention/3",
        "autoencoder/output_bias",
        "generator/input_kernel",
        "generator/output_bias",
    ]
    assert list(migrate_weights(dict.fromkeys(names, np.zeros(4)), num_heads=2)) == names
