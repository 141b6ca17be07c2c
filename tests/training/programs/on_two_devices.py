"""The tests that test_cluster.py runs in a process with two devices."""

import contextlib
import dataclasses
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf

from textgan_tf import UserError
from textgan_tf.api import load_model_spec, run_training
from textgan_tf.storage.run_directory import RunDirectory
from textgan_tf.storage.weights import get_named_weights
from textgan_tf.training.batches import BatchIndexSampler
from textgan_tf.training.cluster import Cluster
from textgan_tf.training.optimizer import KerasOptimizer
from textgan_tf.training.session import Session
from textgan_tf.training.step_runner import StepRunner

NOISELESS = {
    "relgan": {"dropout": 0.0, "input_dropout": 0.0},
    "tilgan": {"dropout": 0.0, "latent_noise": 0.0},
}


def use_devices(count):
    if count == 2:
        return contextlib.nullcontext()
    strategy = tf.distribute.MirroredStrategy(["CPU:0"])
    return mock.patch("textgan_tf.training.cluster._create_mirrored_strategy", lambda: strategy)


def create_session(config, directory):
    spec = load_model_spec(config.model_name)
    return Session(spec.model_class, spec.build_training, config, RunDirectory(directory), {})


def create_step_runner(session, phase):
    corpus, batch_size = session.corpus, session.config.batch_size
    sampler = BatchIndexSampler(len(corpus.train), 0, "phase")
    return StepRunner("phase", phase, corpus, session.cluster, batch_size, 0, sampler)


@pytest.mark.parametrize("model", ["relgan", "tilgan"])
def test_two_half_batches_give_the_same_update(model, make_tiny_config, tmp_path):
    states = []
    for count in (1, 2):
        with use_devices(count):
            session = create_session(make_tiny_config(model, **NOISELESS[model]), tmp_path)
        assert session.cluster.replica_count == count
        create_step_runner(session, session.training.pretrain)(0, 10)
        states.append(session.state.take_snapshot())
    assert any(array.any() for name, array in states[0].items() if name.endswith("/m"))
    for name, array in states[0].items():
        # Adam's first moment is the gradient. Its step magnifies the rounding of one near zero.
        tolerance = 1e-7 if name.startswith("optimizers") else 1e-3
        np.testing.assert_allclose(states[1][name], array, 1e-4, tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"global_clipnorm": 1.0, "momentum": 0.9}),
        ("SGD", {"clipvalue": 0.5}),
        ("AdamW", {"weight_decay": 0.5}),
        ("Nadam", {}),
        ("Muon", {}),
    ],
)
def test_keras_optimizer_applies_the_mean_gradient_once(name, options):
    start, *gradients = np.random.default_rng(0).normal(size=(3, 3, 2)).astype("float32")
    strategy, optimizer_class = Cluster("mirrored").strategy, getattr(keras.optimizers, name)
    with strategy.scope():
        variable = tf.Variable(start)
        optimizer = KerasOptimizer(optimizer_class(0.1, **options), {"kernel": variable}, 100.0)

    def apply_replica_gradient():
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        optimizer.apply([tf.gather(np.stack(gradients), replica)], 9.0, tf.constant(0))

    run_step = tf.function(lambda: strategy.run(apply_replica_gradient), autograph=False)
    expected, reference = keras.Variable(start), optimizer_class(0.1, **options)
    for _ in range(3):
        run_step()
        reference.apply([tf.constant(np.mean(gradients, 0))], [expected])
    for replica_variable in strategy.experimental_local_results(variable):
        np.testing.assert_allclose(replica_variable, expected.numpy(), atol=1e-5)


def test_replicas_have_different_noise_and_texts(make_tiny_config, tmp_path):
    def run_step(batches, context):
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        sign = tf.cast(2 * replica - 1, tf.float32)  # So the mean is half of the difference.
        return {
            "noise": sign * tf.random.stateless_uniform([], context.seed),
            "texts": sign * tf.cast(tf.reduce_sum(batches[0].ids), tf.float32),
            "rows": tf.cast(tf.size(batches[0].lengths), tf.float32),
        }

    session = create_session(make_tiny_config("relgan"), tmp_path)
    scalars = create_step_runner(
        session, dataclasses.replace(session.training.pretrain, step=run_step)
    )(0, 1)
    assert scalars["rows"] == 8
    assert scalars["noise"] != 0
    assert scalars["texts"] != 0


def test_batch_norm_statistics_are_equal(make_tiny_config, tmp_path):
    session = create_session(
        make_tiny_config("tilgan", generator="mlp", discriminator="2021"), tmp_path
    )
    create_step_runner(session, session.training.adversarial)(0, 1)
    weights = get_named_weights(session.training.networks)
    assert all(weights[f"generator/norms/{i}/moving_mean"].numpy().any() for i in range(2))
    for name, weight in weights.items():
        first, second = session.cluster.strategy.experimental_local_results(weight)
        np.testing.assert_array_equal(first, second, err_msg=name)


def test_reward_is_computed_once_for_both_replicas(make_tiny_config, tmp_path):
    config = make_tiny_config("relgan", reward="callable", reward_samples=24)
    spec, reward = load_model_spec("relgan"), mock.Mock(side_effect=lambda t: list(map(len, t)))
    directory = RunDirectory(tmp_path)
    session = Session(spec.model_class, spec.build_training, config, directory, {"reward": reward})
    assert create_step_runner(session, session.training.adversarial)(0, 9)[
        "generator_gradient_norm"
    ]
    assert [len(call.args[0]) for call in reward.call_args_list] == [24]
    for name, weight in get_named_weights(session.training.networks).items():
        first, second = session.cluster.strategy.experimental_local_results(weight)
        np.testing.assert_array_equal(first, second, err_msg=name)


def test_run_moves_between_one_and_two_devices(make_tiny_config, tmp_path, read_checkpoint, capsys):
    settings = {"pretrain_schedule": "constant", "adversarial_iterations": 0} | NOISELESS["relgan"]
    for epochs, count in ((0.2, 1), (0.4, 2), (0.6, 1)):
        config = make_tiny_config("relgan", pretrain_epochs=epochs, **settings)
        with use_devices(count):
            run_training(config, tmp_path / "moved")
        assert f"({count} replica" in capsys.readouterr().err
    with use_devices(1):
        run_training(config, tmp_path / "unmoved")
    moved = read_checkpoint(tmp_path / "moved")[1]
    for name, array in read_checkpoint(tmp_path / "unmoved")[1].items():
        np.testing.assert_allclose(moved[name], array, atol=1e-3, err_msg=name)


def test_indivisible_batch_size_is_rejected(make_tiny_config, tmp_path):
    with pytest.raises(UserError, match="--batch_size=15 is split among 2 devices"):
        create_session(make_tiny_config("relgan", batch_size=15), tmp_path)
