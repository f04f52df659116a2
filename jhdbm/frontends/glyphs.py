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
#: A sigmoid never reaches 0, so generated ink fainter than this is paper.
_HAZE = 0.1
#: The extents and the centres at which a glyph is tried on a drawing, as shares of its side.
_EXTENTS, _CENTRES = np.geomspace(0.25, 1.2, 8), np.linspace(0.32, 0.68, 9)


def _placements(size: int, side: int) -> Float[np.ndarray, "placements size side"]:
    """Linear interpolation along one axis of a glyph, for each extent and centre."""
    extents, centres = (side * a.reshape(-1, 1, 1) for a in np.meshgrid(_EXTENTS, _CENTRES))
    position = (np.arange(side) + 0.5 - centres) * size / extents + (size - 1) / 2
    return np.maximum(1 - abs(position - np.arange(size)[:, None]), 0).astype(np.float32)


def _laid_over(
    glyph: Float[Array, "size size"], image: Float[Array, "height width"], known: Array
) -> Float[Array, "height width"]:
    """The glyph where it best matches the known pixels, with as much ink as they have there."""
    rows, columns = (_placements(len(glyph), side) for side in image.shape)

    def overlap(pattern: Array, pixels: Array) -> Float[Array, "rows columns"]:
        return jnp.einsum("aih,ij,bjw,hw->ab", rows, pattern, columns, pixels.astype(float))

    ink, seen = jnp.where(known, image, 0), overlap(glyph, known)
    match = overlap(glyph, ink) * jax.lax.rsqrt(overlap(glyph**2, known) + 1)
    a, b = jnp.unravel_index(match.argmax(), match.shape)
    placed = jnp.asarray(rows)[a].T @ glyph @ jnp.asarray(columns)[b]
    return jnp.minimum(placed * ink.sum() / (seen[a, b] + 1e-6), ink.max())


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

    trusted = blurs = True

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
        return jax.vmap(self._normalise)(x.astype(float))

    def restore(self, fitted: PyTree, v: Array) -> Array:
        return jnp.maximum(v - _HAZE, 0) / (1 - _HAZE)

    def restore_like(self, fitted: PyTree, v: Array, x: Array, known: Array) -> Array:
        return jax.lax.map(lambda each: _laid_over(*each), (self.restore(fitted, v), x, known))

    def filler(self, fitted: PyTree, x: np.ndarray, known: np.ndarray) -> np.ndarray:
        self.check(x)
        if len(rows := scans.unclean(x)):
            raise ValueError(
                f"Expected ink above 0 on paper of exactly 0, got a scan in row {rows[0]}. Lift it "
                "off its paper first, with jhdbm.frontends.scans.ink."
            )
        return super().filler(fitted, x, known)

    def _normalise(self, image: Float[Array, "height width"]) -> Float[Array, "size size"]:
        offsets, deviations = [], []
        for profile in (image.sum(1), image.sum(0)):
            share, position = profile / jnp.maximum(profile.sum(), 1e-12), jnp.arange(len(profile))
            offsets.append(position - jnp.sum(share * position))
            deviations.append(jnp.sqrt(jnp.sum(share * offsets[-1] ** 2) + 1 / 12))
        overall = jnp.hypot(*deviations) / np.sqrt(2)

        def resampler(offset: Array, deviation: Array) -> Float[Array, "size side"]:
            # Lines and dots would otherwise be stretched across the whole result.
            deviation = jnp.maximum(deviation, overall / 2)
            pixel = (
                deviation**self.stretch * overall ** (1 - self.stretch) / (self.spread * self.size)
            )
            target = (jnp.arange(self.size) - (self.size - 1) / 2) * pixel
            return jnp.exp(
                -(((target[:, None] - offset) / jnp.maximum(self.blur * pixel, 0.5)) ** 2) / 2
            )

        rows, columns = map(resampler, offsets, deviations)
        glyph = rows @ image @ columns.T
        # Scale the ink so that a typical point on a stroke is nearly solid.
        typical = jnp.sum(glyph**2) / jnp.maximum(glyph.sum(), 1e-12)
        return jnp.minimum(0.8 * glyph / jnp.maximum(typical, 1e-12), 1)
