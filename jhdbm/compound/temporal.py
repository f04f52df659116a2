"""The updates that train a temporal DBM and find its classes' styles; see `History`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from jhdbm import dbm
from jhdbm._numerics import random
from jhdbm._numerics.precision import full_precision
from jhdbm.compound.history import Bearing, History, Style
from jhdbm.compound.updates import Diagnostics, Inputs, Update

if TYPE_CHECKING:
    from jhdbm.compound.state import State


def _history(state: "State", update: Update) -> History:
    if state.recipe.history is None or Bearings() not in state.recipe.owners:
        raise ValueError(
            f"Expected a recipe with a history and a phase of Bearings for {update.name}, as "
            "recipes.motion() has."
        )
    return state.recipe.history


def _centred(state: "State", inputs: Inputs) -> tuple[Array, Array]:
    """The batch's windows as the DBM sees them, and their classes' expected words."""
    model = state.model
    bearings = jax.tree.map(lambda each: each[inputs.labels], state.own(Bearings()).means)
    words = model.recipe.predictor.predictive(model).sharp_words(model.posteriors)
    return bearings.centred(model.frames(inputs.v)), model.draws * words[inputs.labels]


class Borne(NamedTuple):
    """For each class: the means so far, the number of windows in them, and the latest window."""

    means: Bearing
    rows: Float[Array, "classes 1"]
    latest: Float[Array, "classes frames channels"]


@dataclass(frozen=True)
class Bearings(Update):
    """Average each class's posture, and how far and how sharply it moves."""

    uses = frozenset()

    def init(self, key: PRNGKeyArray, state: "State") -> Borne:
        latest = state.model.frames(jnp.zeros((len(state.class_words), *state.visible_shape)))
        return Borne(Bearing.of(latest), jnp.zeros((len(latest), 1)), latest)

    def step(
        self, key: PRNGKeyArray, state: "State", own: Borne, inputs: Inputs, rate: Array
    ) -> tuple["State", Borne, Diagnostics]:
        windows, members = (
            state.model.frames(inputs.v),
            jax.nn.one_hot(inputs.labels, len(own.rows)),
        )
        new = members.sum(0)[:, None]
        rows = own.rows + new
        means = jax.tree.map(
            lambda mean, each: mean + (members.T @ each - new * mean) / jnp.maximum(rows, 1),
            own.means,
            Bearing.of(windows),
        )
        latest = jnp.where(new[..., None] > 0, windows[members.argmax(0)], own.latest)
        return state, Borne(means, rows, latest), {}


@dataclass(frozen=True)
class NextFrame(Update):
    """Maximum likelihood on a window's last frame, given the others and words from its class.

    The words are drawn from the class and not read from the window, since a rollout has only the
    class. The recipe's `negative` runs from each case.
    """

    uses = frozenset({"optimizer", "penalty", "negative"})
    needs_words = True

    def init(self, key: PRNGKeyArray, state: "State") -> optax.OptState:
        _history(state, self)
        return state.recipe.method.start(state.params)

    def step(
        self, key: PRNGKeyArray, state: "State", own: Any, inputs: Inputs, rate: Array
    ) -> tuple["State", Any, Diagnostics]:
        (word_key, noise_key, key), method = jax.random.split(key, 3), state.recipe.method
        windows, expected = _centred(state, inputs)
        words = random.categorical(word_key, expected, state.model.draws)
        learner, info = dbm.update(
            key,
            dbm.Learner(state.params, own, ()),
            windows[:, -1],
            replace(method, negative=dbm.negative.from_cases(method.negative, top=True)),
            rate=rate,
            weights=inputs.labels >= 0,
            top=random.histogram(words, expected.shape[1]).astype(float),
            context=_history(state, self).context(windows[:, :-1], noise_key),
            penalty_weight=state.penalty_weight,
        )
        return state.replace(params=learner.params), learner.opt_state, {"error": info.error}


@dataclass(frozen=True)
class OwnWeights(Update):
    """Gather the sums from which each class's own weights follow. The DBM must be fixed by now."""

    uses = frozenset()
    needs_words = True

    def init(self, key: PRNGKeyArray, state: "State") -> Float[Array, "classes features both"]:
        window = state.model.frames(jnp.zeros((1, *state.visible_shape)))
        arguments = key, state.params, window, state.params.resting[-1]
        features, both = jax.eval_shape(_history(state, self).residuals, *arguments)
        return jnp.zeros((len(state.class_words), features.shape[1], both.shape[1]))

    def step(
        self, key: PRNGKeyArray, state: "State", own: Array, inputs: Inputs, rate: Array
    ) -> tuple["State", Array, Diagnostics]:
        rows = _history(state, self).residuals(key, state.params, *_centred(state, inputs))

        def add(sums: Array, row: tuple) -> tuple[Array, None]:
            label, features, both = row
            return sums.at[label].add((label >= 0) * jnp.outer(features, both)), None

        return state, jax.lax.scan(add, own, (inputs.labels, *rows))[0], {}


@jax.jit(static_argnames="history")
@full_precision
def _own_weights(history: History, sums: Array, windows: Array) -> Array:
    def solve(each: tuple) -> Array:
        products, count = each
        seen = products[-1, len(products) - 1]  # The last feature is 1 for every row.
        return history.own_weights(products / jnp.maximum(seen, 1), count)

    return jax.lax.map(solve, (sums, windows))


def training_styles(state: "State", windows: Float[Array, " classes"]) -> Style | None:
    """Each training class's style, given its number of windows; None if the recipe has none."""
    if OwnWeights() not in state.recipe.owners or not state.updates:
        return None
    borne = state.own(Bearings())
    weights = _own_weights(state.recipe.history, state.own(OwnWeights()), windows)
    return Style(borne.means, weights, borne.latest)
