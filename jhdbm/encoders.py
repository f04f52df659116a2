"""Recognition networks, which say what words the visible layer holds.

An encoder is any Linen module from the front end's output to features. `Words` turns those into a
distribution over the top layer's words.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import linen
from jaxtyping import Array, ArrayLike, Float

from jhdbm._numerics.convolution import correlate

#: The deviation of an input's logits. Above it few words are used; below it words say little.
_SPREAD = 1.5


class Words(linen.Module):
    """An encoder, then a softmax over `size` words.

    The last layer starts as a rotation, so that an untrained one keeps the angles between features.
    Each input's logits are scaled to a deviation of 1.5, or of the encoder's `spread` if it has one.
    """

    encoder: linen.Module
    size: int

    @linen.compact
    def __call__(self, v: Float[Array, "batch ..."]) -> Float[Array, "batch words"]:
        head = linen.Dense(
            self.size,
            kernel_init=linen.initializers.orthogonal(),
            bias_init=linen.initializers.normal(self.size**-0.5),
        )
        logits = head(self.encoder(v).reshape(len(v), -1))
        return jax.nn.softmax(getattr(self.encoder, "spread", _SPREAD) * jax.nn.standardize(logits))


class Average(linen.Module):
    """Feature vectors as they are, and sequences averaged over their frames."""

    def __call__(self, v: Array) -> Array:
        return v.reshape(len(v), -1, v.shape[-1]).mean(1)


class Fourier(linen.Module):
    """Random Fourier features (Rahimi and Recht, 2007), for whitened rows.

    Two rows' features agree as a Gaussian of their distance, so a far row resembles no class. They
    are centred on their mean over the rows that `init` is given.

    Attributes:
        reach: that Gaussian's deviation, in units of the root of the number of columns.
        frequencies: the fewest to draw. There are never fewer than columns.
        spread: see `Words`.
    """

    reach: float = 3.0
    frequencies: int = 256
    spread: float = 1.0

    @linen.compact
    def __call__(self, v: Float[Array, "batch ..."]) -> Float[Array, "batch features"]:
        v = v.reshape(len(v), -1)
        shape = columns, count = v.shape[1], max(self.frequencies, v.shape[1])
        rotated = v @ self.param("rotation", linen.initializers.orthogonal(), shape)
        phases = rotated * (count / columns) ** 0.5 / self.reach
        features = jnp.hstack([jnp.cos(phases), jnp.sin(phases)])
        return features - self.param("centre", lambda _: features.mean(0))


def _halve(x: Array) -> Array:
    """Max pooling, as a reshape: its gradient is ten times faster than a window's."""
    x = jnp.pad(x, [(0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0)], "edge")
    rows, height, width, channels = x.shape
    return x.reshape(rows, height // 2, 2, width // 2, 2, channels).max((2, 4))


class ConvNet(linen.Module):
    """Five residual convolutions for small images. Each image is normalised on its own.

    Attributes:
        width: the filters of the first layer; the others have two and four times as many.
        pooled: whether to average the last maps over position, as suits photographs.
    """

    width: int = 32
    pooled: bool = False

    def _convolve(self, name: str, x: Array, filters: int, window: int = 3, stride: int = 1) -> Any:
        shape = window, window, x.shape[-1], filters
        return correlate(x, self.param(name, linen.initializers.lecun_normal(), shape), stride, 1)

    @linen.compact
    def __call__(self, v: Float[Array, "batch height width *channels"]) -> Float[Array, "batch _"]:
        def activate(x: Array) -> Array:
            return linen.relu(linen.GroupNorm(1)(x))

        x = activate(self._convolve("stem", v.reshape(*v.shape[:3], -1), self.width, 4, 2))
        for filters in (2 * self.width, 4 * self.width):
            x = activate(_halve(self._convolve(f"down_{filters}", x, filters)))
            x = x + activate(self._convolve(f"across_{filters}", x, filters))
        return jax.nn.standardize(x.mean((1, 2)) if self.pooled else x.reshape(len(x), -1))


def muon(pace: ArrayLike) -> optax.GradientTransformation:
    """The default optimiser of encoders: Muon for weights and filters, and Adam for the rest."""

    def axes(leaf: Array) -> Any:
        inputs = tuple(range(leaf.ndim - 1))
        return optax.contrib.MuonDimensionNumbers(inputs, leaf.ndim - 1) if inputs else None

    return optax.contrib.muon(
        0.02 * jnp.asarray(pace),
        ns_steps=3,
        beta=0.9,
        weight_decay=0.02,
        adam_learning_rate=0.005 * jnp.asarray(pace),
        muon_weight_dimension_numbers=lambda tree: jax.tree.map(axes, tree),
    )
