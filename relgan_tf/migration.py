"""Converts the weights of a format 1 run, which predate the layers' Keras sublayers."""

from collections.abc import Mapping

import numpy as np

_NORMS = ("query_norm", "key_norm", "value_norm", "attention_norm", "mlp_norm")

# Each table maps a format 1 name to the weights into which its array is split.
_CELL_WEIGHTS = {
    "input_kernel": ["input_dense/kernel"],
    "input_bias": ["input_dense/bias"],
    "attention_kernel": ["query_dense/kernel", "key_dense/kernel", "value_dense/kernel"],
    "hidden_kernel": ["mlp_hidden_dense/kernel"],
    "hidden_bias": ["mlp_hidden_dense/bias"],
    "output_kernel": ["mlp_output_dense/kernel"],
    "output_bias": ["mlp_output_dense/bias"],
    "input_gate_kernel": ["gates_from_input/kernel"],
    "gate_bias": ["gates_from_input/bias"],
    "memory_gate_kernel": ["gates_from_memory/kernel"],
    "norm_scale": [f"{norm}/gamma" for norm in _NORMS],
    "norm_offset": [f"{norm}/beta" for norm in _NORMS],
}
_GENERATOR_WEIGHTS = {
    "embedding": ["token_embedding/embeddings"],
    "label_embedding": ["input_label_embedding/embeddings"],
    "label_output": ["output_label_embedding/embeddings"],
    "kernel": ["logits_dense/kernel"],
    "bias": ["logits_dense/bias"],
}
_DISCRIMINATOR_WEIGHTS = {
    "embedding": ["token_embedding/embeddings"],
    "highway_kernel": ["highway_transform/kernel", "highway_gate/kernel"],
    "highway_bias": ["highway_transform/bias", "highway_gate/bias"],
    "hidden_kernel": ["hidden_dense/kernel"],
    "hidden_bias": ["hidden_dense/bias"],
    "score_kernel": ["score_dense/kernel"],
    "score_bias": ["score_dense/bias"],
    "label_kernel": ["label_embedding/embeddings"],
}


def migrate_weights(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Returns `arrays` with current names and shapes. See `Model.migrate_weights`."""
    indices = range(sum(key.startswith("discriminator/kernel_") for key in arrays))
    convolutions = {f"kernel_{index}": [f"convolutions/{index}/kernel"] for index in indices}
    convolutions["bias"] = [f"convolutions/{index}/bias" for index in indices]
    tables = {
        "generator": _GENERATOR_WEIGHTS,
        "discriminator": _DISCRIMINATOR_WEIGHTS | convolutions,
    }
    migrated = {}
    for key, array in arrays.items():
        layer, _, name = key.rpartition("/")
        # A custom cell may contain a relational memory, or reuse some of its weight names.
        is_memory = all(f"{layer}/{weight}" in arrays for weight in _CELL_WEIGHTS)
        new_names = (_CELL_WEIGHTS if is_memory else tables.get(layer, {})).get(name)
        if new_names is None:
            migrated[key] = array
            continue
        if name in ("norm_scale", "norm_offset", "score_bias"):  # Stacked vectors, and a scalar.
            array = array.ravel()
        for new_name, part in zip(new_names, np.split(array, len(new_names), -1), strict=True):
            migrated[f"{layer}/{new_name}"] = part
    return migrated
