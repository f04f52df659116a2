"""Closed forms for Dirichlet-multinomial counts, and the update of a concentration."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.scipy.special import digamma, gammaln
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jhdbm.hdp.prior import Gamma, Prior
from jhdbm.random import FLOOR, log_gamma


def normalised(counts: Array) -> Array:
    """Rows scaled to sum to one."""
    return counts / jnp.maximum(counts.sum(-1, keepdims=True), FLOOR)


def log_rising(a: ArrayLike, n: ArrayLike) -> Array:
    """log Gamma(a + n) - log Gamma(a). For large `a`, Stirling's series avoids cancellation."""
    a = jnp.maximum(a, FLOOR)
    big = jnp.maximum(a, 30.0)
    series = (big - 0.5) * jnp.log1p(n / big) + n * (
        jnp.log(big + n) - 1 - 1 / (12 * big * (big + n))
    )
    return jnp.where(a > 30, series, gammaln(a + n) - gammaln(a))


def log_evidence(
    counts: Float[Array, "*#rows topics"], base: Float[Array, "*#rows topics"]
) -> Float[Array, "*rows"]:
    """The log probability of one sequence with these counts, when its weights are Dir(base)."""
    return log_rising(base, counts).sum(-1) - log_rising(base.sum(-1), counts.sum(-1))


def expected_tables(customers: Array, concentration: Array) -> Array:
    """The mean of `jhdbm.random.table_counts`; a fraction of a customer takes that of a table."""
    a, first = jnp.maximum(concentration, FLOOR), jnp.minimum(customers, 1)
    return first + a * (digamma(a + jnp.maximum(customers, 1)) - digamma(a + 1))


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
