"""The signatures that every export has: `serving_default` and `generate`."""

import tensorflow as tf

from textgan_tf.decoding.filtered_sampling import DRAWS_WITH_SAME_LABEL, make_seed_masks
from textgan_tf.decoding.sampler import INPUT_DTYPES, Sampler
from textgan_tf.decoding.settings import MAX_TEMPERATURE, SampleSettings
from textgan_tf.serving import status
from textgan_tf.serving.copy_guard import GraphCopyGuard
from textgan_tf.serving.inputs import make_example_label, parse_labels, validate_prefixes
from textgan_tf.serving.signature import Columns, Signature

MAX_DRAWS = DRAWS_WITH_SAME_LABEL


class Generation:
    def __init__(self, sampler: Sampler, guard: GraphCopyGuard) -> None:
        self._sampler, self._guard = sampler, guard
        self._defaults = sampler.resolve_inputs(SampleSettings())
        if "prefix" in sampler.model.controls:
            self._defaults["prefix"] = ""
        # Both signatures call one traced function, so the export holds one decode loop.
        specs = {
            name: tf.TensorSpec([None], INPUT_DTYPES[name]) for name in ("seed", *self._defaults)
        }
        self._draw = tf.function(
            self._draw_without_copies, [specs, tf.TensorSpec([None], tf.string)], autograph=False
        )

    def build_signatures(self) -> dict[str, Signature]:
        sampler = self._sampler
        seed = {"seed": tf.constant([0], tf.int64)}
        controls = {name: self._fill_default(name, 1) for name in sampler.model.controls}
        example = seed | controls | make_example_label(sampler)
        return {
            "serving_default": Signature(self._generate, seed, sampler.batch_size),
            "generate": Signature(self._generate, example, sampler.batch_size),
        }

    def _fill_default(self, name: str, row_count: tf.Tensor | int) -> tf.Tensor:
        return tf.fill([row_count], tf.constant(self._defaults[name], INPUT_DTYPES[name]))

    def _generate(self, seed: tf.Tensor, **request: tf.Tensor) -> Columns:
        row_count = tf.size(seed)
        inputs = {name: self._fill_default(name, row_count) for name in self._defaults}
        statuses = tf.fill([row_count], status.OK)
        # Every comparison with NaN is false, so NaN also selects the default.
        if (temperature := request.get("temperature")) is not None:
            capped = tf.minimum(temperature, MAX_TEMPERATURE)
            inputs["temperature"] = tf.where(temperature >= 0, capped, inputs["temperature"])
        if (top_p := request.get("top_p")) is not None:
            inputs["top_p"] = tf.where((top_p > 0) & (top_p < 1), top_p, 1.0)
        if "top_k" in request:
            inputs["top_k"] = tf.maximum(request["top_k"], 0)
        if "prefix" in request:
            inputs["prefix"], statuses = (
                request["prefix"],
                validate_prefixes(self._sampler, request["prefix"]),
            )
        if "label" in request:
            inputs["label"], label_statuses = parse_labels(
                self._sampler, request["label"], row_count, allow_any=True
            )
            statuses = status.merge_statuses(statuses, label_statuses)
        return self._draw(inputs | {"seed": seed}, statuses)

    def _draw_without_copies(self, inputs: Columns, statuses: tf.Tensor) -> Columns:
        """Draws each valid row, and again while it is a copy, as `sample_without_copies` does."""

        def draw_pending_rows(
            draw_index: tf.Tensor, is_pending: tf.Tensor, texts: tf.Tensor, labels: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            rows = tf.where(is_pending)
            seeds = inputs["seed"] ^ tf.gather(make_seed_masks(0, MAX_DRAWS), draw_index)
            columns = inputs | {"seed": seeds, "label": labels}
            pending = {name: tf.gather_nd(column, rows) for name, column in columns.items()}
            new_texts, new_labels = self._sampler.generate(**pending)
            is_copy = self._guard.find_copies(new_texts, pending.get("prefix"))
            return (
                draw_index + 1,
                tf.tensor_scatter_nd_update(is_pending, rows, is_copy),
                tf.tensor_scatter_nd_update(texts, rows, new_texts),
                tf.tensor_scatter_nd_update(labels, rows, new_labels),
            )

        _, is_copy, texts, labels = tf.while_loop(
            lambda draw_index, is_pending, *_: (draw_index < MAX_DRAWS) & tf.reduce_any(is_pending),
            draw_pending_rows,
            (tf.constant(0), statuses == status.OK, tf.zeros_like(statuses), inputs["label"]),
        )
        statuses = status.merge_statuses(statuses, status.make_status(is_copy, status.COPY))
        outputs = {"text": texts}
        if names := self._sampler.label_names:
            outputs["label"] = tf.gather(names, status.clear_failed_rows(labels, statuses))
        return status.build_response(statuses, **outputs)
