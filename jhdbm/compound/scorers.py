"""Scoring rules: how well a query's words fit a class."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree

from jhdbm._numerics.random import FLOOR
from jhdbm.compound.posteriors import ClassPosteriors
from jhdbm.compound.predictive import Predictive, soften
from jhdbm.hdp.conjugate import normalised

if TYPE_CHECKING:
    from jhdbm.compound.model import Model

#: Adam's usual rate for logs of settings, which may need to move by several units in a few hundred
#: steps, and for the many entries of the topics, which would overfit at that rate.
_SCALAR_RATE, _TOPIC_RATE = 0.03, 0.003

Counts = Float[Array, "rows words"]


class Scorer:
    """A hashable scoring rule. A new one defines `logits`; the rest has defaults.

    Its parameters are ``model.tuning``, and `Episodes` trains them. Its four settings are those of
    `Predictor`, by which new classes are placed in the tree and drawn from.
    """

    evidence, novelty, kinship, power = 10.0, 1.0, 1.0, 1.0

    def soften(self, counts: Counts) -> Counts:
        """Word counts as the distributions that classes keep and that queries are scored by."""
        return soften(counts, self.power)

    def init(self, key: PRNGKeyArray, topics: int, words: int) -> PyTree:
        """The parameters' first values."""
        return {}

    def optimizer(self, pace: ArrayLike) -> optax.GradientTransformation:
        """Their optimiser, at this multiple of its usual rate."""
        return optax.adam(_SCALAR_RATE * jnp.asarray(pace), b2=0.99)

    def logits(
        self, model: "Model", classes: ClassPosteriors, counts: Counts
    ) -> Float[Array, "rows classes"]:
        """The log ratio of each query's probability under each class to that under the root."""
        raise NotImplementedError

    def none(self, model: "Model", counts: Counts) -> Float[Array, "rows 1"]:
        """The same for "none of these"."""
        return jnp.zeros((len(counts), 1))

    def one_shot(
        self, model: "Model", counts: Counts, labels: Int[Array, " rows"], tree: bool
    ) -> Float[Array, "rows rows"]:
        """For `Episodes`: each row's logit under a class made from each row alone.

        `tree` is false while the HDP has no words.
        """
        classes, _ = self.predictive(model).held_out_classes(counts, labels, model.posteriors)
        return self.logits(model, classes, counts)

    def predictive(self, model: "Model") -> Predictive:
        """The HDP's predictive, with whatever `model.tuning` says about it."""
        weights = self.evidence, self.novelty, self.kinship, self.evidence
        settings = *weights, self.kinship > 0, self.power
        return Predictive(model.tree, model.superclass_words, *settings)


class Tuning(NamedTuple):
    """What episodes have learned about the predictive. All zeros changes nothing.

    Attributes:
        evidence, novelty, kinship, alpha1, alpha2, topics: the logs of factors on these.
        sharpness: the log of a further factor on the evidence for a new class's super-class.
        shot_bias: divided by a class's examples and added to its log ratio, which makes up for the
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
    shot_bias: Float[Array, ""]
    none: Float[Array, ""]
    closeness: Float[Array, ""]
    topics: Float[Array, "topics words"]


@dataclass(frozen=True)
class Predictor(Scorer):
    """The default rule: the log probability of the query's words under the HDP's predictive.

    These are where its settings start. `Episodes` tunes them.

    Attributes:
        evidence: how many independent words an input counts as. Its M words say much less than M.
        novelty: the weight of a class's own topic for each example, nu.
        kinship: the weight of its super-class's own topic, kappa.
        power: words are raised to it before they are compared; it is not tuned. Halving it calls
            for four times the evidence.
    """

    evidence: float = 10.0
    novelty: float = 1.0
    kinship: float = 1.0
    power: float = 1.0

    def __post_init__(self) -> None:
        weights = self.evidence, self.novelty, self.kinship
        valid = all(0 <= value < math.inf for value in (*weights, self.power))
        if not (valid and self.evidence > 0 and self.power > 0):
            raise ValueError(
                f"Expected evidence and power above 0 and weights of 0 or more, got {self}."
            )

    def init(self, key: PRNGKeyArray, topics: int, words: int) -> Tuning:
        return Tuning._make([*jnp.zeros(len(Tuning._fields) - 1), jnp.zeros((topics, words))])

    def optimizer(self, pace: ArrayLike) -> optax.GradientTransformation:
        topics = optax.adam(_TOPIC_RATE * jnp.asarray(pace), b2=0.99)
        groups: Any = Tuning._make("topics" if n == "topics" else "scalar" for n in Tuning._fields)
        return optax.partition({"scalar": super().optimizer(pace), "topics": topics}, groups)

    def predictive(self, model: "Model") -> Predictive:
        start = super().predictive(model)
        factor = jax.tree.map(jnp.exp, model.tuning)
        tree = start.tree.scaled(alpha1=factor.alpha1, alpha2=factor.alpha2)
        return start.replace(
            tree=tree.replace(topics=normalised(tree.topics * factor.topics)),
            evidence=self.evidence * factor.evidence,
            novelty=self.novelty * factor.novelty,
            kinship=self.kinship * factor.kinship,
            parent_evidence=self.evidence * factor.evidence * factor.sharpness,
        )

    def logits(self, model: "Model", classes: ClassPosteriors, counts: Counts) -> Array:
        predictive = self.predictive(model)
        ratios = predictive.log_ratios(counts, predictive.words(classes))
        return ratios + model.tuning.shot_bias / classes.examples

    def none(self, model: "Model", counts: Counts) -> Array:
        predictive, q = self.predictive(model), self.soften(counts)
        logs = jnp.log(q + FLOOR) - jnp.log(predictive.root + FLOOR)
        own = predictive.evidence * jnp.sum(q * logs, 1, keepdims=True)
        return model.tuning.closeness * own + model.tuning.none

    def one_shot(self, model: "Model", counts: Counts, labels: Array, tree: bool) -> Array:
        if type(self).logits is not Predictor.logits:
            return super().one_shot(model, counts, labels, tree)
        predictive, q = self.predictive(model), self.soften(counts)
        if not tree:  # Every word is equally likely beforehand.
            logs = jnp.log(normalised(predictive.novelty * q + 1 / q.shape[1]))
            return predictive.evidence * q @ logs.T
        words = predictive.words(*predictive.held_out_classes(counts, labels, model.posteriors))
        return predictive.log_ratios(counts, words) + model.tuning.shot_bias
