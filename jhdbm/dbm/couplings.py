"""How the weights join two neighbouring layers: a linear map and its transpose."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jhdbm import checks
from jhdbm._numerics import convolution


class Coupling:
    """A hashable description of a linear map. A new kind defines `shape` and `up`."""

    def shape(self, below: int, above: int) -> tuple[int, ...]:
        """The shape of the weights between layers of these widths. Its last axis is outputs."""
        raise NotImplementedError

    def up(
        self, weight: Array, below: Float[Array, "*batch below"]
    ) -> Float[Array, "*batch above"]:
        """The input that the lower layer sends up."""
        raise NotImplementedError

    def down(
        self, weight: Array, above: Float[Array, "*batch above"], width: int
    ) -> Float[Array, "*batch below"]:
        """What the upper layer sends down to a layer of `width`: the transpose of `up`."""
        below = jax.ShapeDtypeStruct((*above.shape[:-1], width), above.dtype)
        return jax.linear_transpose(lambda below: self.up(weight, below), below)(above)[0]


@dataclass(frozen=True)
class Dense(Coupling):
    """Every unit below meets every unit above. The weights are ``[below, above]``."""

    def shape(self, below: int, above: int) -> tuple[int, ...]:
        return below, above

    def up(self, weight: Array, below: Array) -> Array:
        return jnp.matmul(below, weight)


@dataclass(frozen=True)
class Convolution(Coupling):
    """Square filters slid over the lower layer, which has `pad` rows of zeros around it.

    With `pool`, the filters meet the averages of that layer's blocks of `pool` by `pool` units.

    Both layers are ``[height, width, channels]`` images, flattened. The weights are
    ``[window, window, channels, filters]``; biases stay one for each unit.

    >>> Convolution(image=(28, 28, 1), filters=16, window=6, stride=2).output
    (12, 12, 16)
    """

    image: tuple[int, int, int]
    filters: int
    window: int
    stride: int = 1
    pad: int = 0
    pool: int = 1

    def __post_init__(self) -> None:
        checks.at_least(
            1, filters=self.filters, window=self.window, stride=self.stride, pool=self.pool
        )
        checks.at_least(0, pad=self.pad)
        if len(self.image) != 3 or min(self.image[:2]) // self.pool + 2 * self.pad < self.window:
            raise ValueError(
                f"Expected image=(height, width, channels), with room for a window of "
                f"{self.window}, got {self.image}."
            )

    @property
    def output(self) -> tuple[int, int, int]:
        """The upper layer as an image."""
        spans = (side // self.pool + 2 * self.pad - self.window for side in self.image[:2])
        height, width = (span // self.stride + 1 for span in spans)
        return height, width, self.filters

    def shape(self, below: int, above: int) -> tuple[int, ...]:
        expected = math.prod(self.image), math.prod(self.output)
        if (below, above) != expected:
            raise ValueError(
                f"{self} joins layers of widths {expected}, got {(below, above)}. "
                "Size the layers with math.prod of its image and its output."
            )
        return self.window, self.window, self.image[2], self.filters

    def up(self, weight: Array, below: Array) -> Array:
        maps = below.reshape(-1, *self.image)
        if (n := self.pool) > 1:  # Rows and columns that fill no block are left out.
            height, width = (side // n for side in self.image[:2])
            blocks = maps[:, : n * height, : n * width].reshape(len(maps), height, n, width, n, -1)
            maps = blocks.mean((2, 4))
        maps = convolution.correlate(maps, weight, self.stride, self.pad)
        return maps.reshape(*below.shape[:-1], math.prod(self.output))


@dataclass(frozen=True)
class Scaled(Coupling):
    """Another coupling times `gain`, so that one learning rate suits every layer's weights."""

    inner: Coupling
    gain: float

    def shape(self, below: int, above: int) -> tuple[int, ...]:
        return self.inner.shape(below, above)

    def up(self, weight: Array, below: Array) -> Array:
        return self.inner.up(self.gain * weight, below)
