r"""The kinds of layer. Each is an exponential family whose natural parameter is its input.

Given the total input :math:`x` from its bias and neighbours, a layer's state :math:`s` follows

.. math:: P(s \mid x) = \exp(x \cdot \mathrm{signal}(s) - \mathrm{self\_energy}(s) - A(x)).
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.scipy.special import gammaln, logit
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jhdbm import checks, limits
from jhdbm._numerics import random

Layer = Float[Array, "*batch size"]
_Broadcast = Float[Array, "*#batch size"]
PerRow = Float[Array, "*batch"]

#: How far means are kept from the edge of their range when they are turned into biases.
_MARGIN = 1e-3
#: How far rounding, or a finite difference, may take a value past the edge of its range.
_SLACK = 1e-3
#: The most entries in a multinomial's list of states, which is built in Python.
_LARGEST_TABLE = 2**25


def dot(a: _Broadcast, b: _Broadcast) -> PerRow:
    """Row-wise inner product."""
    return jnp.sum(a * b, -1)


def static(**options: Any) -> Any:
    """A field that is structure, not a leaf."""
    return struct.field(pytree_node=False, **options)


class Unit(struct.PyTreeNode):
    """A layer of units. A new kind defines `log_normalizer` and `sample`; the rest has defaults."""

    size: int = static()
    # JAX compares dataclass pytrees by their static fields alone. Without the class among them,
    # `jit` can serve code compiled for Bernoulli(3) to Spin(3).
    kind: type | None = struct.field(pytree_node=False, default=None, kw_only=True, repr=False)
    # The layer's entry of `Params.offsets`, on its way from `to_arrays` to `from_arrays`.
    offset: Array | None = struct.field(default=None, kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", type(self))
        checks.at_least(1, size=self.size)
        limits.require(limits.ENTRIES, size=self.size)

    def log_normalizer(self, x: Layer) -> PerRow:
        """:math:`A(x)`, summed over the layer."""
        raise NotImplementedError

    def sample(self, key: PRNGKeyArray, x: Layer) -> Layer:
        """A state drawn given the input."""
        raise NotImplementedError

    def mean(self, x: Layer) -> Layer:
        """The expected state given the input."""
        return jax.grad(lambda x: self.log_normalizer(x).sum())(x)

    def log_prob(self, state: _Broadcast, x: _Broadcast) -> PerRow:
        r""":math:`\log P(s \mid x)`. For a multinomial it is that of one order of the draws."""
        return dot(x, self.signal(state)) - self.self_energy(state) - self.log_normalizer(x)

    def input_for(self, mean: Layer) -> Layer:
        """An input that gives about this mean, to start biases from."""
        return jnp.zeros_like(mean)

    def sample_tempered(self, key: PRNGKeyArray, x: Layer, beta: Array) -> Layer:
        """`sample` with the energy multiplied by `beta`. Override it along with `self_energy`."""
        return self.sample(key, beta * x)

    def signal(self, state: Layer) -> Layer:
        """What the weights and the bias see of a state. It must be affine."""
        return state

    def self_energy(self, state: Layer) -> PerRow:
        """The part of the energy that involves no weight or bias."""
        return jnp.zeros(state.shape[:-1], state.dtype)

    @property
    def width(self) -> int:
        """The length of a state vector: `size` sites of equally many entries each."""
        return self.size

    @property
    def peak(self) -> float:
        """The scale of one entry of a state."""
        return 1.0

    @property
    def state_count(self) -> int | float:
        """How many distinct states `state` lists."""
        return math.inf

    def state(self, index: Int[Array, " n"]) -> tuple[Float[Array, "n size"], Float[Array, " n"]]:
        """The states with these numbers, and the log of each one's multiplicity in Z."""
        raise NotImplementedError

    def site_states(self) -> Float[Array, "states entries"]:
        """The states of one site, where sites are discrete and independent given the input."""
        raise ValueError(
            f"{type(self).__name__} units have no separate discrete sites. Evaluate the model "
            "with dbm.log_prob_bound and dbm.ais, or with dbm.reconstruction_error."
        )

    def check(self, values: np.ndarray) -> None:
        """Raise `ValueError` unless the rows can be this layer's states, or means of them."""

    def check_means(self, values: np.ndarray) -> None:
        """`check` for evaluators, if they take more than training does."""
        self.check(values)

    def fitted(self, data: Float[Array, "rows size"]) -> Self:
        """This layer with its own parameters started from data."""
        return self

    def updated(self, proposed: Self) -> Self:
        """This layer after an optimiser proposes new values for its leaves."""
        return self

    def _require(self, valid: Any, values: np.ndarray, expected: str, remedy: str) -> None:
        if not valid:
            raise ValueError(
                f"{type(self).__name__} units expect {expected}, got values from "
                f"{float(values.min()):g} to {float(values.max()):g}. {remedy}"
            )


class _Sites(Unit):
    """Independent sites, each in one of a few states."""

    @property
    def state_count(self) -> int:
        return len(self.site_states()) ** self.size

    def state(self, index: Array) -> tuple[Array, Array]:
        table = self.site_states()
        digits = jnp.stack(jnp.unravel_index(index, (len(table),) * self.size), -1)
        return table[digits].reshape(len(index), self.width), jnp.zeros(len(index))


@jax.custom_jvp
def _softplus(x: Array) -> Array:
    """Without the care that `jax.nn.softplus` takes over NaNs, which triples its time in a sum."""
    return jnp.maximum(x, 0) + jnp.log1p(jnp.exp(-jnp.abs(x)))


_softplus.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(x))


class Bernoulli(_Sites):
    """Units that are 0 or 1, with P(1) = sigmoid(x)."""

    def log_normalizer(self, x: Layer) -> PerRow:
        return _softplus(x).sum(-1)

    def sample(self, key: PRNGKeyArray, x: Layer) -> Layer:
        return jax.random.bernoulli(key, self.mean(x)).astype(x.dtype)

    def mean(self, x: Layer) -> Layer:
        return jax.nn.sigmoid(x)

    def input_for(self, mean: Layer) -> Layer:
        return logit(jnp.clip(mean, _MARGIN, 1 - _MARGIN))

    def site_states(self) -> Array:
        return jnp.array([[0.0], [1.0]])

    def check(self, values: np.ndarray) -> None:
        valid = values.min() >= -_SLACK and values.max() <= 1 + _SLACK
        remedy = "Rescale them (divide 8-bit pixels by 255), or use Gaussian or Spin units."
        self._require(valid, values, "values from 0 to 1", remedy)


class Binomial(Bernoulli):
    """Each unit is `trials` Bernoulli ones that share weights. Its state is the share that are on.

    The mean is a sigmoid whatever `trials` is, but the neighbours hear all of them. So a layer with
    many trials outweighs a neighbour with few, and its samples are less noisy (Teh and Hinton,
    2001). Z sums over the separate trials.
    """

    trials: int = static()

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.at_least(1, trials=self.trials)
        limits.require(limits.TRIALS, trials=self.trials)

    def log_normalizer(self, x: Layer) -> PerRow:
        return self.trials * super().log_normalizer(x)

    def sample(self, key: PRNGKeyArray, x: Layer) -> Layer:
        return jax.random.binomial(key, self.trials, self.mean(x), dtype=x.dtype) / self.trials

    def signal(self, state: Layer) -> Layer:
        return self.trials * state

    @property
    def peak(self) -> float:
        return self.trials

    @property
    def state_count(self) -> int:
        return (self.trials + 1) ** self.size

    def state(self, index: Array) -> tuple[Array, Array]:
        on = jnp.stack(jnp.unravel_index(index, (self.trials + 1,) * self.size), -1).astype(float)
        ways = math.lgamma(self.trials + 1) - gammaln(on + 1) - gammaln(self.trials - on + 1)
        return on / self.trials, ways.sum(-1)

    def site_states(self) -> Array:
        return Unit.site_states(self)


@dataclass(frozen=True)
class Levels:
    """Makes a `Binomial` visible layer from its width, for pixels from 0 to 1."""

    trials: int

    def __call__(self, size: int) -> Binomial:
        return Binomial(size, self.trials)


class Spin(_Sites):
    """Units that are -1 or +1, with P(+1) = sigmoid(2x)."""

    def log_normalizer(self, x: Layer) -> PerRow:
        return (_softplus(2 * x) - x).sum(-1)

    def sample(self, key: PRNGKeyArray, x: Layer) -> Layer:
        return 2 * jax.random.bernoulli(key, jax.nn.sigmoid(2 * x)).astype(x.dtype) - 1

    def mean(self, x: Layer) -> Layer:
        return jnp.tanh(x)

    def input_for(self, mean: Layer) -> Layer:
        return jnp.arctanh(jnp.clip(mean, _MARGIN - 1, 1 - _MARGIN))

    def site_states(self) -> Array:
        return jnp.array([[-1.0], [1.0]])

    def check(self, values: np.ndarray) -> None:
        valid = bool(np.all(np.abs(values) == 1))
        self._require(valid, values, "only -1 and +1", "Convert bits with 2 * x - 1.")

    def check_means(self, values: np.ndarray) -> None:
        valid = np.abs(values).max() <= 1 + _SLACK
        self._require(valid, values, "values from -1 to 1", "Rescale them.")


def _softmax_input(probabilities: Array) -> Array:
    logs = jnp.log(probabilities + _MARGIN / probabilities.shape[-1])
    return logs - logs.mean(-1, keepdims=True)


class Categorical(_Sites):
    """Potts units: each of `size` sites takes one of `states` values.

    A state is the sites' one-hot vectors laid end to end; `one_hot` makes one from integers.
    """

    states: int = static()

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.at_least(1, states=self.states)

    @property
    def width(self) -> int:
        return self.size * self.states

    def one_hot(self, values: Int[Array, "*batch sites"]) -> Layer:
        """The state whose sites take these values."""
        if not checks.traced(values):
            values = codes = checks.numbers(values, "values")  # type: ignore[assignment]
            valid = np.isin(codes, range(self.states)).all() and codes.shape[-1] == self.size
            expected = f"rows of {self.size} whole numbers from 0 to {self.states - 1}"
            self._require(valid, codes, expected, f"They came in the shape {codes.shape}. Recode.")
        return self._flat(jax.nn.one_hot(jnp.asarray(values, int), self.states))

    def log_normalizer(self, x: Layer) -> PerRow:
        return jax.nn.logsumexp(self._by_site(x), -1).sum(-1)

    def sample(self, key: PRNGKeyArray, x: Layer) -> Layer:
        values = random.categorical(key, jax.nn.softmax(self._by_site(x)), 1)
        return self.one_hot(values[..., 0]).astype(x.dtype)

    def mean(self, x: Layer) -> Layer:
        return self._flat(jax.nn.softmax(self._by_site(x)))

    def input_for(self, mean: Layer) -> Layer:
        return self._flat(_softmax_input(self._by_site(mean)))

    def site_states(self) -> Array:
        return jnp.eye(self.states)

    def check(self, values: np.ndarray) -> None:
        valid = values.min() >= 0 and np.allclose(self._by_site(values).sum(-1), 1, atol=1e-3)
        self._require(valid, values, "one-hot sites", "Encode integers with the layer's one_hot.")

    def _by_site(self, x: Any) -> Any:
        return x.reshape(*x.shape[:-1], self.size, self.states)

    def _flat(self, x: Array) -> Array:
        return x.reshape(*x.shape[:-2], self.width)


class Multinomial(Unit):
    """`draws` softmax units over `size` words that share weights. A state is their counts."""

    draws: int = static()

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.at_least(0, draws=self.draws)
        limits.require(limits.DRAWS, draws=self.draws)

    def log_normalizer(self, x: Layer) -> PerRow:
        return self.draws * jax.nn.logsumexp(x, -1)

    def sample(self, key: PRNGKeyArray, x: Layer) -> Layer:
        words = random.categorical(key, jax.nn.softmax(x), self.draws)
        return random.histogram(words, self.size).astype(x.dtype)

    def mean(self, x: Layer) -> Layer:
        return self.draws * jax.nn.softmax(x)

    def input_for(self, mean: Layer) -> Layer:
        return _softmax_input(mean / self.peak)

    @property
    def peak(self) -> float:
        return max(self.draws, 1)

    @property
    def state_count(self) -> int:
        return math.comb(self.draws + self.size - 1, self.draws)

    def state(self, index: Array) -> tuple[Array, Array]:
        if self.state_count * self.size > _LARGEST_TABLE:
            raise ValueError(f"{self} has too many states to list. Estimate log Z by AIS: dbm.ais.")
        # Stars and bars: a count vector is a choice of size - 1 dividers among the draws.
        slots = self.draws + self.size - 1
        bars = np.array(list(itertools.combinations(range(slots), self.size - 1)), np.int32)
        counts = jnp.asarray(np.diff(bars, prepend=-1, append=slots) - 1, float)[index]
        return counts, math.lgamma(self.draws + 1) - gammaln(counts + 1).sum(-1)

    def check(self, values: np.ndarray) -> None:
        valid = values.min() >= 0 and np.allclose(values.sum(-1), self.draws, rtol=1e-4)
        remedy = "Set draws to the rows' total, or rescale each row to it."
        self._require(valid, values, f"rows of counts that sum to {self.draws}", remedy)


class Gaussian(Unit):
    """Real units, ``(v - loc) / scale ~ N(x, 1)``.

    Left unset, `loc` is 0 and `scale` is 1 until training starts them from the data's mean and
    deviation; the scale is then learned, through `log_gain`. Values that you set stay fixed.
    """

    scale: Float[Array, "#size"] | float | None = None
    loc: Float[Array, "#size"] | float | None = None
    log_gain: Float[Array, " size"] | None = None
    #: The least fraction of its starting value that a learned scale may fall to.
    floor: float = static(default=0.1)
    #: Whether float32 cannot resolve the data, as with seconds since 1970. `dbm.fit` sets it.
    needs_float64: bool = static(default=False)

    @property
    def deviation(self) -> Float[Array, " size"]:
        """Each unit's standard deviation given its input."""
        scale = jnp.broadcast_to(1.0 if self.scale is None else self.scale, (self.size,))
        return scale if self.log_gain is None else scale * jnp.exp(self.log_gain)

    @property
    def _centre(self) -> Array | float:
        return 0.0 if self.loc is None else self.loc

    def log_normalizer(self, x: Layer) -> PerRow:
        return (x**2 / 2 + jnp.log(math.sqrt(2 * math.pi) * self.deviation)).sum(-1)

    def sample(self, key: PRNGKeyArray, x: Layer) -> Layer:
        return self.mean(x + jax.random.normal(key, x.shape, x.dtype))

    def sample_tempered(self, key: PRNGKeyArray, x: Layer, beta: Array) -> Layer:
        return self.mean(x + jax.random.normal(key, x.shape, x.dtype) / jnp.sqrt(beta))

    def mean(self, x: Layer) -> Layer:
        return self._centre + self.deviation * x

    def input_for(self, mean: Layer) -> Layer:
        return self.signal(mean)

    def signal(self, state: Layer) -> Layer:
        return (state - self._centre) / self.deviation

    def self_energy(self, state: Layer) -> PerRow:
        return (self.signal(state) ** 2).sum(-1) / 2

    def check(self, values: np.ndarray) -> None:
        if self.scale is not None and not np.all(np.asarray(self.scale) > 0):
            raise ValueError(
                f"Expected a scale above 0, got {self.scale}. Leave it out to learn it."
            )

    def fitted(self, data: Array) -> Self:
        unit = self.replace(loc=data.mean(0)) if self.loc is None else self
        if self.scale is not None:
            return unit
        constant = jnp.ptp(data, axis=0) == 0
        scale = jnp.where(constant, jnp.maximum(jnp.abs(data[0]), 1), data.std(0))
        return unit.replace(scale=scale, log_gain=jnp.zeros_like(scale))

    def updated(self, proposed: Self) -> Self:
        if proposed.log_gain is None:
            return self
        return self.replace(log_gain=jnp.maximum(proposed.log_gain, math.log(self.floor)))


def standard_normal(size: int) -> Gaussian:
    """Gaussian units whose centre stays 0 and whose scale stays 1, for standardised data."""
    return Gaussian(size, scale=1.0, loc=0.0)


@dataclass(frozen=True)
class Normal:
    """Makes a `Gaussian` visible layer from its width, with the centre 0 and a fixed `scale`."""

    scale: float

    def __call__(self, size: int) -> Gaussian:
        return Gaussian(size, scale=self.scale, loc=0.0)
