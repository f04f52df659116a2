"""Population annealing: many samples that stay in equilibrium as one model turns into another.

It is AIS with resampling (Del Moral, Doucet and Jasra, 2006). The samples are weighted by their
odd layers, with the even ones summed out.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jhdbm import checks
from jhdbm.dbm.boundary import evaluator
from jhdbm.dbm.energies import marginal_energy
from jhdbm.dbm.inference import mean_field
from jhdbm.dbm.jumps import jump
from jhdbm.dbm.params import Layers, Params
from jhdbm.dbm.sampling import gibbs, start_chains
from jhdbm.keys import fast_key

#: The deviation of the log weights that one temperature adds, unless the caller asks for less.
SPREAD = 0.35
#: The least and the most of the way that one temperature goes.
_SHORTEST, _LONGEST = 1e-5, 0.34
#: The most rows that samples may jump to.
_CASES = 256


class Population(NamedTuple):
    """Equally weighted samples of a model, their `marginal_energy`, and the model's log Z."""

    params: Params
    layers: Layers
    energies: Float[Array, " samples"]
    log_z: Float[Array, ""]


def bare(params: Params) -> Params:
    """Only what enters the energy."""
    return Params(params.units, params.weights, params.biases, params.couplings)


def independent_log_z(params: Params, biases: Layers) -> Array:
    """log Z of these layers with these biases and no weights, for each row of the biases."""
    terms = [unit.log_normalizer(bias) for unit, bias in zip(params.units, biases, strict=True)]
    return jnp.stack(terms).sum(0)


def unconnected(params: Params, data: ArrayLike | None = None) -> tuple[Params, Float[Array, ""]]:
    """A model with no weights and its log Z. Its layers have their means at rest, or on `data`."""
    means = params.resting
    if data is not None:
        layers = mean_field(params, data).layers
        means = tuple(layer.reshape(-1, layer.shape[-1]).mean(0) for layer in layers)
    biases = tuple(unit.input_for(mean) for unit, mean in zip(params.units, means, strict=True))
    # With JAX 0.10 on a CPU, a fused product with constant zeros gives garbage.
    zeros = jax.lax.optimization_barrier(optax.tree.zeros_like(params.weights))
    model = bare(params).replace(weights=zeros, biases=biases)
    return model, independent_log_z(params, biases)


def founded(
    key: PRNGKeyArray, params: Params, count: int, data: ArrayLike | None = None
) -> Population:
    """Exact samples of the `unconnected` model."""
    model, log_z = unconnected(params, data)
    layers = start_chains(key, model, count)
    return Population(model, layers, marginal_energy(model, layers, 1), log_z)


def some_cases(params: Params, data: ArrayLike) -> Layers:
    """The `cases` of `advance`, from evenly spaced rows."""
    rows = params.as_layer(0, data).reshape(-1, params.units[0].width)
    return mean_field(params, rows[:: -(-len(rows) // _CASES)]).inputs


def _survivors(key: PRNGKeyArray, log_weights: Float[Array, " n"]) -> Int[Array, " n"]:
    """Systematic resampling. It keeps relatives together, so a mode's share hardly varies."""
    count = len(log_weights)
    marks = (jnp.arange(count) + jax.random.uniform(key)) / count
    return jnp.minimum(jnp.searchsorted(jax.nn.softmax(log_weights).cumsum(), marks), count - 1)


def advance(
    key: PRNGKeyArray,
    start: Population,
    target: Params,
    cases: Layers | None = None,
    spread: ArrayLike = SPREAD,
    active: ArrayLike = True,
) -> Population:
    """The population of `target`, by as many temperatures on a straight path as it needs.

    With `cases`, the `MeanField.inputs` of some data, the samples also `jump` at each temperature.
    Unless `active` it is `start`, at no cost even under `vmap`.
    """
    count, target = len(start.energies), bare(target)

    def between(beta: Array) -> Params:
        return optax.incremental_update(target, start.params, beta)  # type: ignore[arg-type, return-value]

    def step(carry: tuple) -> tuple:
        key, before, stride, layers, energies, log_weights = carry
        key, pick_key, jump_key, sweep_key = jax.random.split(key, 4)
        beta = jnp.minimum(before + stride, 1)
        moved = marginal_energy(between(beta), layers, 1)
        log_weights += energies - moved
        uneven = jnp.sum(jax.nn.softmax(log_weights) ** 2) > 2 / count
        resample, mean = uneven | (beta == 1), jax.nn.logsumexp(log_weights, b=1 / count)
        rows = jnp.where(resample, _survivors(pick_key, log_weights), jnp.arange(count))
        layers = tuple(layer[rows] for layer in layers)
        if cases is not None:
            layers, _ = jump(jump_key, between(beta), layers, moved[rows], cases)
        layers = gibbs(sweep_key, between(beta), layers)
        energies, slopes = jax.jvp(
            lambda beta: marginal_energy(between(beta), layers, 1), (beta,), (jnp.ones_like(beta),)
        )
        stride = jnp.clip(spread / slopes.std(), _SHORTEST, _LONGEST)
        return key, beta, stride, layers, energies, jnp.where(resample, mean, log_weights)

    zero = jnp.zeros_like(start.log_z)
    carry = key, zero + ~jnp.asarray(active), zero, *start[1:3], jnp.zeros_like(start.energies)
    *_, layers, energies, log_weights = jax.lax.while_loop(lambda c: c[1] < 1, step, carry)
    params = optax.tree.where(active, target, start.params)
    return Population(params, layers, energies, start.log_z + log_weights[0])


@evaluator
@partial(jax.jit, static_argnames="count")
def sample(
    key: PRNGKeyArray,
    params: Params,
    count: int = 1000,
    data: Float[ArrayLike, "rows visible"] | None = None,
    *,
    care: float = 20.0,
) -> Layers:
    """Fresh samples of every layer, whose modes have the right shares even where Gibbs cannot mix.

    Args:
        key: the source of randomness.
        params: the model.
        count: how many to draw. At least 1,000 are annealed, since they weigh each other.
        data: training rows. With them, no mode that holds data is missed.
        care: about how many sweeps are run for each one that training would spend on the way.
    """
    checks.at_least(1, count=count)
    start_key, key, order_key = jax.random.split(fast_key(key), 3)
    start = founded(start_key, params, size := max(count, 1000), data)
    rows = jax.random.permutation(order_key, size)[:count]
    cases = None if data is None else some_cases(params, data)
    return tuple(layer[rows] for layer in advance(key, start, params, cases, SPREAD / care).layers)
