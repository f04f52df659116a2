"""Moves on whole topics, which token by token are slow to be born and slower to die."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.scipy.special import entr
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jhdbm._numerics.blocks import in_blocks
from jhdbm._numerics.random import FLOOR, histogram, log_gamma
from jhdbm.hdp.conjugate import log_evidence, log_rising, normalised
from jhdbm.hdp.prior import Prior, base_of, levels
from jhdbm.hdp.state import State, count_tokens, recount


def _word_evidence(topic_words: Array, state: State) -> Array:
    return log_evidence(
        topic_words, jnp.full(topic_words.shape[-1], state.sites["beta"] / topic_words.shape[-1])
    )


def _pair_off(key: PRNGKeyArray, count: int) -> Int[Array, " topics"]:
    """A random partner for each slot. One that is left over is its own."""
    slots = jnp.arange(count, dtype=jnp.int32)
    order = jax.random.permutation(key, slots)
    return slots.at[order].set(order[jnp.minimum(slots ^ 1, count - 1)])


def _accept(key: PRNGKeyArray, gain: Float[Array, "*rows topics"], partner: Array) -> Array:
    """One Metropolis decision for each pair, from the gains of its two slots."""
    pair = jnp.minimum(jnp.arange(len(partner)), partner)
    totals = jax.ops.segment_sum(gain.T, pair, len(pair))
    return (totals > -jax.random.exponential(key, totals.shape))[pair].T


def _hand_over(
    topics: Int[Array, "rows width"], partner: Array, chance: Array, uniform: Array | None = None
) -> Int[Array, "rows width"]:
    """Each token goes to its topic's partner with the chance that its row gives that topic."""

    def move(topics: Array, chance: Array, uniform: Array | None) -> Array:
        leaves = jnp.take_along_axis(chance, topics, 1) > (0 if uniform is None else uniform)
        return jnp.where(leaves & (topics >= 0), partner[topics], topics)

    return in_blocks(move, topics, chance, uniform)


def swap(key: PRNGKeyArray, state: State, prior: Prior) -> Int[Array, "rows width"]:
    """Pair the topics at random, and offer each document to exchange each pair's tokens.

    When alpha1 is small a document's tokens hold one another in place, and can only move together.
    """
    pair_key, accept_key = jax.random.split(key)
    corpus, old, partner = state.corpus, state.assignments, _pair_off(pair_key, prior.max_topics)
    base = base_of(levels(corpus, prior), -1, state.sites)
    log_topics = jnp.log(jnp.maximum(state.sites["topics"], FLOOR))
    changes = (log_topics[partner] - log_topics).ravel()

    def by_topic(old: Array, words: Array) -> Array:
        change = changes[old * corpus.vocabulary + words]
        return jax.vmap(partial(jax.ops.segment_sum, num_segments=len(partner)))(change, old)

    gain = corpus.by_document(in_blocks(by_topic, old, corpus.words))
    counts = corpus.by_document(histogram(old, len(partner)))
    gain += log_rising(base[:, partner], counts) - log_rising(base, counts)
    return _hand_over(old, partner, corpus.by_row(_accept(accept_key, gain, partner)))


def redivide(key: PRNGKeyArray, state: State, prior: Prior) -> State:
    """After a `swap`, pair the topic slots again and offer each pair a new division of its tokens.

    A Dirichlet's division of a pair's weight is independent of that weight. So the proposal can be
    the prior's own, drawn from the root down to the tokens, and Metropolis' ratio is that of the
    words' evidence. The prior often gives one slot everything, so pairs both split and merge.
    The topics are summed out, and must be redrawn afterwards.
    """
    swap_key, pair_key, token_key, accept_key, table_key, *level_keys = jax.random.split(key, 9)
    corpus, tree = state.corpus, levels(state.corpus, prior)
    old, partner = swap(swap_key, state, prior), _pair_off(pair_key, prior.max_topics)

    # As a product, the difference from the partner is many times quicker than by look-up.
    less_partner = jnp.eye(len(partner)) - jax.nn.one_hot(partner, len(partner))
    sites = dict(state.sites)
    for depth, level in enumerate(tree):
        gammas = log_gamma(level_keys[depth], jnp.maximum(base_of(tree, depth, sites), FLOOR))
        share = jax.nn.sigmoid(jnp.matmul(gammas, less_partner, precision="highest"))
        if level.name != "documents":
            sites[level.name] = share * (sites[level.name] + sites[level.name][:, partner])
    uniform = jax.random.uniform(token_key, old.shape)
    new = _hand_over(old, partner, corpus.by_row(1 - share), uniform)

    def evidence(assignments: Array) -> Array:
        zero = jnp.zeros_like(state.topic_words)
        return _word_evidence(count_tokens(zero, assignments, corpus.words, 1), state)

    accept = _accept(accept_key, evidence(new) - evidence(old), partner)
    for level in tree[:-1]:
        sites[level.name] = jnp.where(accept, sites[level.name], state.sites[level.name])
    new = in_blocks(lambda new, old: jnp.where(accept[old], new, old), new, old)
    return recount(table_key, state.replace(sites=sites), prior, new)


def _division_entropy(state: State, weights: Array, partner: Array) -> Float[Array, " topics"]:
    """For each topic, the entropy of its tokens' choices between it and its partner.

    Two topics can share their tokens out in many ways, and the state shows only one. Without
    this allowance, topics that merely overlap would look worse than their union.
    """
    corpus, own = state.corpus, state.assignments
    smoothed = state.topic_words + state.sites["beta"] / corpus.vocabulary

    def mass(topics: Array, held_out: int) -> Array:
        in_document = jnp.take_along_axis(corpus.by_row(weights), topics, 1) - held_out
        in_topic = (smoothed[topics, corpus.words] - held_out) / smoothed.sum(1)[topics]
        return jnp.maximum(in_document * in_topic, FLOOR)

    ours, theirs = mass(own, 1), mass(partner[own], 0)
    share = ours / (ours + theirs)
    return jax.ops.segment_sum((entr(share) + entr(1 - share)).ravel(), own.ravel(), len(partner))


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
    partner = target.at[jnp.where(target != slots, target, len(slots))].set(slots, mode="drop")
    entropy = _division_entropy(state, (base + uses).T, partner)
    # The whole allowance would keep swarms of tiny topics alive; none merges real ones.
    target = jnp.where(gain > (entropy + entropy[partner]) / 2, target, slots)
    merge = jax.nn.one_hot(target, len(slots))
    sites = state.sites | {level.name: state.sites[level.name] @ merge for level in tree[:-1]}
    assignments = jnp.where(state.assignments >= 0, target[state.assignments], -1).astype(jnp.int32)
    state = recount(key, state.replace(sites=sites), prior, assignments)
    topics = normalised(state.topic_words + sites["beta"] / corpus.vocabulary)
    return state.replace(sites=sites | {"topics": topics})
