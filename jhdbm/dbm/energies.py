"""The energy of a joint state, and of a state with alternate layers summed out."""

from collections.abc import Sequence

import jax
from jaxtyping import ArrayLike

from jhdbm._numerics.precision import full_precision
from jhdbm.dbm.boundary import evaluator
from jhdbm.dbm.params import Params
from jhdbm.dbm.units import Layer, PerRow, dot


def own_energy(params: Params, state: Layer, index: int) -> PerRow:
    """The terms of the energy that involve one layer alone."""
    unit = params.units[index]
    return unit.self_energy(state) - dot(params.biases[index], unit.signal(state))


def joint_energy(params: Params, layers: Sequence[Layer]) -> PerRow:
    """`energy` without conversions, at the ambient precision."""
    total = own_energy(params, layers[0], 0)
    for index in range(1, len(layers)):
        from_below = params.coupled_input(layers, index, [index - 1])
        total += own_energy(params, layers[index], index)
        total -= dot(from_below, params.units[index].signal(layers[index]))
    return total


@evaluator
@jax.jit
@full_precision
def energy(params: Params, layers: Sequence[ArrayLike]) -> PerRow:
    r"""The energy of one state of every layer, visible first.

    .. math:: E(s) = -\sum_l s_{l-1}^\top W_l s_l - \sum_l b_l^\top s_l

    A Gaussian layer adds :math:`s^2 / 2`. A multinomial's counts get no coefficient.

    >>> from jhdbm import Bernoulli, dbm
    >>> params = dbm.from_arrays([Bernoulli(1), Bernoulli(1)], [[[2.0]]], [[0.5], [0.0]])
    >>> float(dbm.energy(params, [[1], [1]]))
    -2.5
    """
    return joint_energy(params, params.as_layers(layers))


def marginal_energy(params: Params, layers: Sequence[Layer], kept: int) -> PerRow:
    """Minus the log of exp(-E) summed over the layers whose index differs in parity from `kept`."""
    terms = [
        own_energy(params, layers[index], index)
        if index % 2 == kept % 2
        else -unit.log_normalizer(params.total_input(layers, index))
        for index, unit in enumerate(params.units)
    ]
    return sum(terms[1:], terms[0])
