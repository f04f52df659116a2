"""Predictions for new documents and new classes, with the topics fixed.

They are deterministic approximations: expected counts stand in for sampled topics and tables, and
a Dirichlet whose base is itself uncertain is replaced by the one with the same variance.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jhdbm import random
from jhdbm.hdp.conjugate import normalised
from jhdbm.hdp.summary import Summary
from jhdbm.precision import full_precision

FOLD_IN_PASSES = 20


def child_base(concentration: Array, weights: Array, mass: Array) -> Array:
    """The Dirichlet parameters of a new child of nodes whose weights are Dir(mass x weights)."""
    return (concentration * mass / (concentration + mass + 1))[..., None] * weights


@jax.jit
@full_precision
def topic_counts(
    tree: Summary, counts: Float[ArrayLike, "*batch words"]
) -> Float[Array, "*batch topics"]:
    """Share each document's word counts among the topics, by EM under the root's prior."""
    counts = jnp.asarray(counts, tree.topics.dtype)

    def share(_: int, shared: Array) -> Array:
        theta = tree.base + shared
        return theta * ((counts / jnp.maximum(theta @ tree.topics, random.FLOOR)) @ tree.topics.T)

    start = jnp.zeros((*counts.shape[:-1], len(tree.topics)), counts.dtype)
    return jax.lax.fori_loop(0, FOLD_IN_PASSES, share, start)


class NewClass(NamedTuple):
    """A new class's topic weights: Dir(``posterior[s]``) with probability ``exp(log_home[s])``.

    The homes s are the super-class slots, an empty one meaning a new super-class.
    """

    log_home: Float[Array, "*classes homes"]
    posterior: Float[Array, "*classes homes topics"]


def unseen_class(tree: Summary) -> NewClass:
    """The prior of a class with no examples."""
    homes = tree.homes
    share = tree.concentrations.get("eta", 1.0) / len(homes.mass)
    base = child_base(tree.concentrations["alpha2"], homes.weights, homes.mass)
    return NewClass(jnp.log(normalised(homes.children + share)), base)
