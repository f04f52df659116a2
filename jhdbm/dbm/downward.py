"""A learned first guess for chains that start from the top layer.

In a machine that is trained to read, a layer hears the one below far more loudly than the one
above, so one pass down its own weights gives little. A second set of weights makes that pass, as in
a deep belief net (Hinton, Osindero and Teh, 2006). It does not enter the energy.
"""

import math

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jhdbm.dbm.params import Layers, Params
from jhdbm.dbm.units import Layer

#: Added to word counts, as a share of their mean, so that their root has a finite slope at 0.
_SMOOTHING = 0.1


class Downward(struct.PyTreeNode):
    """For each layer below the top, weights from the layer above it, and a bias."""

    weights: tuple[Array, ...]
    biases: Layers

    def __call__(self, params: Params, top: Layer) -> Float[Array, "*batch visible"]:
        """The visible layer's input."""
        counts = jnp.maximum(top, 0) + _SMOOTHING * params.units[-1].peak / top.shape[-1]
        above = jax.nn.standardize(jnp.sqrt(counts))
        for index in reversed(range(params.depth)):
            unit, coupling = params.units[index], params.couplings[index]
            x = self.biases[index]
            x += unit.peak * coupling.down(self.weights[index], above, unit.width)
            above = unit.mean(x) - params.resting[index]
        return x


def with_downward(key: PRNGKeyArray, params: Params) -> Params:
    """Give the model weights of its own for `descend`. `compound.Settle` trains them."""
    keys = jax.random.split(key, params.depth)
    weights = tuple(
        jax.random.normal(key, weight.shape) / math.sqrt(weight.size / weight.shape[-1])
        for key, weight in zip(keys, params.weights, strict=True)
    )
    pairs = zip(params.units[:-1], params.resting, strict=False)
    return params.replace(downward=Downward(weights, tuple(u.input_for(m) for u, m in pairs)))
