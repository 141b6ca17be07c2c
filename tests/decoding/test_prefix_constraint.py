"""Prefixes, on a bigram model whose probabilities are the counts in a few texts."""

import types

import numpy as np
import pytest
import tensorflow as tf

from textgan_tf import UserError
from textgan_tf.base.batch import END, TextShape
from textgan_tf.decoding import loop
from textgan_tf.decoding.sampler import Sampler, make_row_seeds
from textgan_tf.decoding.settings import SampleSettings
from textgan_tf.text.registry import TOKENIZER_CLASSES
from textgan_tf.text.subwords import SubwordTokenizer


def build_sampler(kind, texts, vocab_size=None):
    if kind == "subword":
        tokenizer = SubwordTokenizer.fit(texts * 20, vocab_size)
    else:
        tokens = TOKENIZER_CLASSES[kind]().split(tf.constant(texts)).values.numpy()
        tokenizer = TOKENIZER_CLASSES[kind](sorted({token.decode() for token in tokens}))
    rows = tokenizer.encode(tf.constant(texts)).to_list()
    counts = np.full([tokenizer.num_ids] * 2, 1e-6, np.float32)
    for row in rows:
        np.add.at(counts, ([END, *row], [*row, END]), 1)
    shape = TextShape(tokenizer.num_ids, max(map(len, rows)))

    def generate(uniforms, parameters):
        def step(tokens, state, position):
            return tf.gather(np.log(counts), tokens), state

        return loop.sample(
            loop.Decoder(parameters.labels, step), shape, uniforms, parameters, False
        )

    model = types.SimpleNamespace(
        shape=shape,
        generate=generate,
        num_uniforms=shape.max_length,
        max_batch_size=512,
        controls=("prefix",),
        config=types.SimpleNamespace(default_temperature=1.0, multiline=False),
    )
    sampler = Sampler(model, tokenizer, {})
    return lambda prefix: set(
        sampler.sample(make_row_seeds(0, 0, 100), SampleSettings(prefix=prefix))[0]
    )


def test_final_punctuation_is_completed_as_in_the_training_texts():
    sample = build_sampler("word", ["@ann likes #tea", "meet @ noon", "pay $5 (cash) or £9"])
    assert sample("@") >= {"@ann likes #tea"} and sample("meet @ ") == {"meet @ noon"}
    assert sample("@ann likes #") == {"@ann likes #tea"}
    assert sample("pay $") == sample("pay $5 (") == {"pay $5 (cash) or £9"}


@pytest.mark.parametrize("kind", ["char", "word", "subword"])
def test_trailing_space_is_kept(kind):
    sample = build_sampler(kind, ["San Jo", "Santa", "San, CA", "San", "a b c d e f"], 22)
    assert all(text.startswith("San ") for text in sample("San "))
    assert not all(text.startswith("San ") for text in sample("San"))


def test_partial_word_is_completed_with_subwords():
    sample = build_sampler("subword", ["one painter sang", "one pilot flew", "we pack bags"], 60)
    assert sample("one pai") == {"one painter sang"}


def test_long_prefix_leaves_room_for_a_whole_ending_or_is_refused():
    sample = build_sampler("word", ["a b c d e f", "x y"])
    assert sample("x y x y a") == {"x y x y a b c d e f"}
    with pytest.raises(UserError, match="no room to continue"):
        sample("x y x y x a")
