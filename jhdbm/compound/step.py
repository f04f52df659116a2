"""The one training step that joins the DBM and the HDP."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jhdbm import checks, dbm
from jhdbm.compound.recipe import Recipe
from jhdbm.compound.state import State
from jhdbm.compound.updates import Diagnostics, Inputs, Update, merged
from jhdbm.frontends.base import compiled
from jhdbm.keys import fast_key
from jhdbm.loop import Batch, all_finite

Chain = tuple[Update, ...]


class Info(NamedTuple):
    """Diagnostics of one step.

    Attributes:
        phase: the step's index in ``recipe.phases``.
        error: the first update's that reports one: its reconstruction error, or its loss. Else 0.
        topics: how many topics hold tokens.
        finite: whether the weights are still finite.
        diagnostics: every update's reports, such as ``"Episodes/error"``. Those of other phases
            are 0 from `train_step`, and left out by `fit`.
    """

    phase: Int[Array, ""]
    error: Float[Array, ""]
    topics: Int[Array, ""]
    finite: Bool[Array, ""]
    diagnostics: Diagnostics


class Schedule(NamedTuple):
    """A phase's index, its first step, the next phase's, and its multiple of the learning rate."""

    phase: ArrayLike
    first: ArrayLike
    last: ArrayLike
    share: ArrayLike


@partial(jax.jit, static_argnames="update")
def _apply(
    update: Update | None, key: PRNGKeyArray, state: State, inputs: Inputs, rate: Array
) -> tuple[State, Diagnostics]:
    if update is None:
        return state, {"finite": jnp.array(True)}
    new, own, report = update.step(key, state, state.own(update), inputs, rate)
    pairs = zip(state.recipe.owners, state.updates, strict=True)
    new = new.replace(updates=tuple(own if owner == update.owner else old for owner, old in pairs))
    parts = ("params", "encoder", "tuning")
    moved = [getattr(new, part) for part in parts if getattr(new, part) is not getattr(state, part)]
    finite = all_finite(moved) & report.get("finite", True)
    return new, {name: jnp.asarray(value, float) for name, value in report.items()} | {
        "finite": finite
    }


def _run_one_of(
    chains: Sequence[Chain], which: ArrayLike, key: PRNGKeyArray, state: State, *args: object
) -> tuple[State, Diagnostics]:
    """Run ``chains[which]``. They are aligned at their ends, and what they share compiles once."""
    columns = list(zip_longest(*(chain[::-1] for chain in chains)))[::-1]
    reports: list[list] = [[] for _ in chains]
    for turn, column in enumerate(columns):
        distinct = list(dict.fromkeys(column))
        arguments = jax.random.fold_in(key, len(columns) - turn), state, *args
        blanks = [
            jax.tree.map(jnp.zeros_like, _apply.eval_shape(each, *arguments)[1])
            for each in distinct
        ]

        def branch(
            index: int, *arguments: object, distinct: list = distinct, blanks: list = blanks
        ) -> tuple:
            state, report = _apply(distinct[index], *arguments)
            return state, [*blanks[:index], report, *blanks[index + 1 :]]

        index = jnp.array([distinct.index(each) for each in column])[which]
        state, found = jax.lax.switch(
            index, [partial(branch, i) for i in range(len(distinct))], *arguments
        )
        for report, update in zip(reports, column, strict=True):
            report += [(update.name, found[distinct.index(update)])] if update else []

    result: Diagnostics = {"error": jnp.zeros(()), "finite": jnp.array(True)}
    for index, report in enumerate(reports):
        for name, value in merged(report).items():
            result[name] = jnp.where(which == index, value, result.get(name, 0))
    return state, result


def advance(
    key: PRNGKeyArray,
    state: State,
    batch: Batch,
    chains: tuple[Chain, ...],
    schedule: Schedule,
) -> tuple[State, Info]:
    """`train_step` after the front end and any opening. A lone chain is run whatever the phase."""
    mask = batch.mask.astype(bool) & (batch.index < state.rows)
    v = batch.x.reshape(len(mask), -1)
    v = jnp.where(
        mask[:, None], v, jnp.where(mask.any(), v[mask.argmax()], state.params.resting[0])
    )
    labels = jnp.where(mask, jnp.asarray(state.chain.corpus.labels)[batch.index], -1)
    progress = (state.step - schedule.first) / (jnp.asarray(schedule.last) - schedule.first)
    rate = state.learning_rate * schedule.share * dbm.rate_schedule(progress)
    which, key = schedule.phase if len(chains) > 1 else 0, jax.random.fold_in(key, state.step)
    state, found = _run_one_of(
        chains, which, key, state, Inputs(v, labels, batch.index, mask), rate
    )
    topics = jnp.sum(state.chain.classes.tables.any(0))
    info = Info(jnp.asarray(schedule.phase), found.pop("error"), topics, found.pop("finite"), found)
    return state.replace(step=state.step + 1), info


def open_phase(key: PRNGKeyArray, state: State, opening: Callable) -> State:
    """Apply a phase's `opening` to the HDP."""
    recipe, key = state.recipe, jax.random.fold_in(jax.random.fold_in(fast_key(key), state.step), 0)
    chain = opening(key, state.chain, prior=recipe.prior)
    return state.replace(chain=recipe.kernel.adopt(chain, recipe.prior))


def _step(key: PRNGKeyArray, state: State, batch: Batch) -> tuple[State, Info]:
    key, phases, phase = fast_key(key), state.recipe.phases, state.phase
    boundaries = state.recipe.boundaries(state.rows)
    for each, first in zip(phases, boundaries, strict=False):
        if each.opening is not None:
            opened = partial(open_phase, key, opening=each.opening)
            state = jax.lax.cond(state.step == first, opened, lambda state: state, state)
    columns = boundaries[:-1], boundaries[1:], [each.rate for each in phases]
    schedule = Schedule(phase, *(jnp.asarray(column)[phase] for column in columns))
    return advance(key, state, batch, tuple(each.updates for each in phases), schedule)


_keeping, _donating = jax.jit(_step), jax.jit(_step, donate_argnames="state")


def train_step(
    key: PRNGKeyArray,
    state: State,
    batch: Batch,
    recipe: Recipe | None = None,
    *,
    donate: bool = False,
) -> tuple[State, Info]:
    """Take a batch through the present phase's chain of updates.

    It is pure, and one compilation serves every phase. The step's randomness is
    ``fold_in(key, state.step)``, so the same key can be passed each time. Past the recipe's end,
    the last phase goes on at its final rate.

    Args:
        key: the source of randomness.
        state: from `init`, or from the last step.
        batch: raw inputs, their places in the training data, and which of them count.
        recipe: the state's own, which is also the default. Any other is refused.
        donate: whether the new state may reuse the old one's memory, which is then unusable.
    """
    front_end, x = state.recipe_for(recipe).front_end, batch.x
    if not np.shape(batch.index) == np.shape(batch.mask) == x.shape[:1]:
        raise ValueError(
            f"Expected one index and one mask entry for each row, got x of shape {x.shape}, "
            f"index {np.shape(batch.index)} and mask {np.shape(batch.mask)}."
        )
    on_host = isinstance(x, np.ndarray) and not checks.traced(state.fitted)
    v = front_end.transform(state.fitted, x) if on_host else compiled(front_end, state.fitted, x)
    return (_donating if donate else _keeping)(key, state, batch._replace(x=v))
