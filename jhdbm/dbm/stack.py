"""A DBM as a stack of RBMs, for greedy pretraining.

A middle layer of the DBM hears both of its neighbours, but in an RBM only one. So in the RBMs
each middle layer hears its one neighbour twice as loudly, and in the joined DBM its input is the
average of the two that it had in the stack.
"""

from collections.abc import Sequence
from typing import Any

from jaxtyping import Array, Float, PRNGKeyArray

from jhdbm.dbm.inference import mean_field
from jhdbm.dbm.params import Params
from jhdbm.dbm.units import Layer, PerRow, Unit


class Doubled(Unit):
    """A layer whose neighbour receives twice its signal."""

    inner: Unit  # type: ignore[misc]  # `size` has no default: it is only marked static.

    @property
    def width(self) -> int:
        return self.inner.width

    @property
    def peak(self) -> float:
        return self.inner.peak

    def signal(self, state: Layer) -> Layer:
        return 2 * self.inner.signal(state)

    def self_energy(self, state: Layer) -> PerRow:
        return 2 * self.inner.self_energy(state)

    def sample(self, key: PRNGKeyArray, x: Layer) -> Layer:
        return self.inner.sample(key, x)

    def mean(self, x: Layer) -> Layer:
        return self.inner.mean(x)

    def input_for(self, mean: Layer) -> Layer:
        return self.inner.input_for(mean)

    def updated(self, proposed: Any) -> "Doubled":
        return self.replace(inner=self.inner.updated(proposed.inner))


def split(params: Params) -> tuple[Params, ...]:
    """One RBM for each coupling, with its weights. At rest, every layer keeps its input."""
    rbms = []
    for link in range(params.depth):
        pair = slice(link, link + 2)
        below, above = params.units[pair]
        units = (
            Doubled(below.size, below) if link + 1 < params.depth else below,
            Doubled(above.size, above) if link > 0 else above,
        )
        rbm = Params(
            units,
            params.weights[link : link + 1],
            params.biases[pair],
            params.couplings[link : link + 1],
            params.resting[pair],
        )
        biases = tuple(
            params.total_input(params.resting, link + side) - rbm.coupled_input(rbm.resting, side)
            for side in (0, 1)
        )
        rbms.append(rbm.replace(biases=biases))
    return tuple(rbms)


def join(params: Params, rbms: Sequence[Params]) -> Params:
    """`params` with the weights of the stack, and each middle layer's two biases averaged."""
    middle = [(rbms[i].biases[1] + rbms[i + 1].biases[0]) / 2 for i in range(len(rbms) - 1)]
    visible = rbms[0].units[0]
    return params.replace(
        units=(visible.inner if isinstance(visible, Doubled) else visible, *params.units[1:]),
        weights=tuple(rbm.weights[0] for rbm in rbms),
        biases=(rbms[0].biases[0], *middle, rbms[-1].biases[1]),
        offsets=(rbms[0].resting[0], *(rbm.resting[1] for rbm in rbms)),
    )


def lift(rbms: Sequence[Params], v: Layer) -> Float[Array, "*batch top"]:
    """The means at the top of these RBMs: the data that the next one learns from."""
    for rbm in rbms:
        (v,) = mean_field(rbm, v).means
    return v
