"""Row-wise work, a block of rows at a time, so that its time grows no faster than the rows."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

#: Entries handled at once: few enough to stay in a CPU's cache, or enough to fill a GPU.
_CACHED, _AT_ONCE = 2**20, 2**28


def _block_size(rows: int, most: int) -> int:
    """Up to `most` rows, and if possible a divisor, which needs no padded copy."""
    return next((size for size in range(most, most // 2, -1) if rows % size == 0), most)


def in_blocks(function: Callable[..., PyTree], *arrays: PyTree, entries: int = 0) -> PyTree:
    """``function(*arrays)``, for one that treats each row alone.

    `entries` is how many numbers it works with for a row; by default 16 for each of the first
    array's. The loop also keeps XLA from fusing a table's arithmetic into every look-up of it.
    """
    rows, *shape = jax.tree.leaves(arrays)[0].shape
    entries = entries or 16 * math.prod(shape)

    def within(budget: int) -> PyTree:
        if rows * entries <= budget:
            return function(*arrays)
        size = _block_size(rows, max(budget // entries, 1))

        def cut(array: Array) -> Array:
            padded = jnp.concatenate([array, array[: -rows % size]])
            return padded.reshape(len(padded) // size, size, *array.shape[1:])

        results = jax.lax.map(lambda block: function(*block), jax.tree.map(cut, arrays))
        return jax.tree.map(lambda each: jax.lax.collapse(each, 0, 2)[:rows], results)

    if rows * entries <= _CACHED:
        return function(*arrays)
    return jax.lax.platform_dependent(cpu=lambda: within(_CACHED), default=lambda: within(_AT_ONCE))


def over_rows(function: Callable[..., PyTree], shared: tuple, rows: tuple, entries: int) -> PyTree:
    """``function(*shared, *rows)`` in blocks, whether the rows' leading axes are given or vmapped.

    The `rows` are vectors with leading axes that broadcast, and `function` must accept any such.
    """
    leaves = jax.tree.leaves(rows)
    batch = jnp.broadcast_shapes(*(leaf.shape[:-1] for leaf in leaves))
    if not batch:
        return _one_row(function, entries, shared, rows)
    if (count := math.prod(batch)) * entries <= _CACHED:
        return function(*shared, *rows)
    rows = jax.tree.map(
        lambda each: jnp.broadcast_to(each, (*batch, each.shape[-1])).reshape(count, -1), rows
    )
    results = in_blocks(partial(function, *shared), *rows, entries=entries)
    return jax.tree.map(lambda each: each.reshape(*batch, *each.shape[1:]), results)


def _one_row(function: Callable[..., PyTree], entries: int, shared: tuple, row: tuple) -> PyTree:
    """``function(*shared, *row)``, which `vmap` turns into `over_rows`."""

    def plain(shared: tuple, row: tuple) -> PyTree:
        return function(*shared, *row)

    mappable = jax.custom_batching.custom_vmap(plain)

    @mappable.def_vmap
    def _(size: int, mapped: list, shared: tuple, rows: tuple) -> tuple[PyTree, PyTree]:
        if any(jax.tree.leaves(mapped[0])):
            axes = jax.tree.map(lambda flag: 0 if flag else None, mapped)
            results = jax.vmap(plain, axes)(shared, rows)
        else:
            results = over_rows(function, shared, rows, entries)
        return results, jax.tree.map(lambda _: True, results)

    # `custom_vmap` has no reverse derivative of its own.
    differentiable: Any = jax.custom_jvp(lambda *args: mappable(*args))
    differentiable.defjvp(partial(jax.jvp, plain))
    return differentiable(shared, row)
