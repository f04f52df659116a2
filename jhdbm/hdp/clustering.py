"""A start for the tree. From one super-class, a minibatch chain seldom finds a second."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jhdbm.hdp.conjugate import normalised
from jhdbm.hdp.prior import Prior, levels
from jhdbm.hdp.state import State
from jhdbm.hdp.summary import summarise

#: Few classes make k-means cheap and prone to poor optima, so it starts many times.
_RESTARTS, _PASSES = 32, 20


def _k_means(
    key: PRNGKeyArray, points: Float[Array, "points d"], count: int
) -> tuple[Int[Array, " points"], Float[Array, ""]]:
    """Groups of unit vectors, and the variance they explain. In JAX, to run inside `train_step`."""

    def improve(turn: int, groups: Array) -> Array:
        members = jax.nn.one_hot(groups, count)
        sizes = members.sum(0)
        centres = members.T @ points / jnp.maximum(sizes, 1)[:, None]
        distances = jnp.sum(points**2, 1)[:, None] - 2 * points @ centres.T + jnp.sum(centres**2, 1)
        # What a point adds to a cluster's squared error, with itself left out of its own.
        costs = distances * sizes / jnp.maximum(sizes + 1 - 2 * members, 1)
        movers = jax.random.bernoulli(jax.random.fold_in(key, turn), shape=groups.shape)
        return jnp.where(movers, costs.argmin(1), groups)

    seeds = jax.random.choice(key, points, (count,), replace=False)
    groups = jax.lax.fori_loop(0, _PASSES, improve, jnp.argmax(points @ seeds.T, 1))
    members = jax.nn.one_hot(groups, count)
    explained = jnp.sum((members.T @ points) ** 2, 1) / jnp.maximum(members.sum(0), 1)
    return groups, explained.sum()


def cluster_classes(
    key: PRNGKeyArray, state: State, prior: Prior, words: Float[Array, "known words"] | None = None
) -> State:
    """Regroup the classes by k-means on their words, for the sampler to go on from.

    It makes twice the root of the number of classes as groups, and leaves a quarter of the slots
    free. Given super-classes, and a flat tree, stay as they are. `words` are the labelled classes'
    distributions over words, where they are known better than the topics give them. They bear
    a third more groups.
    """
    classes = levels(state.corpus, prior)[-2]
    if classes.link != "parents" or classes.given is not None:
        return state
    tree, slots = summarise(state, prior), prior.max_superclasses
    weights = tree.levels["classes"].weights
    points = jnp.sqrt(weights @ tree.topics)
    if words is not None:  # Classes with no labelled member lie at the centre.
        spare = jnp.tile(words.mean(0), (classes.size - len(words), 1))
        points = jnp.sqrt(jnp.vstack([words, spare]))
    # By direction from the average class, or all the classes near it would form one large group.
    points -= points.mean(0)
    points /= jnp.maximum(jnp.linalg.norm(points, axis=1, keepdims=True), 1e-12)
    wanted = round((2 if words is None else 2.6) * math.sqrt(classes.size))
    count = max(min(wanted, classes.size // 2, 3 * slots // 4), 1)
    groups, explained = jax.lax.map(
        lambda key: _k_means(key, points, count), jax.random.split(key, _RESTARTS)
    )
    parents = groups[explained.argmax()].astype(jnp.int32)
    means = normalised(jax.ops.segment_sum(weights, parents, slots) + tree.levels["root"].weights)
    sites = state.sites | {"parents": parents, "superclasses": means}
    if "parents_shares" in sites:  # Gibbs sums these out.
        sites["parents_shares"] = normalised(jnp.bincount(parents, length=slots) + 1 / slots)
    return state.replace(sites=sites)
