"""A Boltzmann machine's parameters, and the input that they give each layer."""

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from jhdbm import limits
from jhdbm.dbm.couplings import Coupling, Dense
from jhdbm.dbm.units import Layer, Multinomial, Unit, static

Layers = tuple[Float[Array, "... _"], ...]

#: The share of Glorot's scale that weights start at: small enough for chains to mix at once.
_FIRST_GAIN = 0.3


class Context(NamedTuple):
    """Weights from a context to each layer. They meet ``(context - mean) / scale``."""

    weights: tuple[Float[Array, "context _"], ...]
    mean: Float[Array, " context"]
    scale: Float[Array, " context"]


class Params(struct.PyTreeNode):
    """A DBM in uncentred form. Layer 0 is visible, and ``weights[l]`` joins layers l and l + 1.

    Offsets, `recognition` and `downward` do not enter the energy. Offsets are each layer's mean
    under the data: training centres on them, and mean field starts from them, as corrected by
    `recognition`. `downward` is a learned pass for `descend`. For `context`, see `condition`.
    """

    units: tuple[Unit, ...]
    weights: tuple[Array, ...]
    biases: Layers
    couplings: tuple[Coupling, ...] = static()
    offsets: Layers | None = None
    recognition: Callable[[Layer], Layers] | None = None
    downward: Callable[["Params", Layer], Layer] | None = None
    context: Context | None = None

    @property
    def depth(self) -> int:
        """The number of hidden layers."""
        return len(self.weights)

    @property
    def needs_float64(self) -> bool:
        """Whether float32 cannot resolve the visible layer's values."""
        return getattr(self.units[0], "needs_float64", False)

    @property
    def layout(self) -> str:
        """The layers in words, such as ``"Bernoulli(784) - Bernoulli(500)"``."""
        return " - ".join(f"{type(unit).__name__}({unit.size})" for unit in self.units)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(f"dbm.Params({self.layout})")

    @property
    def resting(self) -> Layers:
        """Each layer's typical mean: its offset, or without offsets what its bias alone gives."""
        return self.offsets or tuple(
            unit.mean(bias) for unit, bias in zip(self.units, self.biases, strict=True)
        )

    @property
    def by_row(self) -> bool:
        """Whether each row has biases of its own, as after `condition` on a batch."""
        return self.biases[0].ndim > 1

    def as_layer(self, index: int, values: ArrayLike) -> Layer:
        """`values` as states of one layer, in the precision of the parameters."""
        if self.needs_float64 and not jax.config.read("jax_enable_x64"):
            raise ValueError(
                "This model's data has an origin or a unit that float32 cannot resolve. Make this "
                "call inside `with jax.enable_x64():`, or standardise the data and train again."
            )
        state = jnp.asarray(values, self.biases[index].dtype)
        if state.shape[-1:] != (width := self.units[index].width,):
            raise ValueError(
                f"Expected layer {index} to have shape [..., {width}], got {state.shape}. "
                "Flatten each row, and list the visible layer first."
            )
        return state

    def as_layers(self, layers: Sequence[ArrayLike]) -> Layers:
        """One state for each layer, broadcast to common leading axes."""
        if len(layers) != len(self.units):
            raise ValueError(
                f"Expected {len(self.units)} layers, the visible one first, got {len(layers)}."
            )
        states = [self.as_layer(index, values) for index, values in enumerate(layers)]
        batch = jnp.broadcast_shapes(*(each.shape[:-1] for each in (*states, self.biases[0])))
        return tuple(jnp.broadcast_to(state, (*batch, state.shape[-1])) for state in states)

    def coupled_input(
        self, layers: Sequence[Layer], target: int, sources: Collection[int] | None = None
    ) -> Layer:
        """What layer `target` receives through the weights, from those neighbours in `sources`."""
        total = jnp.zeros_like(self.biases[target])
        for source in (target - 1, target + 1):
            if source in (range(len(self.units)) if sources is None else sources):
                signal = self.units[source].signal(layers[source])
                link = min(source, target)
                coupling, weight = self.couplings[link], self.weights[link]
                if source < target:
                    total += coupling.up(weight, signal)
                else:
                    total += coupling.down(weight, signal, self.units[target].width)
        return total

    def total_input(self, layers: Sequence[Layer], target: int) -> Layer:
        """The bias of layer `target` plus what both of its neighbours send."""
        return self.biases[target] + self.coupled_input(layers, target)

    def inputs_given(
        self, layers: Sequence[Layer], free: Collection[int]
    ) -> Callable[[Sequence[Layer], int], Layer]:
        """`total_input` for loops in which only the `free` layers move: the rest send once."""
        held = [index for index in range(len(self.units)) if index not in free]
        fixed = {i: self.biases[i] + self.coupled_input(layers, i, held) for i in free}

        def total_input(layers: Sequence[Layer], target: int) -> Layer:
            total = fixed[target] + self.coupled_input(layers, target, free)
            return jnp.broadcast_to(total, layers[target].shape)

        return total_input


def known_entries(params: Params, known: Bool[ArrayLike, "*batch sites"]) -> Array:
    """A mask over the visible sites, as one over the entries of their state."""
    unit, known = params.units[0], jnp.asarray(known, bool)
    if isinstance(unit, Multinomial):
        raise ValueError(
            "The counts of a Multinomial layer are tied by their sum, so they cannot be masked "
            "one by one. Use Categorical units for data with missing sites."
        )
    if known.shape[-1:] != (unit.size,):
        raise ValueError(f"Expected known to have shape [..., {unit.size}], got {known.shape}.")
    return jnp.repeat(known, unit.width // unit.size, -1)


def layout(
    units: Sequence[Unit], couplings: Sequence[Coupling] | None
) -> tuple[tuple[Coupling, ...], list[tuple[int, ...]]]:
    """The couplings, dense unless given, and the shapes of their weights."""
    if len(units) < 2 or not all(isinstance(unit, Unit) for unit in units):
        raise ValueError(
            f"Expected two or more layers, such as [Bernoulli(784), Bernoulli(500)], got {units}."
        )
    pairs = list(itertools.pairwise(unit.width for unit in units))
    couplings = (Dense(),) * len(pairs) if couplings is None else tuple(couplings)
    if len(couplings) != len(pairs):
        raise ValueError(f"Expected {len(pairs)} couplings, got {len(couplings)}.")
    shapes = [coupling.shape(*pair) for coupling, pair in zip(couplings, pairs, strict=True)]
    for shape in shapes:
        limits.require(limits.ENTRIES, inputs=math.prod(shape[:-1]), outputs=shape[-1])
    return couplings, shapes


def from_arrays(
    units: Sequence[Unit],
    weights: Sequence[Any],
    biases: Sequence[Any],
    couplings: Sequence[Coupling] | None = None,
) -> Params:
    """A DBM with these uncentred parameters. A dense ``weights[l]`` is ``[below, above]``."""
    couplings, shapes = layout(units, couplings)
    if getattr(units[0], "needs_float64", False) and not jax.config.read("jax_enable_x64"):
        with jax.enable_x64():
            return from_arrays(units, weights, biases, couplings)
    weights, biases = ([jnp.asarray(a, float) for a in arrays] for arrays in (weights, biases))
    for name, arrays, expected in (
        ("weights", weights, shapes),
        ("biases", biases, [(unit.width,) for unit in units]),
    ):
        if (found := [array.shape for array in arrays]) != expected:
            raise ValueError(
                f"Expected {name} of shapes {expected}, from the visible layer up, got {found}."
            )
    units = jax.tree.map(
        lambda leaf: jnp.asarray(leaf, float),
        tuple(units),
        is_leaf=lambda node: isinstance(node, list),
    )
    offsets = tuple(unit.offset for unit in units if unit.offset is not None)
    return Params(
        tuple(unit.replace(offset=None) for unit in units),
        tuple(weights),
        tuple(biases),
        couplings,
        offsets if len(offsets) == len(units) else None,
    )


def to_arrays(params: Params) -> tuple[tuple[Unit, ...], tuple[Array, ...], tuple[Array, ...]]:
    """The units, weights and biases that `from_arrays` takes.

    Each unit carries its layer's offset, from which mean field starts, so that the copy gives the
    same figures.
    """
    if params.context is not None:
        raise ValueError("Expected a model with no context. Call dbm.condition, or use jhdbm.save.")
    pairs = zip(params.units, params.offsets or [None] * len(params.units), strict=True)
    return (
        tuple(unit.replace(offset=offset) for unit, offset in pairs),
        params.weights,
        params.biases,
    )


def check_rows(unit: Unit, shape: tuple[int, ...]) -> None:
    """Require data of this shape to be rows of the layer's states."""
    if shape[1:] != (unit.width,):
        raise ValueError(
            f"Expected data of shape [rows, {unit.width}] for the visible layer, got {shape}. "
            "Flatten each row and give the layer that size; Categorical layers have one_hot."
        )


def init(
    key: PRNGKeyArray,
    units: Sequence[Unit],
    data: Float[ArrayLike, "rows visible"] | None = None,
    *,
    couplings: Sequence[Coupling] | None = None,
    activities: Sequence[float] | None = None,
) -> Params:
    """Small random weights, and biases that give the visible layer the mean of `data`.

    `activities` sets the starting mean of each hidden layer's units, such as 0.1 for sparse bits.
    """
    couplings, shapes = layout(units, couplings)
    offsets = [unit.mean(jnp.zeros(unit.width)) for unit in units]
    if activities is not None:
        pairs = zip(units[1:], activities, strict=True)
        offsets[1:] = [
            unit.mean(unit.input_for(jnp.full(unit.width, mean))) for unit, mean in pairs
        ]
    if data is not None:
        data = jnp.asarray(data, float)
        check_rows(units[0], data.shape)
        units, offsets[0] = [units[0].fitted(data), *units[1:]], data.mean(0)
    weights = [
        jax.random.normal(key, shape) * _FIRST_GAIN / math.sqrt(math.prod(shape[:-1]) + shape[-1])
        for key, shape in zip(jax.random.split(key, len(shapes)), shapes, strict=True)
    ]
    biases = [unit.input_for(offset) for unit, offset in zip(units, offsets, strict=True)]
    return uncentre(from_arrays(units, weights, biases, couplings).replace(offsets=tuple(offsets)))


def uncentre(centred: Params) -> Params:
    """The uncentred form of a model whose weights see each layer minus its offset."""
    return centred.replace(
        biases=tuple(
            bias - centred.coupled_input(centred.resting, index)
            for index, bias in enumerate(centred.biases)
        )
    )
