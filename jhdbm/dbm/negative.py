"""Negative phases: interchangeable estimates of the model's own statistics.

Each is called as ``negative(key, params, chains, data) -> (chains, cases)``, where `chains` is
the persistent state and `data` and `cases` are weighted states of every layer.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jhdbm import checks, limits
from jhdbm.dbm.clamping import Clamped
from jhdbm.dbm.energies import joint_energy
from jhdbm.dbm.params import Layers, Params
from jhdbm.dbm.sampling import gibbs, layer_indices


class Cases(NamedTuple):
    """States of every layer, and a weight for each row. The weights sum to one."""

    layers: Layers
    weights: Float[Array, " rows"]

    def mean(self, values: Float[Array, "rows ..."]) -> Array:
        """The weighted average of per-row values."""
        return jnp.tensordot(self.weights, values, 1)


Negative = Callable[[PRNGKeyArray, Params, Layers, Cases], tuple[Layers, Cases]]


def equilibrium_cases(
    params: Params, layers: Layers, weights: Array | None = None, clamp: Sequence[int] = ()
) -> Cases:
    """Sampled states with the odd layers replaced by their means given the even ones.

    The statistics keep their expectation and lose variance. Rows weigh equally by default.
    """
    held = layer_indices(params, clamp)
    smoothed = tuple(
        unit.mean(params.total_input(layers, index))
        if index % 2 and index not in held
        else layers[index]
        for index, unit in enumerate(params.units)
    )
    rows = len(layers[0])
    return Cases(
        smoothed, jnp.full(rows, 1 / rows, layers[0].dtype) if weights is None else weights
    )


def _check_steps(steps: int) -> None:
    checks.at_least(1, steps=steps)
    limits.require(limits.SWEEPS, steps=steps)


@dataclass(frozen=True)
class Persistent:
    """Persistent contrastive divergence: the chains go on for `steps` sweeps at each update."""

    steps: int = 1

    def __post_init__(self) -> None:
        _check_steps(self.steps)

    def __call__(
        self, key: PRNGKeyArray, params: Params, chains: Layers, data: Cases
    ) -> tuple[Layers, Cases]:
        chains = gibbs(key, params, chains, self.steps)
        return chains, equilibrium_cases(params, chains)


@dataclass(frozen=True)
class Contrastive:
    """CD-k: a chain starts from each case and runs `steps` sweeps with `clamp` layers held."""

    steps: int = 1
    clamp: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        _check_steps(self.steps)

    def __call__(
        self, key: PRNGKeyArray, params: Params, chains: Layers, data: Cases
    ) -> tuple[Layers, Cases]:
        start_key, key = jax.random.split(key)
        even = range(0, len(params.units), 2)
        start = gibbs(start_key, params, data.layers, clamp=(*even, *self.clamp))
        layers = gibbs(key, params, start, self.steps, clamp=self.clamp)
        return chains, equilibrium_cases(params, layers, data.weights, self.clamp)


@dataclass(frozen=True)
class Tempered:
    """Parallel tempering: each chain has `replicas` at inverse temperatures from 1 to `hottest`.

    After `steps` sweeps, neighbouring temperatures offer to swap states: first the even pairs,
    then the odd. The chains are stored coldest first.
    """

    steps: int = 1
    replicas: int = 10
    hottest: float = 0.3

    def __post_init__(self) -> None:
        _check_steps(self.steps)
        checks.at_least(2, replicas=self.replicas)
        if not 0 < self.hottest <= 1:
            raise ValueError(f"Expected 0 < hottest <= 1, got {self.hottest}.")

    def __call__(
        self, key: PRNGKeyArray, params: Params, chains: Layers, data: Cases
    ) -> tuple[Layers, Cases]:
        sweep_key, *swap_keys = jax.random.split(key, 3)
        betas = jnp.geomspace(1, self.hottest, self.replicas)[:, None]
        ladder = tuple(layer.reshape(self.replicas, -1, layer.shape[-1]) for layer in chains)
        ladder = gibbs(sweep_key, params, ladder, self.steps, beta=betas)
        energies = joint_energy(params, ladder)
        rung = jnp.arange(self.replicas)
        for parity, swap_key in enumerate(swap_keys):
            partner = jnp.clip(rung + 1 - 2 * ((rung + parity) % 2), 0, self.replicas - 1)
            slack = jax.random.exponential(swap_key, energies.shape)[jnp.minimum(rung, partner)]
            swap = (betas - betas[partner]) * (energies - energies[partner]) > -slack
            energies = jnp.where(swap, energies[partner], energies)
            ladder = tuple(jnp.where(swap[..., None], layer[partner], layer) for layer in ladder)
        chains = tuple(layer.reshape(-1, layer.shape[-1]) for layer in ladder)
        return chains, equilibrium_cases(params, tuple(layer[0] for layer in ladder))


@dataclass(frozen=True)
class _FromCases:
    negative: Negative
    top: bool

    def __call__(
        self, key: PRNGKeyArray, params: Params, chains: Layers, data: Cases
    ) -> tuple[Layers, Cases]:
        (start_key, key), top = jax.random.split(key), data.layers[-1]
        if self.top:
            clamped = Clamped(top.shape[-1], params.units[-1], top)
            params = params.replace(units=(*params.units[:-1], clamped))
        replicas = getattr(self.negative, "replicas", 1)
        start = tuple(jnp.tile(layer, (replicas, 1, 1)) for layer in data.layers)
        start = gibbs(start_key, params, start, clamp=range(0, len(start), 2))
        _, cases = self.negative(key, params, tuple(map(jnp.concatenate, start)), data)
        weights = cases.weights * jnp.resize(data.weights, cases.weights.shape)
        return chains, cases._replace(weights=weights / weights.sum())


def from_cases(negative: Negative, *, top: bool = False) -> Negative:
    """The same negative phase with a chain from each case, and if `top` with its top layer held.

    A conditional model needs this, since each case has a partition function of its own.
    """
    if type(negative).__call__ in (Persistent.__call__, Contrastive.__call__):
        clamp = getattr(negative, "clamp", ()) + (-1,) * top
        return Contrastive(negative.steps, clamp)  # type: ignore[attr-defined]
    if isinstance(negative, _FromCases):
        return _FromCases(negative.negative, top or negative.top)
    return _FromCases(negative, top)
