"""Drawing each token's topic: the inner loop of the Gibbs sampler."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jhdbm._numerics import random
from jhdbm._numerics.blocks import in_blocks


def _take(array: Array, index: Any) -> Array:
    """Indexing without the fix-ups for negative or large indices, which cost as much again."""
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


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

    The topics are cut into groups. Choosing a group and then a topic in it needs two short
    running sums instead of one long one.
    """
    (count, vocabulary), width = topics.shape, words.shape[1]
    # For rows this long, one product gives every word's group masses for less than gathering does.
    by_product = vocabulary <= 8 * width
    size = 2 ** (math.floor if by_product else math.ceil)(math.log2(count) / 2)

    def grouped(array: Array) -> Array:
        return jnp.pad(array, ((0, 0), (0, -count % size))).reshape(len(array), -1, size)

    by_word = grouped(jnp.maximum(topics, random.FLOOR).T)
    by_group = by_word.transpose(1, 2, 0)

    def draw(theta: Array, given: Array, uniform: list[Array]) -> Array:
        # One flat index is much quicker to gather by than two.
        row, words, groups = jnp.arange(len(given))[:, None], jnp.maximum(given, 0), theta.shape[1]
        if by_product:
            table = jnp.einsum("rgs,gsk->grk", theta, by_group, precision="highest")
            masses = _take(table.reshape(groups, -1), np.s_[:, row * vocabulary + words])
            masses = jnp.moveaxis(masses, 0, -1)
        else:
            masses = (theta[:, None] * _take(by_word, words)).sum(-1)
        group = _search(masses, uniform[0])
        within = _take(theta.reshape(-1, size), row * groups + group)
        within *= _take(by_word.reshape(-1, size), words * groups + group)
        drawn = jnp.minimum(group * size + _search(within, uniform[1]), count - 1)
        return jnp.where(given >= 0, drawn, -1)

    uniform = [jax.random.uniform(key, words.shape, topics.dtype) for key in jax.random.split(key)]
    return in_blocks(draw, grouped(proportions), words, uniform, entries=width * count)
