"""The plain algorithm against its definition, the fast forms against it, and edits to it."""

import functools
import types

import keras
import numpy as np
import pytest
import tensorflow as tf

from relgan_tf import Config, Discriminator, Generator, GumbelSoftmax, RelationalMemoryCell, trainer
from relgan_tf.algorithm import Algorithm
from relgan_tf.fast import generator as fast_generator
from relgan_tf.fast import pooled_convolution, probe
from relgan_tf.fast.algorithm import FastAlgorithm
from relgan_tf.model import RelGAN
from textgan_tf.base.batch import END, Batch, EncodedTexts, TextShape
from textgan_tf.decoding.token_sampling import SamplingParameters
from textgan_tf.ops.agreement import compute_source_digest, randomize_weights
from textgan_tf.ops.execution import Execution
from textgan_tf.training.components import Components
from textgan_tf.training.losses import LOSSES
from textgan_tf.training.phases import StepContext

SHAPE = TextShape(num_ids=7, max_length=4, num_labels=2)
SEED, BETA, MEAN_TOKEN_COUNT = tf.constant([3, 4], tf.int64), tf.constant(2.0), 3.5
CONTEXT = StepContext(tf.constant(1, tf.int64), tf.constant(2, tf.int64), SEED)
SIZES = {"embedding_size": 3, "head_size": 4, "lstm_units": 4, "windows": (2, 3), "filters": 4}
SIZES |= {"representations": 2, "discriminator_embedding_size": 16, "beta_iterations": 8}
TILED = {"discriminator_embedding_size": 4}  # Narrow enough for `pool_by_tiles`.


def make_batch(size=20):
    """More than 16 texts, so that finished rows leave the batch, with repeated windows."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, SHAPE.max_length + 1, size)
    ids = rng.integers(2, 5, (size, SHAPE.positions))
    ids *= np.arange(SHAPE.positions) < lengths[:, None]
    return Batch(*(tf.constant(x, tf.int32) for x in (ids, lengths, rng.integers(0, 2, size))))


def build_model(execution, components=(), **settings):
    model = RelGAN(Config(**SIZES | settings), SHAPE, execution, dict(components))
    randomize_weights([model.generator])
    model.generator.logits_dense.bias.assign(tf.one_hot(END, SHAPE.num_ids, 1.5))
    return model


def build_algorithm(records=None, static_shapes=False, components=(), **settings):
    """Returns the plain algorithm. Its optimizers append the gradients to `records`."""
    model = build_model(Execution(static_shapes=static_shapes, fast=False), components, **settings)
    make_optimizer = functools.partial(trainer.GradientRecorder, records)
    components = Components(LOSSES[model.config.gan_loss])
    algorithm = trainer.build_algorithm(model, components, MEAN_TOKEN_COUNT, make_optimizer)
    randomize_weights([algorithm.discriminator])
    return algorithm


def build_training(model):
    train = EncodedTexts(np.array([2, 2, 3, 2, 4]), np.array([0, 3, 5]), np.zeros(2))
    corpus = types.SimpleNamespace(train=train, shape=SHAPE)
    return trainer.build_training(model, corpus, Components(LOSSES[model.config.gan_loss]))


def assert_gradients_close(actual, expected):
    scale = max(np.abs(gradient).max() for gradient in expected)
    assert scale > 1e-3
    for actual_gradient, expected_gradient in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_gradient, expected_gradient, rtol=0, atol=1e-4 * scale)


def compute_text_nll(generator, texts, mask):
    logits = generator(texts.ids, texts.labels)
    nll = tf.nn.sparse_softmax_cross_entropy_with_logits(texts.ids, logits)
    return tf.reduce_sum(tf.where(mask, nll, 0), 1)


@pytest.mark.parametrize("estimator", ["gumbel", "straight_through", "reinforce"])
def test_plain_losses_and_gradients_follow_their_definitions(estimator):
    settings = {"cell": "lstm", "dropout": 0, "input_dropout": 0, "likelihood_weight": 0.7}
    algorithm, real = build_algorithm(estimator=estimator, **settings), make_batch()
    generator, discriminator = algorithm.model.generator, algorithm.discriminator
    fake = algorithm.generate_batches([real.labels] * 2, BETA, SEED)[1]
    assert set(fake.texts.lengths.numpy()) > {1, SHAPE.max_length}
    with tf.GradientTape(persistent=True) as tape:
        tokens = hard = tf.one_hot(fake.texts.ids, SHAPE.num_ids)
        if estimator != "reinforce":
            perturbed = generator(fake.texts.ids, real.labels) + fake.gumbel_noise
            soft = tf.where(fake.token_mask[..., None], tf.nn.softmax(BETA * perturbed), hard)
            np.testing.assert_array_equal(np.argmax(soft, -1), fake.texts.ids)  # Equation 5.
            tokens = soft if estimator == "gumbel" else hard + (soft - tf.stop_gradient(soft))
        fake_scores = discriminator(tokens, real.labels)
        margins = discriminator(real.ids, real.labels) - fake_scores
        discriminator_loss = -tf.reduce_mean(tf.math.log_sigmoid(margins))  # Equations 8 and 9.
        objective = generator_loss = -tf.reduce_mean(tf.math.log_sigmoid(-margins))
        if estimator == "reinforce":
            rewards = tf.reduce_mean(tf.sigmoid(fake_scores), 1).numpy()
            fake_nll = compute_text_nll(generator, fake.texts, fake.token_mask)
            objective = tf.reduce_mean((rewards - rewards.mean()) * fake_nll)
        real_mask = tf.sequence_mask(real.lengths + 1, SHAPE.positions)
        total_nll = tf.reduce_sum(compute_text_nll(generator, real, real_mask))
        likelihood_loss = total_nll / (len(real.ids) * MEAN_TOKEN_COUNT)
        objective += 0.7 * likelihood_loss

    def check(loss, gradients, expected_loss, target, optimizer):
        np.testing.assert_allclose(loss, expected_loss, rtol=1e-5)
        assert_gradients_close(gradients, optimizer.compute_gradients(tape, target))

    arguments, optimizers = (real, fake, BETA, SEED), algorithm.optimizers
    actual = algorithm.compute_pretrain_gradients(real, SEED)
    check(*actual, total_nll / np.sum(real_mask), likelihood_loss, optimizers.pretrain)
    scalars, gradients = algorithm.compute_discriminator_gradients(*arguments)
    actual = scalars["discriminator_loss"], gradients
    check(*actual, discriminator_loss, discriminator_loss, optimizers.discriminator)
    np.testing.assert_allclose(scalars["fake_score"], np.mean(fake_scores), rtol=1e-5)
    scalars, gradients = algorithm.compute_generator_gradients(*arguments, CONTEXT.step)
    check(scalars["generator_loss"], gradients, generator_loss, objective, optimizers.generator)


def test_gradient_penalty_norm_equals_finite_differences():
    algorithm, real = build_algorithm(cell="lstm"), make_batch(1)
    tokens = tf.nn.softmax(tf.random.stateless_normal([1, SHAPE.positions, SHAPE.num_ids], SEED))
    offsets = tf.reshape(1e-3 * tf.eye(tf.size(tokens)), [-1, *tokens.shape[1:]])
    lengths, labels = (tf.tile(values, [len(offsets)]) for values in (real.lengths, real.labels))
    above, below = (
        np.mean(algorithm.score_tokens(tokens + sign * offsets, lengths, labels, None), 1)
        for sign in (1, -1)
    )
    actual = algorithm.compute_squared_gradient_norms(tokens, real.lengths, real.labels)
    np.testing.assert_allclose(actual, np.sum(((above - below) / 2e-3) ** 2), rtol=0.02)


def make_stacked_cell():
    return keras.layers.StackedRNNCells([keras.layers.LSTMCell(3), keras.layers.LSTMCell(4)])


@pytest.mark.parametrize(
    "settings",
    [
        {"compiled": True},
        {"estimator": "gumbel", "highway": True, "discriminator_dropout": 0.25, "cell": "lstm"}
        | TILED,
        {"gan_loss": "wgan_gp", "cell": "lstm", "likelihood_weight": 0} | TILED,
        {"estimator": "reinforce", "gan_loss": "standard", "make_cell": make_stacked_cell},
        {"estimator": "gumbel", "gan_loss": "hinge", "memory_slots": 2, "static_shapes": True},
        {"padding_as_token": True, "cell": "lstm"} | TILED,
        {"estimator": "reinforce", "memory_slots": 3},
    ],
    ids=[
        "defaults",
        "gumbel_highway",
        "tied_windows",
        "reinforce_stacked",
        "static_slots",
        "padding",
        "dynamic_slots",
    ],
)
def test_fast_steps_equal_plain_steps(settings):
    settings, records, batch = dict(settings), [], make_batch()
    is_compiled, make_cell = settings.pop("compiled", False), settings.pop("make_cell", None)
    plain = build_algorithm(
        records, components={"cell": make_cell()} if make_cell else {}, **settings
    )

    def run_steps(algorithm):
        records.clear()
        scalars = algorithm.run_pretrain_step([batch], CONTEXT)
        return scalars | algorithm.run_adversarial_step([batch, batch], CONTEXT), list(records)

    expected_scalars, expected_gradients = run_steps(plain)
    plain.model.is_fast, fast = True, FastAlgorithm(**vars(plain))
    scalars, gradients = run_steps(trainer.compile_methods(fast) if is_compiled else fast)
    for name, expected in expected_scalars.items():
        np.testing.assert_allclose(scalars[name], expected, rtol=1e-4, err_msg=name)
    for actual, expected in zip(gradients, expected_gradients, strict=True):
        assert_gradients_close([actual], [expected])


def test_shared_prefixes_give_the_plain_samples_from_fewer_rows(monkeypatch):
    model, row_counts, zeros = build_model(Execution(fast=False)), [], tf.zeros([64])
    uniforms = tf.random.stateless_uniform([64, SHAPE.max_length], SEED)
    parameters = SamplingParameters(
        zeros + 1, tf.zeros([64], tf.int32), zeros + 1, tf.range(64) % 2
    )
    expected, project = model.generate(uniforms, parameters), fast_generator.project

    def count_and_project(outputs, *weights):
        row_counts.append(len(outputs))
        return project(outputs, *weights)

    monkeypatch.setattr(fast_generator, "project", count_and_project)
    model.is_fast = True
    np.testing.assert_array_equal(model.generate(uniforms, parameters).ids, expected.ids)
    assert row_counts[0] == SHAPE.num_labels < row_counts[1] < row_counts[2]


def test_tiled_pooling_equals_matmul_pooling_in_values_and_gradients():
    lengths = np.sort(np.random.default_rng(0).integers(0, 11, 11)).astype("int32")
    inputs = tf.random.stateless_normal([11, 17, 3, 2], SEED)
    inputs = tf.where(tf.sequence_mask(lengths, 17)[..., None, None], inputs, 0.3)
    kernels = [tf.random.stateless_normal([size, 2, 5], SEED + size) for size in (1, 3)]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([inputs, *kernels])
        expected = pooled_convolution.pool_by_matmul(inputs, kernels)
        actual = pooled_convolution.pool_by_tiles(inputs, kernels, tf.constant(lengths + 1))
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert_gradients_close(tape.gradient(actual, kernels), tape.gradient(expected, kernels))


@pytest.mark.parametrize(
    "settings",
    [
        {"memory_slots": 2, "highway": True, "discriminator_dropout": 0.2, "gan_loss": "wgan_gp"},
        {"estimator": "gumbel", "gan_loss": "hinge", "precision": "mixed_bfloat16"},
        {"estimator": "reinforce", "gan_loss": "standard", "cell": "lstm"},
        pytest.param(
            {
                "fast": False,
                "memory_slots": 2,
                "gan_loss": "wgan_gp",
                "precision": "mixed_bfloat16",
            },
            marks=pytest.mark.slow,
        ),
    ],
    ids=["slots_highway_penalty", "gumbel_bfloat16", "reinforce_lstm", "plain"],
)
def test_static_shapes_lower_to_xla(settings):
    """The generator's step includes the likelihood loss, so it covers pre-training too."""
    settings = {"precision": "float32", "fast": True} | settings
    model = build_model(Execution(settings["precision"], True, settings["fast"]), **settings)
    algorithm, real = build_training(model).adversarial.step.__self__, make_batch(4)
    arguments = [real.labels] * 2, BETA, SEED
    assert algorithm.generate_batches.experimental_get_compiler_ir(*arguments)("hlo")
    outputs = algorithm.generate_batches.get_concrete_function(*arguments).structured_outputs
    fake = tf.nest.map_structure(
        lambda value: None if value is None else tf.zeros(value.shape, value.dtype), outputs[1]
    )
    for step, *arguments in (
        (algorithm.compute_discriminator_gradients, real, fake, BETA, SEED),
        (algorithm.compute_generator_gradients, real, fake, BETA, SEED, CONTEXT.step),
    ):
        assert step.experimental_get_compiler_ir(*arguments)("hlo")


def test_recorded_digests_match_the_plain_code():
    """After editing layers/ or algorithm.py and updating fast/, copy the new values to probe.py."""
    assert build_model(Execution()).compute_digest() == probe.TESTED_GENERATOR_DIGEST
    assert compute_source_digest(GumbelSoftmax, Discriminator) == probe.TESTED_LAYERS_DIGEST
    assert compute_source_digest(Algorithm) == probe.TESTED_ALGORITHM_DIGEST


def test_edit_that_both_forms_share_keeps_the_fast_form(monkeypatch, capsys):
    compute_loss = Algorithm.compute_likelihood_loss
    monkeypatch.setattr(Algorithm, "compute_likelihood_loss", lambda *a: 2 * compute_loss(*a))
    model = build_model(Execution())
    assert type(build_training(model).adversarial.step.__self__) is FastAlgorithm
    assert model.is_fast and not capsys.readouterr().err


def patch_result(monkeypatch, cls, name, edit):
    method = getattr(cls, name)
    monkeypatch.setattr(cls, name, functools.wraps(method)(lambda *a, **k: edit(method(*a, **k))))


def halve_gradient(values):
    return (values + tf.stop_gradient(values)) / 2


@pytest.mark.parametrize(
    ("cls", "name", "edit"),
    [
        (Discriminator, "embed", tf.tanh),
        (GumbelSoftmax, "call", halve_gradient),
        (Algorithm, "encode_ids", lambda one_hot: 0.9 * one_hot),
    ],
    ids=["discriminator", "gradient_only", "algorithm"],
)
def test_edited_training_code_selects_the_plain_algorithm(cls, name, edit, monkeypatch, capsys):
    patch_result(monkeypatch, cls, name, edit)
    model = build_model(Execution(), cell="lstm")
    assert type(build_training(model).adversarial.step.__self__) is Algorithm
    (line,) = capsys.readouterr().err.splitlines()
    assert "plain form of the training steps" in line


@pytest.mark.parametrize(
    ("cls", "name", "edit"),
    [
        (RelationalMemoryCell, "attend", lambda memory: 1.01 * memory),
        (Generator, "call", lambda out: tf.nest.map_structure(tf.tanh, out)),
    ],
    ids=["cell", "generator"],
)
def test_edited_generator_code_selects_the_plain_model(cls, name, edit, monkeypatch, capsys):
    patch_result(monkeypatch, cls, name, edit)
    assert not build_model(Execution()).is_fast
    (line,) = capsys.readouterr().err.splitlines()
    assert "plain form of the generator" in line and "edited" in line


def test_fast_model_runs_the_call_of_a_cell_subclass():
    class ZeroCell(RelationalMemoryCell):
        def call(self, inputs, states):
            output, states = super().call(inputs, states)
            return 0 * output, states

    model, batch = build_model(Execution(), {"cell": ZeroCell(1, 2, 4)}), make_batch(2)
    label_embedding = model.generator.output_label_embedding
    expected = model.generator.logits_dense(label_embedding(batch.labels))
    state, run_step = model.make_decoder(batch.labels)
    assert model.is_fast
    np.testing.assert_allclose(run_step(batch.ids[:, 0], state, 0)[0], expected, atol=1e-6)
    first_nll = tf.nn.sparse_softmax_cross_entropy_with_logits(batch.ids[:, 0], expected)
    np.testing.assert_allclose(model.compute_token_nll(batch)[:, 0], first_nll, atol=1e-5)


@pytest.mark.parametrize(
    ("unigram_bias", "expected"),
    [(True, np.log(np.array([3, 1, 4, 2, 2, 1, 1]) / 14)), (False, [1.5, 0, 0, 0, 0, 0, 0])],
)
def test_unigram_bias_is_the_smoothed_log_frequency(unigram_bias, expected):
    model = build_model(Execution(), unigram_bias=unigram_bias)
    build_training(model)
    np.testing.assert_allclose(model.generator.logits_dense.bias, expected, rtol=1e-6)


def test_weight_decay_skips_biases_and_normalization():
    model = build_model(Execution(), weight_decay=0.1)
    algorithm = trainer.build_algorithm(model, Components(LOSSES["rsgan"]), MEAN_TOKEN_COUNT)
    optimizer, initial_weights = algorithm.optimizers.pretrain, model.generator.get_weights()
    optimizer.apply([tf.zeros(weight.shape) for weight in optimizer.variables], 0.5, CONTEXT.step)
    for weight, initial in zip(model.generator.weights, initial_weights, strict=True):
        factor = 0.95 if weight.name in ("kernel", "embeddings") else 1
        np.testing.assert_allclose(weight.numpy(), factor * initial, rtol=1e-6)


def test_global_dtype_policy_does_not_affect_a_run():
    keras.config.set_dtype_policy("mixed_float16")
    try:
        algorithm = build_algorithm(highway=True)
    finally:
        keras.config.set_dtype_policy("float32")
    networks = algorithm.model.generator, algorithm.discriminator, algorithm.gumbel_softmax
    layers = [layer for network in networks for layer in network._flatten_layers()]
    assert {layer.dtype_policy.name for layer in layers} == {"float32"}
