"""Drawing each token's topic: the inner loop of the Gibbs sampler."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jhdbm import random

#: Token-topic pairs handled at once: few enough to stay in a CPU's cache, or to fill a GPU.
_CACHED, _AT_ONCE = 2**20, 2**28


def _take(array: Array, index: Any) -> Array:
    """Indexing without the fix-ups for negative or large indices, which cost as much again."""
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _chunk(rows: int, most: int) -> int:
    """Up to `most` rows, and if possible a divisor: a remainder is copied and compiled apart."""
    most = max(min(most, rows), 1)
    return next((size for size in range(most, most // 2, -1) if rows % size == 0), most)


def _search(masses: Float[Array, "*tokens n"], uniform: Float[Array, "*tokens"]) -> Array:
    """The entry in which this fraction of the total mass is reached."""
    running = [masses[..., 0]]
    for entry in range(1, masses.shape[-1]):
        running.append(running[-1] + masses[..., entry])
    target = uniform * running[-1]
    return sum((mass <= target for mass in running[:-1]), jnp.zeros(target.shape, jnp.int32))


def draw_topics(
    key: PRNGKeyArray,
    proportions: Float[Array, "rows topics"],
    topics: Float[Array, "topics words"],
    words: Int[Array, "rows width"],
) -> Int[Array, "rows width"]:
    """A topic for each word, in proportion to ``proportions[t] * topics[t, word]``; -1 for padding.

    The topics are cut into blocks. Choosing a block and then a topic in it needs two short
    running sums instead of one long one.
    """
    (count, vocabulary), (rows, width) = topics.shape, words.shape
    # For rows this long, one product gives every word's block masses for less than gathering does.
    by_product = vocabulary <= 8 * width
    size = 2 ** (math.floor if by_product else math.ceil)(math.log2(count) / 2)

    def blocks(array: Array) -> Array:
        return jnp.pad(array, ((0, 0), (0, -count % size))).reshape(len(array), -1, size)

    by_word = blocks(jnp.maximum(topics, random.FLOOR).T)
    by_block = by_word.transpose(1, 2, 0)

    def row(inputs: tuple[Array, Array, Array]) -> Array:
        theta, words, uniform = inputs
        if by_product:
            masses = _take(
                jnp.einsum("bs,bsk->bk", theta, by_block, precision="highest"), np.s_[:, words]
            ).T
        else:
            masses = (theta * _take(by_word, words)).sum(-1)
        block = _search(masses, uniform[0])
        return block * size + _search(
            _take(theta, block) * _take(by_word, (words, block)), uniform[1]
        )

    uniform = jax.random.uniform(key, (rows, 2, width), topics.dtype)
    inputs, pairs = (blocks(proportions), jnp.maximum(words, 0), uniform), width * count
    drawn = jax.lax.platform_dependent(
        cpu=lambda: jax.lax.map(row, inputs, batch_size=_chunk(rows, _CACHED // pairs)),
        default=lambda: jax.lax.map(row, inputs, batch_size=_chunk(rows, _AT_ONCE // pairs)),
    )
    return jnp.where(words >= 0, jnp.minimum(drawn, count - 1), -1)
