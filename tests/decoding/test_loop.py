import numpy as np
import pytest
import tensorflow as tf

from relgan_tf import Config
from relgan_tf.model import RelGAN
from relgan_tf.roll_out import sample_with_noise
from textgan_tf.base.batch import END, UNKNOWN, TextShape
from textgan_tf.decoding.loop import Decoder, roll_out, sample
from textgan_tf.decoding.sampler import make_row_seeds
from textgan_tf.decoding.settings import SampleSettings
from textgan_tf.decoding.token_sampling import SamplingParameters
from textgan_tf.ops.execution import Execution
from textgan_tf.ops.randomness import seed_initializers

ROW_COUNT = 100
UNIFORMS = tf.random.stateless_uniform([ROW_COUNT, 12], [0, 1])


def make_summing_decoder():
    """Its logits depend on each row's index and history, so permuted rows change the texts."""

    def run_step(tokens, state, position):
        state += tf.cast(tokens, tf.float32)
        return tf.sin(state[:, None] * tf.range(6.0)), state

    return Decoder(tf.range(float(ROW_COUNT)), run_step)


def sample_ids(shape, static_shapes=False, constraint=None):
    zeros, ones = tf.zeros(ROW_COUNT, tf.int32), tf.ones(ROW_COUNT)
    parameters = SamplingParameters(
        temperature=ones, top_k=zeros, top_p=ones, labels=zeros, constraint=constraint
    )
    decode = tf.function(
        lambda: sample(make_summing_decoder(), shape, UNIFORMS, parameters, static_shapes),
        autograph=False,
    )
    return [values.numpy() for values in decode()]


def test_dropping_finished_rows_changes_no_text():
    ids, lengths = sample_ids(TextShape(6, 12))
    np.testing.assert_array_equal(ids, sample_ids(TextShape(6, 12), static_shapes=True)[0])
    assert (lengths.min(), lengths.max()) == (1, 12)
    np.testing.assert_array_equal(ids != END, np.arange(13) < lengths[:, None])


def test_only_roll_outs_emit_the_unknown_token():
    assert UNKNOWN not in sample_ids(TextShape(6, 12))[0]
    decoded = roll_out(make_summing_decoder(), TextShape(6, 12), tf.constant([0, 1]), True)
    assert UNKNOWN in decoded.ids.numpy()


def test_graph_roll_out_drops_rows_of_a_batch_with_a_static_size(grappler):
    """For this plain model, Grappler would fold the initial batch size into the loop body."""
    config = Config(embedding_size=3, head_size=2)
    with seed_initializers(0):  # The lengths depend on the initial weights.
        model = RelGAN(config, TextShape(4, 9, num_labels=2), Execution(fast=False), {})

    def sample_lengths(labels, seed):
        def select_tokens(logits, noise):
            return tf.argmax(logits + noise, -1, tf.int32)

        return sample_with_noise(model, [labels], seed, select_tokens)[0].texts.lengths

    arguments = tf.zeros(20, tf.int32), tf.constant([0, 1], tf.int64)
    lengths = tf.function(sample_lengths, autograph=False)(*arguments)
    assert np.sum(lengths < 8) > 4  # Enough for the batch to shrink from 20 to 16 rows.


def test_min_length_bans_the_end_token():
    assert set(sample_ids(TextShape(6, 12, min_length=12))[1]) == {12}


def test_constraint_replaces_the_decoder_and_the_shape():
    def force_token_5(decoder, shape):
        def run_step(*arguments):
            logits, state = decoder.step(*arguments)
            return logits + tf.one_hot(5, 6, 100.0, 0.0), state

        return Decoder(decoder.initial_state, run_step), TextShape(6, 3)

    ids, _ = sample_ids(TextShape(6, 12), constraint=force_token_5)
    assert ids.tolist() == [[5, 5, 5, END]] * ROW_COUNT


@pytest.mark.parametrize("model", ["relgan", "tilgan"])
def test_text_depends_only_on_its_row_seed(train_tiny_run, model):
    def sample_texts(seed, start, stop):
        seeds = make_row_seeds(seed, start, stop)
        return train_tiny_run(model).sampler.sample(seeds, SampleSettings(temperature=2))[0]

    texts = sample_texts(3, 0, 600)
    assert texts[:7] == sample_texts(3, 0, 7) != sample_texts(4, 0, 7)
    assert texts[590:] == sample_texts(3, 590, 600)


@pytest.mark.parametrize("model", ["relgan", "tilgan"])
def test_counts_and_parameters_cause_no_retracing(train_tiny_run, model):
    run = train_tiny_run(model)
    run.sample(16)
    trace_count = run.sampler._trace.cache_info().misses
    assert len(run.sample(5, top_k=3, temperature=0.5)) == 5
    assert run.sampler._trace.cache_info().misses == trace_count
