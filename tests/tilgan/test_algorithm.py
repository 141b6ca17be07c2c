"""One training step on a tiny model with random weights, without the outer loop."""

import types
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf

import tilgan_tf
from textgan_tf import UserError
from textgan_tf.base.batch import EncodedTexts, TextShape
from textgan_tf.decoding.loop import Decoded
from textgan_tf.ops.agreement import randomize_weights
from textgan_tf.ops.execution import Execution
from textgan_tf.ops.packing import Packing, make_scored_mask
from textgan_tf.ops.randomness import derive_seed
from textgan_tf.storage.weights import get_named_weights
from textgan_tf.training.components import Components
from textgan_tf.training.losses import LOSSES
from textgan_tf.training.optimizer import Optimizer
from textgan_tf.training.phases import StepContext
from tilgan_tf.discriminator_ensemble import DiscriminatorEnsemble, sum_outputs
from tilgan_tf.fast.autoencoder import FastAutoencoderForward
from tilgan_tf.inspection import build_discriminator_model
from tilgan_tf.model import TILGAN
from tilgan_tf.trainer import build_training

SHAPE = TextShape(num_ids=12, max_length=9, num_labels=2)
OFFSETS = np.cumsum([0, 7, 2, 5, 1, 3, 6])
TEXTS = EncodedTexts(np.random.default_rng(0).integers(2, 12, 24), OFFSETS, np.arange(6) % 2)
BATCH = tf.nest.map_structure(tf.constant, TEXTS.take(np.arange(6), SHAPE.positions))
SEED = tf.constant([3, 4], tf.int64)
CONTEXT = StepContext(tf.constant(0, tf.int64), tf.constant(10, tf.int64), SEED)

SIZES = {"width": 8, "layers": 1, "heads": 2, "feed_forward": 6, "noise_size": 5}
SIZES |= {"latent_positions": 4, "latent_size": 3, "generator_head_size": 3, "generator_width": 4}
FIVE_STEPS = {"joint": True, "adversarial_encoder": True, "enhance_decoder": True}
NON_DEFAULT_GRAPH = FIVE_STEPS | {"generator": "mlp", "discriminator": "2021"}
NON_DEFAULT_GRAPH |= {"local_discriminator": True, "learned_noise": True, "tied_output": False}
NON_DEFAULT_GRAPH |= {"gan_loss": "wasserstein", "discriminator_steps": 2}
NON_DEFAULT_GRAPH |= {"memory_positions": False, "mask_padding": True, "mask_latents": True}


class EagerExecution(Execution):
    def compile_function(self, function):
        return function


def create_training(execution=None, shape=SHAPE, components=None, **settings):
    """Returns a model and its `TrainingSpec`. Equal settings give equal weights."""
    config = tilgan_tf.Config(**SIZES | settings)
    components = dict(components or {})
    layers = {"latent_generator": components.pop("latent_generator", None)}
    model = TILGAN(config, shape, execution or EagerExecution(fast=False), layers)
    corpus = types.SimpleNamespace(train=TEXTS, validation=TEXTS)
    training = build_training(model, corpus, Components(LOSSES[config.gan_loss], **components))
    randomize_weights(training.networks.values())
    return model, training


def record_step(phase):
    """Runs a step without updates. Returns its scalars, and each player's gradients."""
    players = {id(optimizer): name for name, optimizer in phase.optimizers.items()}
    gradients = {}

    def record_gradients(optimizer, values, *_):
        gradients[players[id(optimizer)]] = values
        return tf.linalg.global_norm(values)

    with mock.patch.object(Optimizer, "apply", record_gradients):
        return phase.step([BATCH] * phase.batches, CONTEXT), gradients


def assert_gradients_close(actual, expected, player):
    actual, expected = (
        np.concatenate([np.ravel(tf.convert_to_tensor(gradient)) for gradient in gradients])
        for gradients in (actual, expected)
    )
    assert np.linalg.norm(actual - expected) < 1e-3 * np.linalg.norm(expected), player


def find_updated_weights(training, phase):
    weights = get_named_weights(training.networks)
    before = {name: weight.numpy() for name, weight in weights.items()}
    phase.step([BATCH] * phase.batches, CONTEXT)
    return {name for name, weight in weights.items() if (weight.numpy() != before[name]).any()}


@pytest.mark.parametrize("settings", [FIVE_STEPS, NON_DEFAULT_GRAPH], ids=["2022", "2021"])
def test_nofast_matches_default_losses_and_gradients(settings):
    # The first case also covers the fused functions, which only a compiled step uses.
    execution = Execution() if settings is FIVE_STEPS else EagerExecution()
    model, training = create_training(execution, **settings)
    assert isinstance(model.forward, FastAutoencoderForward) and model.config.dropout
    scalars, gradients = record_step(training.adversarial)
    expected_scalars, expected_gradients = record_step(create_training(**settings)[1].adversarial)
    assert set(gradients) == {"pretrain", "discriminator", "encoder", "generator", "decoder"}
    for name, expected in expected_scalars.items():
        np.testing.assert_allclose(scalars[name], expected, rtol=1e-3, err_msg=name)
    for player, expected in expected_gradients.items():
        assert_gradients_close(gradients[player], expected, player)


def test_each_player_descends_its_kl_objective():
    shape = TextShape(num_ids=12, max_length=9)
    model, training = create_training(shape=shape, dropout=0, latent_noise=0, **FIVE_STEPS)
    autoencoder, discriminator = model.autoencoder, training.networks["discriminator"]
    initial_weights = discriminator.get_weights()
    with mock.patch("tilgan_tf.algorithm.roll_out", return_value=Decoded(*BATCH[:2])):
        scalars, gradients = record_step(training.adversarial)
    discriminator.set_weights(initial_weights)  # The step updated the moving statistics.

    def generate_latents(*purposes):
        noise = tf.random.stateless_normal([6, 5], derive_seed(SEED, *purposes, "fake"))
        return model.generator(noise)

    def score_latents(real, fake):
        return tf.split(discriminator(tf.concat([real, fake], 0), training=True), 2)

    def compute_generator_loss(scores):
        return -0.1 * tf.reduce_mean(np.clip(np.exp(scores), 0.5, 2) * scores)

    mask = tf.sequence_mask(BATCH.lengths + 1, SHAPE.positions)
    with tf.GradientTape(persistent=True) as tape:
        real = autoencoder.encode(BATCH.ids)
        real_scores, fake_scores = score_latents(real, generate_latents("discriminator", 0))
        encoded_scores, _ = score_latents(real, generate_latents("discriminator", 0))
        generated_scores = discriminator(generate_latents("generator"))
        probabilities = tf.nn.softmax(autoencoder.decode(generate_latents("enhanced"), BATCH.ids))
        probabilities = tf.where(mask[..., None], probabilities, tf.one_hot(BATCH.ids, 12))
        reencoded = autoencoder.encode(BATCH.ids, probabilities)
        nll = tf.nn.sparse_softmax_cross_entropy_with_logits(BATCH.ids, autoencoder(BATCH.ids))
        expected_losses = {
            "pretrain": tf.reduce_mean(nll[mask]),
            # Equation 1: log D(x) + log(1 - D(G(z))), with D = sigmoid(score).
            "discriminator": -tf.reduce_mean(
                tf.math.log_sigmoid(real_scores) + tf.math.log_sigmoid(-fake_scores)
            ),
            "encoder": 0.1 * tf.reduce_mean(encoded_scores),
            "generator": compute_generator_loss(generated_scores),
            "decoder": compute_generator_loss(score_latents(tf.stop_gradient(real), reencoded)[1]),
        }
    for player, loss in expected_losses.items():
        name = "nll" if player == "pretrain" else f"{player}_loss"
        np.testing.assert_allclose(scalars[name], loss, rtol=1e-4, err_msg=player)
        variables = training.adversarial.optimizers[player].variables
        assert_gradients_close(gradients[player], tape.gradient(loss, variables), player)
    np.testing.assert_allclose(scalars["real_score"], np.mean(real_scores), rtol=1e-4)
    np.testing.assert_allclose(scalars["fake_score"], np.mean(fake_scores), rtol=1e-4)
    accuracy = np.mean(real_scores > fake_scores)
    np.testing.assert_allclose(scalars["discriminator_accuracy"], accuracy, rtol=1e-4)


def test_default_training_uses_edited_autoencoder_call():
    original = tilgan_tf.Autoencoder.call

    def return_uniform_logits(self, ids, labels=None, **kwargs):
        return 0 * original(self, ids, labels, **kwargs)

    with mock.patch.object(tilgan_tf.Autoencoder, "call", return_uniform_logits):
        scalars, _ = record_step(create_training(EagerExecution())[1].pretrain)
    np.testing.assert_allclose(scalars["nll"], np.log(SHAPE.num_ids), rtol=1e-5)


def test_default_training_uses_generator_subclass():
    class ConstantGenerator(tilgan_tf.AttentionGenerator):
        def call(self, noise):
            return 0 * super().call(noise)

    components = {"latent_generator": ConstantGenerator(4, 3, key_dim=3, hidden_dim=4)}
    _, training = create_training(EagerExecution(), components=components)
    scalars, _ = record_step(training.adversarial)
    assert scalars["generator_gradient_norm"] == 0 < scalars["discriminator_gradient_norm"]


def test_gradient_penalty_of_linear_discriminator():
    def score_linearly(self, latents, training=False, return_features=True):
        # The gradient's norm is 0.5 * sqrt(12).
        return 0.5 * tf.reduce_sum(latents[:, :12], 1), latents

    losses = []
    for weight in (0, 3):
        _, training = create_training(gan_loss="wasserstein", gradient_penalty=weight)
        with mock.patch.object(tilgan_tf.Discriminator, "call", score_linearly):
            losses.append(record_step(training.adversarial)[0]["discriminator_loss"])
    np.testing.assert_allclose(losses[1] - losses[0], 3 * (3**0.5 - 1) ** 2, rtol=1e-4)


def test_custom_discriminator_trains_and_guides_generator():
    layer = keras.Sequential([keras.layers.Dense(5, "tanh"), keras.layers.Dense(2)])
    _, training = create_training(components={"discriminator": layer}, gan_loss="wasserstein")
    assert training.networks["discriminator"] is layer
    scalars, gradients = record_step(training.adversarial)
    assert scalars["generator_gradient_norm"] > 0 < scalars["discriminator_gradient_norm"]
    assert [gradient.shape for gradient in gradients["discriminator"]] == [
        weight.shape for weight in layer.weights
    ]


def test_custom_discriminator_saves_as_keras_model_of_its_mean_score(tmp_path):
    model, _ = create_training()
    layer = keras.layers.Dense(2)
    ensemble = DiscriminatorEnsemble(model, layer)
    build_discriminator_model(model, ensemble, "discriminator").save(tmp_path / "model.keras")
    latents = model.encode(BATCH.ids)
    scores = keras.saving.load_model(tmp_path / "model.keras")([latents, BATCH.labels])
    inputs = np.hstack([np.reshape(latents, [6, 12]), np.eye(2)[BATCH.labels]])
    np.testing.assert_allclose(scores, np.mean(layer(inputs), 1), atol=1e-5)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (keras.layers.Conv1D(1, 2), r"\[batch, 14\]"),
        (keras.Sequential([keras.layers.Dense(4), keras.layers.Reshape([2, 2])]), r"\[batch, 14\]"),
        (keras.layers.Identity(), "no trainable weights"),
    ],
)
def test_invalid_custom_discriminator_is_refused(layer, message):
    with pytest.raises(UserError, match=message):
        create_training(components={"discriminator": layer})


@pytest.mark.parametrize("name", ["logits", "fake_features", "fake_scores"])
def test_extra_loss_reaches_generator_through_each_input(name):
    def compute_extra_loss(inputs):
        assert inputs.logits.shape == [6, 10, 12] and inputs.mask.shape == [6, 10]
        assert inputs.real_features.shape == inputs.fake_features.shape == [6, 300]
        return weight * tf.reduce_mean(tf.square(getattr(inputs, name)))

    def record_first_step():
        components = {"extra_loss": compute_extra_loss}
        _, training = create_training(EagerExecution(), components=components)
        return record_step(training.adversarial)[0]

    weight = 0.0
    without = record_first_step()
    weight = 1.0
    scalars = record_first_step()
    expected = without["generator_loss"] + scalars["extra_loss"]
    np.testing.assert_allclose(scalars["generator_loss"], expected, rtol=1e-5)
    assert scalars["generator_gradient_norm"] != without["generator_gradient_norm"]
    assert scalars["discriminator_gradient_norm"] == without["discriminator_gradient_norm"]


def test_keras_optimizers_replace_those_of_their_roles():
    rates = {"pretrain": 0.25, "generator": 0.0}
    optimizers = {
        role: keras.saving.serialize_keras_object(keras.optimizers.SGD(rate))
        for role, rate in rates.items()
    }
    _, training = create_training(components={"optimizers": optimizers})
    assert record_step(training.pretrain)[0]["learning_rate"] == 0.25
    updated = find_updated_weights(training, training.adversarial)
    assert {name.split("/")[0] for name in updated} == {"generator_flag", "discriminator"}


@pytest.mark.parametrize("separate_batches", [False, True])
def test_separate_batches_hide_a_shift_of_generated_latents(separate_batches):
    model, _ = create_training(separate_batches=separate_batches, latent_noise=0)
    real = model.encode(BATCH.ids)
    scores = DiscriminatorEnsemble(model).score_latents(real, real + 1, BATCH.labels, SEED)
    assert np.allclose(*scores, atol=1e-3) == separate_batches


def test_outlier_does_not_change_other_scores_in_inference_mode():
    model, _ = create_training(local_discriminator=True)
    discriminators, real = DiscriminatorEnsemble(model), model.encode(BATCH.ids)
    with_outlier = tf.concat([1000 * real[:1], real[1:]], 0)
    expected, actual = (
        sum_outputs(discriminators.compute_outputs(real, fake, BATCH.labels, SEED, training=False))
        for fake in (real, with_outlier)
    )
    np.testing.assert_allclose(actual.real_scores, expected.real_scores, rtol=1e-5)
    np.testing.assert_allclose(actual.fake_scores[1:], expected.fake_scores[1:], rtol=1e-5)


@pytest.mark.parametrize("execution", [EagerExecution(), EagerExecution(static_shapes=True)])
def test_compute_logits_follows_callers_packing(execution):
    model, _ = create_training(execution)
    texts, latents = model.roll_out(BATCH.labels, SEED)
    packing = Packing(make_scored_mask(texts.lengths, SHAPE), execution.static_shapes)
    expected = model.autoencoder.decode(latents, texts.ids, texts.labels)[packing.mask]
    actual = model.compute_logits(texts, packing, latents=latents)[packing.token_mask]
    np.testing.assert_allclose(actual, expected, atol=1e-4)


ENCODER_LAYERS = {"token_embedding", "encoder_blocks", "encoder_norm", "latent_dense"}
DECODER_LAYERS = {"token_embedding", "label_embedding", "memory_dense"}
DECODER_LAYERS |= {"decoder_blocks", "decoder_norm"}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, set()),
        ({"adversarial_encoder": True}, ENCODER_LAYERS),
        ({"enhance_decoder": True}, DECODER_LAYERS),
        ({"joint": True}, ENCODER_LAYERS | DECODER_LAYERS | {"output_embedding", "output_bias"}),
    ],
)
def test_adversarial_step_updates_only_enabled_players(settings, expected):
    _, training = create_training(tied_output=False, **settings)
    paths = [name.split("/") for name in find_updated_weights(training, training.adversarial)]
    assert {path[1] for path in paths if path[0] == "autoencoder"} == expected
    networks = {path[0] for path in paths} - {"autoencoder"}
    assert networks == {"generator", "generator_flag", "discriminator"}


def test_weight_decay_applies_to_matrices_only():
    _, training = create_training(tied_output=False, weight_decay=10)

    def return_zeros(optimizer, *_):
        return [tf.zeros_like(variable) for variable in optimizer.variables]

    with mock.patch.object(Optimizer, "compute_gradients", return_zeros):
        decayed = find_updated_weights(training, training.pretrain)
    weights = get_named_weights({"autoencoder": training.networks["autoencoder"]})
    assert decayed == {name for name in weights if not name.endswith(("bias", "gamma", "beta"))}


@pytest.mark.parametrize(
    ("execution", "settings"),
    [
        (Execution("mixed_bfloat16", True), NON_DEFAULT_GRAPH | {"autoencoder_optimizer": "sgd"}),
        (Execution("mixed_bfloat16", True, fast=False), FIVE_STEPS | {"algorithm": "authors"}),
    ],
    ids=["fast", "nofast"],
)
@pytest.mark.slow
def test_step_compiles_with_static_shapes(execution, settings):
    _, training = create_training(execution, **settings)
    phase = training.adversarial
    scalars = tf.function(phase.step, autograph=False)([BATCH] * phase.batches, CONTEXT)
    assert "decoder_loss" in scalars
    assert all(np.isfinite(value) and value != 0 for value in scalars.values())


@pytest.mark.parametrize("generator", ["attention", "mlp"])
def test_networks_ignore_global_dtype_policy(generator):
    keras.config.set_dtype_policy("mixed_float16")
    try:
        _, training = create_training(generator=generator, local_discriminator=True)
    finally:
        keras.config.set_dtype_policy("float32")
    layers = [
        layer for network in training.networks.values() for layer in network._flatten_layers()
    ]
    assert {layer.dtype_policy.name for layer in layers} == {"float32"}


def test_validation_reports_no_texts():
    model, training = create_training(EagerExecution())
    model.gaussian.means.assign(np.zeros([2, 12]))
    report = training.pretrain.validate()
    assert set(report) == {"nll", "reconstruction_accuracy"}
    assert training.adversarial.validate() == report
    assert np.abs(model.gaussian.means.numpy()).max() > 0.1


@pytest.mark.parametrize("joint", [False, True])
def test_adversarial_validation_refits_gaussian_if_encoder_is_trained(joint):
    _, training = create_training(EagerExecution(), joint=joint)
    with mock.patch.object(tilgan_tf.FittedGaussian, "fit") as fit:
        training.adversarial.validate()
    assert fit.called == joint
