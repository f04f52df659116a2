"""Closed forms for Dirichlet-multinomial counts, and the update of a concentration."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jhdbm._numerics.random import FLOOR, log_gamma
from jhdbm.hdp.prior import Gamma, Prior


def normalised(counts: Array) -> Array:
    """Rows scaled to sum to one."""
    return counts / jnp.maximum(counts.sum(-1, keepdims=True), FLOOR)


#: Stirling's series is good to 1e-7 from 4 upwards, so arguments are first raised by that much.
_SHIFT = 4


def log_rising(a: ArrayLike, n: ArrayLike) -> Array:
    """log Gamma(a + n) - log Gamma(a).

    Two calls of `gammaln` would cancel for large `a`, and take far longer to compile and to run.
    """

    def tail(x: Array) -> Array:
        inverse = 1 / x
        return inverse * (1 / 12 - inverse**2 * (1 / 360 - inverse**2 / 1260))

    a = jnp.maximum(a, FLOOR)
    x, steps = a + _SHIFT, math.prod(1 + n / (a + i) for i in range(1, _SHIFT))
    series = (x - 0.5) * jnp.log1p(n / x) + n * (jnp.log(x + n) - 1) + (tail(x + n) - tail(x))
    return series - jnp.log(steps * (a + n)) + jnp.log(a)


def _harmonic(a: Array, n: Array) -> Array:
    """digamma(a + n) - digamma(a) for a >= 1, by the derivative of the same series."""

    def rest(a: Array) -> Array:
        inverse = 1 / (a + _SHIFT - 1)
        series = inverse / 2 + inverse**2 * (1 / 12 - inverse**2 * (1 / 120 - inverse**2 / 252))
        return series + sum(1 / (a + i) for i in range(_SHIFT - 1))

    return jnp.log1p(n / (a + _SHIFT - 1)) + (rest(a) - rest(a + n))


def log_evidence(
    counts: Float[Array, "*#rows topics"], base: Float[Array, "*#rows topics"]
) -> Float[Array, "*rows"]:
    """The log probability of one sequence with these counts, when its weights are Dir(base)."""
    return log_rising(base, counts).sum(-1) - log_rising(base.sum(-1), counts.sum(-1))


def expected_tables(customers: Array, concentration: Array) -> Array:
    """The mean of `table_counts`; a fraction of a customer takes that of a table."""
    a, first = jnp.maximum(concentration, FLOOR), jnp.minimum(customers, 1)
    return first + a * _harmonic(a + 1, jnp.maximum(customers - 1, 0))


class Seated(NamedTuple):
    """The restaurants that share a concentration: the customers of each, and all their tables."""

    customers: Int[Array, " restaurants"]
    tables: Int[Array, "..."]


def draw_concentrations(
    key: PRNGKeyArray, prior: Prior, sites: dict[str, Array], seated: dict[str, Seated]
) -> dict[str, Float[Array, ""]]:
    r"""Update each concentration named in `seated`, unless it is fixed.

    Its likelihood is :math:`a^m \prod_j \Gamma(a) / \Gamma(a + n_j)` for m tables in all. Given
    :math:`w_j \sim \mathrm{Beta}(a, n_j)` (Escobar and West) the posterior is a Gamma.
    """
    shapes = {
        name: (
            jnp.full(customers.shape, sites[name]),
            jnp.maximum(customers, 1).astype(sites[name].dtype),
            getattr(prior, name).shape + tables.sum().astype(sites[name].dtype),
        )
        for name, (customers, tables) in seated.items()
        if isinstance(getattr(prior, name), Gamma)
    }
    flat, unflatten = ravel_pytree(shapes)  # One rejection loop compiles much faster than many.
    drawn = {}
    for name, (own, other, log_draw) in unflatten(log_gamma(key, flat)).items():
        minus_log_w = jnp.sum(jax.nn.softplus(other - own), where=seated[name].customers > 0)
        rate = getattr(prior, name).rate + minus_log_w
        drawn[name] = jnp.maximum(jnp.exp(log_draw) / rate, FLOOR)
    return drawn
