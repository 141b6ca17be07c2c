"""RelGAN's oracle: a random LSTM that generates the training texts and scores the samples."""

import functools
from collections.abc import Sequence

import numpy as np

from textgan_tf.base.errors import UserError

NUM_TOKENS = 5_000
VOCABULARY = tuple(map(str, range(NUM_TOKENS)))

_HIDDEN_SIZE = 32
_START_TOKEN = 0
_GLOBAL_SEED = 1234
# Input gate, forget gate, output gate, candidate: each one's input matrix, state matrix and bias.
_GATE_SEEDS = ((111, 211, 311), (114, 115, 116), (997, 998, 999), (110, 111, 112))
_BATCH_SIZE = 100  # Keeps the logits in the processor's cache.

State = tuple[np.ndarray, np.ndarray]


def generate_oracle_texts(count: int, length: int, seed: int) -> list[str]:
    """Returns `count` sequences of `length` space-separated token ids."""
    uniforms = np.random.RandomState(seed).random_sample((count, length))
    return [
        " ".join(map(str, row))
        for start in range(0, count, _BATCH_SIZE)
        for row in _get_oracle().sample(uniforms[start : start + _BATCH_SIZE])
    ]


def oracle_nll(texts: Sequence[str]) -> float:
    """Returns the oracle's negative log-likelihood of `texts`, in nats per token."""
    ids = {token: index for index, token in enumerate(VOCABULARY)}
    try:
        rows = [[ids[token] for token in text.split()] for text in texts]
    except KeyError as error:
        raise UserError(
            f"The oracle scores numbers below {NUM_TOKENS}, not {error}. "
            "Give samples from a run on --dataset=oracle."
        ) from None
    lengths = set(map(len, rows)) - {0}
    if not lengths:
        raise UserError("The oracle has no tokens to score. Give at least one sample.")
    total = 0.0
    for length in lengths:
        equal_length_rows = np.array([row for row in rows if len(row) == length])
        for start in range(0, len(equal_length_rows), _BATCH_SIZE):
            total += _get_oracle().compute_nll(equal_length_rows[start : start + _BATCH_SIZE])
    return total / sum(map(len, rows))


class _Oracle:
    def __init__(self) -> None:
        self.embedding = _sample_normal((NUM_TOKENS, _HIDDEN_SIZE), 123314154)
        self.input_kernel = np.hstack(
            [_sample_normal((_HIDDEN_SIZE, _HIDDEN_SIZE), s[0]) for s in _GATE_SEEDS]
        )
        self.state_kernel = np.hstack(
            [_sample_normal((_HIDDEN_SIZE, _HIDDEN_SIZE), s[1]) for s in _GATE_SEEDS]
        )
        self.bias = np.hstack([_sample_normal((_HIDDEN_SIZE,), s[2]) for s in _GATE_SEEDS])
        self.output_kernel = _sample_normal((_HIDDEN_SIZE, NUM_TOKENS), 12341)
        self.output_bias = _sample_normal((NUM_TOKENS,), 56865246)

    def sample(self, uniforms: np.ndarray) -> np.ndarray:
        """Maps `uniforms`, float[B, T], to token ids, int[B, T], by inverse transform sampling."""
        tokens, state = self._make_initial_inputs(len(uniforms))
        steps = []
        for uniform in uniforms.T:
            weights, state = self._run_step(tokens, state)
            cumulative = weights.cumsum(axis=1, out=weights)
            tokens = np.array(list(map(np.searchsorted, cumulative, uniform * cumulative[:, -1])))
            steps.append(tokens)
        return np.stack(steps, axis=1)

    def compute_nll(self, sequences: np.ndarray) -> float:
        """Returns the NLL summed over all tokens of `sequences`, int[B, T]."""
        previous, state = self._make_initial_inputs(len(sequences))
        total = 0.0
        for tokens in sequences.T:
            weights, state = self._run_step(previous, state)
            total -= np.log(weights[np.arange(len(tokens)), tokens] / weights.sum(axis=1)).sum()
            previous = tokens
        return float(total)

    def _make_initial_inputs(self, row_count: int) -> tuple[np.ndarray, State]:
        zeros = np.zeros((row_count, _HIDDEN_SIZE))
        return np.full(row_count, _START_TOKEN), (zeros, zeros)

    def _run_step(self, tokens: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        """Returns unnormalized next-token probabilities, which float64 holds, and the state."""
        hidden, cell = state
        gates = self.embedding[tokens] @ self.input_kernel + hidden @ self.state_kernel + self.bias
        sigmoids = 1 / (1 + np.exp(-gates[:, : 3 * _HIDDEN_SIZE]))
        input_gate, forget_gate, output_gate = np.split(sigmoids, 3, axis=1)
        cell = forget_gate * cell + input_gate * np.tanh(gates[:, 3 * _HIDDEN_SIZE :])
        hidden = output_gate * np.tanh(cell)
        logits = hidden @ self.output_kernel
        logits += self.output_bias
        return np.exp(logits, out=logits), (hidden, cell)


@functools.cache
def _get_oracle() -> _Oracle:
    return _Oracle()


def _sample_normal(shape: tuple[int, ...], seed: int) -> np.ndarray:
    """Returns what `tf.random.normal(shape, seed=seed)` does after `tf.random.set_seed(1234)`."""
    import tensorflow as tf

    with tf.device("CPU"):
        values = tf.raw_ops.StatelessRandomNormalV2(
            shape=shape,
            key=tf.constant([_GLOBAL_SEED], tf.uint64),
            counter=tf.constant([0, seed], tf.uint64),
            alg=tf.random.Algorithm.PHILOX.value,
        )
    return values.numpy().astype(np.float64)
