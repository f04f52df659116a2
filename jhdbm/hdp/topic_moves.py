"""Moves on whole topics. Token by token, a topic is slow to be born and a duplicate slower to die."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jhdbm.hdp.conjugate import log_evidence, log_rising
from jhdbm.hdp.prior import Prior, base_of, levels
from jhdbm.hdp.state import State, count_tokens, recount
from jhdbm.hdp.summary import normalised
from jhdbm.random import FLOOR, histogram, log_gamma


def _word_evidence(topic_words: Array, state: State) -> Array:
    return log_evidence(topic_words, jnp.full(topic_words.shape[-1], state.sites["beta"] / topic_words.shape[-1]))


def redivide(key: PRNGKeyArray, state: State, prior: Prior) -> State:
    """Pair the topic slots at random, and offer each pair a new division of its tokens.

    A Dirichlet's division of a pair's weight is independent of that weight. So the proposal can be
    the prior's own, drawn from the root down to the tokens, and Metropolis' ratio is that of the
    words' evidence. The prior often gives one slot everything, so pairs both split and merge.
    The topics are summed out, and must be redrawn afterwards.
    """
    pair_key, token_key, accept_key, table_key, *level_keys = jax.random.split(key, 8)
    corpus, tree, slots = state.corpus, levels(state.corpus, prior), jnp.arange(prior.max_topics)
    order = jax.random.permutation(pair_key, slots)
    partner = slots.at[order].set(order[jnp.minimum(slots ^ 1, len(slots) - 1)]).astype(jnp.int32)

    sites = dict(state.sites)
    for depth, level in enumerate(tree):
        gammas = log_gamma(level_keys[depth], jnp.maximum(base_of(tree, depth, sites), FLOOR))
        share = jax.nn.sigmoid(gammas - gammas[:, partner])
        if level.name != "documents":
            sites[level.name] = share * (sites[level.name] + sites[level.name][:, partner])
    old = state.assignments
    stay = jax.random.bernoulli(token_key, jnp.take_along_axis(corpus.by_row(share), old, 1))
    new = jnp.where(stay | (old < 0), old, partner[old])

    totals = count_tokens(jnp.zeros_like(state.topic_words), new, corpus.words, 1)
    gain = _word_evidence(totals, state) - _word_evidence(state.topic_words, state)
    slack = jax.random.exponential(accept_key, slots.shape)[jnp.minimum(slots, partner)]
    accept = gain + gain[partner] > -slack
    for level in tree[:-1]:
        sites[level.name] = jnp.where(accept, sites[level.name], state.sites[level.name])
    return recount(table_key, state.replace(sites=sites), prior, jnp.where(accept[old], new, old))


@jax.jit
def merge_duplicates(key: PRNGKeyArray, state: State, prior: Prior) -> State:
    """Merge similar topics where that makes the words and their topics likelier.

    This is a greedy search, not a Markov move: it belongs in a chain's warm-up only.
    """
    corpus, tree, slots = state.corpus, levels(state.corpus, prior), jnp.arange(prior.max_topics)
    words, base = state.topic_words, base_of(tree, -1, state.sites).T
    uses = corpus.by_document(histogram(state.assignments, len(slots))).T

    def nearest(counts: Array) -> Array:
        roots = jnp.sqrt(normalised(counts))
        return jnp.argmax(jnp.where(slots[:, None] == slots, -1, roots @ roots.T), 1)

    def evidence(words: Array, base: Array, uses: Array) -> Array:
        return _word_evidence(words, state) + log_rising(base, uses).sum(-1)

    others, apart = jnp.stack([nearest(words), nearest(uses)]), evidence(words, base, uses)
    together = evidence(words + words[others], base + base[others], uses + uses[others])
    real = (others != slots) & words.any(1) & words.any(1)[others]
    gains = jnp.where(real, together - apart - apart[others], 0)
    other, gain = others[gains.argmax(0), slots], gains.max(0)

    # Each topic joins in the best merge that involves it, so that merges never chain.
    rank = jnp.argsort(jnp.argsort(gain))
    best = rank.at[other].max(rank)
    target = jnp.where((gain > 0) & (rank == best) & (rank == best[other]), other, slots)
    merge = jax.nn.one_hot(target, len(slots))
    sites = state.sites | {level.name: state.sites[level.name] @ merge for level in tree[:-1]}
    assignments = jnp.where(state.assignments >= 0, target[state.assignments], -1).astype(jnp.int32)
    state = recount(key, state.replace(sites=sites), prior, assignments)
    topics = normalised(state.topic_words + sites["beta"] / corpus.vocabulary)
    return state.replace(sites=sites | {"topics": topics})
