"""Learning new classes from a few examples, and weighing queries against them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import logsumexp

from jhdbm import checks
from jhdbm.compound.model import Model, features, in_chunks
from jhdbm.compound.predictive import Judge, Predictive, Roster
from jhdbm.hdp.predictive import topic_counts
from jhdbm.precision import full_precision


@partial(jax.jit, static_argnames="count")
@full_precision
def _enrol(predictive: Predictive, counts: Array, ids: Array, count: int) -> Roster:
    return predictive.new_classes(counts, topic_counts(predictive.tuned, counts), ids, count)


_judge = jax.jit(full_precision(Predictive.judge))


@jax.jit
@full_precision
def _against_background(new: Judge, known: Judge, counts: Array) -> Array:
    rivals = jax.nn.logsumexp(known(counts), 1, b=1 / len(known.offsets), keepdims=True)
    return new(counts) - jnp.logaddexp(rivals, 0) + jnp.log(2)


@jax.jit
@full_precision
def _posterior(classes: Judge, odds: float, counts: Array) -> Array:
    return jax.nn.softmax(jnp.hstack([classes(counts), classes.none(counts) + jnp.log(odds)]))


def _samples(models: Sequence[Model]) -> Sequence[Model]:
    if not (
        isinstance(models, Sequence)
        and all(isinstance(model, Model) for model in models)
        and len({model.classes for model in models}) == 1
    ):
        raise TypeError(
            f"Expected a Model, or a list of them with the same classes, got "
            f"{type(models).__name__}. From a training state, pass state.model."
        )
    return models


def score(
    model: Model | Sequence[Model], examples: Any, example_labels: Any, queries: Any
) -> Float[Array, "queries classes"]:
    """How much likelier each query is under each new class than under the background.

    The score is the log ratio of two of the HDP's predictive probabilities for the query's expected
    words. The background is half the model's own classes and half the root. The score is
    deterministic, and a query's row does not depend on the other queries.

    Args:
        model: a trained model, which is not changed; or several posterior samples to average.
        examples: raw inputs, one or more for each new class.
        example_labels: their classes. The columns follow ``numpy.unique(example_labels)``.
        queries: raw inputs to score.
    """
    if not isinstance(model, Model):
        scores = [score(each, examples, example_labels, queries) for each in _samples(model)]
        return jnp.asarray(logsumexp(scores, 0) - np.log(len(scores)))
    counts = features(model, examples, "examples")
    classes, ids = checks.class_ids(example_labels, len(counts))
    roster = _enrol(model.predictive, counts, ids, len(classes))
    new, known = (_judge(model.predictive, each) for each in (roster, model.roster))
    weigh = partial(_against_background, new, known)
    return jnp.asarray(in_chunks(weigh, np.asarray(features(model, queries, "queries"))))


def add_class(model: Model, examples: Any, name: Any) -> Model:
    """A model that also knows the class `name`, from one or more raw examples.

    The class comes last in ``classes``. Its inferred super-class is the last of ``parents``.
    """
    (name,), _ = checks.class_ids([name], 1)
    if isinstance(name, str) != isinstance(model.classes[0], str):
        raise ValueError(f"Expected a name of the same kind as {model.classes[0]!r}, got {name!r}.")
    if name in model.classes:
        raise ValueError(f"The model already has a class {name!r}. Choose another name.")
    counts = features(model, examples, "examples")
    new = _enrol(model.predictive, counts, np.zeros(len(counts), np.int32), 1)
    roster = jax.tree.map(lambda *rows: jnp.asarray(np.concatenate(rows)), model.roster, new)
    return model.replace(roster=roster, classes=(*model.classes, name))


def predict_proba(
    model: Model | Sequence[Model], queries: Any, *, none: float | None = None
) -> Float[Array, "queries classes+1"]:
    """The probability of each of ``model.classes``, known and added, and last of "none of these".

    Args:
        model: a trained model; or several posterior samples to average.
        queries: raw inputs.
        none: the prior probability of "none of these"; by default that of one class. The classes
            share the rest equally, however many examples each had.
    """
    if not isinstance(model, Model):
        return jnp.stack([predict_proba(m, queries, none=none) for m in _samples(model)]).mean(0)
    if none is not None and not 0 <= none < 1:
        raise ValueError(f"Expected none to be a probability below 1, got {none}.")
    odds = 1.0 if none is None else len(model.classes) * none / (1 - none)
    classes = _judge(model.predictive, model.roster)
    weigh = partial(_posterior, classes, odds)
    return jnp.asarray(in_chunks(weigh, np.asarray(features(model, queries, "queries"))))
