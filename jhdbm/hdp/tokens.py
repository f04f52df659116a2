"""Drawing each token's topic: the inner loop of the Gibbs sampler."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jhdbm.random import FLOOR

#: Token-topic pairs handled at once: few enough to stay in a CPU's cache.
_CHUNK = 2**19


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
    count = len(topics)
    size = 2 ** math.ceil(math.log2(count) / 2)

    def blocks(array: Array) -> Array:
        return jnp.pad(array, ((0, 0), (0, -count % size))).reshape(len(array), -1, size)

    by_word = blocks(jnp.maximum(topics, FLOOR).T)

    def row(inputs: tuple[Array, Array, Array]) -> Array:
        theta, words, uniform = inputs
        block = _search((theta * by_word[words]).sum(-1), uniform[0])
        return block * size + _search(theta[block] * by_word[words, block], uniform[1])

    rows, width = words.shape
    uniform = jax.random.uniform(key, (rows, 2, width), topics.dtype)
    chunk = max(_CHUNK // (width * count), 1)
    drawn = jax.lax.map(row, (blocks(proportions), words, uniform), batch_size=chunk)
    return jnp.where(words >= 0, jnp.minimum(drawn, count - 1), -1)
