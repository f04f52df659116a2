"""Moves that change a node's parent, given its tables and with the parents' weights summed out.

Summing the weights out is what lets an empty slot be chosen: it offers its prior predictive, not
one unlucky draw from the prior.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jhdbm.hdp.conjugate import log_evidence, log_rising


class Slots(NamedTuple):
    """For each possible parent, its number of children and the sum of their tables."""

    sizes: Int[Array, " slots"]
    tables: Int[Array, "slots topics"]

    def add(self, slot: Array, tables: Array, sign: Array | int = 1) -> "Slots":
        """With one child (or several) added, or with `sign` -1 taken away."""
        sign = jnp.asarray(sign, self.sizes.dtype)
        return Slots(
            self.sizes.at[slot].add(sign), self.tables.at[slot].add(sign[..., None] * tables)
        )

    def log_choice(self, tables: Array, base: Array, share: Array) -> Float[Array, " slots"]:
        """Unnormalised log probabilities of each slot for a child with these tables."""
        return jnp.log(self.sizes + share) + log_evidence(tables, base + self.tables)

    def log_mass(self, base: Array, share: Array) -> Float[Array, ""]:
        """These slots' factors in the joint probability of parents and tables."""
        return jnp.sum(log_rising(share, self.sizes) + log_evidence(self.tables, base))


def tally(parents: Int[Array, " children"], tables: Array, slots: int) -> Slots:
    """The totals of children with these parents."""
    empty = Slots(jnp.zeros(slots, tables.dtype), jnp.zeros((slots, tables.shape[1]), tables.dtype))
    return empty.add(parents, tables)


def reseat(
    key: PRNGKeyArray,
    parents: Int[Array, " children"],
    tables: Int[Array, "children topics"],
    movable: Bool[Array, " children"],
    slots: Slots,
    base: Float[Array, "... topics"],
    share: Float[Array, ""],
) -> tuple[Int[Array, " children"], Slots]:
    """Gibbs-sample each movable child's parent in turn.

    `base` is each slot's Dirichlet prior, and `share` is its part of the seating concentration.
    """
    keys, order = jax.random.split(key, len(parents)), jnp.argsort(~movable)

    def move(turn: Array, carry: tuple[Array, Slots]) -> tuple[Array, Slots]:
        (parents, slots), child = carry, order[turn]
        slots = slots.add(parents[child], tables[child], -1)
        slot = jax.random.categorical(keys[child], slots.log_choice(tables[child], base, share))
        return parents.at[child].set(slot.astype(parents.dtype)), slots.add(slot, tables[child])

    return jax.lax.fori_loop(0, movable.sum(), move, (parents, slots))


def split_merge(
    key: PRNGKeyArray,
    parents: Int[Array, " children"],
    tables: Int[Array, "children topics"],
    slots: int,
    base: Float[Array, " topics"],
    share: Float[Array, ""],
) -> Int[Array, " children"]:
    """One Metropolis-Hastings proposal to split a parent or to merge two (after Dahl, 2003).

    Two children are picked. If they share a parent, the second takes an empty slot and their
    siblings follow one or the other in turn. If not, the second's family joins the first's.
    """
    order_key, side_key, slot_key, accept_key = jax.random.split(key, 4)
    order = jax.random.permutation(order_key, len(parents))
    first, second, rest = parents[order[0]], parents[order[1]], order[2:]
    splitting = first == second
    family = (parents == first) | (parents == second)
    rest = jnp.append(rest[jnp.argsort(~family[rest])], 0)
    uniform = jax.random.uniform(side_key, parents.shape)

    def allocate(turn: Array, carry: tuple) -> tuple:
        (pair, sides, log_proposal), child = carry, rest[turn]
        log_p = jax.nn.log_softmax(pair.log_choice(tables[child], base, share))
        side = jnp.where(splitting, uniform[child] < jnp.exp(log_p[1]), parents[child] == second)
        slot = side.astype(jnp.int32)
        return pair.add(slot, tables[child]), sides.at[child].set(side), log_proposal + log_p[slot]

    sides = jnp.zeros(parents.shape, bool).at[order[1]].set(True)
    start = tally(jnp.arange(2), tables[order[:2]], 2), sides, jnp.zeros_like(share)
    pair, sides, log_proposal = jax.lax.fori_loop(0, family.sum() - 2, allocate, start)

    merged = Slots(pair.sizes.sum(), pair.tables.sum(0))
    empty = jnp.bincount(parents, length=slots) == 0
    choices = empty.sum() + ~splitting  # The slots that a split of the merged state could take.
    log_split = (
        pair.log_mass(base, share) - merged.log_mass(base, share) + jnp.log(choices) - log_proposal
    )
    accept = jnp.where(splitting, log_split, -log_split) > -jax.random.exponential(accept_key)
    target = jnp.where(splitting, jax.random.categorical(slot_key, jnp.log(empty)), first)
    return jnp.where(accept & sides, target.astype(parents.dtype), parents)
