"""Rectified units: Gaussian ones that are cut off at zero (Tubiana and Monasson, 2017)."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr, ndtr, ndtri
from jaxtyping import Array, PRNGKeyArray

from jhdbm.dbm.units import Layer, PerRow, Unit

#: Below this input float32 cannot resolve the normal's tail, and its series takes over.
_TAIL = -6.0
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def _log_normalizers(x: Array) -> Array:
    near, far = jnp.where(x > _TAIL, x, _TAIL), jnp.where(x > _TAIL, _TAIL, x)
    series = jnp.polyval(jnp.array([-945.0, 105, -15, 3, -1, 1], x.dtype), far**-2)
    return jnp.where(
        x > _TAIL, near**2 / 2 + log_ndtr(near) + _LOG_ROOT_TWO_PI, jnp.log(-series / far)
    )


class Rectified(Unit):
    """Units of 0 or more, each a normal N(x, 1) restricted to that range.

    The mean is a smooth form of max(x, 0), so one unit can say how strongly a feature is present.
    Do not join them to Gaussian or other rectified units, where Z can be infinite.
    """

    def log_normalizer(self, x: Layer) -> PerRow:
        return _log_normalizers(x).sum(-1)

    def sample(self, key: PRNGKeyArray, x: Layer) -> Layer:
        u = 1 - jax.random.uniform(key, x.shape, x.dtype)
        near = x - ndtri(jnp.minimum(u * ndtr(jnp.maximum(x, _TAIL)), 1 - jnp.finfo(x.dtype).eps))
        # In the tail s solves s^2/2 - x s + log(1 - s/x) = -log u, with that log to first order.
        far, drop = -jnp.minimum(x, _TAIL), -jnp.log(u)
        rate = far + 1 / far
        return jnp.maximum(
            jnp.where(x > _TAIL, near, 2 * drop / (rate + jnp.sqrt(rate**2 + 2 * drop))), 0
        )

    def sample_tempered(self, key: PRNGKeyArray, x: Layer, beta: Array) -> Layer:
        return self.sample(key, jnp.sqrt(beta) * x) / jnp.sqrt(beta)

    def self_energy(self, state: Layer) -> PerRow:
        return jnp.sum(state**2, -1) / 2

    def input_for(self, mean: Layer) -> Layer:
        mean = jnp.maximum(mean, 1e-3)
        x = mean - 1 / mean  # This is right at both extremes, and the steps below mend the middle.
        for _ in range(3):
            x += (mean - self.mean(x)) * (1 + 1 / mean**2)
        return x

    def check(self, values: np.ndarray) -> None:
        self._require(values.min() >= 0, values, "values of 0 or more", "Use Gaussian units.")
