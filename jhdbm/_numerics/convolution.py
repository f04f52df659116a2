"""Convolution whose gradients stay fast inside loops.

XLA's CPU back end has a quick kernel for one order of axes. It reorders other convolutions, such as
those that differentiation makes, only outside `scan` and `cond`; inside they run 70 times slower.
So both gradients are written here in that order.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Maps = Float[Array, "batch _ _ _"]
Filters = Float[Array, "window window channels filters"]


def _slide(x: Array, filters: Array, stride: int, padding: list, **dilation: Any) -> Array:
    # The barrier stops XLA from folding transposes back into the convolution's order of axes.
    x, filters = jax.lax.optimization_barrier((x, filters))
    return jax.lax.conv_general_dilated(
        x,
        filters,
        (stride, stride),
        padding,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        **dilation,
    )


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def correlate(x: Maps, filters: Filters, stride: int = 1, pad: int = 0) -> Maps:
    """Slide square filters over ``[batch, height, width, channels]`` images padded with zeros."""
    return _slide(x, filters, stride, [(pad, pad)] * 2)


def spread(y: Maps, filters: Filters, sides: tuple[int, ...], stride: int, pad: int = 0) -> Maps:
    """The transpose of `correlate`, back onto images with these two sides."""
    margin = len(filters) - 1 - pad
    padding = [(margin, margin + (side + 2 * pad - len(filters)) % stride) for side in sides]
    turned = jnp.flip(filters, (0, 1)).swapaxes(2, 3)
    return _slide(y, turned, 1, padding, lhs_dilation=(stride, stride))


def _forward(x: Maps, filters: Filters, stride: int, pad: int) -> tuple[Maps, tuple]:
    return correlate(x, filters, stride, pad), (x, filters)


def _backward(stride: int, pad: int, inputs: tuple, y: Maps) -> tuple[Maps, Filters]:
    (x, filters), window = inputs, len(inputs[1])
    by_channel = _slide(
        x.swapaxes(0, 3), y.transpose(1, 2, 0, 3), 1, [(pad, pad)] * 2, rhs_dilation=(stride,) * 2
    )
    by_channel = jax.lax.optimization_barrier(by_channel)[:, :window, :window]
    return spread(y, filters, x.shape[1:3], stride, pad), by_channel.transpose(1, 2, 0, 3)


correlate.defvjp(_forward, _backward)
