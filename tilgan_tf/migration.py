"""Converts the weights of run format 1 to the names and shapes of today's layers."""

import re
from collections.abc import Mapping

import numpy as np

_RENAMED_WEIGHTS = {
    "switch/on": "generator_flag/is_trained",
    "autoencoder/embedding": "autoencoder/token_embedding/embeddings",
    "autoencoder/encoder_norm_scale": "autoencoder/encoder_norm/gamma",
    "autoencoder/encoder_norm_offset": "autoencoder/encoder_norm/beta",
    "autoencoder/encoder_kernel": "autoencoder/latent_dense/kernel",
    "autoencoder/encoder_bias": "autoencoder/latent_dense/bias",
    "autoencoder/decoder_basis": "autoencoder/memory_dense/kernel",
    "autoencoder/decoder_labels": "autoencoder/label_embedding/embeddings",
    "autoencoder/decoder_norm_scale": "autoencoder/decoder_norm/gamma",
    "autoencoder/decoder_norm_offset": "autoencoder/decoder_norm/beta",
    "autoencoder/output_kernel": "autoencoder/output_embedding/embeddings",
}
_RENAMED_BLOCK_WEIGHTS = {
    "hidden_kernel": "intermediate_dense/kernel",
    "hidden_bias": "intermediate_dense/bias",
    "output_kernel": "output_dense/kernel",
}
_RENAMED_GENERATOR_WEIGHTS = {
    "generator/input_kernel": "generator/input_dense/kernel",
    "generator/input_bias": "generator/input_dense/bias",
    "generator/query_kernel": "generator/query_dense/kernel",
    "generator/key_kernel": "generator/key_dense/kernel",
    "generator/value_kernel": "generator/value_dense/kernel",
    "generator/output_kernel": "generator/output_dense/kernel",
    "generator/output_bias": "generator/output_dense/bias",
}
_BLOCK_WEIGHT = re.compile(r"(autoencoder/(?:encoder|decoder)_blocks/\d+)/(\w+)")


def migrate_weights(arrays: Mapping[str, np.ndarray], num_heads: int) -> dict[str, np.ndarray]:
    """Implements `Model.migrate_weights` for an autoencoder with `num_heads` attention heads."""
    new_names = dict(_RENAMED_WEIGHTS)
    # A custom generator keeps its names, even if it shares some with `AttentionGenerator`.
    if {key for key in arrays if key.startswith("generator/")} == set(_RENAMED_GENERATOR_WEIGHTS):
        new_names |= _RENAMED_GENERATOR_WEIGHTS
    migrated = {}
    for key, array in arrays.items():
        if match := _BLOCK_WEIGHT.fullmatch(key):
            for name, part in _split_block_weight(match[2], array, num_heads).items():
                migrated[f"{match[1]}/{name}"] = part
        else:
            migrated[new_names.get(key, key)] = array
    return migrated


def _split_block_weight(name: str, array: np.ndarray, num_heads: int) -> dict[str, np.ndarray]:
    """Format 1 joins a block's W_q, W_k and W_v, and stacks the vectors of its branches.

    The weights of a `MultiHeadAttention` are numbered: query, key, value and output kernel.
    """
    row_count = len(array)
    branches = ["self_attention", *["cross_attention"] * (row_count == 3), "feed_forward"]
    match name:
        case "attention_kernel" | "memory_kernel":
            layer = "self_attention" if name == "attention_kernel" else "cross_attention"
            kernels = array.reshape(row_count, 3, num_heads, -1)
            return {f"{layer}/{index}": kernels[:, index] for index in range(3)}
        case "attended_kernel" | "recalled_kernel":
            layer = "self_attention" if name == "attended_kernel" else "cross_attention"
            return {f"{layer}/3": array.reshape(num_heads, -1, row_count)}
        case "norm_scale" | "norm_offset":
            parameter = "gamma" if name == "norm_scale" else "beta"
            names = [f"{branch}_norm/{parameter}" for branch in branches]
            return dict(zip(names, array, strict=True))
        case "branch_bias":
            names = [*(f"{branch}_bias" for branch in branches[:-1]), "output_dense/bias"]
            return dict(zip(names, array, strict=True))
    return {_RENAMED_BLOCK_WEIGHTS.get(name, name): array}
