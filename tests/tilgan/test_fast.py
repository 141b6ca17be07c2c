"""Each fast form against the layers, and the selection between the two."""

import numpy as np
import pytest
import tensorflow as tf

import textgan_tf
import tilgan_tf
from textgan_tf.base.batch import TextShape
from textgan_tf.ops.agreement import compute_source_digest, randomize_weights
from textgan_tf.ops.execution import Execution
from tilgan_tf.fast import selection
from tilgan_tf.fast.autoencoder import FastAutoencoderForward
from tilgan_tf.fast.generator import run_folded_generator
from tilgan_tf.fast.selection import select_autoencoder_forward, select_generator_forward
from tilgan_tf.forward import AutoencoderForward

SHAPE = TextShape(num_ids=12, max_length=13, num_labels=3)
LABELS = tf.constant([0, 1, 2, 0, 1, 2])
SEED = tf.constant([3, 4], tf.int64)
AUTHORS_INPUTS = {"memory_positions": False, "mask_padding": True, "mask_latents": True}
both_shape_modes = pytest.mark.parametrize(
    "static_shapes", [False, True], ids=["dynamic", "static"]
)


def make_ids(lengths, shape=SHAPE):
    tokens = np.random.default_rng(0).integers(2, shape.num_ids, (len(lengths), shape.positions))
    return tf.constant(tokens * (np.arange(shape.positions) < np.c_[lengths]), tf.int32)


def create_autoencoder(layer_class=tilgan_tf.Autoencoder, **arguments):
    noise = {"dropout": 0.25, "latent_noise": 0.5, "learned_noise": True}
    sizes = {"hidden_dim": 8, "num_layers": 1, "num_heads": 2, "intermediate_dim": 16}
    sizes |= {"latent_positions": 5, "latent_dim": 3, "num_labels": 3}
    layer = layer_class(12, **noise | sizes | arguments)
    layer.build()
    randomize_weights([layer])
    return layer


def create_generator(layer_class=tilgan_tf.AttentionGenerator):
    layer = layer_class(5, 3, num_heads=2, key_dim=7, hidden_dim=4)
    layer.build((None, 6))
    randomize_weights([layer])
    return layer


def compute_with_gradients(compute_outputs, layer):
    with tf.GradientTape() as tape:
        outputs = compute_outputs()
        loss = tf.add_n([tf.reduce_sum(tf.sin(output)) for output in outputs])
    gradients = tape.gradient(loss, [weight.value for weight in layer.trainable_weights])
    return [*outputs, *map(tf.convert_to_tensor, gradients)]


def assert_all_close(actual_tensors, expected_tensors):
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        scale = np.abs(expected).max()
        assert scale > 0
        np.testing.assert_allclose(actual, expected, atol=2e-4 * scale)


@both_shape_modes
@pytest.mark.parametrize(
    ("shape", "lengths", "arguments"),
    [
        (SHAPE, [9, 2, 5, 1, 3, 6], {"num_layers": 2}),
        (SHAPE, [1, 2, 2, 1, 1, 2], {"tied_output": False} | AUTHORS_INPUTS),
        (TextShape(12, 6, min_length=6), [6] * 6, {"num_labels": 0}),
    ],
    ids=["longer_than_latent", "shorter_than_latent", "fixed_length"],
)
def test_packed_passes_match_plain_outputs_and_gradients(shape, lengths, arguments, static_shapes):
    layer, ids = create_autoencoder(**arguments), make_ids(lengths, shape)

    def run_passes(forward):
        logits, targets, mask = forward.reconstruct(ids, LABELS, SEED)
        latents = forward.encode(ids, SEED, tf.nn.softmax(logits))
        return logits[mask], tf.cast(targets[mask], tf.float32), latents

    plain = AutoencoderForward(layer, shape, static_shapes)
    fast = FastAutoencoderForward(layer, shape, static_shapes)
    assert_all_close(
        compute_with_gradients(lambda: run_passes(fast), layer),
        compute_with_gradients(lambda: run_passes(plain), layer),
    )


@both_shape_modes
@pytest.mark.parametrize("forward_class", [AutoencoderForward, FastAutoencoderForward])
def test_stepwise_decoder_matches_teacher_forcing(forward_class, static_shapes):
    layer, ids = create_autoencoder(num_layers=2), make_ids([5] * 6)
    latents = layer.encode(ids)
    expected = layer.decode(latents, ids, LABELS)
    state, run_step = forward_class(layer, SHAPE, static_shapes).create_decoder(latents, LABELS)
    tokens = tf.zeros_like(LABELS)
    for position in range(6):
        logits, state = run_step(tokens, state, tf.constant(position))
        np.testing.assert_allclose(logits, expected[:, position], atol=1e-5)
        tokens = ids[:, position]


def test_cached_decoder_matches_plain_with_authors_inputs():
    layer, shape = create_autoencoder(**AUTHORS_INPUTS), TextShape(12, max_length=4, num_labels=3)
    latents, logits = layer.encode(make_ids([3] * 6, shape)), []
    for forward_class in (AutoencoderForward, FastAutoencoderForward):
        state, run_step = forward_class(layer, shape, False).create_decoder(latents, LABELS)
        _, state = run_step(0 * LABELS, state, tf.constant(0))
        logits.append(run_step(LABELS + 2, state, tf.constant(1))[0])
    np.testing.assert_allclose(*logits, atol=1e-5)


def test_folded_generator_matches_plain_outputs_and_gradients():
    layer, noise = create_generator(), tf.random.stateless_normal([3, 6], SEED)
    assert_all_close(
        compute_with_gradients(lambda: [run_folded_generator(layer, noise)], layer),
        compute_with_gradients(lambda: [layer(noise)], layer),
    )


def select_autoencoder_class(layer, fast=True):
    return type(select_autoencoder_forward(layer, SHAPE, Execution(fast=fast)))


def edit_call(monkeypatch, layer_class, transform):
    """Simulates an edit to the source: `transform` replaces the outputs of `layer_class.call`."""
    original = layer_class.call

    def call(self, *args, **kwargs):
        return transform(original(self, *args, **kwargs), **kwargs)

    call.__wrapped__ = original  # Keras reads the signature.
    monkeypatch.setattr(layer_class, "call", call)


def test_unmodified_layers_select_fast_forms_unless_nofast(capsys):
    autoencoder, generator = create_autoencoder(), create_generator()
    assert select_autoencoder_class(autoencoder) is FastAutoencoderForward
    assert select_generator_forward(generator, Execution()) is not generator
    assert select_autoencoder_class(autoencoder, fast=False) is AutoencoderForward
    assert select_generator_forward(generator, Execution(fast=False)) is generator
    assert not capsys.readouterr().err


def test_digests_are_current():
    """After an edit to the plain code, copy the new digests once the tests above pass."""
    autoencoder_digest = selection.compute_autoencoder_digest(create_autoencoder())
    assert autoencoder_digest == selection.TESTED_AUTOENCODER_DIGEST
    generator_digest = compute_source_digest(tilgan_tf.AttentionGenerator)
    assert generator_digest == selection.TESTED_GENERATOR_DIGEST


def test_subclasses_select_plain_forms():
    autoencoder = create_autoencoder(type("Subclass", (tilgan_tf.Autoencoder,), {}))
    assert select_autoencoder_class(autoencoder) is AutoencoderForward
    generator = create_generator(type("Subclass", (tilgan_tf.AttentionGenerator,), {}))
    assert select_generator_forward(generator, Execution()) is generator


@pytest.mark.parametrize("name", ["EncoderBlock", "DecoderBlock"])
def test_edited_autoencoder_selects_plain_form(name, monkeypatch, capsys):
    edit_call(
        monkeypatch, getattr(tilgan_tf, name), lambda outputs, **_: outputs + 0.1 * outputs**2
    )
    assert select_autoencoder_class(create_autoencoder()) is AutoencoderForward
    (line,) = capsys.readouterr().err.splitlines()
    assert "plain form of Autoencoder" in line and "edited" in line


def test_edited_generator_selects_plain_form(monkeypatch):
    edit_call(monkeypatch, tilgan_tf.AttentionGenerator, lambda outputs, **_: tf.tanh(outputs))
    layer = create_generator()
    assert select_generator_forward(layer, Execution()) is layer


@pytest.mark.slow
def test_sampling_and_export_use_edited_layer(train_tiny_run, monkeypatch, tmp_path):
    run = train_tiny_run("tilgan")
    (text,) = run.sample(1, allow_copies=True)
    edit_call(monkeypatch, tilgan_tf.EncoderBlock, lambda outputs, **_: -outputs)
    edit_call(monkeypatch, tilgan_tf.DecoderBlock, lambda outputs, **_: -outputs)
    edited = textgan_tf.load(run.run_dir)
    assert edited.sample(1, allow_copies=True) != [text]
    latents = edited.encode([text])
    assert not np.allclose(latents, run.encode([text]), atol=0.01)
    signatures = tf.saved_model.load(str(edited.export(tmp_path, allow_copies=True))).signatures
    exported_latents = signatures["encode"](text=tf.constant([text]))["latent"]
    np.testing.assert_allclose(exported_latents, latents, atol=1e-5)
    (exported_text,) = signatures["decode"](latent=tf.constant(latents))["text"].numpy()
    assert [exported_text.decode()] == edited.decode(latents) != run.decode(latents)
