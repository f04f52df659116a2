"""Optax transformations that know the structure of a DBM. Chain them after any optimiser."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, PyTree

from jhdbm.dbm.params import Params, uncentre

#: An Optax optimiser with a rate of its own, or a function from a rate to one, like `optax.sgd`.
Optimizer: TypeAlias = (
    optax.GradientTransformation | Callable[[Array], optax.GradientTransformation]
)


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
        # Steps in its weights add up like a random walk; up to 10 draws need no slowing.
        return step / math.sqrt(max(draws / 10, 1))

    return _on_weights(slow)


def adam(rate: ArrayLike, b1: float = 0.0) -> optax.GradientTransformation:
    """The default optimiser: Adam (Kingma and Ba, 2015), then `scale_by_draws`.

    The momentum `b1` is 0 by default, because its lag adds to that of persistent chains and makes
    training oscillate. Adam is then bias-corrected RMSProp, and keeps no first moment.
    """
    if b1:
        return optax.chain(optax.adam(rate, b1, 0.99, 1e-6), scale_by_draws())
    plain = optax.rmsprop(rate, decay=0.99, eps=1e-6, eps_in_sqrt=False, bias_correction=True)
    return optax.chain(plain, scale_by_draws())


@dataclass(frozen=True)
class Momentum:
    """`adam` with the momentum `b1`, as a piece of a recipe. It suits chains that start afresh."""

    b1: float = 0.9

    def __call__(self, rate: ArrayLike) -> optax.GradientTransformation:
        return adam(rate, self.b1)


def muon(rate: ArrayLike) -> optax.GradientTransformation:
    """Muon (Jordan et al., 2024) for weights and filters, and Adam for the rest.

    It learns to read much sooner than `adam`. Their rates are 16 and 4 times `rate`, which suits
    runs of a few thousand steps. Three Newton-Schulz steps in place of five keep it cheap.
    """

    def axes(leaf: Array) -> Any:
        inputs = tuple(range(leaf.ndim - 1))
        return optax.contrib.MuonDimensionNumbers(inputs, leaf.ndim - 1) if inputs else None

    return optax.contrib.muon(
        16 * jnp.asarray(rate),
        ns_steps=3,
        beta=0.9,
        weight_decay=0.02,
        adam_learning_rate=4 * jnp.asarray(rate),
        muon_weight_dimension_numbers=lambda tree: jax.tree.map(axes, tree),
    )


def at_rate(
    optimizer: Optimizer, rate: ArrayLike, usual: ArrayLike
) -> optax.GradientTransformation:
    """The optimiser at this rate. A ready-made one has its steps scaled by rate / usual."""
    if not isinstance(optimizer, optax.GradientTransformation):
        return optimizer(jnp.asarray(rate))

    def update(grads: PyTree, state: optax.OptState, params: PyTree = None) -> tuple:
        step, state = optimizer.update(grads, state, params)
        return optax.tree.scale(jnp.asarray(rate) / usual, step), state

    return optax.GradientTransformation(optimizer.init, update)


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
