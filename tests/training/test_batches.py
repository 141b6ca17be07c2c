"""Batch order and batch sizes."""

import types

import numpy as np
import pytest
import tensorflow as tf

import relgan_tf
import tilgan_tf
from textgan_tf.base.batch import EncodedTexts, TextShape
from textgan_tf.training.batches import (
    BatchIndexSampler,
    FixedBatchIndexSampler,
    create_index_sampler,
    iterate_batches,
)
from textgan_tf.training.phases import StepContext


def make_texts(count, length):
    ids = np.full(count * length, 2, np.int32)
    return EncodedTexts(ids, np.arange(count + 1) * length, np.arange(count))


def test_each_epoch_is_a_new_permutation():
    sampler = BatchIndexSampler(10, seed=0, phase_name="pretrain")
    first, second = np.concatenate([sampler.get_indices(i, 4) for i in range(5)]).reshape(2, 10)
    assert sorted(first) == sorted(second) == list(range(10))
    assert first.tolist() != second.tolist()


@pytest.mark.parametrize("replica_count", [1, 2])
def test_default_batch_size_accounts_for_static_padding(replica_count):
    texts, shape = make_texts(500, length=10), TextShape(num_ids=30_000, max_length=900)
    dynamic, static = (
        relgan_tf.Config().resolve_defaults(texts, shape, static_shapes, replica_count).batch_size
        for static_shapes in (False, True)
    )
    assert dynamic == 64
    assert 1 <= static // replica_count <= 4  # The logits of one padded text take 108 MB.


@pytest.mark.parametrize(
    ("text_count", "settings", "expected"),
    [
        (250, {}, (32, 120, False)),
        (250, {"pretrain_epochs": 200}, (32, 200, True)),
        (250, {"init_from": "base"}, (32, 20, False)),
        (1_600, {}, (64, 40, True)),
        (5_000, {}, (64, 8, True)),
        (5_000, {"init_from": "base"}, (64, 5, True)),
    ],
)
def test_pretraining_defaults_depend_on_the_text_count(text_count, settings, expected):
    texts, shape = make_texts(text_count, length=10), TextShape(num_ids=300, max_length=10)
    config = relgan_tf.Config(**settings).resolve_defaults(texts, shape, False, 1)
    assert (config.batch_size, config.pretrain_epochs, config.early_stopping) == expected


def test_inference_batches_shrink_with_the_memory_per_text():
    def get_batch_sizes(bytes_per_text):
        class Config(relgan_tf.Config):
            def estimate_bytes_per_text(self, shape, token_count):
                return bytes_per_text

        execution = types.SimpleNamespace(static_shapes=False)
        model = types.SimpleNamespace(config=Config(), shape=TextShape(5, 3), execution=execution)
        return [len(batch.ids) for batch in iterate_batches(make_texts(500, 3), model, limit=300)]

    assert get_batch_sizes(1) == [256, 44]
    assert get_batch_sizes(2**28) == [2] * 150
    assert get_batch_sizes(2**40) == [1] * 300


def test_fixed_batches_are_in_file_order_only_in_pretraining():
    def list_batches(phase_name):
        sampler = FixedBatchIndexSampler(7, seed=0, phase_name=phase_name)
        return [tuple(sampler.get_indices(index, 2)) for index in range(30)]

    expected = [(0, 1), (2, 3), (4, 5)] * 10
    assert list_batches("pretrain") == expected != list_batches("adversarial")
    assert set(list_batches("adversarial")) == set(expected)


def test_length_buckets_regroup_the_shuffled_rows_only_in_pretraining():
    lengths = np.random.default_rng(0).permutation(50) + 1
    texts = EncodedTexts(np.zeros(lengths.sum()), np.cumsum([0, *lengths]), np.zeros(50))

    def list_groups(phase_name, length_buckets):
        sampler = create_index_sampler(
            relgan_tf.Config(length_buckets=length_buckets), texts, phase_name
        )
        return np.reshape([sampler.get_indices(index, 5) for index in range(36)], (12, 3, 5))

    bucketed, shuffled = list_groups("pretrain", 3), list_groups("pretrain", 1)
    for actual, expected in zip(lengths[bucketed], lengths[shuffled], strict=True):
        assert sorted(actual.tolist()) == np.sort(expected, None).reshape(3, 5).tolist()
    assert set(lengths[bucketed].sum(-1).argmax(-1)) == {0, 1, 2}  # The buckets' order varies.
    np.testing.assert_array_equal(list_groups("adversarial", 3), list_groups("adversarial", 1))


@pytest.mark.parametrize(
    ("text_count", "expected"), [(5_000, 64), (70_000, 128), (150_000, 256), (2_000_000, 512)]
)
def test_static_shapes_get_larger_batches_while_enough_steps_remain(text_count, expected):
    texts, shape = make_texts(text_count, length=2), TextShape(num_ids=300, max_length=2)
    dynamic, static = (
        relgan_tf.Config().resolve_defaults(texts, shape, static_shapes, 1)
        for static_shapes in (False, True)
    )
    assert (dynamic.batch_size, dynamic.length_buckets) == (64, 4)
    assert (static.batch_size, static.length_buckets) == (expected, 1)


@pytest.mark.parametrize(
    ("text_count", "num_ids", "settings", "expected"),
    [
        (5_000, 2_000, {}, (0.33, "linear", True)),
        (5_000, 30, {}, (0.05, "linear", True)),
        (5_000, 30, {"dropout": 0.33}, (0.33, "linear", True)),
        (1_500, 30, {}, (0.4, "cosine", False)),
        (5_000, 2_000, {"init_from": "base"}, (0.4, "cosine", False)),
        (5_000, 2_000, {"teacher": "auto"}, (0.4, "cosine", False)),
    ],
)
def test_relgan_defaults_depend_on_the_corpus(text_count, num_ids, settings, expected):
    texts, shape = make_texts(text_count, length=10), TextShape(num_ids, max_length=10)
    config = relgan_tf.Config(**settings).resolve_defaults(texts, shape, False, 1)
    assert (config.dropout, config.pretrain_schedule, config.unigram_bias) == expected


@pytest.mark.parametrize("preset", ["paper", "synthetic_data"])
def test_presets_keep_their_pretraining_on_any_corpus(preset):
    config = relgan_tf.Config.from_preset(preset)
    for text_count in (250, 5_000):
        resolved = config.resolve_defaults(make_texts(text_count, 10), TextShape(30, 10), False, 1)
        assert (resolved.dropout, resolved.weight_decay) == (config.dropout, config.weight_decay)
        assert (resolved.length_buckets, resolved.unigram_bias) == (1, False)
        assert resolved.pretrain_beta_2 == 0.999


def test_tilgan_has_its_own_epoch_count():
    config = tilgan_tf.Config().resolve_defaults(make_texts(5_000, 10), TextShape(30, 10), False, 1)
    assert (config.pretrain_epochs, config.length_buckets) == (23, 1)


def test_linear_schedule_warms_up_and_decays_to_nearly_zero():
    contexts = [StepContext(tf.constant(step), tf.constant(200), None) for step in (4, 9, 104, 199)]
    rates = [context.compute_learning_rate(2.0, "linear") for context in contexts]
    np.testing.assert_allclose(rates, [1.0, 2.0, 1.0, 0.01], rtol=1e-5)
