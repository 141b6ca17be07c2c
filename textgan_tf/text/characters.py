"""The tokenizer for names, molecules and scripts without spaces."""

import tensorflow as tf

from textgan_tf.text.tokenizer import LINE_BREAK, Tokenizer


class CharTokenizer(Tokenizer):
    """A token is one Unicode code point, which may be a space."""

    kind = "char"
    unit = "characters"
    case_is_meaningful = True
    encoded_line_break = LINE_BREAK

    def format_token(self, token: str) -> str:
        return super().format_token(token).replace(" ", "␣")

    def _split(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return tf.strings.unicode_split(texts, "UTF-8")

    def _join(self, tokens: tf.RaggedTensor) -> tf.Tensor:
        return tf.strings.reduce_join(tokens, axis=1)
