"""Whole-array random draws, for the distributions that dominate the cost of training."""

import math
from collections.abc import Callable
from functools import partial, wraps

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jhdbm._numerics.blocks import in_blocks

#: The least Dirichlet parameter. Nested Dirichlets underflow to exact zeros without it.
FLOOR = 1e-30
#: The size from which gathering a rejection sampler's last entries saves more than it costs.
_GATHER_FROM = 2**16
#: Entries in a block: enough to repay a loop's overhead, and few enough to finish in few rounds.
_BLOCK = 512


def _repeat(key: PRNGKeyArray, attempt: Callable, state: tuple, left: int = 0) -> tuple:
    """Repeat ``attempt(key, *state)`` until ``state[0]`` marks at most `left` as pending."""

    def body(carry: tuple) -> tuple:
        return carry[0] + 1, attempt(jax.random.fold_in(key, carry[0]), *carry[1])

    return jax.lax.while_loop(lambda carry: carry[1][0].sum() > left, body, (0, state))[1]


def _until_done(
    key: PRNGKeyArray, attempt: Callable, state: tuple[Array, ...]
) -> tuple[Array, ...]:
    """Repeat an entrywise attempt on flat arrays until no entry is pending.

    A few entries take most of the rounds, so those of a large array are gathered into a small one.
    """
    if (size := len(state[0])) < _GATHER_FROM:
        return _repeat(key, attempt, state)
    many_key, few_key = jax.random.split(key)
    state = _repeat(many_key, attempt, state, size // 8)
    (few,) = jnp.nonzero(state[0], size=size // 8, fill_value=size)
    rest = tuple(each.at[few].get(mode="fill", fill_value=0) for each in state)
    pairs = zip(state, _repeat(few_key, attempt, rest), strict=True)
    return tuple(each.at[few].set(part, mode="drop") for each, part in pairs)


def _entrywise(sampler: Callable) -> Callable:
    """A sampler of flat arrays, for arrays of any shape.

    On a CPU, small arrays go through it in blocks of one size. XLA then compiles its kernels once
    for a whole program, and a sweep of the HDP has some twenty calls.
    """
    compiled = jax.jit(sampler)

    @wraps(sampler)
    def sample(key: PRNGKeyArray, *arrays: Array) -> Array:
        first, *_ = arrays = tuple(jnp.broadcast_arrays(*arrays))
        size, flat = first.size, [each.ravel() for each in arrays]
        if not _BLOCK // 8 < size < _GATHER_FROM or jax.default_backend() != "cpu":
            return compiled(key, *flat).reshape(first.shape)
        # The blocks lie in one of two sizes of array, so that the code around them is shared too.
        room = _GATHER_FROM // 8 if size <= _GATHER_FROM // 8 else _GATHER_FROM
        blocks = [
            jnp.pad(each, (0, room - size), constant_values=1).reshape(-1, _BLOCK) for each in flat
        ]

        def draw(turn: Array, found: Array) -> Array:
            rest = (each[turn] for each in blocks[1:])
            return found.at[turn].set(compiled(jax.random.fold_in(key, turn), found[turn], *rest))

        found = jax.lax.fori_loop(0, -(-size // _BLOCK), draw, blocks[0])
        return found.ravel()[:size].reshape(first.shape)

    return sample


@_entrywise
def log_gamma(key: PRNGKeyArray, shape: Float[Array, "*dims"]) -> Float[Array, "*dims"]:
    """Logarithms of Gamma(shape, 1) draws, finite however small the shape.

    Marsaglia and Tsang's (2000) rejection sampler draws Gamma(shape + 1), and the factor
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


@_entrywise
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

    a = jnp.maximum(concentration, FLOOR)
    start = customers > 1, a, customers, jnp.ones_like(customers), jnp.minimum(customers, 1)
    return _until_done(key, jump, start)[-1]
