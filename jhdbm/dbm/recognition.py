"""A learned first guess for mean field."""

from collections.abc import Sequence

import jax
from flax import linen, struct
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jhdbm.dbm.negative import Cases
from jhdbm.dbm.params import Layers, Params
from jhdbm.dbm.energies import dot
from jhdbm.dbm.units import Layer, static


class Upward(linen.Module):
    """A feed-forward pass with one dense layer for each hidden layer of the DBM."""

    widths: Sequence[int]

    @linen.compact
    def __call__(self, v: Layer) -> Layers:
        inputs = [linen.Dense(self.widths[0])(v)]
        for width in self.widths[1:]:
            inputs.append(linen.Dense(width)(jax.nn.sigmoid(inputs[-1]) - 0.5))
        return tuple(inputs)


class Recognition(struct.PyTreeNode):
    """A Flax module and its variables, which map v to the input of each hidden layer."""

    module: linen.Module = static()
    variables: PyTree

    def __call__(self, v: Layer) -> Layers:
        return tuple(self.module.apply(self.variables, v))


def with_recognition(
    key: PRNGKeyArray, params: Params, module: linen.Module | None = None
) -> Params:
    """Give the model a recognition network. Mean field starts from it, and training trains it."""
    module = module or Upward(tuple(unit.width for unit in params.units[1:]))
    return params.replace(recognition=Recognition(module, module.init(key, params.resting[0])))


def recognition_loss(params: Params, data: Cases) -> Float[Array, ""] | float:
    """The cross-entropy from the converged means to the network's guess; zero without a network."""
    if params.recognition is None:
        return 0.0
    guesses = params.recognition(jax.lax.stop_gradient(params.units[0].signal(data.layers[0])))
    layers = zip(params.units[1:], guesses, data.layers[1:], strict=True)
    return data.mean(sum(unit.log_normalizer(x) - dot(x, unit.signal(mean)) for unit, x, mean in layers))
