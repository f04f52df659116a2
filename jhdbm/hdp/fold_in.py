"""Folding in: the topics of new documents, with the topics' words fixed.

One loop alternates between the documents' topic weights and their tokens' topics. With expected
values it is EM, which `score` uses, and with draws it is Gibbs sampling.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, PyTree

from jhdbm._numerics import random
from jhdbm._numerics.precision import full_precision
from jhdbm.hdp.corpus import Corpus
from jhdbm.hdp.summary import Summary
from jhdbm.hdp.tokens import draw_topics
from jhdbm.keys import fast_key

#: Passes of EM. They are part of the score's definition: saved models were tuned with this many.
EM_PASSES = 20
#: Sweeps of Gibbs sampling, of which the later half is averaged.
SWEEPS = 100


def _fold_in(
    assign: Callable[[Array, Array, PyTree], tuple[Array, PyTree, PyTree]],
    base: Float[Array, "*documents topics"],
    carried: PyTree,
    passes: int,
    kept: int,
) -> tuple[Float[Array, "*documents topics"], PyTree]:
    """Repeat ``assign(turn, base + counts, carried) -> (counts, carried, statistics)``.

    Returns the means of the topic counts and of the statistics over the last `kept` passes.
    """

    def advance(turn: Array, carry: tuple) -> tuple:
        counts, carried, means = carry
        counts, carried, statistics = assign(turn, base + counts, carried)
        weight = (turn >= passes - kept) / kept
        return (
            counts,
            carried,
            jax.tree.map(lambda a, b: a + weight * b, means, (counts, statistics)),
        )

    counts, _, statistics = jax.eval_shape(assign, 0, base, carried)
    zeros = jax.tree.map(lambda each: jnp.zeros(each.shape, base.dtype), (counts, statistics))
    return jax.lax.fori_loop(0, passes, advance, (zeros[0], carried, zeros))[2]


@partial(jax.jit, static_argnames="passes")
@full_precision
def expected_topics(
    tree: Summary, counts: Float[ArrayLike, "*batch words"], passes: int = EM_PASSES
) -> Float[Array, "*batch topics"]:
    """Share each document's word counts among the topics, by EM under the root's prior.

    The gradient is that of the last pass. Going back through them all would take thrice the time.
    """
    counts, topics = jnp.asarray(counts, tree.topics.dtype), tree.topics

    def assign(counts: Array, topics: Array, turn: ArrayLike, theta: Array, _: None) -> tuple:
        return theta * ((counts / jnp.maximum(theta @ topics, random.FLOOR)) @ topics.T), None, None

    base = jnp.broadcast_to(tree.base, (*counts.shape[:-1], len(topics)))
    held = jax.lax.stop_gradient((counts, topics, base))
    earlier, _ = _fold_in(partial(assign, *held[:2]), held[2], None, passes - 1, 1)
    return assign(counts, topics, passes, base + earlier, None)[0]


@partial(jax.jit, static_argnames=("sweeps", "rewrite"))
def sampled_topics(
    key: PRNGKeyArray,
    corpus: Corpus,
    topics: Float[Array, "topics words"],
    base: Float[Array, " topics"],
    sweeps: int = SWEEPS,
    rewrite: Callable[[PRNGKeyArray, Array, Array], Array] | None = None,
) -> tuple[Float[Array, "documents topics"], Float[Array, "documents words"] | None]:
    """Each document's mean topic counts under Dir(base), by Gibbs sampling.

    With ``rewrite(key, word distributions, words)`` the words are redrawn too, and their mean
    counts come second.
    """

    def assign(turn: Array, posterior: Array, words: Array) -> tuple:
        theta_key, word_key, key = jax.random.split(
            jax.random.fold_in(fast_key(sweep_key), turn), 3
        )
        # The first sweep offers every topic, whatever its prior weight.
        theta = corpus.by_row(jnp.where(turn, random.dirichlet(theta_key, posterior), posterior))
        word_counts = None
        if rewrite is not None:
            words = rewrite(word_key, theta @ topics, words)
            word_counts = corpus.by_document(random.histogram(words, corpus.vocabulary))
        drawn = random.histogram(draw_topics(key, theta, topics, words), len(topics))
        return corpus.by_document(drawn).astype(base.dtype), words, word_counts

    sweep_key, bases = key, jnp.broadcast_to(base, (corpus.documents, len(base)))
    return _fold_in(assign, bases, corpus.words, sweeps, sweeps - sweeps // 2)
