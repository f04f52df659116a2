"""One step of maximum-likelihood learning."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from jhdbm import checks
from jhdbm.dbm import mixed
from jhdbm.dbm.conditioning import condition
from jhdbm.dbm.energies import joint_energy
from jhdbm.dbm.inference import MeanField, mean_field
from jhdbm.dbm.metrics import squared_error
from jhdbm.dbm.negative import Cases, Negative, equilibrium_cases, from_cases
from jhdbm.dbm.optimizers import Optimizer, adam, at_rate, centred
from jhdbm.dbm.params import Context, Layers, Params
from jhdbm.dbm.penalties import Penalty, Shrinkage, Sparsity
from jhdbm.dbm.recognition import recognition_loss
from jhdbm.dbm.sampling import gibbs, start_chains
from jhdbm.dbm.trajectory import Anchor, Trajectory
from jhdbm.dbm.units import Multinomial
from jhdbm.loop import all_finite

#: Offsets follow the means of about the last 50 batches.
_OFFSET_RATE = 0.02
#: The rows on which a step's reach and the reconstruction error are measured.
_PROBES = 8


@dataclass(frozen=True)
class Infer:
    """`mean_field` with the looser settings that suffice in training."""

    iterations: int = 10
    tolerance: float = 1e-2

    def __call__(self, params: Params, v: Array, top: Array | None = None) -> MeanField:
        return mean_field(params, v, iterations=self.iterations, tolerance=self.tolerance, top=top)


@dataclass(frozen=True)
class Sampled(Infer):
    """A positive phase that goes on from mean field with `steps` Gibbs sweeps of the hidden layers.

    Mean field ignores how hidden units vary together, and learning from it keeps the upper weights
    small. Samples do not, at the price of noise and of a looser `log_prob_bound`.
    """

    steps: int = 5

    def __post_init__(self) -> None:
        checks.at_least(1, steps=self.steps)

    def cases(
        self, key: PRNGKeyArray, params: Params, means: Cases, clamp: tuple[int, ...]
    ) -> Cases:
        """Samples in place of the means, with the layers `clamp` held."""
        layers = gibbs(key, params, means.layers, self.steps, clamp=clamp)
        return equilibrium_cases(params, layers, means.weights, clamp)


def _context(params: Params, other: Params) -> Context | None:
    """The context weights of `other`, with the fixed standardisation of `params`."""
    if params.context is None or other.context is None:
        return None
    return params.context._replace(weights=other.context.weights)


@dataclass(frozen=True)
class Method:
    """How a DBM learns. It holds structure only, and is static under `jit`.

    Attributes:
        infer: ``(params, v, top) -> MeanField``, the positive phase; or `Sampled`.
        negative: the negative phase; see `Trajectory` and `jhdbm.dbm.negative`.
        optimizer: a function from the learning rate to an Optax optimiser. A ready-made one has
            its steps scaled by the rate in force over `default_rate`.
        penalty: a loss added to the negative log-likelihood; see `jhdbm.dbm.penalties`.
        centre: whether the optimiser works in centred coordinates.
        trust: the most that one step may move a layer's inputs on the chains (root mean square),
            or None for no limit. Chains that fall behind the weights can ruin a model for good.
        balance: the cost of a `Sparsity` pull towards equal use of the words of a deep model's
            multinomial top layer. Mean field otherwise tends to settle every input on one word.
        mixed: whether dense products take bfloat16 operands. Sums and the weights stay in
            full precision. With None they do where that is faster; see docs/speed.md.
    """

    infer: Callable[..., MeanField] = Infer()
    negative: Negative = Trajectory()
    optimizer: Optimizer = adam
    penalty: Penalty | None = None
    centre: bool = True
    trust: float | None = 0.1
    balance: float = 0.5
    mixed: bool | None = None

    def transformation(self, params: Params, rate: ArrayLike) -> optax.GradientTransformation:
        """The optimiser for `params` at this learning rate."""
        optimizer = at_rate(self.optimizer, rate, default_rate(params))
        return centred(optimizer) if self.centre else optimizer

    def start(self, params: Params) -> optax.OptState:
        """The optimiser's first state."""
        return self.transformation(params, default_rate(params)).init(params)

    def penalised(self, params: Params, data: Cases, top: Array | None = None) -> ArrayLike:
        """The penalty, as a function of `params` through the inferred layers too."""
        if self.penalty is None:
            return 0.0
        if not isinstance(self.penalty, Sparsity | Shrinkage):  # These need no second inference.
            data = data._replace(layers=self.infer(params, data.layers[0], top).layers)
        return self.penalty(params, data)

    def descend(
        self,
        params: Params,
        grads: Params,
        state: optax.OptState,
        rate: ArrayLike,
        cases: Cases,
        context: Array | None = None,
    ) -> tuple[Params, optax.OptState]:
        """One step of the optimiser, within the trust region at `cases`. Offsets do not move."""
        grads = grads.replace(offsets=optax.tree.zeros_like(grads.offsets))
        step, state = self.transformation(params, rate).update(grads, state, params)
        if self.trust is not None:
            reach = jnp.maximum(_reach(params, step, cases, context), self.trust)
            step = optax.tree.scale(self.trust / reach, step)
        moved = optax.apply_updates(params, step)
        units = (old.updated(new) for old, new in zip(params.units, moved.units, strict=True))
        moved = moved.replace(units=tuple(units), context=_context(params, moved))
        return moved.replace(offsets=params.offsets), state


class Learner(NamedTuple):
    """All that one learning step hands to the next. Only `Trajectory` has an `anchor`."""

    params: Params
    opt_state: optax.OptState
    chains: Layers
    anchor: Anchor | None = None

    @property
    def split_by_rows(self) -> tuple[str, ...]:
        return ("chains",)


class Info(NamedTuple):
    """The reconstruction error of 8 rows before a step, and whether its result is finite."""

    error: Float[Array, ""]
    finite: Bool[Array, ""]


def default_rate(params: Params) -> float:
    """A rate for Adam that suits the model's size: wide layers sum many small steps."""
    return 0.1 / math.sqrt(max(unit.width for unit in params.units))


def learner(
    key: PRNGKeyArray, params: Params, method: Method = Method(), chains: int = 100
) -> Learner:
    """Start learning from `params`, with `chains` persistent chains for each replica."""
    params = params.replace(offsets=params.resting)
    if params.context is not None:
        return Learner(params, method.start(params), ())
    negative, anchor = method.negative, None
    if isinstance(negative, Trajectory):
        anchor = negative.anchor(jax.random.fold_in(key, 1), params)
    states = start_chains(key, params, chains * getattr(negative, "replicas", 1))
    return Learner(params, method.start(params), states, anchor)


def gradient(
    params: Params,
    data: Cases,
    model: Cases,
    *penalties: Penalty,
    scale: ArrayLike = 1.0,
    rounded: Collection[int] = (),
) -> Params:
    r"""The gradient of the mean negative log-likelihood, from its two phases.

    .. math:: -\nabla \log P = E_\mathrm{data}[\nabla E] - E_\mathrm{model}[\nabla E]

    It is multiplied by `scale`, and the `rounded` couplings work in mixed precision.
    """
    # As one signed batch, both phases share a single matrix product for each coupling.
    both = jax.tree.map(
        lambda *rows: jnp.concatenate(rows), data, model._replace(weights=-model.weights)
    )

    def loss(params: Params) -> Array:
        twice = mixed.for_gradients(params, rounded)
        if params.by_row:
            twice = twice.replace(biases=tuple(jnp.tile(bias, (2, 1)) for bias in params.biases))
        energies = joint_energy(twice, both.layers)
        total = both.mean(energies) + recognition_loss(params, data)
        return scale * (total + sum(penalty(params, data) for penalty in penalties))

    return jax.grad(loss)(params)


def _probes(params: Params, cases: Cases, context: Array | None) -> tuple[Params, Cases]:
    """A few of the cases and their model, for measurements that need no whole matrix product."""
    rows = jnp.argsort(cases.weights == 0)[:_PROBES]
    layers, weights = jax.tree.map(lambda each: each[rows], cases)
    given = params if context is None else condition(params, context[rows])
    return given, Cases(layers, weights / weights.sum())


def _reach(params: Params, step: Params, cases: Cases, context: Array | None) -> Float[Array, ""]:
    """The root mean square by which a step moves the inputs of the layer that it moves most."""
    change = params.replace(
        weights=step.weights, biases=step.biases, context=_context(params, step)
    )
    change, cases = _probes(change, cases, context)
    shifts = (change.total_input(cases.layers, index) for index in range(len(cases.layers)))
    return jnp.sqrt(jnp.stack([cases.mean(jnp.mean(shift**2, -1)) for shift in shifts]).max())


@partial(jax.jit, static_argnames="method")
def update(
    key: PRNGKeyArray,
    state: Learner,
    v: Float[ArrayLike, "batch visible"],
    method: Method = Method(),
    *,
    rate: ArrayLike | None = None,
    weights: Float[ArrayLike, " batch"] | None = None,
    total: ArrayLike | None = None,
    top: Float[Array, "batch top"] | None = None,
    context: Float[ArrayLike, "batch context"] | None = None,
    penalty_weight: ArrayLike = 1.0,
) -> tuple[Learner, Info]:
    """Learn from one minibatch.

    Args:
        key: the source of randomness.
        state: from `learner`, or from the last update.
        v: the visible rows.
        method: how to learn.
        rate: the learning rate; `default_rate` if left out.
        weights: each row's weight. Rows of weight zero change nothing, whatever they hold.
        total: the expected sum of a batch's weights, if that sum varies. The step is scaled by
            their ratio, without which small batches would discount heavy rows.
        top: each row's top layer, to learn the conditional DBM; clamp the negative phase to it.
        context: each row's, for a model made by `with_context`. Chains then start from the cases.
        penalty_weight: multiplies the method's penalty.
    """
    v, rate = state.params.as_layer(0, v), default_rate(state.params) if rate is None else rate
    weights = jnp.ones(len(v), v.dtype) if weights is None else jnp.asarray(weights, v.dtype)
    negative, seen = method.negative, None
    if context is not None:
        negative, seen = from_cases(negative), jnp.where(weights[:, None] > 0, context, 0)

    def learn(state: Learner) -> tuple[Learner, Float[Array, ""]]:
        params, rounded = state.params, mixed.chosen(state.params, len(v), method.mixed)
        given, back = jax.vjp(lambda each: each if seen is None else condition(each, seen), params)
        quick = mixed.for_states(given, rounded)
        posterior = method.infer(quick, jnp.where(weights[:, None] > 0, v, params.resting[0]), top)
        data = Cases(posterior.layers, weights / weights.sum())
        if isinstance(method.infer, Sampled):
            held = (0,) if top is None else (0, -1)
            data = method.infer.cases(jax.random.fold_in(key, 2), quick, data, held)
        chains, anchor = state.chains, state.anchor
        if isinstance(negative, Trajectory):
            swap_key, cases = jax.random.fold_in(key, 1), posterior.inputs
            chains, anchor = negative.exchange(swap_key, params, chains, anchor, cases)
        pace = 1.0 if anchor is None else anchor.pace
        chains, model = negative(key, quick, chains, data)
        penalties: list = [lambda at, cases: penalty_weight * method.penalised(at, cases, top)]
        if params.depth > 1 and top is None and isinstance(params.units[-1], Multinomial):
            penalties.append(Sparsity(cost=method.balance, layers=(params.depth,)))
        scale = 1.0 if total is None else weights.sum() / total
        (grads,) = back(gradient(given, data, model, *penalties, scale=scale, rounded=rounded))
        moved, opt_state = method.descend(params, grads, state.opt_state, pace * rate, model, seen)
        means = tuple(map(data.mean, data.layers))
        moved = moved.replace(offsets=optax.incremental_update(means, params.resting, _OFFSET_RATE))
        few, probes = _probes(params, data, seen)
        error = probes.mean(squared_error(few, probes.layers))
        return Learner(moved, opt_state, chains, anchor), error

    state, error = jax.lax.cond(
        weights.any(), learn, lambda state: (state, jnp.zeros((), v.dtype)), state
    )
    return state, Info(error, all_finite(state.params))


def rate_schedule(progress: ArrayLike) -> Array:
    """The share of the learning rate in force at `progress` from 0 to 1: flat, then falling.

    It ends at 2%, so that a run that goes past its end still learns.
    """
    return jnp.clip(2 * (1 - jnp.asarray(progress)), 0.02, 1)
