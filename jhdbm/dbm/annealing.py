"""Annealed importance sampling (AIS), forwards for log Z and in reverse for log P(v).

The path runs from a base model with no weights to the target, linearly in the weights and biases.
Chains keep the odd layers, and the even ones are summed out of every importance weight.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jhdbm import checks
from jhdbm._numerics.precision import full_precision
from jhdbm.dbm import scouts
from jhdbm.dbm.boundary import evaluator
from jhdbm.dbm.clamping import clamp_top
from jhdbm.dbm.inference import free_energy, mean_field
from jhdbm.dbm.params import Layers, Params
from jhdbm.dbm.population import independent_log_z, unconnected
from jhdbm.dbm.units import Layer, dot
from jhdbm.keys import fast_key


class Partition(NamedTuple):
    """An estimate of log Z.

    Attributes:
        log_z: the log of the mean importance weight. The mean itself is unbiased for Z.
        stderr: its standard error by the delta method, or more where the weights are so uneven
            that the largest have probably not been seen.
        ess: the effective number of chains, (sum w)^2 / sum w^2.
        log_weights: each chain's own estimate.
    """

    log_z: Float[Array, "*batch"]
    stderr: Float[Array, "*batch"]
    ess: Float[Array, "*batch"]
    log_weights: Float[Array, "*batch chains"]


class Reverse(NamedTuple):
    """Reverse AIS for each case: a conservative `log_prob`, and `Partition`'s diagnostics."""

    log_prob: Float[Array, "*batch"]
    stderr: Float[Array, "*batch"]
    ess: Float[Array, "*batch"]


def _summarise(log_weights: Array) -> Partition:
    chains = log_weights.shape[-1]
    relative = chains * jax.nn.softmax(log_weights)
    return Partition(
        log_z=jax.nn.logsumexp(log_weights, -1) - jnp.log(chains),
        stderr=relative.std(-1, ddof=1) / jnp.sqrt(chains),
        ess=chains / jnp.mean(relative**2, -1),
        log_weights=log_weights,
    )


def _base(params: Params, data: ArrayLike | None) -> tuple[Layers, Array]:
    """The biases and log Z of a model with no weights and, given data, the same layer means."""
    biases = params.biases if data is None else unconnected(params, data)[0].biases
    return biases, independent_log_z(params, biases)


def _draw(key: PRNGKeyArray, params: Params, inputs: Sequence[Layer], shape: tuple) -> Layers:
    """Independent layers with these inputs, broadcast to leading axes of `shape`."""
    keys = jax.random.split(key, len(inputs))
    return tuple(
        unit.sample(key, jnp.broadcast_to(x, (*shape, unit.width)))
        for key, unit, x in zip(keys, params.units, inputs, strict=True)
    )


def _anneal(
    key: PRNGKeyArray, params: Params, base: Layers, start: Layers, betas: Array
) -> tuple[Layers, Array]:
    """The last states and log importance weights of chains that start at the first of `betas`."""
    even, odd = (range(parity, len(start), 2) for parity in (0, 1))

    def step(carry: tuple, move: tuple) -> tuple[tuple, None]:
        (state, log_weight, rounding), (keys, before, beta) = carry, move
        layers, gain = list(state), -rounding
        for index in odd:
            signal = params.units[index].signal(layers[index])
            gain += (beta - before) * dot(params.biases[index] - base[index], signal)
        for index in (*even, *odd):
            unit, slope = params.units[index], params.total_input(layers, index) - base[index]
            x = base[index] + beta * slope
            if index in even:
                gain += unit.log_normalizer(x) - unit.log_normalizer(base[index] + before * slope)
            layers[index] = unit.sample(keys[index], x)
        # Kahan's sum: many small gains would otherwise lose precision against a large total.
        total = log_weight + gain
        return (tuple(layers), total, (total - log_weight) - gain), None

    zero = jnp.zeros_like(start[0][..., 0])
    moves = jax.random.split(key, (len(betas) - 1, len(start))), betas[:-1], betas[1:]
    return jax.lax.scan(step, (start, zero, zero), moves)[0][:2]


def _shortfall(log_weights: Array) -> Array:
    """By how much the estimate would be low if the upper half of the log weights were normal."""
    middle, upper = jnp.quantile(log_weights, jnp.array([0.5, 0.84]))
    return (
        middle + (upper - middle) ** 2 / 2 - jax.nn.logsumexp(log_weights, b=1 / len(log_weights))
    )


def _unvisited(
    key: PRNGKeyArray, params: Params, modes: scouts.Modes, chains: int, betas: Array
) -> Float[Array, " chains"]:
    """Each of some chains' own estimate of the log of the mass in the regions of all the modes."""
    start_key, key = jax.random.split(key)
    base = tuple(x[:, None] for x in modes.inputs)
    start = _draw(start_key, params, base, (scouts.MODES, chains))
    ends, log_weights = _anneal(key, params, base, start, betas)
    return jax.nn.logsumexp(
        independent_log_z(params, base) + log_weights, 0, where=modes.claims(params, ends)
    )


@evaluator
@partial(jax.jit, static_argnames=("chains", "temperatures"))
@full_precision
def ais(
    key: PRNGKeyArray,
    params: Params,
    data: Float[ArrayLike, "rows visible"] | None = None,
    *,
    chains: int = 100,
    temperatures: int = 10_000,
    top: Float[ArrayLike, "*batch top"] | None = None,
) -> Partition:
    """Estimate log Z.

    A path can miss a whole mode, which flatters the model's likelihood. So mean field then looks
    for modes in which no chain ended, and further chains that start there add their mass.

    Args:
        key: the source of randomness.
        params: the model.
        data: training rows to match the base model to. Without them it has the model's biases.
        chains: the number of independent runs.
        temperatures: the number of evenly spaced models on the path, both ends included.
        top: states to clamp the top layer to. Each gets the log Z of its own conditional DBM.
    """
    checks.at_least(2, chains=chains, temperatures=temperatures)
    if top is not None:
        top = params.as_layer(params.depth, top)

        def given(key: PRNGKeyArray, top: Array) -> Partition:
            return ais(key, clamp_top(params, top), data, chains=chains, temperatures=temperatures)

        rows = top.reshape(-1, top.shape[-1])
        found = jax.lax.map(lambda each: given(*each), (jax.random.split(key, len(rows)), rows))
        return jax.tree.map(lambda leaf: leaf.reshape(top.shape[:-1] + leaf.shape[1:]), found)
    start_key, key, search_key, second_key = jax.random.split(fast_key(key), 4)
    base, base_log_z = _base(params, data)
    start = _draw(start_key, params, base, (chains,))
    betas = jnp.linspace(0, 1, temperatures, dtype=base_log_z.dtype)
    ends, log_weights = _anneal(key, params, base, start, betas)
    main = _summarise(base_log_z + log_weights)
    modes, few = scouts.missed(search_key, params, base, ends, data), max(chains // 12, 4)
    extra = jax.lax.cond(
        jnp.isfinite(modes.edges[0]),
        lambda: _unvisited(second_key, params, modes, few, betas),
        lambda: jnp.full(few, -jnp.inf, betas.dtype),
    )
    added = jax.nn.logsumexp(extra, b=1 / few)
    log_z = jnp.logaddexp(main.log_z, added)
    errors = jnp.maximum(main.stderr, _shortfall(main.log_weights)) * jnp.exp(main.log_z - log_z)
    errors = jnp.hypot(errors, jnp.exp(extra - log_z).std(ddof=1) / jnp.sqrt(few))
    return Partition(log_z, errors, main.ess, jnp.logaddexp(main.log_weights, added))


@evaluator
@partial(jax.jit, static_argnames=("chains", "temperatures"))
@full_precision
def reverse_ais(
    key: PRNGKeyArray,
    params: Params,
    v: Float[ArrayLike, "*batch visible"],
    data: Float[ArrayLike, "rows visible"] | None = None,
    *,
    chains: int = 10,
    temperatures: int = 10_000,
) -> Reverse:
    """Estimate log P(v) by annealing from each case back to the base model.

    In expectation this is a lower bound on the log probability of v under the annealing process,
    which approaches the model as `temperatures` grows. It is the cautious counterpart of
    `log_prob_bound` with `ais`, whose arguments it shares; `chains` are run for each case.
    """
    checks.at_least(2, chains=chains, temperatures=temperatures)
    start_key, key = jax.random.split(fast_key(key))
    base, base_log_z = _base(params, data)
    inputs = base[0], *mean_field(params, v).inputs
    # A case's chains share one draw from Q, which keeps the estimate a lower bound in a deep model.
    drawn = _draw(start_key, params, inputs, inputs[1].shape[:-1])
    start = tuple(jnp.repeat(layer[..., None, :], chains, -2) for layer in drawn)
    betas = jnp.linspace(1, 0, temperatures, dtype=base_log_z.dtype)
    inverse = _summarise(_anneal(key, params, base, start, betas)[1] - base_log_z)
    return Reverse(inverse.log_z - free_energy(params, v), inverse.stderr, inverse.ess)
