"""Convolutions over time followed by the maximum over time, in three forms.

`inputs` is [B, T, S, d]. Each of `kernels` is [size, d, filters], and K is the largest size. The
result is [B, S, F], where F counts all filters. Every kernel gets T - K + 1 windows, or with
`sequence_length`, only those that end within that many positions.

The tiled forms take `window_counts`, [B], in increasing order: all later windows of a text must
equal the last one counted, and `inputs` must hold at least `_TILE_POSITIONS` - 1 of them.
"""

from collections.abc import Callable, Sequence

import tensorflow as tf

from textgan_tf.ops.functions import cast_to_float32
from textgan_tf.ops.fusion import compile_with_xla

_TILE_TEXTS, _TILE_POSITIONS = 2, 2  # A tile of this size stays in one core's cache.
MAX_TAP_COUNT = 20  # K * d, above which `pool_by_matmul` is faster than the tiled forms.


def pool_by_matmul(
    inputs: tf.Tensor, kernels: Sequence[tf.Tensor], sequence_length: int | None = None
) -> tf.Tensor:
    """Computes all windows, including those of the padding, in one matrix product."""
    if sequence_length:
        inputs = inputs[:, :sequence_length]
        return tf.concat([pool_by_matmul(inputs, [kernel]) for kernel in kernels], -1)
    return tf.reduce_max(_convolve(inputs, _merge_kernels(kernels)), 1)


def pool_by_tiles(
    inputs: tf.Tensor,
    kernels: Sequence[tf.Tensor],
    window_counts: tf.Tensor,
    sequence_length: int | None = None,
) -> tf.Tensor:
    """Keeps a running maximum over small tiles, instead of storing B * T * S * F products.

    It has no second derivative, and gives the whole gradient to one of several tied windows.
    """
    last_positions = None
    if sequence_length:
        sizes = [kernel.shape[0] for kernel in kernels for _ in range(kernel.shape[-1])]
        last_positions = sequence_length - tf.constant(sizes)

    @tf.custom_gradient
    def pool(inputs: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        maxima = _compute_maxima(
            tf.stop_gradient(inputs), tf.stop_gradient(kernel), window_counts, last_positions
        )
        return maxima, lambda upstream: _compute_gradients(
            inputs, kernel, window_counts, maxima, upstream
        )

    return pool(inputs, _merge_kernels(kernels))


def pool_by_gathering(
    inputs: tf.Tensor, kernels: Sequence[tf.Tensor], window_counts: tf.Tensor
) -> tf.Tensor:
    """Finds each filter's maximal window by tiles, then convolves only that window.

    It is slower than `pool_by_tiles`, but has every derivative of `pool_by_matmul`.
    """
    merged_kernel = _merge_kernels(kernels)
    maxima = _compute_maxima(*map(tf.stop_gradient, (inputs, merged_kernel)), window_counts)
    argmax_indices = tf.split(_extract_argmax_indices(maxima, inputs), len(kernels), -1)
    window_count = inputs.shape[1] - merged_kernel.shape[0] + 1
    # Two channels of an embedding identify a token.
    channels = tf.reshape(inputs, [*inputs.shape[:2], -1])[..., :2]

    def convolve_maximal_windows(kernel: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
        size = kernel.shape[0]
        keys = _extract_windows(channels, size, window_count)
        is_tied = cast_to_float32(tf.reduce_all(keys[:, :, None] == keys[:, None], -1))
        # The mean of identical windows shares the gradient among them, as `tf.reduce_max` does.
        shares = is_tied / tf.reduce_sum(is_tied, -1, keepdims=True)
        windows = tf.einsum("btu,busk->bstk", shares, _extract_windows(inputs, size, window_count))
        taps = tf.transpose(tf.reshape(kernel, [-1, kernel.shape[-1]]))  # [filters, size * d]
        return tf.reduce_sum(tf.gather(windows, indices, axis=2, batch_dims=2) * taps, -1)

    return tf.concat(list(map(convolve_maximal_windows, kernels, argmax_indices)), -1)


def _merge_kernels(kernels: Sequence[tf.Tensor]) -> tf.Tensor:
    """Pads the kernels with zeros to one size, and returns them as [K, d, F]."""
    size = max(kernel.shape[0] for kernel in kernels)
    padded = [tf.pad(kernel, [[0, size - kernel.shape[0]], [0, 0], [0, 0]]) for kernel in kernels]
    return tf.concat(padded, -1)


def _extract_windows(inputs: tf.Tensor, size: int, window_count: int) -> tf.Tensor:
    return tf.concat([inputs[:, tap : tap + window_count] for tap in range(size)], -1)


def _convolve(inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    size = kernel.shape[0]
    windows = _extract_windows(inputs, size, inputs.shape[1] - size + 1)
    taps = tf.reshape(kernel, [-1, kernel.shape[-1]])
    products = tf.reshape(windows, [-1, taps.shape[0]]) @ taps
    return tf.reshape(products, [-1, *windows.shape[1:-1], taps.shape[1]])


def _split_into_groups(rows: tf.Tensor) -> tf.Tensor:
    padded = tf.pad(rows, [[0, -rows.shape[0] % _TILE_TEXTS]] + [[0, 0]] * (rows.ndim - 1))
    return tf.reshape(padded, [-1, _TILE_TEXTS, *rows.shape[1:]])


def _merge_groups(groups: tf.Tensor, row_count: int) -> tf.Tensor:
    return tf.reshape(groups, [-1, *groups.shape[2:]])[:row_count]


def _reduce_tiles(
    update: Callable, texts: tf.Tensor, window_counts: tf.Tensor, kernel_size: int, state: list
) -> list:
    """Calls `update(tile, start position, *state)` for each tile of one group of texts."""
    tile_shape = [_TILE_TEXTS, _TILE_POSITIONS + kernel_size - 1, *texts.shape[2:]]

    def advance(start: tf.Tensor, *state: tf.Tensor) -> list:
        tile = tf.slice(texts, [0, start, 0, 0], tile_shape)
        return [start + _TILE_POSITIONS, *update(tile, start, *state)]

    stop = tf.reduce_max(window_counts)
    return tf.while_loop(lambda start, *_: start < stop, advance, [0, *state])[1:]


def _get_position_bitmask(inputs: tf.Tensor) -> int:
    return 2 ** inputs.shape[1].bit_length() - 1


def _extract_argmax_indices(maxima: tf.Tensor, inputs: tf.Tensor) -> tf.Tensor:
    return tf.bitcast(maxima, tf.int32) & _get_position_bitmask(inputs)


@compile_with_xla
def _compute_maxima(
    inputs: tf.Tensor,
    kernel: tf.Tensor,
    window_counts: tf.Tensor,
    last_positions: tf.Tensor | None = None,
) -> tf.Tensor:
    """Returns the maxima, with the position of each in the lowest bits of its mantissa.

    One pass then finds both. For texts of 60 tokens, a maximum changes by 1 part in 100,000.
    `last_positions`, [F], excludes each filter's windows that start after it.
    """
    size, width, filter_count = kernel.shape
    bitmask = _get_position_bitmask(inputs)

    def update(tile: tf.Tensor, start: tf.Tensor, maxima: tf.Tensor) -> list[tf.Tensor]:
        for offset in range(_TILE_POSITIONS):
            products = sum(
                tile[:, offset + tap, :, channel, None] * kernel[tap, channel]
                for tap in range(size)
                for channel in range(width)
            )
            if last_positions is not None:
                products = tf.where(start + offset <= last_positions, products, tf.float32.min)
            tagged = tf.bitcast(products, tf.int32) & ~bitmask | (start + offset)
            maxima = tf.maximum(maxima, tf.bitcast(tagged, tf.float32))
        return [maxima]

    def reduce_group(group: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        initial = tf.fill([_TILE_TEXTS, inputs.shape[2], filter_count], tf.float32.min)
        return _reduce_tiles(update, *group, size, [initial])[0]

    groups = _split_into_groups(inputs), _split_into_groups(window_counts)
    maxima = tf.map_fn(reduce_group, groups, fn_output_signature=tf.float32)
    return _merge_groups(maxima, inputs.shape[0])


@compile_with_xla
def _compute_gradients(
    inputs: tf.Tensor,
    kernel: tf.Tensor,
    window_counts: tf.Tensor,
    maxima: tf.Tensor,
    upstream: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the gradients of `inputs` and `kernel`, to which only maximal windows contribute."""

    def reduce_group(group: tuple[tf.Tensor, ...]) -> list[tf.Tensor]:
        texts, window_counts, maxima, upstream = group
        argmax_indices = _extract_argmax_indices(maxima, inputs)

        def update(
            tile: tf.Tensor, start: tf.Tensor, text_sum: tf.Tensor, kernel_sum: tf.Tensor
        ) -> list:
            positions = start + tf.range(_TILE_POSITIONS)
            is_maximal = argmax_indices[:, None] == positions[:, None, None]
            with tf.GradientTape() as tape:
                tape.watch([tile, kernel])
                products = _convolve(tile, kernel)
            tile_gradient, kernel_gradient = tape.gradient(
                products, [tile, kernel], tf.where(is_maximal, upstream[:, None], 0.0)
            )
            tile_to_text = tf.one_hot(start + tf.range(tile.shape[1]), texts.shape[1])
            text_gradient = tf.einsum("bpsd,pt->btsd", tile_gradient, tile_to_text)
            return [text_sum + text_gradient, kernel_sum + kernel_gradient]

        zeros = [tf.zeros_like(texts), tf.zeros_like(kernel)]
        return _reduce_tiles(update, texts, window_counts, kernel.shape[0], zeros)

    groups = tuple(map(_split_into_groups, (inputs, window_counts, maxima, upstream)))
    input_gradients, kernel_gradients = tf.map_fn(
        reduce_group, groups, fn_output_signature=[tf.float32] * 2
    )
    return _merge_groups(input_gradients, inputs.shape[0]), tf.reduce_sum(kernel_gradients, 0)
