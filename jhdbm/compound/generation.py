"""New examples of a class: its topic weights, then words, then the DBM given those words."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jhdbm import checks, dbm, random
from jhdbm.compound.model import Model, features
from jhdbm.hdp import predictive


@partial(jax.jit, static_argnames=("count", "sweeps"))
def _generate(
    key: PRNGKeyArray, model: Model, counts: Array | None, known: int | None, count: int, sweeps: int
) -> Array:
    class_key, word_key, gibbs_key = jax.random.split(random.fast_key(key), 3)
    tree, params = model.tree, model.params
    if counts is None:
        nodes = tree.levels["classes"]
        posterior = predictive.NewClass(jnp.zeros(1), (nodes.mass[known] * nodes.weights[known])[None])
    else:
        examples = predictive.topic_counts(tree, counts)
        posterior = predictive.new_classes(tree, examples, jnp.zeros(len(counts), int), 1)
        posterior = jax.tree.map(lambda array: array[0], posterior)
    weights = predictive.draw_weights(class_key, posterior, count)
    words = predictive.draw_words(word_key, tree, weights, int(params.units[-1].peak))
    layers = dbm.gibbs(gibbs_key, params, dbm.descend(params, words), sweeps, clamp=(-1,))
    return params.units[0].mean(params.total_input(layers, 0)).reshape(count, *model.visible_shape)


def generate(
    key: PRNGKeyArray,
    model: Model,
    examples: Any = None,
    count: int = 10,
    *,
    label: Any = None,
    sweeps: int = 200,
) -> Float[Array, "count ..."]:
    """Draw `count` new members of the class that `examples` show, or of the known class `label`.

    The examples act through the HDP alone. Each result is the visible layer's mean after `sweeps`
    Gibbs sweeps given the words, in the shape that the front end gives.
    """
    checks.at_least(1, count=count)
    if (examples is None) == (label is None):
        raise ValueError("Expected either examples of a new class or label= of a known one.")
    if examples is not None:
        return _generate(key, model, features(model, examples, "examples"), None, count, sweeps)
    if label not in model.classes:
        raise ValueError(f"Expected a label from model.classes, got {label!r}.")
    return _generate(key, model, None, model.classes.index(label), count, sweeps)
