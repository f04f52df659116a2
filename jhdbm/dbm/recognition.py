"""A learned first guess for mean field.

The network corrects the usual upward pass and does not replace it. An untrained guess would start
mean field in arbitrary modes, which training then entrenches.
"""

from collections.abc import Sequence
from typing import cast

import jax
from flax import linen, struct
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jhdbm.dbm.inference import mean_field
from jhdbm.dbm.negative import Cases
from jhdbm.dbm.params import Layers, Params
from jhdbm.dbm.units import Layer, static


class Upward(linen.Module):
    """One hidden layer, and for each layer of the DBM an output that starts at zero."""

    widths: Sequence[int]

    @linen.compact
    def __call__(self, v: Layer) -> Layers:
        hidden = linen.gelu(linen.Dense(max(*self.widths, 32))(v))
        zeros = linen.initializers.zeros
        return tuple(linen.Dense(width, kernel_init=zeros)(hidden) for width in self.widths)


class Recognition(struct.PyTreeNode):
    """A Flax module and its variables, which map centred v to an input for each hidden layer."""

    variables: PyTree
    module: linen.Module = static()

    def __call__(self, v: Layer) -> Layers:
        return cast(Layers, self.module.apply(self.variables, v))


def with_recognition(
    key: PRNGKeyArray, params: Params, module: linen.Module | None = None
) -> Params:
    """Give the model a recognition network. Mean field starts from it, and training trains it."""
    module = module or Upward(tuple(unit.width for unit in params.units[1:]))
    return params.replace(recognition=Recognition(module.init(key, params.resting[0]), module))


def recognition_loss(params: Params, data: Cases) -> Float[Array, ""] | float:
    """The cross-entropy from the converged means to the network's guess; zero without a network."""
    if params.recognition is None:
        return 0.0
    frozen = jax.lax.stop_gradient(params).replace(recognition=params.recognition)
    guesses = mean_field(frozen, data.layers[0], iterations=0).inputs
    layers = zip(params.units[1:], guesses, data.layers[1:], strict=True)
    return -sum(data.mean(unit.log_prob(mean, x)) for unit, x, mean in layers)
