r"""The HDP's predictive distribution over words for each class, old or new.

Take a class with topic weights :math:`\pi_c`, and k examples whose mean words are :math:`m_c`. Let
:math:`m_s` be the mean words of the classes in its super-class. Its next word follows

.. math:: p_c \propto \pi_c \phi + \kappa m_s + k \nu m_c.

The last two terms are topics of the super-class's and the class's own, for what the shared topics
do not explain. The paper has the first term alone.

The HDP needs words that are sharp enough to say something when sampled, but in a sharp distribution
a few words drown the rest. So each term, and each query, can first be softened by a power below 1.
"""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int

from jhdbm import hdp
from jhdbm._numerics.random import FLOOR
from jhdbm.compound.posteriors import ClassPosteriors
from jhdbm.hdp.conjugate import expected_tables, normalised
from jhdbm.hdp.fold_in import EM_PASSES, expected_topics
from jhdbm.hdp.predictive import child_base, unseen_class

#: The root's weight in a super-class's own topic, in classes: just enough to fill an empty one.
_ROOT_SHARE = 0.05
#: Passes of EM in an episode, most of whose time they take. On motion, 20 tuned no better.
_TRAINING_PASSES = 6


def soften(words: Float[ArrayLike, "*batch words"], power: float) -> Float[Array, "*batch words"]:
    """Word counts or probabilities raised to a power, as distributions."""
    words = normalised(jnp.asarray(words))
    return words if power == 1 else jax.nn.softmax(power * jnp.log(words + FLOOR))


class Predictive(struct.PyTreeNode):
    """The tree, and the weights of the formula above.

    Attributes:
        tree: the HDP's posterior means.
        superclass_words: for each super-class slot, the sum of its training classes' mean words.
        evidence, novelty, kinship, power: as in `Predictor`.
        parent_evidence: `evidence` for the choice of a new class's super-class.
        own_topics: whether that choice goes by super-classes' own topics, or by the shared ones.
    """

    tree: hdp.Summary
    superclass_words: Float[Array, "slots words"]
    evidence: ArrayLike
    novelty: ArrayLike
    kinship: ArrayLike
    parent_evidence: ArrayLike
    own_topics: bool = struct.field(pytree_node=False)
    power: float = struct.field(pytree_node=False, default=1.0)

    def shared(self, weights: Float[Array, "*batch topics"]) -> Float[Array, "*batch words"]:
        """The softened words of these mixtures of the shared topics."""
        return soften(weights @ self.tree.topics, self.power)

    @property
    def root(self) -> Float[Array, " words"]:
        """The distribution of a word whose class is unknown."""
        if self.power != 1:  # The softened mean of the topics is not the mean of softened words.
            return normalised(self.superclass_words.sum(0))
        return self.shared(self.tree.levels["root"].weights[0])

    def _own_topic(self, superclass_words: Array) -> Array:
        return normalised(superclass_words + _ROOT_SHARE * self.root)

    def _log_words(self, superclass_words: Array, weights: Array) -> Array:
        """The log distribution of words by which super-classes compete for a new class."""
        words = self._own_topic(superclass_words) if self.own_topics else self.shared(weights)
        return jnp.log(words + FLOOR)

    def _tables(self, counts: Array, passes: int = EM_PASSES) -> Array:
        return expected_tables(expected_topics(self.tree, counts, passes), self.tree.base)

    def _parent_logits(self, words: Array) -> Array:
        log_words = self._log_words(self.superclass_words, self.tree.parent_level.weights)
        return unseen_class(self.tree).log_prior + self.parent_evidence * words @ log_words.T

    def new_classes(
        self, counts: Float[Array, "examples words"], ids: Int[Array, " examples"], count: int
    ) -> ClassPosteriors:
        """`count` new classes from their examples' word counts. Ids out of range are padding."""
        words, tables = (
            jax.ops.segment_sum(each, ids, count)
            for each in (soften(counts, self.power), self._tables(counts))
        )
        parents = jax.nn.softmax(self._parent_logits(words))
        posterior = parents @ unseen_class(self.tree).bases + tables
        return ClassPosteriors(
            normalised(posterior), posterior.sum(-1), parents, normalised(words), words.sum(-1)
        )

    def held_out_classes(
        self,
        counts: Float[Array, "rows words"],
        labels: Int[Array, " rows"],
        known: ClassPosteriors,
    ) -> tuple[ClassPosteriors, Float[Array, "rows words"]]:
        """A new class from each row, as if that row's training class had never been seen.

        That changes one super-class for each row. The second result is the change that follows in
        the class's expected super-class topic.
        """
        tree, words, prior = self.tree, soften(counts, self.power), unseen_class(self.tree)
        theirs, rest = known.parent_probs[labels], tree.parents_without(labels)
        before = theirs @ self.superclass_words
        after = jnp.maximum(before - known.mean_words[labels], 0)
        fit = jnp.sum(words * self._log_words(after, rest.weights), 1)
        seats = tree.seats(rest.children) / tree.seats(tree.parent_level.children).sum()
        logit = jnp.log(seats) + self.parent_evidence * fit
        parents = jax.nn.softmax(jnp.where(theirs > 0, logit[:, None], self._parent_logits(words)))
        share = jnp.sum(parents * theirs, 1, keepdims=True)
        base = child_base(tree.concentrations["alpha2"], rest.weights, rest.mass)
        posterior = (parents * (1 - theirs)) @ prior.bases + share * base
        posterior += self._tables(counts, _TRAINING_PASSES)
        classes = ClassPosteriors(
            normalised(posterior), posterior.sum(-1), parents, words, jnp.ones(len(words))
        )
        return classes, share * (self._own_topic(after) - self._own_topic(before))

    def words(
        self, classes: ClassPosteriors, change: ArrayLike = 0.0
    ) -> Float[Array, "classes words"]:
        """The distribution of each class's next word. `change` adds to its super-class topic."""
        superclass = classes.parent_probs @ self._own_topic(self.superclass_words) + change
        return normalised(
            self.shared(classes.weights)
            + self.kinship * jnp.maximum(superclass, 0)
            + self.novelty * classes.examples[:, None] * classes.mean_words
        )

    def sharp_words(self, classes: ClassPosteriors) -> Float[Array, "classes words"]:
        """`words` with the softening undone, as sharp as those that the DBM reads."""
        return soften(self.words(classes), 1 / self.power)

    def log_ratios(
        self, counts: Float[Array, "queries words"], words: Float[Array, "classes words"]
    ) -> Float[Array, "queries classes"]:
        """How much likelier each query is under each distribution of words than under the root."""
        slopes = jnp.log(words + FLOOR) - jnp.log(self.root + FLOOR)
        return self.evidence * soften(counts, self.power) @ slopes.T
