"""Block Gibbs sampling: the even layers given the odd ones, then the odd given the even."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, PyTree

from jhdbm import checks
from jhdbm.dbm.boundary import evaluator
from jhdbm.dbm.inference import relax
from jhdbm.dbm.params import Layers, Params, known_entries
from jhdbm.keys import fast_key


def layer_indices(params: Params, clamp: Sequence[int]) -> set[int]:
    """Layer numbers with negative ones counted from the top."""
    count = len(params.units)
    if any(not -count <= index < count for index in clamp):
        raise ValueError(f"Expected layers from {-count} to {count - 1}, got {clamp}.")
    return {index % count for index in clamp}


@evaluator
def gibbs(
    key: PRNGKeyArray,
    params: Params,
    layers: Sequence[ArrayLike],
    steps: int = 1,
    *,
    clamp: Sequence[int] = (),
    known: Bool[ArrayLike, "*batch sites"] | None = None,
    beta: Float[ArrayLike, "*#batch"] | None = None,
) -> Layers:
    """Advance a chain for each row by `steps` sweeps.

    Args:
        key: the source of randomness.
        params: the model.
        layers: the present state of every layer, visible first.
        steps: the number of sweeps.
        clamp: layers that keep their state; ``(-1,)`` gives the conditional DBM.
        known: visible sites that keep their state.
        beta: an inverse temperature, for sampling in proportion to ``exp(-beta * energy)``.
    """
    checks.at_least(0, steps=steps)
    free = tuple(sorted(set(range(len(params.units))) - layer_indices(params, clamp)))
    return _gibbs(key, params, layers, steps, free, known, beta)


@partial(jax.jit, static_argnames=("steps", "free"))
def _gibbs(
    key: PRNGKeyArray,
    params: Params,
    layers: Sequence[ArrayLike],
    steps: int,
    free: tuple[int, ...],
    known: Any,
    beta: Any,
) -> Layers:
    start = params.as_layers(layers)
    total_input = params.inputs_given(start, free)

    def sweep(state: Layers, keys: PRNGKeyArray) -> tuple[Layers, None]:
        layers = list(state)
        for index in sorted(free, key=lambda index: index % 2):
            unit, x = params.units[index], total_input(layers, index)
            if beta is None:
                layers[index] = unit.sample(keys[index], x)
            else:
                per_row = jnp.asarray(beta, x.dtype)[..., None]
                layers[index] = unit.sample_tempered(keys[index], x, per_row)
            if index == 0 and known is not None:
                layers[0] = jnp.where(known_entries(params, known), start[0], layers[0])
        return tuple(layers), None

    if not steps:
        return start
    keys = jax.random.split(fast_key(key), (steps, len(start)))
    # Outside the loop, the last sweep shares its products with a caller that needs the same inputs.
    return sweep(jax.lax.scan(sweep, start, keys[:-1])[0], keys[-1])[0]


@evaluator
@partial(jax.jit, static_argnames="count")
def start_chains(key: PRNGKeyArray, params: Params, count: int) -> Layers:
    """`count` states whose layers are drawn independently, each about its resting mean."""
    keys = jax.random.split(fast_key(key), len(params.units))
    return tuple(
        unit.sample(key, jnp.broadcast_to(unit.input_for(mean), (count, unit.width)))
        for key, unit, mean in zip(keys, params.units, params.resting, strict=True)
    )


@evaluator
@jax.jit
def descend(params: Params, top: Float[ArrayLike, "*batch top"]) -> Layers:
    """One pass of means from a top state down to the visible layer: a start for clamped chains.

    A middle layer has not heard from below yet, so what it hears from above counts twice. A model
    made by `with_downward` guesses the visible layer with weights of its own, and reads the rest.
    """
    layers = [*params.resting[:-1], params.as_layer(params.depth, top)]
    if params.downward is not None:
        layers[0] = params.units[0].mean(params.downward(params, layers[-1]))
        return relax(params, params.as_layers(layers), 1, range(1, params.depth))
    for index in reversed(range(params.depth)):
        x = params.total_input(layers, index)
        x = 2 * x - params.total_input(params.resting, index) if index else x
        layers[index] = params.units[index].mean(x)
    return tuple(layers)


def visible_input(
    params: Params, top: Float[Array, "*batch top"]
) -> Float[Array, "*batch visible"]:
    """The input that gives the visible layer of `descend`."""
    if params.downward is not None:
        return params.downward(params, top)
    return params.total_input(descend(params, top), 0)


@evaluator
def observe(
    key: PRNGKeyArray,
    params: Params,
    layers: Sequence[ArrayLike],
    observable: Callable[[Layers], PyTree],
    *,
    samples: int,
    burn_in: int = 0,
    thin: int = 1,
    **options: Any,
) -> tuple[Layers, PyTree]:
    """Run chains and average ``observable(layers)`` along them, without storing their paths.

    Returns the final states, and the average over `samples` states that lie `thin` sweeps apart.
    The `options` are those of `gibbs`.
    """
    checks.at_least(1, samples=samples, thin=thin)
    burn_key, key = jax.random.split(key)
    start = gibbs(burn_key, params, layers, burn_in, **options)

    def step(carry: tuple, draw: tuple) -> tuple[tuple, None]:
        (layers, mean), (key, count) = carry, draw
        layers = gibbs(key, params, layers, thin, **options)
        mean = jax.tree.map(lambda old, new: old + (new - old) / count, mean, observable(layers))
        return (layers, mean), None

    zero = jax.tree.map(lambda value: jnp.zeros_like(value, float), observable(start))
    draws = jax.random.split(key, samples), jnp.arange(1, samples + 1)
    return jax.lax.scan(step, (start, zero), draws)[0]
