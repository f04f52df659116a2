r"""The HDP's predictive distribution over words for each class, old or new.

Take a class with topic weights :math:`\pi_c`, and k examples whose mean words are :math:`m_c`. Let
:math:`m_s` be the mean words of the classes in its super-class. Its next word follows

.. math:: p_c \propto \pi_c \phi + \kappa m_s + k \nu m_c.

The last two terms are topics of the super-class's and the class's own, for what the shared topics
do not explain. The paper has the first term alone.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jhdbm import hdp
from jhdbm.hdp.conjugate import expected_tables, normalised
from jhdbm.hdp.predictive import unseen_class
from jhdbm.random import FLOOR


@dataclass(frozen=True)
class Predictor:
    """Where the predictive's settings start. `Episodes` tunes them.

    Attributes:
        evidence: how many independent words an input counts as. Its M words say much less than M.
        novelty: the weight of a class's own topic for each example, nu.
        kinship: the weight of its super-class's own topic, kappa.
    """

    evidence: float = 10.0
    novelty: float = 1.0
    kinship: float = 1.0

    def __post_init__(self) -> None:
        if not (self.evidence > 0 and all(0 <= value < math.inf for value in vars(self).values())):
            raise ValueError(f"Expected evidence above 0 and weights of 0 or more, got {self}.")


class Tuning(NamedTuple):
    """What episodes have learned about the predictive. All zeros changes nothing.

    Attributes:
        evidence, novelty, kinship, alpha1, alpha2, topics: the logs of factors on these.
        sharpness: the log of a further factor on the evidence for a new class's super-class.
        handicap: divided by a class's examples and added to its log ratio, which makes up for the
            noise in a class learned from few.
        none, closeness: a class with no examples has the log ratio `none`, plus `closeness` times
            that of a class whose words were the query's own.
    """

    evidence: Float[Array, ""]
    novelty: Float[Array, ""]
    kinship: Float[Array, ""]
    alpha1: Float[Array, ""]
    alpha2: Float[Array, ""]
    sharpness: Float[Array, ""]
    handicap: Float[Array, ""]
    none: Float[Array, ""]
    closeness: Float[Array, ""]
    topics: Float[Array, "topics words"]

    @classmethod
    def neutral(cls, topics: int, words: int) -> "Tuning":
        """The tuning that changes nothing."""
        return cls._make([*jnp.zeros(len(cls._fields) - 1), jnp.zeros((topics, words))])

    def setting(self, start: Predictor, name: str) -> Float[Array, ""]:
        """One of the predictor's settings, as tuned."""
        return getattr(start, name) * jnp.exp(getattr(self, name))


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


def known_classes(tree: hdp.Summary, words: Int[Array, "classes words"]) -> Roster:
    """The training classes, from the tree and the total word counts of each."""
    nodes = jax.tree.map(lambda leaf: leaf[: len(words)], tree.levels["classes"])
    homes = jax.nn.one_hot(nodes.parents, len(tree.homes.mass))
    examples = jnp.maximum(nodes.children, 1).astype(float)
    return Roster(nodes.weights, nodes.mass, homes, normalised(words.astype(float)), examples)


class Judge(NamedTuple):
    """Log ratios against the root's predictive. For classes they are linear in a query's words."""

    slopes: Float[Array, "classes words"]
    offsets: Float[Array, " classes"]
    log_root: Float[Array, " words"]
    none_slope: Float[Array, ""]
    none_offset: Float[Array, ""]

    def __call__(self, counts: Float[Array, "queries words"]) -> Float[Array, "queries classes"]:
        return normalised(counts) @ self.slopes.T + self.offsets

    def none(self, counts: Float[Array, "queries words"]) -> Float[Array, "queries 1"]:
        """The log ratio of "none of these", which grows with the query's distance from the root."""
        q = normalised(counts)
        distance = jnp.sum(q * (jnp.log(q + FLOOR) - self.log_root), 1, keepdims=True)
        return self.none_slope * distance + self.none_offset


class Predictive(struct.PyTreeNode):
    """All that the predictive needs of a model.

    Attributes:
        tree: the HDP's posterior means, before tuning.
        kin: for each super-class slot, the sum of its training classes' mean words.
    """

    tree: hdp.Summary
    kin: Float[Array, "slots words"]
    tuning: Tuning
    start: Predictor = struct.field(pytree_node=False)

    @property
    def tuned(self) -> hdp.Summary:
        """The tree with tuned concentrations and topics."""
        tree, tuning = self.tree, self.tuning
        tree = tree.scaled(alpha1=jnp.exp(tuning.alpha1), alpha2=jnp.exp(tuning.alpha2))
        return tree.replace(topics=normalised(tree.topics * jnp.exp(tuning.topics)))

    @property
    def _root(self) -> Float[Array, " words"]:
        return self.tree.levels["root"].weights[0] @ self.tuned.topics

    @property
    def _own_topics(self) -> Float[Array, "slots words"]:
        """Each super-class's own topic. An empty one has the root's words."""
        return normalised(self.kin + 0.05 * self._root)

    def without(self, label: Int[Array, ""], known: Roster) -> "Predictive":
        """With what one training class has taught its super-class taken back."""
        kin = jnp.maximum(self.kin - known.homes[label][:, None] * known.words[label], 0)
        return self.replace(tree=self.tree.without(label), kin=kin)

    def new_classes(
        self,
        counts: Float[Array, "examples words"],
        topics: Float[Array, "examples topics"],
        ids: Int[Array, " examples"],
        count: int,
    ) -> Roster:
        """`count` new classes, from their examples' counts of words and of topics."""
        tree, prior = self.tuned, unseen_class(self.tuned)
        words = jax.ops.segment_sum(normalised(counts), ids, count)
        families = self._own_topics if self.start.kinship else tree.homes.weights @ tree.topics
        weight = self.tuning.setting(self.start, "evidence") * jnp.exp(self.tuning.sharpness)
        homes = jax.nn.softmax(prior.log_home + weight * words @ jnp.log(families + FLOOR).T)
        tables = jax.ops.segment_sum(expected_tables(topics, tree.base), ids, count)
        posterior = homes @ prior.posterior + tables
        return Roster(
            normalised(posterior), posterior.sum(-1), homes, normalised(words), words.sum(-1)
        )

    def words(self, roster: Roster) -> Float[Array, "classes words"]:
        """The distribution of each class's next word."""
        novelty, kinship = (
            self.tuning.setting(self.start, name) for name in ("novelty", "kinship")
        )
        return normalised(
            roster.weights @ self.tuned.topics
            + kinship * roster.homes @ self._own_topics
            + novelty * roster.examples[:, None] * roster.words
        )

    def judge(self, roster: Roster) -> Judge:
        """What weighs queries against these classes."""
        tuning, log_root = self.tuning, jnp.log(self._root + FLOOR)
        evidence = tuning.setting(self.start, "evidence")
        slopes = evidence * (jnp.log(self.words(roster) + FLOOR) - log_root)
        offsets = tuning.handicap / roster.examples
        return Judge(slopes, offsets, log_root, evidence * tuning.closeness, tuning.none)
