"""`from_loss`: the one place where a loss becomes an update."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, PRNGKeyArray, PyTree

from jhdbm import dbm
from jhdbm.compound.state import State
from jhdbm.compound.updates import TRAINABLE, Diagnostics, Inputs, Update
from jhdbm.dbm.optimizers import Optimizer, at_rate
from jhdbm.loop import all_finite

#: Adam's usual rate for a loss's own parameters, which start near 0 and need to reach about 1.
_OWN_RATE = 0.01


class Descent(NamedTuple):
    """A loss's own parameters, and an optimiser's state for them and for each part it trains."""

    own: PyTree
    opt_states: dict[str, optax.OptState]


@dataclass(frozen=True)
class _FromLoss(Update):
    loss: Callable
    shares: tuple[tuple[str, float], ...]
    start: Callable | None
    optimizer: Optimizer | None

    uses = frozenset({"penalty", "optimizer", "encoder_optimizer"})

    @property
    def name(self) -> str:
        return getattr(self.loss, "__name__", type(self.loss).__name__)

    def _method(self, state: State) -> dbm.Method:
        method = state.recipe.method
        return method if self.optimizer is None else replace(method, optimizer=self.optimizer)

    def _optimizer(self, state: State, part: str, rate: ArrayLike) -> optax.GradientTransformation:
        recipe, usual = state.recipe, dbm.default_rate(state.params)
        if part == "params":
            return self._method(state).transformation(state.params, rate)
        if self.optimizer is not None:
            return at_rate(self.optimizer, rate, usual)
        by_pace: Any = {
            "encoder": recipe.encoder_optimizer,
            "tuning": recipe.predictor.optimizer,
            "own": lambda pace: optax.adam(_OWN_RATE * pace, b2=0.99),
        }
        return at_rate(by_pace[part], jnp.asarray(rate) / usual, 1.0)

    def _values(self, state: State, own: PyTree) -> dict[str, PyTree]:
        values = {part: getattr(state, part) for part, _ in self.shares} | {"own": own}
        return {part: value for part, value in values.items() if jax.tree.leaves(value)}

    def init(self, key: PRNGKeyArray, state: State) -> Descent:
        own = None if self.start is None else self.start(key, state.model)
        values = self._values(state, own).items()
        return Descent(own, {part: self._optimizer(state, part, 1.0).init(v) for part, v in values})

    def step(
        self, key: PRNGKeyArray, state: State, own: Descent, inputs: Inputs, rate: Array
    ) -> tuple[State, Descent, Diagnostics]:
        model, method, before = state.model, self._method(state), self._values(state, own.own)
        cases: Any = None
        if "params" in before and (method.penalty is not None or method.trust is not None):
            weights = inputs.mask / jnp.maximum(inputs.mask.sum(), 1)
            cases = dbm.Cases(method.infer(state.params, inputs.v, None).layers, weights)

        def total(values: dict) -> tuple[Array, Diagnostics]:
            trial = model.replace(**{part: values[part] for part in values.keys() - {"own"}})
            found = self.loss(key, trial, values.get("own", own.own), inputs)
            loss, reports = found if isinstance(found, tuple) else (found, {})
            penalty = 0.0 if cases is None else method.penalised(trial.params, cases)
            return loss + state.penalty_weight * penalty, {"error": loss, **reports}

        grads, reports = jax.grad(total, has_aux=True)(before)
        after, opt_states = {}, {}
        for part, value in before.items():
            share, moments = dict(self.shares).get(part, 1.0), own.opt_states[part]
            if part == "params":
                moved = method.descend(value, grads[part], moments, share * rate, cases)
                after[part], opt_states[part] = moved
            else:
                optimizer = self._optimizer(state, part, share * rate)
                step, opt_states[part] = optimizer.update(grads[part], moments, value)
                after[part] = optax.apply_updates(value, step)
        # With no row to learn from, momentum and weight decay must not act either.
        after, opt_states = optax.tree.where(
            inputs.mask.any(), (after, opt_states), (before, own.opt_states)
        )
        own = Descent(after.pop("own", own.own), opt_states)
        finite = all_finite((reports["error"], own.own)) | ~inputs.mask.any()
        return state.replace(**after), own, reports | {"finite": finite}


def from_loss(
    loss: Callable,
    trainable: Iterable[str] | Mapping[str, float],
    *,
    init: Callable | None = None,
    optimizer: Optimizer | None = None,
) -> Update:
    """An update that takes one gradient step on a loss.

    Where it trains the DBM, the recipe's `penalty`, `centre` and `trust` apply.

    Args:
        loss: ``(key, model, own, inputs) -> scalar``, or a scalar and a dict of numbers to report.
        trainable: some of ``"params"`` (the DBM), ``"encoder"`` and ``"tuning"`` (the scoring
            rule's parameters), or a mapping from them to their shares of the learning rate.
        init: ``(key, model) -> own``, the loss's own parameters. They are always trained.
        optimizer: for everything that it trains, as in `dbm.Method`. By default each part of the
            model has the recipe's, and `own` has Adam.
    """
    names = [trainable] if isinstance(trainable, str) else list(trainable)
    if not set(names) <= set(TRAINABLE):
        raise ValueError(f"Expected the trainable parts to be among {TRAINABLE}, got {names}.")
    shares = trainable if isinstance(trainable, Mapping) else dict.fromkeys(names, 1.0)
    return _FromLoss(loss, tuple(pair for pair in shares.items() if pair[1]), init, optimizer)
