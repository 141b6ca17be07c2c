import dataclasses
import json
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import relgan_tf
import textgan_tf
from relgan_tf.layers import Generator
from relgan_tf.model import RelGAN
from textgan_tf import UserError
from textgan_tf.api import load_model_spec, run_training
from textgan_tf.data import datasets
from textgan_tf.data.writers import write_texts
from textgan_tf.ops.agreement import randomize_weights
from textgan_tf.storage.custom_components import serialize_components
from textgan_tf.storage.run_directory import RunDirectory
from textgan_tf.storage.weights import assign_weights, extend_arrays, get_named_weights
from textgan_tf.training.init_from import ParentRun
from textgan_tf.training.session import Session

UNTRAINED = {"pretrain_epochs": 0, "adversarial_iterations": 0}


@pytest.mark.parametrize(
    ("model", "network"),
    [("relgan", "generator"), pytest.param("tilgan", "autoencoder", marks=pytest.mark.slow)],
)
def test_child_inherits_the_architecture_and_weights_and_adds_words_and_labels(
    model, network, copy_tiny_run, tmp_path, read_checkpoint
):
    parent_dir = copy_tiny_run(model)
    parent = textgan_tf.load(parent_dir)
    parent_texts, weights = (
        parent.read_training_texts(),
        read_checkpoint(parent_dir, "pretrained")[1],
    )
    file = tmp_path / "few.csv"
    write_texts(file, [f"zebra {text}" for text in parent_texts[:30]], ["a", "b"] * 15)
    config = type(parent.config)(
        train_file=file, label_column="label", init_from=parent_dir, seed=7, **UNTRAINED
    )

    run = textgan_tf.train(config, tmp_path / "tuned")
    assert run.config.heads == parent.config.heads
    assert run.label_names == ["a", "b"]
    old_vocabulary = parent.tokenizer.vocabulary
    assert run.tokenizer.vocabulary[: len(old_vocabulary) + 1] == [*old_vocabulary, "zebra"]
    child_weights = read_checkpoint(run.run_dir)[1]
    matrices = {k: v for k, v in weights.items() if k.startswith(network) and v.ndim > 1}
    assert matrices
    for name, matrix in matrices.items():
        np.testing.assert_equal(child_weights[name][tuple(map(slice, matrix.shape))], matrix)
    assert run.is_copy(parent_texts).all()  # The weights may reproduce them.

    shutil.rmtree(parent_dir)
    assert textgan_tf.train(config, run.run_dir).is_copy(parent_texts).all()


@pytest.mark.parametrize("parent_label_count", [0, 2])
def test_new_tokens_and_labels_do_not_change_the_old_probabilities(parent_label_count):
    parent, child = (
        Generator(keras.layers.GRUCell(4), id_count, 4, label_count)
        for id_count, label_count in [(6, parent_label_count), (9, 3)]
    )
    parent.build()
    child.build()
    randomize_weights([parent])
    arrays = {name: weight.numpy() for name, weight in get_named_weights({"g": parent}).items()}
    weights = get_named_weights({"g": child})
    assign_weights(weights, extend_arrays(arrays, weights, 6, 9))
    ids, labels = tf.constant([[2, 5, 3], [4, 1, 0]]), tf.constant([1, 0])
    expected, actual = (tf.nn.softmax(layer(ids, labels)).numpy() for layer in (parent, child))
    np.testing.assert_allclose(actual[..., 2:6], expected[..., 2:], rtol=1e-5)


def test_child_inherits_a_custom_cell(copy_tiny_run):
    directory = RunDirectory(copy_tiny_run("relgan"))
    components = serialize_components({"cell": keras.layers.GRUCell(4)})
    directory.write_manifest(dataclasses.replace(directory.read_manifest(), components=components))
    parent = ParentRun(directory.path, relgan_tf.Config(init_from=directory.path), RelGAN)
    assert parent.inherited_layers["cell"].units == 4


def test_flags_of_the_parent_are_accepted(monkeypatch, make_tiny_config, tmp_path):
    monkeypatch.setitem(datasets.GENERATED_TEXTS, "oracle", 100)
    settings = {"train_file": (), "dataset": "oracle", "oracle_length": 3}
    # As in a preset. The oracle's tokenizer ignores it.
    config = make_tiny_config("relgan", **settings, **UNTRAINED).replace_defaults(lowercase=True)
    run_training(config, tmp_path / "a")
    config = dataclasses.replace(config, init_from=tmp_path / "a")
    *_, scores = textgan_tf.train(config, tmp_path / "b").history()
    assert scores["validation/nll_oracle"] > 9  # Random tokens.


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        ("relgan", {"head_size": 4}, "has --head_size=8. Remove --head_size"),
        ("relgan", {"tokenizer": "char", "lowercase": True}, "differs in --tokenizer, --lowercase"),
        ("relgan", {"vocab_size": 10}, "differs in --vocab_size"),
        ("relgan", {"init_checkpoint": "adversarial"}, "no adversarial checkpoint"),
        ("relgan", {"init_from": "nowhere"}, "no run in nowhere"),
        ("tilgan", {}, "needs a tilgan run"),
    ],
)
def test_incompatible_settings_are_rejected(
    model, changes, message, train_tiny_run, make_tiny_config, tmp_path
):
    parent_dir = train_tiny_run("relgan", adversarial_iterations=0).run_dir
    with pytest.raises(UserError, match=message):
        run_training(
            make_tiny_config(model, **{"init_from": parent_dir} | changes), tmp_path / "run"
        )
    assert not (tmp_path / "run").exists()


def create_session(config, run_dir):
    spec = load_model_spec(config.model_name)
    return Session(spec.model_class, spec.build_training, config, RunDirectory(run_dir), {})


@pytest.mark.parametrize("parent_format", [1, 2])
def test_validation_texts_exclude_those_that_an_ancestor_trained_on(
    parent_format, copy_tiny_run, make_tiny_config, tmp_path
):
    parent_dir = copy_tiny_run("relgan")
    expected = set(create_session(make_tiny_config("relgan"), parent_dir).corpus.validation_texts)
    if parent_format == 1:
        manifest = json.loads((parent_dir / "run.json").read_text()) | {"textgan_format": 1}
        (parent_dir / "run.json").write_text(json.dumps(manifest))
        (parent_dir / "trained_fingerprints.npy").unlink()
    config = make_tiny_config("relgan", init_from=parent_dir, split_seed=7, **UNTRAINED)
    (child := create_session(config, tmp_path / "child")).train(start_time=0)
    child.directory.close()
    assert set(child.corpus.validation_texts) <= expected
    resumed = create_session(config, tmp_path / "child")
    assert resumed.corpus.validation_texts == child.corpus.validation_texts
    config = dataclasses.replace(config, init_from=tmp_path / "child", split_seed=8)
    grandchild = create_session(config, tmp_path / "grandchild")
    assert set(grandchild.corpus.validation_texts) <= set(child.corpus.validation_texts)
