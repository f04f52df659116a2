"""Objectives that train with labels, through the scoring rule.

They train whatever reads the words: the recipe's encoder or, without one, the DBM itself.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from jhdbm import dbm
from jhdbm.compound.gradients import from_loss
from jhdbm.compound.model import Model
from jhdbm.compound.recipe import Recipe
from jhdbm.compound.state import State
from jhdbm.compound.updates import Diagnostics, Inputs, Update, masked_mean
from jhdbm.dbm.sampling import visible_input

#: The deviation of `Classify`'s first logits: enough to tell the classes apart, and no more.
_FIRST_LOGITS = 0.1
#: Stands for log 0 where a gradient must stay finite.
_NEVER = -1e9


def _total(logits: Float[Array, "rows n"], mask: Bool[Array, "rows n"]) -> Float[Array, "rows 1"]:
    return jax.nn.logsumexp(jnp.where(mask, logits, _NEVER), 1, keepdims=True)


def noisy(key: PRNGKeyArray, counts: Float[Array, "rows words"]) -> Float[Array, "rows words"]:
    """Expected counts with about the noise of sampling, and still differentiable."""
    return counts + jnp.sqrt(jax.lax.stop_gradient(counts)) * jax.random.normal(key, counts.shape)


def reconstruction_loss(params: dbm.Params, counts: Array, v: Array) -> Float[Array, " rows"]:
    """Minus log P(v) one pass below these counts, for each of a visible unit's trials."""
    unit = params.units[0]
    return -unit.log_prob(v.reshape(len(v), -1), visible_input(params, counts)) / unit.peak


def _left_out(model: Model, counts: Array, labels: Array) -> Float[Array, " rows"]:
    """Each row's logit under its training class, with its own words taken out of that class's."""
    scorer, theirs = model.recipe.predictor, jax.tree.map(lambda a: a[labels], model.posteriors)
    share = 1 / jnp.maximum(theirs.examples, 2)[:, None]
    words = jnp.maximum(theirs.mean_words - share * scorer.soften(counts), 0) / (1 - share)
    return jnp.diagonal(scorer.logits(model, theirs.replace(mean_words=words), counts))


@dataclass(frozen=True)
class Supervised(Update):
    """A gradient step on `loss`. Rows with no label take no part.

    Attributes:
        augment: changes to the visible layer, in order; see `jhdbm.augment`.
        reader: the share of the learning rate for what reads the words. With 0 it is held fixed.
        rebuild: the weight of a generative term: minus the log probability of the input after one
            pass down the DBM from its words. It trains the DBM, and keeps the words informative.
        enough: with fewer training classes than this, `rebuild` grows in proportion. Few classes
            say little about what will set new ones apart.
    """

    augment: tuple[Callable, ...] = ()
    reader: float = 1.0
    rebuild: float = 0.0
    enough: int = 1

    uses = frozenset({"penalty", "optimizer", "encoder_optimizer"})

    def __post_init__(self) -> None:
        object.__setattr__(self, "augment", tuple(self.augment))

    def start(self, key: PRNGKeyArray, model: Model) -> PyTree:
        """The loss's own parameters, if it has any."""
        return None

    def loss(self, model: Model, own: PyTree, counts: Array, labels: Array) -> Float[Array, ""]:
        """The cost of a batch's expected word counts. A label of -1 marks a row to ignore."""
        raise NotImplementedError

    def augmented(self, key: PRNGKeyArray, model: Model, inputs: Inputs) -> Array:
        """The batch in the front end's shape, after `augment`."""
        v = inputs.v.reshape(-1, *model.visible_shape)
        for index, change in enumerate(self.augment):
            v = change(jax.random.fold_in(key, index), v, inputs.labels)
        return v

    def rebuild_weight(self, model: Model) -> float:
        """`rebuild`, raised if the model has fewer than `enough` classes."""
        return self.rebuild * max(self.enough / model.trained, 1)

    def _batch_loss(self, key: PRNGKeyArray, model: Model, own: PyTree, inputs: Inputs) -> Any:
        (noise_key, key), labels = jax.random.split(key), inputs.labels
        v = self.augmented(key, model, inputs)
        counts = model.skim(v)
        loss = self.loss(model, own, counts, labels)
        if not self.rebuild:
            return loss
        rebuilt = inputs.mean(reconstruction_loss(model.params, noisy(noise_key, counts), v))
        total = loss + self.rebuild_weight(model) * rebuilt
        return total, {"labels": loss, "reconstruction": rebuilt}

    def _update(self, recipe: Recipe) -> Update:
        shares = {"tuning": 1.0, "params": self.reader}
        if recipe.encoder is not None:
            shares |= {"encoder": self.reader, "params": bool(self.rebuild) * (self.reader or 1.0)}
        return from_loss(self._batch_loss, shares, init=self.start)

    def init(self, key: PRNGKeyArray, state: State) -> PyTree:
        return self._update(state.recipe).init(key, state)

    def step(
        self, key: PRNGKeyArray, state: State, own: PyTree, inputs: Inputs, rate: Array
    ) -> tuple[State, PyTree, Diagnostics]:
        labelled = inputs._replace(mask=inputs.labels >= 0)
        return self._update(state.recipe).step(key, state, own, labelled, rate)


@dataclass(frozen=True)
class Classify(Supervised):
    """Tell the training classes apart by their words, with each one's distribution optimised.

    It suits few classes with many examples each.
    """

    def start(self, key: PRNGKeyArray, model: Model) -> Float[Array, "classes words"]:
        return _FIRST_LOGITS * jax.random.normal(key, model.posteriors.mean_words.shape)

    def loss(self, model: Model, own: Array, counts: Array, labels: Array) -> Array:
        scorer = model.recipe.predictor
        log_words = jax.nn.log_softmax(scorer.power * own)
        logits = scorer.predictive(model).evidence * scorer.soften(counts) @ log_words.T
        return masked_mean(
            optax.softmax_cross_entropy_with_integer_labels(logits, labels), labels >= 0
        )


@dataclass(frozen=True)
class Episodes(Supervised):
    """One-shot episodes: each row is the example of a new class, and the other rows are queries.

    A query is judged three ways: with its class known from training, with it learned from one
    example, and with it absent, when the answer is "none of these". An example's class is first
    taken out of its super-class.

    Attributes:
        tree: false before the HDP has words. Then every word is equally likely beforehand, and the
            batch's examples are the only classes.
    """

    tree: bool = True

    def loss(self, model: Model, own: None, counts: Array, labels: Array) -> Array:
        scorer, valid, same = model.recipe.predictor, labels >= 0, labels[:, None] == labels
        pairs, others = same & valid & ~jnp.eye(len(labels), dtype=bool), ~same & valid
        few = scorer.one_shot(model, counts, labels, self.tree)
        if not self.tree:
            return masked_mean(jax.nn.softplus(_total(few, others) - few), pairs)

        known, none = scorer.logits(model, model.posteriors, counts), scorer.none(model, counts)
        # Each of the three kinds of answer is as likely beforehand.
        few -= jnp.log(others.sum(1, keepdims=True) + 1)
        right = labels[:, None] == jnp.arange(known.shape[1])
        known = jnp.where(right, _left_out(model, counts, labels)[:, None], known)
        known -= jnp.log(known.shape[1])
        wrong = jnp.logaddexp(_total(few, others), _total(known, ~right))
        rivals = jnp.logaddexp(wrong, none)
        return (
            masked_mean(jax.nn.softplus(rivals - few), pairs)
            + masked_mean(jax.nn.softplus(rivals - known), right & (model.posteriors.examples > 1))
            + masked_mean(jax.nn.softplus(wrong - none), valid[:, None])
        )
