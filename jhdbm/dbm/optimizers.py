"""Optax transformations that know the structure of a DBM. Chain them after any optimiser."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike

from jhdbm.dbm.params import Params, uncentre


def _on_weights(change: Callable[[Array, Params, int], Array]) -> optax.GradientTransformation:
    """The transformation that maps each coupling's update by ``change(update, params, link)``."""

    def update(updates: Params, params: Params) -> Params:
        changed = (change(step, params, link) for link, step in enumerate(updates.weights))
        return updates.replace(weights=tuple(changed))

    return optax.stateless(update)


def weight_decay(fraction: ArrayLike) -> optax.GradientTransformation:
    """Shrink the weights, and not the biases, by `fraction` at each step."""
    return _on_weights(lambda step, params, link: step - fraction * params.weights[link])


def max_norm(limit: ArrayLike) -> optax.GradientTransformation:
    """Keep the norm of each unit's (or filter's) incoming weights within `limit`. Chain it last."""

    def project(step: Array, params: Params, link: int) -> Array:
        weight = params.weights[link] + step
        norm = jnp.sqrt(jnp.sum(weight**2, tuple(range(weight.ndim - 1))))
        return weight * (limit / jnp.maximum(norm, limit)) - params.weights[link]

    return _on_weights(project)


def scale_by_draws() -> optax.GradientTransformation:
    """Slow the weights of a multinomial layer, whose input to its neighbours grows with M."""

    def slow(step: Array, params: Params, link: int) -> Array:
        draws = max(unit.peak for unit in params.units[link : link + 2])
        return step / math.sqrt(max(draws / 10, 1))

    return _on_weights(slow)


def adam(rate: ArrayLike) -> optax.GradientTransformation:
    """The default optimiser: Adam, then `scale_by_draws`.

    It has no momentum, whose lag adds to that of persistent chains and makes training oscillate.
    """
    plain = optax.rmsprop(rate, decay=0.99, eps=1e-6, eps_in_sqrt=False, bias_correction=True)
    return optax.chain(plain, scale_by_draws())


def centred(optimizer: optax.GradientTransformation) -> optax.GradientTransformation:
    """Make `optimizer` work in coordinates where each layer is centred on its offset.

    This is the centred gradient of Montavon and Mueller. The model is the same in both forms,
    so gradients are taken into those coordinates and the steps are brought back out.
    """

    def update(
        grads: Params, state: optax.OptState, params: Params
    ) -> tuple[Params, optax.OptState]:
        def biases(step: Params) -> tuple[Array, ...]:
            return uncentre(params.replace(weights=step.weights, biases=step.biases)).biases

        (through_biases,) = jax.vjp(biases, params)[1](grads.biases)
        weights = jax.tree.map(jnp.add, grads.weights, through_biases.weights)
        step, state = optimizer.update(grads.replace(weights=weights), state, params)
        return step.replace(biases=biases(step)), state

    return optax.GradientTransformation(optimizer.init, update)
