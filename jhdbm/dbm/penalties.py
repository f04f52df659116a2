"""Losses added to the likelihood, called as ``penalty(params, data) -> scalar``.

The gradient passes through `data.layers`, and so through the inference that gave them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jhdbm.dbm.negative import Cases
from jhdbm.dbm.params import Params
from jhdbm.dbm.sampling import layer_indices
from jhdbm.dbm.units import dot

Penalty = Callable[[Params, Cases], Float[Array, ""]]


@dataclass(frozen=True)
class Sparsity:
    """Pull the average activity of each unit in the given `layers` towards `target`.

    The gradient at a unit's input is `cost` times its batch average minus the target. Softmax
    layers have a fixed total, so there the pull is towards equal use of the words or states.
    """

    target: float = 0.1
    cost: float = 0.1
    layers: tuple[int, ...] = (1,)

    def __call__(self, params: Params, data: Cases) -> Float[Array, ""]:
        total, means = jnp.zeros(()), jax.lax.stop_gradient(tuple(map(data.mean, data.layers)))
        for index in layer_indices(params, self.layers):
            unit = params.units[index]
            target = unit.signal(unit.mean(unit.input_for(jnp.full(unit.width, self.target))))
            excess = unit.signal(means[index]) - target
            total += dot(excess, params.total_input(means, index))
        return self.cost * total


@dataclass(frozen=True)
class Shrinkage:
    r"""A prior on the weights: :math:`\sum_w l_2 w^2 / 2 + l_1 s \log(1 + |w| / s)`, s = `scale`.

    The second term pulls small weights to zero as an L1 penalty does, and lets large ones be.
    It covers the couplings in `links`, by default all.
    """

    l2: float = 0.0
    l1: float = 0.0
    scale: float = 0.5
    links: tuple[int, ...] | None = None

    def __call__(self, params: Params, data: Cases) -> Float[Array, ""]:
        def cost(w: Array) -> Array:
            sparse = self.scale * jnp.log1p(jnp.abs(w) / self.scale)
            return jnp.sum(self.l2 * w**2 / 2 + self.l1 * sparse)

        links = self.links or range(params.depth)
        return jnp.stack([cost(params.weights[link]) for link in links]).sum()
