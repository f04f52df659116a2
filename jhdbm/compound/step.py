"""The one training step that joins the DBM and the HDP."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jhdbm import checks, dbm
from jhdbm.compound.openings import Opening
from jhdbm.compound.recipe import Recipe
from jhdbm.compound.state import State
from jhdbm.compound.updates import TRAINABLE, Diagnostics, Inputs, Update, merged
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
    first: Any
    last: Any
    share: ArrayLike


@partial(jax.jit, static_argnames="update")
def _apply(
    update: Update, key: PRNGKeyArray, state: State, inputs: Inputs, rate: Array
) -> tuple[State, Diagnostics]:
    new, own, report = update.step(key, state, state.own(update), inputs, rate)
    pairs = zip(state.recipe.owners, state.updates, strict=True)
    new = new.replace(updates=tuple(own if owner == update.owner else old for owner, old in pairs))
    parts = ((getattr(new, part), getattr(state, part)) for part in TRAINABLE)
    moved = [after for after, before in parts if after is not before]
    finite = all_finite(moved) & report.get("finite", True)
    return new, {name: jnp.asarray(value, float) for name, value in report.items()} | {
        "finite": finite
    }


def _when(active: ArrayLike, change: Callable[[Any], Any], value: Any) -> Any:
    """`cond` as a loop of one turn or none. XLA's conditional would copy the state at each step."""
    start = jnp.asarray(active), value
    return jax.lax.while_loop(lambda c: c[0], lambda c: (jnp.array(False), change(c[1])), start)[1]


def _apply_if(
    active: ArrayLike, update: Update, key: PRNGKeyArray, state: State, *args: object
) -> tuple[State, Diagnostics]:
    """`_apply` if `active`. Otherwise the state stays, and the reports are zeros."""
    blank = jax.tree.map(jnp.zeros_like, _apply.eval_shape(update, key, state, *args)[1])
    return _when(active, lambda carry: _apply(update, key, carry[0], *args), (state, blank))


def _run_one_of(
    chains: Sequence[Chain], which: ArrayLike, key: PRNGKeyArray, state: State, *args: object
) -> tuple[State, Diagnostics]:
    """Run ``chains[which]``, a place at a time. The chains are aligned at their ends."""
    places = list(zip_longest(*(chain[::-1] for chain in chains)))
    reports: list[list] = [[] for _ in chains]
    for place, updates in reversed(list(enumerate(places, 1))):
        turn_key = jax.random.fold_in(key, place)
        for update in filter(None, dict.fromkeys(updates)):
            users = [number for number, each in enumerate(updates) if each == update]
            if len(users) == len(chains):
                state, report = _apply(update, turn_key, state, *args)
            else:
                active = jnp.isin(which, jnp.array(users))
                state, report = _apply_if(active, update, turn_key, state, *args)
            for number in users:
                reports[number].append((update.name, report))

    result: Diagnostics = {"error": jnp.zeros(()), "finite": jnp.array(True)}
    for number, report in enumerate(reports):
        for name, value in merged(report).items():
            result[name] = jnp.where(which == number, value, result.get(name, 0))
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
    filler = jnp.where(
        mask.any(), v[mask.argmax()], jnp.resize(state.params.resting[0], v.shape[1:])
    )
    labels = jnp.where(mask, jnp.asarray(state.chain.corpus.labels)[batch.index], -1)
    progress = (state.step - schedule.first) / (schedule.last - schedule.first)
    rate = state.learning_rate * schedule.share * dbm.rate_schedule(progress)
    inputs = Inputs(jnp.where(mask[:, None], v, filler), labels, batch.index, mask)
    which = schedule.phase if len(chains) > 1 else 0
    state, found = _run_one_of(
        chains, which, jax.random.fold_in(key, state.step), state, inputs, rate
    )
    topics = jnp.sum(state.chain.classes.tables.any(0))
    info = Info(jnp.asarray(schedule.phase), found.pop("error"), topics, found.pop("finite"), found)
    return state.replace(step=state.step + 1), info


def open_phase(key: PRNGKeyArray, state: State, opening: Callable) -> State:
    """Apply a phase's `opening` to the HDP."""
    recipe, key = state.recipe, jax.random.fold_in(jax.random.fold_in(fast_key(key), state.step), 0)
    whole = isinstance(opening, Opening)
    chain = opening(key, state) if whole else opening(key, state.chain, prior=recipe.prior)
    return state.replace(chain=recipe.kernel.adopt(chain, recipe.prior))


def _step(key: PRNGKeyArray, state: State, batch: Batch) -> tuple[State, Info]:
    key, phases, phase = fast_key(key), state.recipe.phases, state.phase
    boundaries = state.recipe.boundaries(state.rows)
    for each, first in zip(phases, boundaries, strict=False):
        if each.opening is not None:
            opened = partial(open_phase, key, opening=each.opening)
            state = _when(state.step == first, opened, state)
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
    front_end, x = state.recipe_for(recipe).front_end, cast(Any, batch.x)
    if not np.shape(batch.index) == np.shape(batch.mask) == x.shape[:1]:
        raise ValueError(
            f"Expected one index and one mask entry for each row, got x of shape {x.shape}, "
            f"index {np.shape(batch.index)} and mask {np.shape(batch.mask)}."
        )
    on_host = isinstance(x, np.ndarray) and not checks.traced(state.fitted)
    v = front_end.transform(state.fitted, x) if on_host else compiled(front_end, state.fitted, x)
    return (_donating if donate else _keeping)(key, state, batch._replace(x=v))
