"""What a chain's state says about the tree, as posterior means."""

import warnings
from functools import partial

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int

from jhdbm.hdp.conjugate import expected_tables, normalised
from jhdbm.hdp.prior import CONCENTRATIONS, Level, Prior, base_of, levels, parents_of
from jhdbm.hdp.seating import Slots
from jhdbm.hdp.state import Sites, State


class Nodes(struct.PyTreeNode):
    """One level of the tree: each node's topic weights are about Dir(`mass` x `weights`)."""

    weights: Float[Array, "nodes topics"]
    mass: Float[Array, " nodes"]
    parents: Int[Array, " nodes"]
    children: Int[Array, " nodes"]


class Summary(struct.PyTreeNode):
    """The fitted model, at full capacity.

    Attributes:
        topics: each topic's mean distribution over words.
        tokens: how many tokens each topic holds.
        levels: those of ``"root"``, ``"superclasses"`` and ``"classes"`` that the model has.
        concentrations: by name, as in `Prior`.
    """

    topics: Float[Array, "topics words"]
    tokens: Int[Array, " topics"]
    levels: dict[str, Nodes]
    concentrations: dict[str, Float[Array, ""]]

    @property
    def parent_level(self) -> Nodes:
        """The nodes that classes hang from: the super-classes, or in a flat tree the root."""
        return self.levels.get("superclasses", self.levels["root"])

    @property
    def base(self) -> Float[Array, " topics"]:
        """The Dirichlet prior on the topic weights of a document whose class is unknown."""
        return self.concentrations["alpha1"] * self.levels["root"].weights[0]

    def seats(self, children: Int[Array, "*nodes"]) -> Float[Array, "*nodes"]:
        """The restaurant's weights, for a new class, of parents with this many children."""
        return children + self.concentrations.get("eta", 1.0) / len(self.parent_level.mass)

    def parents_without(self, labels: Int[Array, " rows"]) -> Nodes:
        """The parent of each of these classes, with what that class has taught it taken back."""
        classes = jax.tree.map(lambda leaf: leaf[labels], self.levels["classes"])
        parents = jax.tree.map(lambda leaf: leaf[classes.parents], self.parent_level)
        if "superclasses" not in self.levels:
            return parents
        base = self.concentrations["alpha2"] * parents.weights
        customers = jnp.maximum(classes.mass[:, None] * classes.weights - base, 0)
        left = jnp.maximum(
            parents.mass[:, None] * parents.weights - expected_tables(customers, base),
            self.concentrations["alpha3"] * self.levels["root"].weights[0],
        )
        children = jnp.maximum(parents.children - 1, 0)
        return parents.replace(weights=normalised(left), mass=left.sum(1), children=children)

    def scaled(self, **factors: ArrayLike) -> "Summary":
        """With the named concentrations multiplied by these factors."""
        changed = {name: factor * self.concentrations[name] for name, factor in factors.items()}
        return self.replace(concentrations=self.concentrations | changed)


def summarise(state: State, prior: Prior) -> Summary:
    """`jhdbm.hdp.gibbs.refresh` with means in place of draws, so that no topic has weight zero."""
    # Without the documents, one compilation serves any number of them.
    tree = [*levels(state.corpus, prior)[:-1], Level("documents", 1, "alpha1")]
    sites = {
        name: site for name, site in state.sites.items() if name not in ("labels", "documents")
    }
    shape = tuple(level._replace(given=None) for level in tree)
    return _summarise(sites, state.classes, state.topic_words, shape)


@partial(jax.jit, static_argnames="shape")
def _summarise(sites: Sites, classes: Slots, topic_words: Array, shape: tuple) -> Summary:
    sites, tree = dict(sites), list(shape)
    customers, children = [classes.tables.astype(float)], [classes.sizes]
    for depth in range(len(tree) - 2, 0, -1):
        parents, size = parents_of(tree[depth], sites), tree[depth - 1].size
        tables = expected_tables(customers[0], base_of(tree, depth, sites))
        customers.insert(0, jax.ops.segment_sum(tables, parents, size))
        children.insert(0, jax.ops.segment_sum(jnp.minimum(children[0], 1), parents, size))
    nodes = {}
    for depth, level in enumerate(tree[:-1]):
        posterior = base_of(tree, depth, sites) + customers[depth]
        sites[level.name] = normalised(posterior)
        nodes[level.name] = Nodes(
            sites[level.name], posterior.sum(-1), parents_of(level, sites), children[depth]
        )
    return Summary(
        topics=normalised(topic_words + sites["beta"] / topic_words.shape[1]),
        tokens=topic_words.sum(1),
        levels=nodes,
        concentrations={name: sites[name] for name in CONCENTRATIONS if name in sites},
    )


class Full(UserWarning):
    """Every slot of some kind is in use, so the capacity and not the data set their number."""


def warn_if_full(tree: Summary) -> None:
    """Tell the user of any capacity that has been reached."""
    uses = {"max_topics": tree.tokens}
    if "superclasses" in tree.levels:
        uses["max_superclasses"] = tree.levels["superclasses"].children
    for name, use in uses.items():
        if use.all():
            message = f"The HDP is full: all {len(use)} slots are in use. Raise {name} for more."
            warnings.warn(message, Full, stacklevel=3)
