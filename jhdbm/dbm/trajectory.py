"""Trajectory tempering, the default negative phase (after Bereux, Decelle and others)."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jhdbm import checks
from jhdbm.dbm import population
from jhdbm.dbm.energies import marginal_energy
from jhdbm.dbm.jumps import jump
from jhdbm.dbm.negative import Persistent
from jhdbm.dbm.params import Layers, Params
from jhdbm.dbm.population import Population

#: The reservoir moves up to the model when fewer swaps than this are accepted.
_ACCEPTANCE = 0.3
#: It also does so after this many steps, which keeps its own samples moving.
_OLDEST = 25
#: The least share of the learning rate.
_SLOWEST = 0.02


class Anchor(NamedTuple):
    """The reservoir, and how well the model is keeping in touch with it.

    Attributes:
        reservoir: samples of an earlier model on the training trajectory.
        acceptance: the recent share of swaps that were accepted.
        age: the steps since the reservoir moved.
        pace: the share of the learning rate that is in force.
    """

    reservoir: Population
    acceptance: Float[Array, ""]
    age: Int[Array, ""]
    pace: Float[Array, ""]


@dataclass(frozen=True)
class Trajectory(Persistent):
    """Persistent chains that swap with a reservoir of samples from a recent model.

    Gibbs sampling cannot cross between well-separated modes, so plain chains give them the wrong
    shares. The reservoir starts as exact samples of a model with no weights, and is annealed along
    the path that training takes. Its samples and the chains also `jump` to the batch's cases, so
    that no new mode goes unseen.

    Attributes:
        steps: Gibbs sweeps at each update, after the swaps.
        samples: the size of the reservoir.
        gap: the learning rate is lowered while the reservoir has to move more often than this.
        largest: a model with more weights than this has the jumps alone. Its every step would leave
            the reservoir behind, and on MNIST keeping up costs far more than it gains.
    """

    steps: int = 1
    samples: int = 256
    gap: int = 3
    largest: int = 2**16

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.at_least(2, samples=self.samples, gap=self.gap)

    def suits(self, params: Params) -> bool:
        """Whether the model is small enough to have a reservoir."""
        return sum(weight.size for weight in params.weights) <= self.largest

    def anchor(self, key: PRNGKeyArray, params: Params) -> Anchor | None:
        """The first anchor, if any. Its reservoir moves up to `params` at the first step."""
        if not self.suits(params):
            return None
        reservoir = population.founded(key, params, self.samples)
        zero = jnp.zeros_like(reservoir.log_z)
        return Anchor(reservoir, zero, jnp.asarray(self.gap, jnp.int32), zero + 1)

    def exchange(
        self,
        key: PRNGKeyArray,
        params: Params,
        chains: Layers,
        anchor: Anchor | None,
        cases: Layers,
    ) -> tuple[Layers, Anchor | None]:
        """Move the reservoir if that is due. Offer each chain one of its samples, and a `jump`."""
        if anchor is None:
            return jump(key, params, chains, marginal_energy(params, chains, 1), cases)[0], None
        move_key, pick_key, slack_key, jump_key = jax.random.split(key, 4)
        due = (anchor.acceptance < _ACCEPTANCE) | (anchor.age >= max(_OLDEST, 2 * self.gap))
        reservoir = population.advance(move_key, anchor.reservoir, params, cases, active=due)

        rows = jax.random.randint(pick_key, (len(chains[0]),), 0, self.samples)
        offered = tuple(layer[rows] for layer in reservoir.layers)
        ours, theirs = (marginal_energy(params, each, 1) for each in (chains, offered))
        earlier = marginal_energy(reservoir.params, chains, 1)
        log_ratio = ours - earlier - theirs + reservoir.energies[rows]
        swap = log_ratio > -jax.random.exponential(slack_key, log_ratio.shape)
        chains = jax.tree.map(lambda new, old: jnp.where(swap[:, None], new, old), offered, chains)
        chains, _ = jump(jump_key, params, chains, jnp.where(swap, theirs, ours), cases)

        accepted = jnp.exp(jnp.minimum(log_ratio, 0)).mean()
        change = jnp.where(due, jnp.clip(jnp.sqrt(anchor.age / self.gap), 0.5, 1.25), 1)
        return chains, Anchor(
            reservoir,
            jnp.where(due, accepted, (anchor.acceptance + accepted) / 2),
            jnp.where(due, 1, anchor.age + 1),
            jnp.clip(anchor.pace * change, _SLOWEST, 1).astype(anchor.pace.dtype),
        )
