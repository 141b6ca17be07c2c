"""Writes a model as a SavedModel that needs none of this project's code."""

import json
from pathlib import Path
from typing import Any

import tensorflow as tf

from textgan_tf.decoding.sampler import Sampler
from textgan_tf.serving.copy_guard import GraphCopyGuard
from textgan_tf.serving.generation import Generation
from textgan_tf.serving.inputs import get_max_bytes
from textgan_tf.serving.signature import MAX_ROWS, Signature, trace_signature
from textgan_tf.serving.versions import add_version, validate_export_dir
from textgan_tf.serving.warmup import write_warmup
from textgan_tf.storage.weights import get_named_weights


def write_export(
    export_dir: str | Path,
    sampler: Sampler,
    guard: GraphCopyGuard,
    extra_signatures: dict[str, Signature],
    metadata: dict[str, Any],
) -> Path:
    """Writes the next numbered version in `export_dir`, and returns its directory.

    Args:
        export_dir: The directory that the server watches.
        sampler: Of a model in float32 with dynamic shapes.
        guard: Applied to every generated text.
        extra_signatures: Those besides `serving_default` and `generate`.
        metadata: The first entries of textgan.json.
    """
    export_dir, model = validate_export_dir(export_dir), sampler.model
    signatures = Generation(sampler, guard).build_signatures() | extra_signatures
    functions = {name: trace_signature(signature) for name, signature in signatures.items()}
    # Only bare variables: a session cannot restore those that are saved through a Keras layer.
    root = tf.Module()
    root.weights, root.fingerprints = get_named_weights(model.networks), guard.variables
    metadata = metadata | {
        "labels": sampler.label_names,
        "default_temperature": model.config.default_temperature,
        "max_rows": MAX_ROWS,
        "max_tokens": model.shape.max_length,
        "max_bytes": get_max_bytes(model.shape),
    }

    def write_version(directory: Path) -> None:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(root, str(directory), functions, options)
        assets = directory / "assets.extra"
        assets.mkdir()
        write_warmup(assets, signatures)
        contents = json.dumps(metadata, indent=1, ensure_ascii=False)
        (assets / "textgan.json").write_text(contents + "\n", encoding="utf-8")

    return add_version(export_dir, write_version)
