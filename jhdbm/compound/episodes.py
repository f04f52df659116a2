"""Objectives that train with labels, through the HDP's predictive.

They train whatever reads the words: the recipe's encoder or, without one, the DBM itself.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jhdbm import dbm
from jhdbm.compound.model import Model
from jhdbm.compound.objectives import Learners, Lesson, rest
from jhdbm.compound.predictive import Judge
from jhdbm.compound.student import Lore
from jhdbm.hdp.conjugate import normalised
from jhdbm.hdp.predictive import topic_counts
from jhdbm.loop import all_finite

#: Stands for log 0 where a gradient must stay finite.
_NEVER = -1e9


def _mean(values: Array, mask: Array) -> Float[Array, ""]:
    return jnp.sum(values, where=mask) / jnp.maximum(mask.sum(), 1)


def _total(logits: Float[Array, "rows n"], mask: Bool[Array, "rows n"]) -> Float[Array, "rows 1"]:
    return jax.nn.logsumexp(jnp.where(mask, logits, _NEVER), 1, keepdims=True)


def _surprise(key: PRNGKeyArray, params: dbm.Params, counts: Array, v: Array) -> Array:
    """Minus log P(v) one pass below these expected counts, given about the noise of sampling."""
    noise = jnp.sqrt(jax.lax.stop_gradient(counts)) * jax.random.normal(key, counts.shape)
    unit, x = params.units[0], params.total_input(dbm.descend(params, counts + noise), 0)
    return -unit.log_prob(v.reshape(len(v), -1), x)


@dataclass(frozen=True)
class Supervised:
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

    def __post_init__(self) -> None:
        object.__setattr__(self, "augment", tuple(self.augment))

    def loss(self, model: Model, lore: Lore, counts: Array, labels: Array) -> Float[Array, ""]:
        """The cost of a batch's expected word counts. A label of -1 marks a row to ignore."""
        raise NotImplementedError

    def __call__(
        self, key: PRNGKeyArray, learners: Learners, lesson: Lesson, method: dbm.Method
    ) -> tuple[Learners, dbm.Info]:
        labels = jnp.where(lesson.mask, lesson.labels, -1)
        return jax.lax.cond(
            (labels >= 0).any(),
            lambda: self._step(key, learners, lesson._replace(labels=labels), method),
            lambda: rest(key, learners),
        )

    def _step(
        self, key: PRNGKeyArray, learners: Learners, lesson: Lesson, method: dbm.Method
    ) -> tuple[Learners, dbm.Info]:
        model, labels, (joint, _, student) = lesson.model(), lesson.labels, learners
        noise_key, key = jax.random.split(key)
        v = jnp.where(labels[:, None] >= 0, lesson.v, 0).reshape(-1, *model.visible_shape)
        for index, change in enumerate(self.augment):
            v = change(jax.random.fold_in(key, index), v, labels)

        def loss(lore: Lore, params: dbm.Params) -> Array:
            predictive = model.predictive.replace(tuning=lore.tuning)
            trial = model.replace(params=params, encoder=lore.encoder, predictive=predictive)
            counts = trial.read(v) if self.reader else jax.lax.stop_gradient(trial.read(v))
            total = self.loss(trial, lore, counts, labels)
            if self.rebuild:
                weight = self.rebuild * max(self.enough / model.trained, 1)
                total += weight * _mean(_surprise(noise_key, params, counts, v), labels >= 0)
            return total

        error, (grads, dbm_grads) = jax.value_and_grad(loss, (0, 1))(student.lore, joint.params)
        pace = lesson.rate / dbm.default_rate(joint.params)
        student = student.update(grads, model.recipe, pace, self.reader)
        if self.reader and (self.rebuild or model.recipe.encoder is None):
            optimizer = method.transformation(self.reader * lesson.rate)
            step, opt_state = optimizer.update(dbm_grads, joint.opt_state, joint.params)
            params = optax.apply_updates(joint.params, step).replace(units=joint.params.units)
            joint = joint._replace(params=params, opt_state=opt_state)
        info = dbm.Info(error, all_finite((error, student.lore, joint.params)))
        return learners._replace(joint=joint, student=student), info


@dataclass(frozen=True)
class Classify(Supervised):
    """Tell the training classes apart by their words, with each one's distribution optimised.

    It suits few classes with many examples each.
    """

    def loss(self, model: Model, lore: Lore, counts: Array, labels: Array) -> Array:
        evidence = lore.tuning.setting(model.recipe.predictor, "evidence")
        logits = evidence * normalised(counts) @ jax.nn.log_softmax(lore.templates).T
        return _mean(optax.softmax_cross_entropy_with_integer_labels(logits, labels), labels >= 0)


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

    def loss(self, model: Model, lore: Lore, counts: Array, labels: Array) -> Array:
        tuning, start = lore.tuning, model.recipe.predictor
        valid, same = labels >= 0, labels[:, None] == labels
        pairs, others = same & valid & ~jnp.eye(len(labels), dtype=bool), ~same & valid
        if not self.tree:
            own = tuning.setting(start, "novelty") * normalised(counts)
            logs = jnp.log(normalised(own + 1 / counts.shape[1]))
            few = tuning.setting(start, "evidence") * normalised(counts) @ logs.T
            return _mean(jax.nn.softplus(_total(few, others) - few), pairs)

        predictive = model.predictive

        def one_shot(counts: Array, topics: Array, label: Array) -> Judge:
            blind = predictive.without(label, model.roster)
            return blind.judge(blind.new_classes(counts[None], topics[None], jnp.zeros(1, int), 1))

        each = jax.vmap(one_shot)(counts, topic_counts(predictive.tuned, counts), labels)
        judge = predictive.judge(model.roster)
        few = judge._replace(slopes=each.slopes[:, 0], offsets=each.offsets[:, 0])(counts)
        known, none = judge(counts), judge.none(counts)
        # Each of the three kinds of answer is as likely beforehand.
        few -= jnp.log(others.sum(1, keepdims=True) + 1)
        known -= jnp.log(known.shape[1])
        own = labels[:, None] == jnp.arange(known.shape[1])
        wrong = jnp.logaddexp(_total(few, others), _total(known, ~own))
        rivals = jnp.logaddexp(wrong, none)
        return (
            _mean(jax.nn.softplus(rivals - few), pairs)
            + _mean(jax.nn.softplus(rivals - known), own)
            + _mean(jax.nn.softplus(wrong - none), valid[:, None])
        )
