"""A sweep over the documents whose cost follows the topics in use, not the slots.

Some slots are picked, mostly those with weight at the root, and the tokens in them are redrawn
among them. The pick depends on the shared sites alone, and a Dirichlet's division of some slots'
weight is independent of the rest, so this is a Gibbs step. A light slot is only visited less often.
"""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from jhdbm._numerics.random import FLOOR
from jhdbm.hdp import gibbs
from jhdbm.hdp.prior import Prior, levels
from jhdbm.hdp.state import State

#: The fewest slots to pick, and the most of the root's weight that may lie outside the heaviest.
_FEWEST, _NEGLECTED = 32, 1e-3
#: With fewer tokens times slots, the narrower sweeps take longer to compile than they ever save.
_WORTHWHILE = 2**22


def _visit_some(key: PRNGKeyArray, state: State, prior: Prior, count: int) -> State:
    pick_key, key = jax.random.split(key)
    root, corpus, above = state.sites["root"][0], state.corpus, levels(state.corpus, prior)[-2].name
    noisy = jnp.log(root + FLOOR) + jax.random.gumbel(pick_key, root.shape, root.dtype)
    slots = jax.lax.top_k(noisy, count)[1]
    # The extra last entry takes the -1 of padding to -1.
    places = (
        jnp.full(len(root) + 1, -1, jnp.int32).at[slots].set(jnp.arange(count, dtype=jnp.int32))
    )
    inside = places[state.assignments]
    picked = {"topics": state.sites["topics"][slots], above: state.sites[above][:, slots]}
    part = state.replace(
        sites=state.sites | picked,
        corpus=corpus.replace(words=jnp.where(inside >= 0, corpus.words, -1)),
        assignments=inside,
        tables=state.tables[:, slots],
        topic_words=state.topic_words[slots],
        classes=state.classes._replace(tables=state.classes.tables[:, slots]),
    )
    part = gibbs.visit(key, part, replace(prior, max_topics=count))
    return state.replace(
        assignments=jnp.where(inside >= 0, slots[part.assignments], state.assignments),
        tables=state.tables.at[:, slots].set(part.tables),
        topic_words=state.topic_words.at[slots].set(part.topic_words),
        classes=state.classes._replace(
            tables=state.classes.tables.at[:, slots].set(part.classes.tables)
        ),
        due=part.due,
    )


def sweep(key: PRNGKeyArray, state: State, prior: Prior) -> State:
    """`gibbs.visit` on every document, in a half or a quarter of the slots where those suffice."""
    counts = [count for part in (2, 4) if (count := prior.max_topics // part) >= _FEWEST]
    small = state.corpus.words.size * prior.max_topics < _WORTHWHILE
    if small or not counts or state.corpus.partly_labelled:
        return gibbs.visit(key, state, prior)
    lightest = jnp.sort(state.sites["root"][0])
    enough = jnp.array([lightest[:-count].sum() < _NEGLECTED for count in counts]).sum()
    started = jnp.all((state.assignments >= 0) == (state.corpus.words >= 0))
    some = [partial(_visit_some, prior=prior, count=count) for count in counts]
    return jax.lax.switch(enough * started, [partial(gibbs.visit, prior=prior), *some], key, state)
