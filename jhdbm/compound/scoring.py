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
def _posterior(classes: Judge, prior: Array, counts: Array) -> Array:
    return jax.nn.softmax(jnp.hstack([classes(counts), classes.none(counts)]) + jnp.log(prior))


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
    model: Model | Sequence[Model], queries: Any, *, none: float = 1.0, added: float = 2.0
) -> Float[Array, "queries classes+1"]:
    """The probability of each of ``model.classes``, known and added, and last of "none of these".

    Each training class has the prior weight 1, however many examples it had.

    Args:
        model: a trained model; or several posterior samples to average.
        queries: raw inputs.
        none: the prior weight of "none of these".
        added: that of each added class. It is above 1 because the reader was trained on the other
            classes, which makes them seem likelier than they are.
    """
    if not isinstance(model, Model):
        each = [predict_proba(one, queries, none=none, added=added) for one in _samples(model)]
        return jnp.stack(each).mean(0)
    if not (0 <= none < np.inf and 0 <= added < np.inf):
        raise ValueError(f"Expected prior weights of 0 or more, got none={none}, added={added}.")
    prior = np.append(np.where(np.arange(len(model.classes)) < model.trained, 1.0, added), none)
    weigh = partial(_posterior, _judge(model.predictive, model.roster), prior)
    return jnp.asarray(in_chunks(weigh, np.asarray(features(model, queries, "queries"))))
