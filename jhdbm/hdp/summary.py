"""What a chain's state says about the tree, as posterior means."""

import warnings

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int

from jhdbm.hdp.conjugate import expected_tables, normalised
from jhdbm.hdp.prior import CONCENTRATIONS, Prior, base_of, levels, parents_of
from jhdbm.hdp.state import State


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
    def homes(self) -> Nodes:
        """The nodes that classes hang from: the super-classes, or in a flat tree the root."""
        return self.levels.get("superclasses", self.levels["root"])

    @property
    def base(self) -> Float[Array, " topics"]:
        """The Dirichlet prior on the topic weights of a document whose class is unknown."""
        return self.concentrations["alpha1"] * self.levels["root"].weights[0]

    def without(self, label: Int[Array, ""]) -> "Summary":
        """With what one class has taught its super-class taken back."""
        if "superclasses" not in self.levels:
            return self
        classes, homes = self.levels["classes"], self.homes
        home = classes.parents[label]
        base = self.concentrations["alpha2"] * homes.weights[home]
        customers = jnp.maximum(classes.mass[label] * classes.weights[label] - base, 0)
        left = jnp.maximum(
            homes.mass[home] * homes.weights[home] - expected_tables(customers, base),
            self.concentrations["alpha3"] * self.levels["root"].weights[0],
        )
        homes = homes.replace(
            weights=homes.weights.at[home].set(normalised(left)),
            mass=homes.mass.at[home].set(left.sum()),
            children=jnp.maximum(homes.children.at[home].add(-1), 0),
        )
        return self.replace(levels=self.levels | {"superclasses": homes})

    def scaled(self, **factors: ArrayLike) -> "Summary":
        """With the named concentrations multiplied by these factors."""
        changed = {name: factor * self.concentrations[name] for name, factor in factors.items()}
        return self.replace(concentrations=self.concentrations | changed)


@jax.jit
def summarise(state: State, prior: Prior) -> Summary:
    """`jhdbm.hdp.gibbs.refresh` with means in place of draws, so that no topic has weight zero."""
    sites, tree = dict(state.sites), levels(state.corpus, prior)
    customers, children = [state.classes.tables.astype(float)], [state.classes.sizes]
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
        topics=normalised(state.topic_words + sites["beta"] / state.corpus.vocabulary),
        tokens=state.topic_words.sum(1),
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
