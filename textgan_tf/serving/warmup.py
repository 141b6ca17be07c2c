"""Requests that a server runs before it takes traffic, since a signature's first call is slow."""

from pathlib import Path

import tensorflow as tf

from textgan_tf.serving.signature import Signature


def write_warmup(assets_extra: Path, signatures: dict[str, Signature]) -> None:
    from tensorflow_serving.apis import prediction_log_pb2  # Slow, and only an export needs it.

    with tf.io.TFRecordWriter(str(assets_extra / "tf_serving_warmup_requests")) as writer:
        for name, signature in signatures.items():
            log = prediction_log_pb2.PredictionLog()
            request = log.predict_log.request
            request.model_spec.signature_name = name
            for input_name, column in signature.example.items():
                request.inputs[input_name].CopyFrom(tf.make_tensor_proto(column.numpy()))
            writer.write(log.SerializeToString())
