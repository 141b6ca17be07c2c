"""Runs that a released version wrote. Every later version must load and resume them.

Never write these directories again. A new format adds new ones beside them.
"""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import textgan_tf

STORED = Path(__file__).parent / "stored"
every_run = pytest.mark.parametrize("name", ["format_1_relgan", "format_1_tilgan"])


def compute_outputs(run):
    ids = tf.constant([[5, 9, 2, 0]])
    if run.model_name == "relgan":
        outputs = {"logits": run.model.generator(ids)}
    else:
        latent = run.model.generate_latents(
            tf.ones([1, run.config.noise_size]), tf.zeros([1], tf.int32)
        )
        outputs = {"logits": run.model.autoencoder(ids), "latent": latent}
    return {name: values.numpy().ravel().tolist() for name, values in outputs.items()}


@every_run
def test_stored_run_gives_the_same_vocabulary_logits_and_texts(name):
    expected = json.loads((STORED / f"{name}.json").read_text())
    run = textgan_tf.load(STORED / name, "last")
    assert run.tokenizer.vocabulary == expected["vocabulary"]
    for key, values in compute_outputs(run).items():
        np.testing.assert_allclose(values, expected[key], atol=1e-5)
    for checkpoint, texts in expected["samples"].items():
        assert run.load_checkpoint(checkpoint).sample(3) == texts
    assert run.is_copy([expected["training_text"], "Not one."]).tolist() == [True, False]


@every_run
def test_stored_run_resumes_with_its_stored_settings_and_is_upgraded(name, tmp_path):
    directory = shutil.copytree(STORED / name, tmp_path / name, copy_function=shutil.copyfile)
    stored = textgan_tf.load(STORED / name)
    run = textgan_tf.train(type(stored.config)(adversarial_iterations=3), directory)
    assert run.config == dataclasses.replace(stored.config, adversarial_iterations=3)
    last = run.load_checkpoint("last")
    assert (last.phase, last.step) == ("adversarial", 3)
    assert last.history()[0] == stored.history()[0]
    assert run.directory.read_manifest().format == 2
    assert run.directory.read_span_fingerprints().size
    np.testing.assert_equal(run.directory.read_fingerprints(), stored.directory.read_fingerprints())
