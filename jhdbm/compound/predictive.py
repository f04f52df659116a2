r"""The HDP's predictive distribution over words for each class, old or new.

A class with topic weights :math:`\pi_c` and k examples whose mean words are :math:`m_c` gives

.. math:: p_c = (\pi_c \phi + k \nu m_c) / (1 + k \nu).

The second term is a topic of the class's own, for what the shared topics do not explain.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jhdbm import hdp
from jhdbm.hdp import predictive
from jhdbm.hdp.conjugate import normalised
from jhdbm.random import FLOOR


@dataclass(frozen=True)
class Predictor:
    """Where the predictive's settings start. `Episodes` tunes them.

    Attributes:
        evidence: how many independent words an input counts as. Its M words say much less than M.
        novelty: the weight of a class's own topic for each example; 0 for shared topics alone.
    """

    evidence: float = 10.0
    novelty: float = 1.0

    def __post_init__(self) -> None:
        if not (0 < self.evidence < math.inf and 0 <= self.novelty < math.inf):
            raise ValueError(f"Expected evidence above 0 and novelty of 0 or more, got {self}.")


class Tuning(NamedTuple):
    """What episodes have learned about the predictive. All zeros changes nothing.

    Attributes:
        evidence, novelty, alpha1, alpha2, topics: the logs of factors on these.
        handicap: divided by a class's examples and added to its log ratio, which makes up for the
            noise in a class learned from few.
        none: the log ratio of a class that has no examples.
    """

    evidence: Float[Array, ""]
    novelty: Float[Array, ""]
    alpha1: Float[Array, ""]
    alpha2: Float[Array, ""]
    handicap: Float[Array, ""]
    none: Float[Array, ""]
    topics: Float[Array, "topics words"]

    @classmethod
    def neutral(cls, topics: int, words: int) -> "Tuning":
        """The tuning that changes nothing."""
        return cls._make([*jnp.zeros(len(cls._fields) - 1), jnp.zeros((topics, words))])

    def applied(self, tree: hdp.Summary) -> hdp.Summary:
        """The tree with tuned concentrations and topics."""
        tree = tree.scaled(alpha1=jnp.exp(self.alpha1), alpha2=jnp.exp(self.alpha2))
        return tree.replace(topics=normalised(tree.topics * jnp.exp(self.topics)))


class Roster(struct.PyTreeNode):
    """What is known of some classes.

    Attributes:
        weights, mass: each one's topic weights are about Dir(mass x weights).
        homes: the probability of each super-class slot.
        words: the mean of its examples' distributions over words.
        examples: their number.
    """

    weights: Float[Array, "classes topics"]
    mass: Float[Array, " classes"]
    homes: Float[Array, "classes slots"]
    words: Float[Array, "classes words"]
    examples: Float[Array, " classes"]

    def predictive(self, topics: Array, novelty: Array | float) -> Float[Array, "classes words"]:
        """The distribution of each class's next word."""
        return normalised(self.weights @ topics + novelty * self.examples[:, None] * self.words)


def known_classes(tree: hdp.Summary, words: Int[Array, "classes words"]) -> Roster:
    """The training classes, from the tree and the total word counts of each."""
    nodes = jax.tree.map(lambda leaf: leaf[: len(words)], tree.levels["classes"])
    homes = jax.nn.one_hot(nodes.parents, len(tree.homes.mass))
    examples = jnp.maximum(nodes.children, 1).astype(float)
    return Roster(nodes.weights, nodes.mass, homes, normalised(words.astype(float)), examples)


def new_classes(
    tree: hdp.Summary,
    counts: Float[Array, "examples words"],
    topics: Float[Array, "examples topics"],
    ids: Int[Array, " examples"],
    count: int,
) -> Roster:
    """`count` new classes, from their examples' counts of words and of topics."""
    new = predictive.new_classes(tree, topics, ids, count)
    homes = jnp.exp(new.log_home)
    return Roster(
        weights=jnp.einsum("cs,cst->ct", homes, normalised(new.posterior)),
        mass=jnp.sum(homes * new.posterior.sum(-1), -1),
        homes=homes,
        words=normalised(jax.ops.segment_sum(counts, ids, count)),
        examples=jnp.bincount(ids, length=count).astype(float),
    )


class Judge(NamedTuple):
    """Log ratios are linear in a query's distribution over words: ``q @ slopes.T + offsets``."""

    slopes: Float[Array, "classes words"]
    offsets: Float[Array, " classes"]

    def __call__(self, counts: Float[Array, "queries words"]) -> Float[Array, "queries classes"]:
        return normalised(counts) @ self.slopes.T + self.offsets


def judge(tree: hdp.Summary, roster: Roster, start: Predictor, tuning: Tuning) -> Judge:
    """Each class's predictive against the root's, for a tree that `tuning` has been applied to."""
    own = roster.predictive(tree.topics, start.novelty * jnp.exp(tuning.novelty))
    root = tree.levels["root"].weights @ tree.topics
    ratios = jnp.log(own + FLOOR) - jnp.log(root + FLOOR)
    evidence = start.evidence * jnp.exp(tuning.evidence)
    return Judge(evidence * ratios, tuning.handicap / roster.examples)
