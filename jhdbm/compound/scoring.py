"""Learning new classes from a few examples, and weighing queries against them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, PyTree
from scipy.special import logsumexp, softmax

from jhdbm import checks
from jhdbm._numerics.precision import full_precision
from jhdbm._numerics.shapes import coarse_bucket, in_chunks, padded
from jhdbm.compound.model import Model, readings
from jhdbm.compound.posteriors import ClassPosteriors
from jhdbm.compound.styles import every_window, new_style

#: A query may be this many times a class's radius from the origin: room for any heavy tail.
_REACH = 3.0
#: The nats that it loses for each such distance further, which soon outweigh any words.
_REMOTE = 1000.0
#: The default weight of "none of these" against all the classes together.
_NONE = 0.1


@partial(jax.jit, static_argnames="count")
@full_precision
def _infer(model: Model, counts: Array, ids: Array, count: int) -> ClassPosteriors:
    return model.recipe.predictor.predictive(model).new_classes(counts, ids, count)


@jax.jit
@full_precision
def _weigh(model: Model, classes: ClassPosteriors, counts: Array) -> tuple[Array, Array]:
    scorer = model.recipe.predictor
    return scorer.logits(model, classes, counts), scorer.none(model, counts)


def _new_classes(
    model: Model, read: np.ndarray, ids: np.ndarray
) -> tuple[ClassPosteriors, np.ndarray]:
    """The posteriors and radii of classes 0, 1, ... from their examples' `readings`."""
    rows, count = coarse_bucket(len(read)), int(ids.max()) + 1
    found = _infer(model.anonymous, padded(read[:, :-1], rows), padded(ids, rows, rows), rows)
    radii = np.full(count, np.asarray(model.radii)[0])
    np.maximum.at(radii, ids, read[:, -1])
    return jax.tree.map(lambda leaf: np.asarray(leaf)[:count], found), radii


def new_class(model: Model, examples: Any) -> tuple[ClassPosteriors, np.ndarray]:
    """The posterior and the radius of the one class that raw `examples` show."""
    read = readings(model, examples, "examples")
    return _new_classes(model, read, np.zeros(len(read), np.int32))


def class_row(model: Model, label: Any, tables: PyTree) -> PyTree:
    """One class's row of tables that have a row for each, with its leading axis kept."""
    if label not in model.classes:
        raise ValueError(f"Expected a label from model.classes, got {label!r}.")
    row = [model.classes.index(label)]
    return jax.tree.map(lambda leaf: np.asarray(leaf)[row], tables)


def _logits(model: Model, classes: ClassPosteriors, radii: Any) -> Callable:
    """The function from `readings` to the logits of these classes, and then of "none of these"."""
    count, bare, reach = len(radii), model.anonymous, _REACH * np.asarray(radii, float) + 1e-30
    rows = np.minimum(np.arange(coarse_bucket(count)), count - 1)
    roomy = jax.device_put(jax.tree.map(lambda leaf: np.asarray(leaf)[rows], classes))

    def logits(read: np.ndarray) -> np.ndarray:
        each, none = jax.device_get(_weigh(bare, roomy, read[:, :-1]))
        beyond = np.clip(read[:, -1:] / reach - 1, 0, _REMOTE)
        return np.hstack([each[:, :count] - _REMOTE * beyond, none])

    return logits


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

    By default the score is the log ratio of two of the HDP's predictive probabilities for the
    query's expected words. The background is half the model's own classes and half the root. The
    score is deterministic, and a query's row does not depend on the other queries.

    Args:
        model: a trained model, which is not changed; or several posterior samples to average.
        examples: raw inputs, one or more for each new class.
        example_labels: their classes. The columns follow ``numpy.unique(example_labels)``.
        queries: raw inputs to score.
    """
    if not isinstance(model, Model):
        scores = [score(each, examples, example_labels, queries) for each in _samples(model)]
        return jax.device_put(logsumexp(scores, 0) - np.log(len(scores)))
    read = readings(model, examples, "examples")
    _, ids = checks.class_ids(example_labels, len(read))
    new = _logits(model, *_new_classes(model, read, ids))
    known = _logits(model, model.posteriors, model.radii)

    def against_background(rows: np.ndarray) -> np.ndarray:
        rivals = logsumexp(known(rows)[:, :-1], 1, keepdims=True) - math.log(len(model.classes))
        return new(rows)[:, :-1] - np.logaddexp(rivals, 0) + math.log(2)

    return jax.device_put(in_chunks(against_background, readings(model, queries, "queries")))


def add_class(model: Model, examples: Any, name: Any) -> Model:
    """A model that also knows the class `name`, from one or more raw examples.

    The class comes last in ``classes``. Its inferred super-class is the last of ``parents``.
    """
    (name,), _ = checks.class_ids([name], 1)
    if isinstance(name, str) != isinstance(model.classes[0], str):
        raise ValueError(f"Expected a name of the same kind as {model.classes[0]!r}, got {name!r}.")
    if name in model.classes:
        raise ValueError(f"The model already has a class {name!r}. Choose another name.")
    (one, radius), style = new_class(model, examples), None
    if model.styles is not None:
        style = new_style(model, one, every_window(model, examples))
    rows = jax.tree.map(lambda *rows: np.concatenate(rows), model.by_class, (one, radius, style))
    return model.with_classes(jax.device_put(rows)).replace(classes=(*model.classes, name))


def predict_proba(
    model: Model | Sequence[Model], queries: Any, *, none: float | None = None, added: float = 2.0
) -> Float[Array, "queries classes_and_none"]:
    """The probability of each of ``model.classes``, known and added, and last of "none of these".

    Each training class has the prior weight 1, however many examples it had.

    Args:
        model: a trained model; or several posterior samples to average.
        queries: raw inputs.
        none: the prior weight of "none of these". By default it is a tenth of all the classes'
            weights and at least 1, so that added classes do not crowd it out.
        added: that of each added class. It is above 1 because the reader was trained on the other
            classes, which makes them seem likelier than they are.
    """
    if not isinstance(model, Model):
        each = [predict_proba(one, queries, none=none, added=added) for one in _samples(model)]
        return jax.device_put(np.mean(each, 0))
    if not (0 <= (none or 0) < np.inf and 0 <= added < np.inf):
        raise ValueError(f"Expected prior weights of 0 or more, got none={none}, added={added}.")
    prior = np.where(np.arange(len(model.classes)) < model.trained, 1.0, added)
    prior = np.append(prior, max(_NONE * prior.sum(), 1) if none is None else none)
    logits = _logits(model, model.posteriors, model.radii)
    with np.errstate(divide="ignore"):
        log_prior = np.log(prior)
    read = readings(model, queries, "queries")
    return jax.device_put(in_chunks(lambda rows: softmax(logits(rows) + log_prior, 1), read))
