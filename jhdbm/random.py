"""Whole-array random draws, for the distributions that dominate the cost of training."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

#: The least Dirichlet parameter. Nested Dirichlets underflow to exact zeros without it.
FLOOR = 1e-30


def fast_key(key: PRNGKeyArray) -> PRNGKeyArray:
    """Derive from any key one whose generator is several times faster than JAX's default.

    That is Philox, which also compiles fastest. A ``threefry4x32`` key is as fast and is kept.
    """
    if str(jax.random.key_impl(key)) in ("philox4x32", "threefry4x32"):
        return key
    return jax.random.wrap_key_data(jax.random.bits(key, (2,), jnp.uint32), impl="philox4x32")


def log_gamma(key: PRNGKeyArray, shape: Float[Array, "*dims"]) -> Float[Array, "*dims"]:
    """Logarithms of Gamma(shape, 1) draws, finite however small the shape.

    Marsaglia and Tsang's rejection sampler draws Gamma(shape + 1), and the factor
    ``U ** (1 / shape)`` takes that to Gamma(shape).
    """
    boost_key, key = jax.random.split(key)
    d = shape + 2 / 3

    def attempt(carry: tuple) -> tuple:
        key, draws, pending = carry
        key, normal_key, accept_key = jax.random.split(key, 3)
        normal = jax.random.normal(normal_key, d.shape, d.dtype)
        step = normal * jax.lax.rsqrt(9 * d)
        log_cube = 3 * jnp.log1p(step)
        # x^2/2 + d (1 - v + log v) with v = (1 + step)^3, arranged not to cancel for large d.
        log_ratio = d * (log_cube - step * (3 - step * (1.5 - step)))
        rejected = (step <= -1) | (
            -jax.random.exponential(accept_key, d.shape, d.dtype) > log_ratio
        )
        return key, jnp.where(pending, log_cube, draws), pending & rejected

    start = key, jnp.zeros_like(d), jnp.ones(d.shape, bool)
    _, log_cube, _ = jax.lax.while_loop(lambda carry: carry[2].any(), attempt, start)
    return jnp.log(d) + log_cube - jax.random.exponential(boost_key, d.shape, d.dtype) / shape


def dirichlet(key: PRNGKeyArray, concentration: Float[Array, "*rows k"]) -> Float[Array, "*rows k"]:
    """One Dirichlet draw for each row of concentrations."""
    return jax.nn.softmax(log_gamma(key, jnp.maximum(concentration, FLOOR)))


def categorical(
    key: PRNGKeyArray, weights: Float[Array, "*rows k"], draws: int
) -> Int[Array, "*rows draws"]:
    """Indices drawn in proportion to each row's weights, by bisecting their running sum."""
    size = weights.shape[-1]
    running = jnp.cumsum(weights, -1)
    target = running[..., -1:] * jax.random.uniform(
        key, (*weights.shape[:-1], draws), weights.dtype
    )
    index = jnp.zeros(target.shape, jnp.int32)
    for bit in reversed(range((size - 1).bit_length())):
        probe = jnp.minimum(index + 2**bit, size - 1)
        passed = jnp.take_along_axis(running, probe - 1, -1, mode="clip") <= target
        index = jnp.where(passed, probe, index)
    return index


def histogram(indices: Int[Array, "*rows draws"], size: int) -> Int[Array, "*rows size"]:
    """How often each of ``range(size)`` occurs in each row. Negative entries are padding."""

    def count(row: Array) -> Array:
        return jnp.zeros(size, jnp.int32).at[row].add(1, mode="drop", wrap_negative_indices=False)

    return jnp.vectorize(count, signature="(draws)->(size)")(indices)


def table_counts(
    key: PRNGKeyArray, customers: Int[Array, "*dims"], concentration: Float[Array, "*#dims"]
) -> Int[Array, "*dims"]:
    r"""The tables that `customers` occupy in a Chinese restaurant process.

    After :math:`i` customers the next opens a table with probability :math:`a / (a + i)`. That
    chance only falls, so each round jumps a geometric distance at the present rate and thins the
    candidate to its own. The cost follows the tables, not the customers.
    """
    a = jnp.maximum(concentration, FLOOR)

    def jump(carry: tuple) -> tuple:
        key, seated, tables = carry
        key, skip_key, thin_key = jax.random.split(key, 3)
        wait = jax.random.exponential(skip_key, seated.shape, a.dtype)
        skip = jnp.floor(wait / jnp.maximum(jnp.log1p(a / seated), FLOOR))
        before = seated + jnp.minimum(skip, 2**30).astype(seated.dtype)
        kept = jax.random.uniform(thin_key, seated.shape, a.dtype) * (a + before) <= a + seated
        tables += (before < customers) & kept
        return key, jnp.minimum(before, customers) + 1, tables

    start = key, jnp.ones_like(customers), jnp.minimum(customers, 1)
    return jax.lax.while_loop(lambda carry: (carry[1] < customers).any(), jump, start)[2]
