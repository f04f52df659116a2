"""Recognition networks, which say what words the visible layer holds.

An encoder is any Linen module from the front end's output to features. `Words` turns those into a
distribution over the top layer's words.
"""

from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import linen
from jaxtyping import Array, ArrayLike, Float

from jhdbm import dbm
from jhdbm._numerics.convolution import correlate, correlate_3x3

#: The deviation of an input's logits. Above it few words are used; below it words say little.
_SPREAD = 1.5


class Words(linen.Module):
    """An encoder, then a softmax over `size` words.

    The last layer starts as a rotation, so that an untrained one keeps the angles between features.
    Each input's logits are scaled to a deviation of 1.5, or of the encoder's `spread`, if any.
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


class Tail(linen.Module):
    """Another encoder on the last `rows` rows, where `frontends.Gait` sums up a window."""

    inner: linen.Module
    rows: int = 3

    @property
    def spread(self) -> float:
        return getattr(self.inner, "spread", _SPREAD)

    def __call__(self, v: Array) -> Array:
        return self.inner(v[:, -self.rows :].reshape(len(v), -1))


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


@jax.custom_jvp
def _largest(x: Float[Array, "rows 2 columns 2 *rest"]) -> Float[Array, "rows columns *rest"]:
    """On a CPU, the maximum of four slices is quicker than a reduction, and its gradient slower."""
    return reduce(jnp.maximum, (x[:, i, :, j] for i in range(2) for j in range(2)))


_largest.defjvp(partial(jax.jvp, lambda x: x.max((1, 3))))


def _halve(x: Float[Array, "height width batch channels"]) -> Float[Array, "_ _ batch channels"]:
    """Max pooling, as a reshape: its gradient is ten times faster than a window's."""
    if any(odd := [side % 2 for side in x.shape[:2]]):
        x = jnp.pad(x, [(0, extra) for extra in (*odd, 0, 0)], "edge")
    return _largest(x.reshape(len(x) // 2, 2, x.shape[1] // 2, 2, *x.shape[2:]))


class GroupNorm(linen.Module):
    """Linen's, with one group, for ``[height, width, batch, channels]``. It sums pixels first."""

    @linen.compact
    def __call__(self, x: Array) -> Array:
        pixels, channels = jax.lax.collapse(x, 0, 2), x.shape[-1:]
        mean, square = (each.mean(0).mean(1, keepdims=True) for each in (pixels, pixels**2))
        gain = jax.lax.rsqrt(jnp.maximum(square - mean**2, 0) + 1e-6)
        gain *= self.param("scale", linen.initializers.ones, channels)
        return x * gain + (self.param("bias", linen.initializers.zeros, channels) - mean * gain)


class ConvNet(linen.Module):
    """Five residual convolutions for small images. Each image is normalised on its own.

    Attributes:
        width: the filters of the first layer; the others have two and four times as many.
        pooled: whether to average the last maps over position, as suits photographs.
    """

    width: int = 32
    pooled: bool = False

    def _filters(self, name: str, window: int, channels: int, count: int) -> Any:
        return self.param(
            name, linen.initializers.lecun_normal(), (window, window, channels, count)
        )

    @linen.compact
    def __call__(self, v: Float[Array, "batch height width *channels"]) -> Float[Array, "batch _"]:
        def activate(x: Array) -> Array:
            return linen.relu(GroupNorm()(x))

        def convolve(name: str, x: Array, count: int) -> Array:
            return correlate_3x3(x, self._filters(f"{name}_{count}", 3, x.shape[-1], count))

        v = v.reshape(*v.shape[:3], -1)
        x = correlate(v, self._filters("stem", 4, v.shape[-1], self.width), 2, 1)
        x = activate(x.transpose(1, 2, 0, 3))
        for count in (2 * self.width, 4 * self.width):
            x = activate(_halve(convolve("down", x, count)))
            x = x + activate(convolve("across", x, count))
        flat = x.mean((0, 1)) if self.pooled else x.transpose(2, 0, 1, 3).reshape(len(v), -1)
        return jax.nn.standardize(flat)


def muon(pace: ArrayLike) -> optax.GradientTransformation:
    """The default optimiser of encoders: `dbm.muon`, at this multiple of its usual rate."""
    return dbm.muon(jnp.asarray(pace) / 800)
