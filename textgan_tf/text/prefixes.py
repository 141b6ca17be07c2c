"""Splits a prefix into complete tokens and an end that the model may still complete.

"The bak" does not fix the subwords of "baker", and "@" does not say whether a space follows. Such
an end is kept as a string, the remainder, and is compared with the surface forms of tokens.
"""

from typing import NamedTuple

import tensorflow as tf

from textgan_tf.base.batch import END, FIRST_TOKEN, UNKNOWN
from textgan_tf.text.tokenizer import Tokenizer

# Rewrites from a token to its surface form, which starts with a space if the token starts a word.
_WORD_SURFACE = [("^", " "), ("^ \x1e|\x1f$", "")]
_SURFACE_REWRITES = {
    "word": _WORD_SURFACE,
    "whitespace": _WORD_SURFACE,
    "subword": [("▁", " ")],
    "char": [],
}


class Prefixes(NamedTuple):
    """One entry for each row."""

    ids: tf.Tensor  # [B, T] int32: the complete tokens, padded with END
    remainders: tf.Tensor  # [B] string: what the following tokens must start with
    token_counts: tf.Tensor  # [B] int32: the complete tokens, and one for an incomplete end
    is_known: tf.Tensor  # [B] bool: whether the vocabulary can write the prefix


def get_vocabulary_surfaces(tokenizer: Tokenizer) -> tf.Tensor:
    """Returns string[V]: the surface form of each id, and "" for END and UNKNOWN."""
    surfaces = _to_surfaces(tokenizer, tf.constant(tokenizer.vocabulary))
    return tf.concat([[""] * FIRST_TOKEN, surfaces], 0)


def split_prefixes(tokenizer: Tokenizer, texts: tf.Tensor, surfaces: tf.Tensor) -> Prefixes:
    """Graph code for string[B] prefixes. `surfaces` is from `get_vocabulary_surfaces`."""
    tokens = tokenizer.split(texts)
    rows, has_tokens = tokens.value_rowids(), tokens.row_lengths() > 0
    ids, token_surfaces = tokenizer.lookup(tokens.values), _to_surfaces(tokenizer, tokens.values)
    ends_with_space = tf.strings.regex_full_match(texts, r"(?s).*[\s\pZ]") & has_tokens

    indices = tf.range(tf.size(ids, tf.int64))
    is_open = tf.zeros_like(ids, tf.bool)
    if tokenizer.kind == "subword":  # The pieces of the last word.
        word_starts = tf.where(tf.strings.regex_full_match(token_surfaces, " .*"), indices, 0)
        last_starts = tf.math.unsorted_segment_max(word_starts, rows, tokens.nrows())
        is_open = indices >= tf.gather(last_starts, rows)
    elif tokenizer.kind == "word":  # A final punctuation mark.
        is_last = indices + 1 == tf.gather(tokens.row_limits(), rows)
        is_open = is_last & tf.strings.regex_full_match(token_surfaces, r" ?[\pP\pS]+")
    is_open &= ~tf.gather(ends_with_space, rows)

    open_surfaces = tokens.with_values(tf.where(is_open, token_surfaces, ""))
    remainders = tf.where(ends_with_space, " ", tf.strings.reduce_join(open_surfaces, axis=1))
    complete_ids = tokens.with_values(tf.where(is_open, END, ids)).to_tensor(END)
    all_ids = tokens.with_values(ids).to_tensor(END)
    is_known = tf.reduce_all(all_ids != UNKNOWN, 1)
    if tokenizer.kind != "subword":  # Subwords can spell any remainder of known pieces.
        can_continue = tf.reduce_any(match_remainders(remainders, surfaces, False), 1)
        is_known = tf.reduce_all(complete_ids != UNKNOWN, 1) & can_continue
    complete_counts = tf.math.count_nonzero(complete_ids != END, 1, dtype=tf.int32)
    has_open_end = tf.cast((remainders != "") & ~ends_with_space, tf.int32)
    return Prefixes(complete_ids, remainders, complete_counts + has_open_end, is_known)


def match_remainders(remainders: tf.Tensor, surfaces: tf.Tensor, allow_partial: bool) -> tf.Tensor:
    """Returns bool[B, V]: the tokens whose surface form starts with each row's remainder.

    With `allow_partial`, a token that spells only the beginning of a remainder matches too.
    """
    distinct, rows = tf.unique(remainders)
    shape = [tf.size(distinct), tf.size(surfaces)]
    expected, actual = tf.broadcast_to(distinct[:, None], shape), tf.broadcast_to(surfaces, shape)
    matches = _starts_with(actual, expected)
    if allow_partial:
        matches |= _starts_with(expected, actual) & (actual != "")
    return tf.gather(matches, rows)


def _starts_with(strings: tf.Tensor, beginnings: tf.Tensor) -> tf.Tensor:
    lengths = tf.strings.length(beginnings)
    return tf.strings.substr(strings, tf.zeros_like(lengths), lengths) == beginnings


def _to_surfaces(tokenizer: Tokenizer, tokens: tf.Tensor) -> tf.Tensor:
    for pattern, rewrite in _SURFACE_REWRITES[tokenizer.kind]:
        tokens = tf.strings.regex_replace(tokens, pattern, rewrite)
    return tokens
