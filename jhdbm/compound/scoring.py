"""Learning new classes from a few examples, and scoring queries against them."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jhdbm import checks, hdp
from jhdbm.compound.model import Model, features, in_chunks
from jhdbm.hdp import predictive
from jhdbm.hdp.conjugate import log_evidence


def _read(model: Model, counts: Array) -> tuple[hdp.Summary, Array]:
    """The tree as it applies to expected words, and the topic counts of these."""
    tree = model.tree.scaled(alpha1=model.recipe.smoothness)
    return tree, predictive.topic_counts(model.tree, counts)


@partial(jax.jit, static_argnames="count")
def _class_bases(model: Model, counts: Array, ids: Array, count: int) -> Array:
    tree, examples = _read(model, counts)
    return predictive.new_classes(tree, examples, ids, count).document_base(tree)


@jax.jit
def _log_ratios(model: Model, bases: Array, counts: Array) -> Array:
    tree, queries = _read(model, counts)
    average = model.draws * tree.levels["root"].weights
    background = predictive.new_classes(tree, average, jnp.zeros(1, int), 1).document_base(tree)
    return log_evidence(queries[:, None], bases) - log_evidence(queries[:, None], background)


def score(
    model: Model, examples: Any, example_labels: Any, queries: Any
) -> Float[Array, "queries classes"]:
    """How much likelier each query is under each new class than under the background.

    The score is the log ratio of the HDP's two predictive probabilities for the query's expected
    topic counts. The background is the class whose one example uses the topics in their overall
    proportions. The score is deterministic, and a query's row does not depend on the other queries.

    Args:
        model: a trained model, which is not changed.
        examples: raw inputs, one or more for each new class.
        example_labels: their classes. The columns follow ``numpy.unique(example_labels)``.
        queries: raw inputs to score.
    """
    counts = features(model, examples, "examples")
    classes, ids = checks.class_ids(example_labels, len(counts))
    bases = _class_bases(model, counts, ids, len(classes))
    queries = np.asarray(features(model, queries, "queries"))
    return in_chunks(partial(_log_ratios, model, bases), queries)
