"""Updates that train the DBM by maximum likelihood: layer by layer, whole, or given the words."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import optax
from jaxtyping import Array, PRNGKeyArray, PyTree

from jhdbm import dbm
from jhdbm.compound.gradients import from_loss
from jhdbm.compound.model import Model
from jhdbm.compound.state import State
from jhdbm.compound.updates import Diagnostics, Inputs, Update, masked_mean
from jhdbm.dbm.negative import from_cases
from jhdbm.dbm.penalties import Penalty


def _learn(
    key: PRNGKeyArray,
    state: State,
    learner: dbm.Learner,
    v: Array,
    method: dbm.Method,
    **options: Any,
) -> tuple[dbm.Params, dbm.Learner, Diagnostics]:
    """`dbm.update`, with the parameters taken out of the learner, which keeps the rest."""
    learner, info = dbm.update(
        key, learner, v, method, penalty_weight=state.penalty_weight, **options
    )
    return learner.params, learner._replace(params=None), {"error": info.error}  # type: ignore[arg-type]


class Stacked(NamedTuple):
    """One RBM of the stack: how its biases and offsets differ from the DBM's, and its optimiser."""

    shift: tuple
    opt_state: optax.OptState


def shift(rbm: dbm.Params, plain: dbm.Params) -> tuple:
    """How an RBM differs from the same one as `dbm.stack.split` gives it."""
    return optax.tree.sub((rbm.biases, rbm.offsets), (plain.biases, plain.offsets))


@dataclass(frozen=True)
class Greedy(Update):
    """Train coupling `link` as an RBM on the layers below it, by `steps` of CD.

    The RBMs are read from the present DBM at each step, so what other updates learn is kept.
    `penalty` applies to that RBM, in place of the recipe's.
    """

    link: int
    steps: int = 1
    penalty: Penalty | None = None

    uses = frozenset({"optimizer"})

    @property
    def owner(self) -> Hashable:
        return Greedy

    def init(self, key: PRNGKeyArray, state: State) -> tuple[Stacked, ...]:
        links = {each.link for each in (self, *state.recipe.updates) if isinstance(each, Greedy)}
        if not links <= set(range(depth := state.params.depth)):
            raise ValueError(f"Expected Greedy's links from 0 to {depth - 1}, got {sorted(links)}.")
        return tuple(
            Stacked(shift(rbm, rbm), state.recipe.method.start(rbm) if link in links else ())
            for link, rbm in enumerate(dbm.stack.split(state.params))
        )

    def step(
        self, key: PRNGKeyArray, state: State, own: tuple[Stacked, ...], inputs: Inputs, rate: Array
    ) -> tuple[State, tuple[Stacked, ...], Diagnostics]:
        rbms, link, opt_states = [], self.link, [each.opt_state for each in own]
        for plain, each in zip(dbm.stack.split(state.params), own, strict=True):
            biases, offsets = optax.tree.add((plain.biases, plain.offsets), each.shift)
            rbms.append(plain.replace(biases=biases, offsets=offsets))
        method = replace(
            state.recipe.method, negative=dbm.Contrastive(self.steps), penalty=self.penalty
        )
        learner, v = (
            dbm.Learner(rbms[link], opt_states[link], ()),
            dbm.stack.lift(rbms[:link], inputs.v),
        )
        rbms[link], learner, report = _learn(
            key, state, learner, v, method, rate=rate, weights=inputs.mask
        )
        opt_states[link], params = learner.opt_state, dbm.stack.join(state.params, rbms)
        shifts = list(map(shift, rbms, dbm.stack.split(params)))
        # Splitting and joining rounds, which a batch with no rows must not do.
        old = state.params.biases, state.params.offsets, [each.shift for each in own]
        biases, offsets, shifts = optax.tree.where(
            inputs.mask.any(), (params.biases, params.offsets, shifts), old
        )
        state = state.replace(params=params.replace(biases=biases, offsets=offsets))
        return state, tuple(map(Stacked, shifts, opt_states)), report


@dataclass(frozen=True)
class Likelihood(Update):
    """Maximum likelihood on the DBM alone, with the recipe's negative phase."""

    uses = frozenset({"optimizer", "penalty", "negative"})

    def init(self, key: PRNGKeyArray, state: State) -> dbm.Learner:
        recipe: Any = state.recipe
        learner: Any = dbm.learner(key, state.params, recipe.method, recipe.batch_size)
        chains = () if isinstance(recipe.negative, dbm.Contrastive) else learner.chains
        return learner._replace(params=None, chains=chains)

    def step(
        self, key: PRNGKeyArray, state: State, own: dbm.Learner, inputs: Inputs, rate: Array
    ) -> tuple[State, dbm.Learner, Diagnostics]:
        learner, method = own._replace(params=state.params), state.recipe.method
        params, own, report = _learn(
            key, state, learner, inputs.v, method, rate=rate, weights=inputs.mask
        )
        return state.replace(params=params), own, report


@dataclass(frozen=True)
class Conditional(Update):
    """Maximum likelihood given the HDP's words: the paper's fine-tuning.

    The partition function depends on the words, so each case has its own negative chain, which
    starts from the case and has the top layer clamped. The recipe's `negative` moves those chains,
    unless `steps` asks for that many Gibbs sweeps.
    """

    steps: int | None = None

    needs_words = True

    @property
    def uses(self) -> frozenset[str]:  # type: ignore[override]
        return Likelihood.uses - ({"negative"} if self.steps else set())

    def init(self, key: PRNGKeyArray, state: State) -> optax.OptState:
        return state.recipe.method.start(state.params)

    def step(
        self, key: PRNGKeyArray, state: State, own: optax.OptState, inputs: Inputs, rate: Array
    ) -> tuple[State, optax.OptState, Diagnostics]:
        recipe, counts = state.recipe, state.word_counts(inputs.index)
        negative = recipe.negative if self.steps is None else dbm.Contrastive(self.steps)
        params, learner, report = _learn(
            key,
            state,
            dbm.Learner(state.params, own, ()),
            inputs.v,
            replace(recipe.method, negative=from_cases(negative, top=True)),
            rate=rate,
            weights=inputs.mask & counts.any(-1),
            top=counts,
        )
        return state.replace(params=params), learner.opt_state, report


@dataclass(frozen=True)
class Recall(Update):
    """Make the words that the HDP holds for an input likelier when the DBM reads it.

    `Conditional` trains only the way down from the words. Alone, it leaves what the DBM reads as it
    was, or worse. With `Joint` the words lean towards the class's topics, and this learns that.

    Attributes:
        share: its multiple of the learning rate.
    """

    share: float = 1.0

    uses = frozenset({"penalty", "optimizer"})
    needs_words = True

    def _update(self, state: State) -> Update:
        def loss(key: PRNGKeyArray, model: Model, own: None, inputs: Inputs) -> Array:
            counts, params = state.word_counts(inputs.index), model.params
            x = model.recipe.read(params, inputs.v, None).inputs[-1]
            return masked_mean(-params.units[-1].log_prob(counts, x), inputs.mask & counts.any(-1))

        return from_loss(loss, {"params": self.share})

    def init(self, key: PRNGKeyArray, state: State) -> PyTree:
        return self._update(state).init(key, state)

    def step(
        self, key: PRNGKeyArray, state: State, own: PyTree, inputs: Inputs, rate: Array
    ) -> tuple[State, PyTree, Diagnostics]:
        return self._update(state).step(key, state, own, inputs, rate)
