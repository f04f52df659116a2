"""Predictions for new documents and new classes, with the topics fixed.

They are deterministic approximations: expected counts stand in for sampled topics and tables, and
a Dirichlet whose base is itself uncertain is replaced by the one with the same variance.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jhdbm.hdp.conjugate import normalised
from jhdbm.hdp.summary import Summary


def child_base(concentration: Array, weights: Array, mass: Array) -> Array:
    """The Dirichlet parameters of a new child of nodes whose weights are Dir(mass x weights)."""
    return (concentration * mass / (concentration + mass + 1))[..., None] * weights


class NewClass(NamedTuple):
    """A new class's topic weights: Dir(``bases[s]``) with probability ``exp(log_prior[s])``.

    The parents s are the super-class slots, an empty one meaning a new super-class.
    """

    log_prior: Float[Array, " parents"]
    bases: Float[Array, "parents topics"]


def unseen_class(tree: Summary) -> NewClass:
    """The prior of a class with no examples."""
    parents = tree.parent_level
    bases = child_base(tree.concentrations["alpha2"], parents.weights, parents.mass)
    return NewClass(jnp.log(normalised(tree.seats(parents.children))), bases)
