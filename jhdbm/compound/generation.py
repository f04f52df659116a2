"""New examples of a class: its topic weights, then words, then the DBM given those words."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jhdbm import checks, dbm, random
from jhdbm.compound.model import Model, visible
from jhdbm.compound.predictive import Predictive, Roster
from jhdbm.compound.words import BottomUp, Documents, Encoded
from jhdbm.hdp.predictive import topic_counts
from jhdbm.hdp.tokens import draw_topics
from jhdbm.keys import fast_key

#: Sweeps over the words of an example. The second half of them is averaged.
_WORD_SWEEPS = 100


def _cooled(model: Model, variety: float) -> Predictive:
    """The predictive with no tuning, in which a class keeps closer to its examples."""
    cold, tuning = -jnp.log(variety), jax.tree.map(jnp.zeros_like, model.predictive.tuning)
    return model.predictive.replace(tuning=tuning._replace(alpha1=cold, alpha2=-cold, novelty=cold))


@jax.jit
def _class_of(key: PRNGKeyArray, model: Model, v: Array, variety: float) -> Roster:
    """The class of new inputs, whose words are sampled as they last were in training."""
    tree, recipe, expected = model.tree, model.recipe, model.read(v)
    sampler = next((phase.words for phase in reversed(recipe.phases) if phase.words), BottomUp())
    sampler = Encoded(redraw=True) if isinstance(sampler, Encoded) else sampler

    def sweep(carry: tuple[Array, Array], keys: PRNGKeyArray) -> tuple[tuple, tuple]:
        words, counts = carry
        theta = random.dirichlet(keys[0], tree.base + counts)
        documents = Documents(v.reshape(len(v), -1), words, theta @ tree.topics, lambda _: expected)
        words = sampler(keys[1], documents, model.params, recipe)
        topics = draw_topics(keys[2], theta, tree.topics, words)
        counts = random.histogram(topics, len(tree.topics)).astype(theta.dtype)
        return (words, counts), (random.histogram(words, expected.shape[1]), counts)

    start = jnp.full((len(v), model.draws), -1, jnp.int32), topic_counts(tree, expected)
    _, draws = jax.lax.scan(sweep, start, jax.random.split(key, (_WORD_SWEEPS, 3)))
    words, topics = (each[_WORD_SWEEPS // 2 :].mean(0) for each in draws)
    return _cooled(model, variety).new_classes(words, topics, jnp.zeros(len(v), int), 1)


@partial(jax.jit, static_argnames=("count", "sweeps"))
def _members(
    key: PRNGKeyArray,
    model: Model,
    one: Roster,
    variety: float,
    beta: float,
    count: int,
    sweeps: int,
) -> Array:
    class_key, theta_key, word_key, gibbs_key = jax.random.split(key, 4)
    predictive, params = _cooled(model, variety), model.params
    weights = random.dirichlet(class_key, jnp.tile(one.mass * one.weights, (count, 1)))
    theta = random.dirichlet(theta_key, predictive.tuned.concentrations["alpha1"] * weights)
    chances = predictive.words(one.replace(weights=theta))
    words = random.histogram(random.categorical(word_key, chances, model.draws), chances.shape[1])
    start = dbm.descend(params, words)
    layers = dbm.gibbs(gibbs_key, params, start, sweeps, clamp=(-1,), beta=beta)
    return model.restore(params.units[0].mean(params.total_input(layers, 0)))


def generate(
    key: PRNGKeyArray,
    model: Model,
    examples: Any = None,
    count: int = 10,
    *,
    label: Any = None,
    variety: float = 0.01,
    beta: float = 2.0,
    sweeps: int = 50,
) -> Float[Array, "count ..."]:
    """Draw new members of the class that `examples` show, or of the known class `label`.

    The examples act through the HDP alone. Each result is the visible layer's mean after Gibbs
    sampling given the words, in the terms of raw inputs as far as the front end can be undone.

    Args:
        key: the source of randomness.
        model: a trained model.
        examples: raw inputs of one new class.
        count: how many to draw.
        label: one of ``model.classes``, in place of examples.
        variety: the HDP's temperature; it divides alpha1 and the weight of the class's own topic,
            and multiplies alpha2.
        beta: the DBM's inverse temperature. With both at 1 the draws are the model's own, which
            mix topics more freely than real inputs do and have more broken strokes.
        sweeps: of Gibbs sampling in the DBM.
    """
    checks.at_least(1, count=count)
    if not (variety > 0 and beta > 0):
        raise ValueError(f"Expected variety and beta to be above 0, got {variety} and {beta}.")
    if (examples is None) == (label is None):
        raise ValueError("Expected either examples of a new class or label= of a known one.")
    example_key, key = jax.random.split(fast_key(key))
    if examples is not None:
        one = _class_of(example_key, model, visible(model, examples, "examples"), variety)
    elif label in model.classes:
        one = jax.tree.map(lambda leaf: leaf[model.classes.index(label), None], model.roster)
    else:
        raise ValueError(f"Expected a label from model.classes, got {label!r}.")
    return _members(key, model, one, variety, beta, count, sweeps)


def render(model: Model, words: Float[ArrayLike, "rows words"]) -> Float[Array, "rows ..."]:
    """Distributions over words, such as topics, as the inputs that one pass downwards gives."""
    return model.restore(dbm.descend(model.params, model.draws * words)[0])
