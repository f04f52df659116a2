"""Closed forms for Dirichlet-multinomial counts, and the update of a concentration."""

import jax
import jax.numpy as jnp
from jax.scipy.special import digamma, gammaln
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jhdbm.hdp.prior import Concentration, Gamma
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


def draw_concentration(
    key: PRNGKeyArray,
    prior: Concentration,
    value: Float[Array, ""],
    customers: Int[Array, " restaurants"],
    tables: Int[Array, "..."],
) -> Float[Array, ""]:
    r"""Update a concentration that several restaurants share, unless it is fixed.

    Its likelihood is :math:`a^m \prod_j \Gamma(a) / \Gamma(a + n_j)` for m tables in all. Given
    :math:`w_j \sim \mathrm{Beta}(a, n_j)` (Escobar and West) the posterior is a Gamma.
    """
    if not isinstance(prior, Gamma):
        return value
    beta_key, gamma_key = jax.random.split(key)
    shapes = jnp.stack([jnp.full(customers.shape, value), jnp.maximum(customers, 1)])
    own, other = log_gamma(beta_key, shapes.astype(value.dtype))
    rate = prior.rate + jnp.sum(jax.nn.softplus(other - own), where=customers > 0)
    draw = jnp.exp(log_gamma(gamma_key, prior.shape + tables.sum().astype(value.dtype)))
    return jnp.maximum(draw / rate, FLOOR)
