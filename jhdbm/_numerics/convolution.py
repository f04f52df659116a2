"""Convolution: XLA's own on accelerators, and matrix products on a CPU.

There XLA's convolutions reach half the rate of its products, their gradients far less, and inside
`scan` or `cond` the gradients run 70 times slower still.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Maps = Float[Array, "batch _ _ _"]
Filters = Float[Array, "window window channels filters"]

# Lavin and Gray's (2016) F(4, 3): four outputs of a filter with three taps take six products, as
# _OUT @ ((_TAPS @ filter) * (_IN @ inputs)). They are Toom-Cook's matrices for these points and
# infinity.
_POINTS = np.array([0, 1, -1, 2, -2])


def _powers(count: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


_OUT, _TAPS, _IN = _powers(4).T, _powers(3), np.linalg.inv(_powers(6)).T
#: Up to this many pixels, one product transforms both axes of an image at once.
_WHOLE = 64
#: The cost of the transforms grows with an image's side, and past this one outweighs their gain.
_LONGEST = 64


def _native(x: Array, filters: Array, stride: int, pad: int, layout: str) -> Array:
    numbers = layout, "HWIO", layout
    return jax.lax.conv_general_dilated(
        x, filters, (stride, stride), [(pad, pad)] * 2, dimension_numbers=numbers
    )


def _windows(x: Array, axis: int, size: int, stride: int, pad: int) -> Array:
    """One axis as ``[windows, size]``. Whole strides are sliced, so the transpose is a few sums."""
    count, strides = (x.shape[axis] + 2 * pad - size) // stride + 1, -(-size // stride)
    padding = [(0, 0, 0)] * x.ndim
    padding[axis] = pad, (count + strides - 1) * stride - pad - x.shape[axis], 0
    x = jax.lax.pad(x, jnp.zeros((), x.dtype), padding)
    blocks = x.reshape(*x.shape[:axis], count + strides - 1, stride, *x.shape[axis + 1 :])
    parts = [
        blocks[(*[slice(None)] * axis, slice(i, i + count), slice(size - i * stride))]
        for i in range(strides)
    ]
    return jnp.concatenate(parts, axis + 1)


def _by_patches(x: Array, filters: Array, stride: int, pad: int) -> Array:
    for axis in (2, 1):
        x = _windows(x, axis, len(filters), stride, pad)
    patches, weights = x.swapaxes(2, 3), jax.lax.collapse(filters, 0, 3)
    return (patches.reshape(-1, len(weights)) @ weights).reshape(
        *patches.shape[:3], weights.shape[1]
    )


def correlate(x: Maps, filters: Filters, stride: int = 1, pad: int = 0) -> Maps:
    """Slide square filters over ``[batch, height, width, channels]`` images padded with zeros."""
    return jax.lax.platform_dependent(
        x,
        filters,
        cpu=partial(_by_patches, stride=stride, pad=pad),
        default=partial(_native, stride=stride, pad=pad, layout="NHWC"),
    )


def _tilings(
    side: int,
) -> tuple[Float[np.ndarray, "6 tiles side"], Float[np.ndarray, "side 6 tiles"]]:
    """`_IN` and `_OUT` for every tile along an axis, with its padding and overlap built in."""
    tiles = -(-side // 4)
    into, out = np.zeros((6, tiles, 4 * tiles + 2)), np.zeros((4 * tiles, 6, tiles))
    for tile in range(tiles):
        into[:, tile, 4 * tile : 4 * tile + 6], out[4 * tile : 4 * tile + 4, :, tile] = _IN, _OUT
    return into[..., 1 : side + 1], out[:side]


def _by_winograd(x: Array, filters: Array) -> Array:
    height, width, batch, channels = x.shape
    if max(height, width) > _LONGEST:
        return _by_patches(x.transpose(2, 0, 1, 3), filters, 1, 1).transpose(1, 2, 0, 3)

    def times(matrix: np.ndarray, array: Array, inner: int) -> Array:
        return jnp.asarray(matrix.reshape(-1, inner), x.dtype) @ array.reshape(inner, -1)

    (rows_in, rows_out), (columns_in, columns_out) = _tilings(height), _tilings(width)
    down, across = rows_in.shape[1], columns_in.shape[1]
    taps = times(np.kron(_TAPS, _TAPS), filters, 9).reshape(36, channels, -1)
    if height * width <= _WHOLE:
        tiles = times(np.einsum("ash,btw->absthw", rows_in, columns_in), x, height * width)
        out = np.einsum("has,wbt->hwabst", rows_out, columns_out)
        y = times(out, tiles.reshape(36, -1, channels) @ taps, 36 * down * across)
        return y.reshape(height, width, batch, -1)
    rows = times(rows_in, x, height).reshape(6, down, width, -1)
    tiles = jnp.einsum("btw,aswz->abstz", jnp.asarray(columns_in, x.dtype), rows)
    y = times(np.kron(_OUT, _OUT), tiles.reshape(36, -1, channels) @ taps, 36)
    y = y.reshape(4, 4, down, across, batch, -1).transpose(2, 0, 3, 1, 4, 5)
    return y.reshape(4 * down, 4 * across, batch, -1)[:height, :width]


def correlate_3x3(
    x: Float[Array, "height width batch channels"], filters: Float[Array, "3 3 channels filters"]
) -> Float[Array, "height width batch filters"]:
    """`correlate` with a stride and a padding of 1, in about a third of the multiplications.

    With the batch after the pixels, each of Winograd's transforms is one plain product.
    """
    native = partial(_native, stride=1, pad=1, layout="HWNC")
    return jax.lax.platform_dependent(x, filters, cpu=_by_winograd, default=native)
