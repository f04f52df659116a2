"""Training on real data that float32 cannot resolve, such as seconds since 1970.

A Gaussian layer sees its data standardised, so the model can be trained on shifted and scaled
columns in float32, and then moved back in float64.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jhdbm import tables
from jhdbm.dbm.params import Params
from jhdbm.dbm.units import Gaussian, Unit


class Rescaling(NamedTuple):
    """The map from x to ``(x - origin) / unit``."""

    origin: Float[np.ndarray, " columns"]
    unit: Float[np.ndarray, " columns"]

    @classmethod
    def needed(cls, visible: Unit, rows: np.ndarray) -> "Rescaling | None":
        """The map that standardises these rows, or None if float32 takes them as they are."""
        if not isinstance(visible, Gaussian):
            return None
        mean, deviation = tables.moments(rows)
        if not (visible.needs_float64 or tables.exceed_float32(mean, deviation)):
            return None
        return cls(mean, np.where(deviation > 0, deviation, np.maximum(np.abs(mean), 1)))

    @property
    def inverse(self) -> "Rescaling":
        return Rescaling(-self.origin / self.unit, 1 / self.unit)

    def rows(self, x: np.ndarray) -> np.ndarray:
        return (np.asarray(x, float) - self.origin) / self.unit

    def layer(self, visible: Gaussian, wide: bool = False) -> Gaussian:
        """The same layer for mapped rows. Settings that are left to the data stay unset."""
        return jax.device_get(visible).replace(
            loc=None if visible.loc is None else self.rows(np.asarray(visible.loc)),
            scale=None if visible.scale is None else np.asarray(visible.scale, float) / self.unit,
            needs_float64=wide,
        )

    def params(self, params: Params, wide: bool = False) -> Params:
        """The same model for mapped rows; in float64 if `wide`."""
        visible, *hidden = params.units
        assert isinstance(visible, Gaussian)
        settings = {"loc": 0.0, "scale": 1.0}
        visible = visible.replace(
            **{k: v for k, v in settings.items() if getattr(visible, k) is None}
        )
        offsets = (self.rows(np.asarray(params.resting[0])), *params.resting[1:])
        moved = params.replace(units=(self.layer(visible, wide), *hidden), offsets=offsets)
        with jax.enable_x64(wide or jax.config.read("jax_enable_x64")):
            return jax.tree.map(lambda leaf: jnp.asarray(np.asarray(leaf), float), moved)
