"""The one training step that joins the DBM and the HDP."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jhdbm import dbm, hdp, random
from jhdbm.compound.objectives import Learners, Lesson, rest
from jhdbm.compound.recipe import Recipe
from jhdbm.compound.state import State, phase_at
from jhdbm.compound.words import Documents
from jhdbm.keys import fast_key
from jhdbm.loop import Batch


class Info(NamedTuple):
    """Diagnostics of one step.

    Attributes:
        phase: the step's index in ``recipe.phases``.
        error: the objective's reconstruction error, or its loss on labels; 0 with no objective.
        topics: how many topics hold tokens.
        finite: whether the weights are still finite.
    """

    phase: Int[Array, ""]
    error: Float[Array, ""]
    topics: Int[Array, ""]
    finite: Bool[Array, ""]


def _call_current(phase: Array, pieces: Sequence[Callable], *args: Any) -> Any:
    """``pieces[phase](*args)`` for a traced phase, compiling each distinct piece once."""
    distinct = list(dict.fromkeys(pieces))
    branch = jnp.array([distinct.index(piece) for piece in pieces])[phase]
    return jax.lax.switch(branch, [partial(piece, *args) for piece in distinct])


def _update_hdp(
    key: PRNGKeyArray, state: State, batch: Batch, v: Array, phase: Array, recipe: Recipe
) -> hdp.State:
    samplers = [each.words for each in recipe.phases]
    if (some := next(filter(None, samplers), None)) is None:
        return state.chain
    word_key, key = jax.random.split(key)

    def rewrite(prior: Array, words: Array) -> Array:
        pieces = [sampler or some for sampler in samplers]
        documents = Documents(v, words, prior, lambda v: state.model.read(v))
        return _call_current(phase, pieces, word_key, documents, state.learner.params, recipe)

    return jax.lax.cond(
        jnp.array([sampler is not None for sampler in samplers])[phase],
        lambda: recipe.kernel.step(
            key, state.chain, recipe.prior, batch.index, batch.mask, rewrite
        ),
        lambda: state.chain,
    )


def _open_phase(key: PRNGKeyArray, state: State, recipe: Recipe) -> hdp.State:
    chain = state.chain
    for phase, first in zip(recipe.phases, recipe.boundaries(state.rows), strict=False):
        if phase.opening is not None:
            opening = partial(phase.opening, key, prior=recipe.prior)
            chain = jax.lax.cond(state.step == first, opening, lambda chain: chain, chain)
    return chain


@partial(jax.jit, static_argnames="recipe")
def train_step(key: PRNGKeyArray, state: State, batch: Batch, recipe: Recipe) -> tuple[State, Info]:
    """Redraw the batch's words, update the HDP, then update the DBM, as the present phase asks.

    It is pure, and one compilation serves every phase. The step's randomness is
    ``fold_in(key, state.step)``, so the same key can be passed each time. Past the recipe's end,
    the last phase goes on at its final rate.
    """
    if not batch.index.shape == batch.mask.shape == batch.x.shape[:1]:
        raise ValueError(
            f"Expected one index and one mask entry for each row, got x of shape {batch.x.shape}, "
            f"index {batch.index.shape} and mask {batch.mask.shape}."
        )
    batch = batch._replace(mask=batch.mask.astype(bool) & (batch.index < state.rows))
    keys = jax.random.split(jax.random.fold_in(fast_key(key), state.step), 3)
    opening_key, hdp_key, dbm_key = keys
    boundaries = recipe.boundaries(state.rows)
    phase = phase_at(state.step, boundaries)
    v = recipe.front_end(state.fitted, batch.x).reshape(len(batch.x), -1)
    labels = jnp.asarray(state.chain.corpus.labels)[batch.index]

    def word_counts(chain: hdp.State) -> Array:
        return random.histogram(chain.corpus.words[batch.index], chain.corpus.vocabulary)

    before = word_counts(state.chain)
    state = state.replace(chain=_open_phase(opening_key, state, recipe))
    chain = _update_hdp(hdp_key, state, batch, v, phase, recipe)
    counts = word_counts(chain)
    change = (batch.mask & (labels >= 0))[:, None] * (counts - before)
    state = state.replace(chain=chain, class_words=state.class_words.at[labels].add(change))

    first, last = jnp.asarray(boundaries)[phase], jnp.asarray(boundaries)[phase + 1]
    share = dbm.anneal((state.step - first) / (last - first))
    rate = state.learning_rate * share * jnp.array([each.rate for each in recipe.phases])[phase]
    lesson = Lesson(v, batch.mask, labels, counts.astype(v.dtype), rate, lambda: state.model)
    method = recipe.method
    if (penalty := recipe.penalty) is not None:
        method = replace(method, penalty=lambda *args: state.penalty_weight * penalty(*args))
    objectives = [each.objective or rest for each in recipe.phases]
    learners = Learners(state.learner, state.stack, state.student)
    (joint, stack, student), info = _call_current(
        phase, objectives, dbm_key, learners, lesson, method
    )

    state = state.replace(learner=joint, stack=stack, student=student, step=state.step + 1)
    topics = jnp.sum(chain.classes.tables.any(0))
    return state, Info(phase, info.error, topics, info.finite)
