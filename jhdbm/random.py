"""Whole-array random draws, for the distributions that dominate the cost of training."""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jhdbm.blocks import in_blocks

#: The least Dirichlet parameter. Nested Dirichlets underflow to exact zeros without it.
FLOOR = 1e-30
#: The size from which gathering a rejection sampler's last entries saves more than it costs.
_GATHER_FROM = 2**15


def _until_done(
    key: PRNGKeyArray, attempt: Callable, state: tuple[Array, ...]
) -> tuple[Array, ...]:
    """Repeat the entrywise ``attempt(key, *state)`` while ``state[0]`` marks any entry as pending.

    A few entries take most of the rounds, so those of a large array are gathered into a small one.
    """

    def repeat(key: PRNGKeyArray, step: Callable, state: tuple, left: int = 0) -> tuple:
        def body(carry: tuple) -> tuple:
            key, step_key = jax.random.split(carry[0])
            return key, step(step_key, *carry[1])

        return jax.lax.while_loop(lambda carry: carry[1][0].sum() > left, body, (key, state))

    size, shape = state[0].size, state[0].shape
    if size < _GATHER_FROM:
        return repeat(key, attempt, state)[1]
    key, state = repeat(key, attempt, tuple(each.ravel() for each in state), size // 8)
    (few,) = jnp.nonzero(state[0], size=size // 8, fill_value=size)
    rest = tuple(each.at[few].get(mode="fill", fill_value=0) for each in state)
    pairs = zip(state, repeat(key, attempt, rest)[1], strict=True)
    return tuple(each.at[few].set(part, mode="drop").reshape(shape) for each, part in pairs)


def log_gamma(key: PRNGKeyArray, shape: Float[Array, "*dims"]) -> Float[Array, "*dims"]:
    """Logarithms of Gamma(shape, 1) draws, finite however small the shape.

    Marsaglia and Tsang's rejection sampler draws Gamma(shape + 1), and the factor
    ``U ** (1 / shape)`` takes that to Gamma(shape).
    """

    def attempt(key: PRNGKeyArray, pending: Array, d: Array, draws: Array) -> tuple:
        normal_key, accept_key = jax.random.split(key)
        step = jax.random.normal(normal_key, d.shape, d.dtype) * jax.lax.rsqrt(9 * d)
        log_cube = 3 * jnp.log1p(step)
        # x^2/2 + d (1 - v + log v) with v = (1 + step)^3, arranged not to cancel for large d.
        log_ratio = d * (log_cube - step * (3 - step * (1.5 - step)))
        slack = jax.random.exponential(accept_key, d.shape, d.dtype)
        rejected = (step <= -1) | (-slack > log_ratio)
        return pending & rejected, d, jnp.where(pending, log_cube, draws)

    boost_key, key = jax.random.split(key)
    d = shape + 2 / 3
    log_cube = _until_done(key, attempt, (jnp.ones(d.shape, bool), d, jnp.zeros_like(d)))[-1]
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


@partial(jax.jit, static_argnames="size")
def histogram(indices: Int[Array, "*rows draws"], size: int) -> Int[Array, "*rows size"]:
    """How often each of ``range(size)`` occurs in each row. Negative entries are padding."""

    def count(block: Array) -> Array:
        cells = jnp.where(block >= 0, block + size * jnp.arange(len(block))[:, None], -1)
        zeros = jnp.zeros(len(block) * size, jnp.int32)
        return zeros.at[cells].add(1, mode="drop", wrap_negative_indices=False).reshape(-1, size)

    *rows, draws = indices.shape
    flat = indices.reshape(math.prod(rows), draws)
    return in_blocks(count, flat, entries=16 * draws + size).reshape(*rows, size)


def table_counts(
    key: PRNGKeyArray, customers: Int[Array, "*dims"], concentration: Float[Array, "*#dims"]
) -> Int[Array, "*dims"]:
    r"""The tables that `customers` occupy in a Chinese restaurant process.

    After :math:`i` customers the next opens a table with probability :math:`a / (a + i)`. That
    chance only falls, so each round jumps a geometric distance at the present rate and thins the
    candidate to its own. The cost follows the tables, not the customers.
    """

    def jump(
        key: PRNGKeyArray, _: Array, a: Array, total: Array, seated: Array, tables: Array
    ) -> tuple:
        skip_key, thin_key = jax.random.split(key)
        wait = jax.random.exponential(skip_key, seated.shape, a.dtype)
        skip = jnp.floor(wait / jnp.maximum(jnp.log1p(a / jnp.maximum(seated, 1)), FLOOR))
        before = seated + jnp.minimum(skip, 2**30).astype(seated.dtype)
        kept = jax.random.uniform(thin_key, seated.shape, a.dtype) * (a + before) <= a + seated
        seated = jnp.minimum(before, total) + 1
        return seated < total, a, total, seated, tables + ((before < total) & kept)

    a = jnp.broadcast_to(jnp.maximum(concentration, FLOOR), customers.shape)
    start = customers > 1, a, customers, jnp.ones_like(customers), jnp.minimum(customers, 1)
    return _until_done(key, jump, start)[-1]
