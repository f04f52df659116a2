"""The front end for drawings."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from jhdbm import checks, limits
from jhdbm.frontends import scans
from jhdbm.frontends.base import FrontEnd

#: How many rows are checked at a time, so that a memory map is never copied whole.
_ROWS = 1024


def _gaussian(distance: Array, deviation: Array) -> Array:
    return jnp.exp(-((distance / deviation) ** 2) / 2)


def _solid(glyph: Array) -> Float[Array, ""]:
    """The level that counts as solid ink: a little more than a typical point on a stroke has."""
    return jnp.maximum(jnp.sum(glyph**2) / jnp.maximum(glyph.sum(), 1e-12), 1e-12) / 0.8


@dataclass(frozen=True)
class Glyphs(FrontEnd):
    """Drawings of any size, centred and scaled by the moments of their ink.

    A drawing that is not ink above 0 on paper of exactly 0 is first lifted off its paper.

    Attributes:
        size: the side of the square result, up to 1024.
        spread: the ink's standard deviation in the result, as a fraction of the side.
        stretch: how far each axis is scaled on its own, from 0 (keep the shape) to 1.
        blur: the pen's standard deviation, in pixels of the result.
    """

    size: int = 28
    spread: float = 0.21
    stretch: float = 0.7
    blur: float = 0.8

    trusted = True

    def __post_init__(self) -> None:
        checks.at_least(2, size=self.size)
        limits.require(limits.SIDE, size=self.size)

    def check(self, x: np.ndarray) -> None:
        if x.ndim != 3:
            raise ValueError(
                f"Expected drawings of shape [n, height, width], got {x.shape}. Give one drawing "
                "as x[None], and average any colour channels."
            )
        for start in range(0, len(x), _ROWS):
            for row in start + scans.unclean(x[start : start + _ROWS]):
                scans.ink(x[row], f"row {row}")

    def transform(self, fitted: PyTree, x: np.ndarray) -> Array:
        if len(rows := scans.unclean(x)):
            lifted = np.array(x, np.result_type(x, np.float32))
            for row in rows:
                repeated = row and np.array_equal(x[row], x[row - 1])  # As padding is.
                lifted[row] = lifted[row - 1] if repeated else scans.ink(x[row], f"row {row}")
            x = lifted
        return super().transform(fitted, x)

    def __call__(self, fitted: PyTree, x: Array) -> Array:
        def normalise(image: Array) -> Array:
            rows, columns = (_gaussian(d, pen) for d, _, pen in self._frame(image))
            glyph = rows @ image @ columns.T
            return jnp.minimum(glyph / _solid(glyph), 1)

        return jax.vmap(normalise)(x.astype(float))

    def restore_like(self, fitted: PyTree, v: Array, x: Array) -> Array:
        def place(glyph: Array, image: Array) -> Array:
            frame = self._frame(image)
            rows, columns = (_gaussian(distance, pen) for distance, _, pen in frame)
            # Strokes come back as wide as the pen made them, and with the ink that they had.
            ink = _solid(rows @ image @ columns.T) / (rows.sum(1).max() * columns.sum(1).max())
            rows, columns = (jax.nn.relu(1 - abs(distance) / pixel) for distance, pixel, _ in frame)
            return jnp.minimum(ink * rows.T @ glyph @ columns, image.max())

        return jax.vmap(place)(v, x.astype(float))

    def filler(self, fitted: PyTree, x: np.ndarray, known: np.ndarray) -> np.ndarray:
        self.check(x)
        if len(rows := scans.unclean(x)):
            raise ValueError(
                f"Expected ink above 0 on paper of exactly 0, got a scan in row {rows[0]}. Lift it "
                "off its paper first, with jhdbm.frontends.scans.ink."
            )
        return super().filler(fitted, x, known)

    def _frame(self, image: Float[Array, "height width"]) -> list[tuple[Array, Array, Array]]:
        """For each axis: from each old pixel to each new one, a new one's side, and the pen's."""
        offsets, deviations = [], []
        for profile in (image.sum(1), image.sum(0)):
            share, position = profile / jnp.maximum(profile.sum(), 1e-12), jnp.arange(len(profile))
            offsets.append(position - jnp.sum(share * position))
            deviations.append(jnp.sqrt(jnp.sum(share * offsets[-1] ** 2) + 1 / 12))
        overall = jnp.hypot(*deviations) / np.sqrt(2)

        def axis(offset: Array, deviation: Array) -> tuple[Array, Array, Array]:
            # Lines and dots would otherwise be stretched across the whole result.
            deviation = jnp.maximum(deviation, overall / 2)
            pixel = (
                deviation**self.stretch * overall ** (1 - self.stretch) / (self.spread * self.size)
            )
            target = (jnp.arange(self.size) - (self.size - 1) / 2) * pixel
            return target[:, None] - offset, pixel, jnp.maximum(self.blur * pixel, 0.5)

        return list(map(axis, offsets, deviations))
