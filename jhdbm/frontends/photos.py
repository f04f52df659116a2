"""Front ends for colour photographs: the pixels, or Boltzmann features of their patches."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jhdbm import checks, dbm, limits
from jhdbm._numerics.convolution import correlate
from jhdbm.frontends.base import FrontEnd, Labels
from jhdbm.frontends.linear import Whiten

_MID_GREY, _CONTRAST = 127.5, 64.0


@dataclass(frozen=True)
class Photos(FrontEnd):
    """8-bit RGB images of any size, resized to `size` pixels square and centred on mid grey."""

    size: int = 32

    trusted = True

    def __post_init__(self) -> None:
        checks.at_least(2, size=self.size)
        limits.require(limits.SIDE, size=self.size)

    def check(self, x: np.ndarray) -> None:
        if x.ndim != 4 or x.shape[-1] != 3:
            raise ValueError(
                f"Expected RGB images of shape [n, height, width, 3], got {x.shape}. Give one "
                "as x[None], put the channels last, and drop any alpha channel."
            )
        low, high = x.min((1, 2, 3)), x.max((1, 2, 3))
        wrong = (low < 0) | (high > 255)
        if x.dtype.kind in "bf":
            # A scale of 0 to 1 can overshoot, but then not to whole numbers, as dark pixels are.
            for row in np.flatnonzero((high > 0) & (high < 4)):
                wrong[row] |= high[row] <= 1 or (x[row] % 1).any()
        if wrong.any():
            row = wrong.argmax()
            raise ValueError(
                f"Expected pixels from 0 to 255, got {float(low[row]):g} to {float(high[row]):g} "
                f"in row {row} ({wrong.sum()} of {len(x)} rows are off that scale). Rescale and "
                "clip them, as in (255 * x).clip(0, 255), or give truly dark ones as uint8."
            )

    def __call__(self, fitted: PyTree, x: Array) -> Array:
        centred = (x.astype(float) - _MID_GREY) / _CONTRAST
        return jax.image.resize(centred, (len(x), self.size, self.size, 3), "linear")

    def restore(self, fitted: PyTree, v: Array) -> Array:
        return jnp.clip(v * _CONTRAST + _MID_GREY, 0, 255)

    def restore_like(self, fitted: PyTree, v: Array, x: Array, known: Array) -> Array:
        pixels = v.shape[1:] == (self.size, self.size, 3)  # A subclass may give features.
        return jax.image.resize(self.restore(fitted, v), x.shape, "linear") if pixels else v


@dataclass(frozen=True)
class Intensities(Photos):
    """`Photos` from 0 to 1, for a visible layer of `dbm.Levels`."""

    trusted = True

    def __call__(self, fitted: PyTree, x: Array) -> Array:
        return jnp.clip(super().restore(fitted, super().__call__(fitted, x)) / 255, 0, 1)

    def restore(self, fitted: PyTree, v: Array) -> Array:
        return 255 * v


@dataclass(frozen=True)
class Patches(Photos):
    """The hidden means of a Gaussian RBM on whitened patches, averaged over a grid of regions.

    Attributes:
        filters: the RBM's hidden units.
        window, stride: the side of a patch, and the distance between patches.
        regions: the side of the grid.
        samples: how many patches the RBM learns from.
    """

    filters: int = 128
    window: int = 6
    stride: int = 2
    regions: int = 3
    samples: int = 50_000

    def _windows(self, images: Array) -> Float[Array, "rows height width patch"]:
        """Every patch, without its brightness and with its contrast levelled."""
        entries = self.window**2 * 3
        copy = jnp.eye(entries).reshape(self.window, self.window, 3, entries)
        return jax.nn.standardize(correlate(images, copy, self.stride), epsilon=0.01)

    def fit(self, key: PRNGKeyArray, x: np.ndarray, labels: Labels) -> PyTree:
        row_key, patch_key, key = jax.random.split(key, 3)
        rows = np.asarray(jax.random.permutation(row_key, len(x))[:2000])
        windows = self._windows(super().__call__(None, jnp.asarray(x[rows])))
        windows = windows.reshape(-1, windows.shape[-1])
        patches = np.asarray(jax.random.permutation(patch_key, windows)[: self.samples])
        whiten = Whiten(shrinkage=0.1, floor=0.5)
        whitening = whiten.fit(key, patches, np.full(len(patches), -1))
        white = whiten(whitening, jnp.asarray(patches))
        units = [dbm.Gaussian(white.shape[1], 0.5, 0.0), dbm.Bernoulli(self.filters)]
        method = dbm.Method(negative=dbm.Contrastive(), penalty=dbm.Sparsity(0.05, 3.0))
        rbm = dbm.fit(key, white, units, method=method, progress=False).params
        return {"whitening": whitening, "weights": rbm.weights[0] / 0.5, "biases": rbm.biases[1]}

    def __call__(self, fitted: PyTree, x: Array) -> Array:
        white = Whiten()(fitted["whitening"], self._windows(super().__call__(None, x)))
        maps = jax.nn.sigmoid(white @ fitted["weights"] + fitted["biases"])
        grid = len(x), self.regions, self.regions, self.filters
        return jnp.sqrt(jax.image.resize(maps, grid, "linear"))

    def restore(self, fitted: PyTree, v: Array) -> Array:
        return v
