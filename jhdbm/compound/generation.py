"""New examples of a class: its topic weights, then words, then the DBM given those words."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jhdbm import checks, dbm, hdp, limits
from jhdbm._numerics import random
from jhdbm.compound.model import Model, visible
from jhdbm.compound.posteriors import ClassPosteriors
from jhdbm.compound.predictive import Predictive
from jhdbm.compound.rollouts import rollout
from jhdbm.compound.scoring import class_row
from jhdbm.compound.words import Documents, Encoded, Sweep
from jhdbm.hdp.conjugate import normalised
from jhdbm.hdp.fold_in import sampled_topics
from jhdbm.keys import fast_key


def _cooled(model: Model, variety: float) -> Predictive:
    """The predictive on the tree as it was sampled, with a class kept closer to its examples."""
    tuned = model.recipe.predictor.predictive(model)
    tree = model.tree.scaled(alpha1=1 / variety, alpha2=variety)
    return tuned.replace(tree=tree, novelty=tuned.novelty / variety)


def class_words(
    model: Model, one: ClassPosteriors, variety: float = 1.0
) -> Float[Array, "1 words"]:
    """A class's predictive distribution over words, as sharp as those that the DBM reads."""
    return _cooled(model, variety).sharp_words(one)


@jax.jit
def _class_of(key: PRNGKeyArray, model: Model, v: Array, variety: float) -> ClassPosteriors:
    """The class of new inputs, whose words are on average those that training last drew."""
    tree, recipe, v = model.tree, model.recipe, v.reshape(len(v), -1)
    counts = expected = model.read(v)
    samplers = [update.words for update in recipe.updates if isinstance(update, Sweep)]
    if not isinstance(sampler := next(filter(None, samplers[::-1]), Encoded()), Encoded):

        def rewrite(key: PRNGKeyArray, prior: Array, words: Array) -> Array:
            return sampler(
                key, Documents(v, words, prior, lambda _: expected), model.params, recipe
            )

        blank = hdp.Corpus(jnp.full((len(v), model.draws), -1, jnp.int32), len(v), counts.shape[1])
        _, counts = sampled_topics(key, blank, tree.topics, tree.base, rewrite=rewrite)
    return _cooled(model, variety).new_classes(counts, jnp.zeros(len(v), int), 1)


@partial(jax.jit, static_argnames=("count", "sweeps"))
def _members(
    key: PRNGKeyArray,
    model: Model,
    one: ClassPosteriors,
    variety: float,
    beta: float,
    count: int,
    sweeps: int,
) -> Array:
    class_key, theta_key, word_key, gibbs_key = jax.random.split(key, 4)
    tree, params = _cooled(model, variety).tree, model.params
    weights = random.dirichlet(class_key, jnp.tile(one.mass * one.weights, (count, 1)))
    theta = random.dirichlet(theta_key, tree.concentrations["alpha1"] * weights)
    # The class's own topics correct its mean words. With none, this is theta times the topics.
    correction = class_words(model, one, variety) / (one.weights @ tree.topics + random.FLOOR)
    chances = normalised(theta @ tree.topics * correction)
    words = random.histogram(random.categorical(word_key, chances, model.draws), chances.shape[1])
    start = dbm.descend(params, words)
    layers = dbm.gibbs(gibbs_key, params, start, sweeps, clamp=(-1,), beta=beta)
    return model.restore(params.units[0].mean(params.total_input(layers, 0)))


def chosen_class(
    key: PRNGKeyArray, model: Model, examples: Any, label: Any, variety: float
) -> ClassPosteriors:
    """The new class that raw `examples` show, or the known class `label`."""
    if (examples is None) == (label is None):
        raise ValueError("Expected either examples of a new class or label= of a known one.")
    if examples is not None:
        return _class_of(key, model.anonymous, visible(model, examples, "examples"), variety)
    return class_row(model, label, model.posteriors)


def generate(
    key: PRNGKeyArray,
    model: Model,
    examples: Any = None,
    count: int = 10,
    *,
    label: Any = None,
    variety: float = 1.0,
    beta: float = 1.0,
    sweeps: int = 10,
) -> Float[Array, "count ..."]:
    """Draw new members of the class that `examples` show, or of the known class `label`.

    The examples act through the HDP alone. Each result is the visible layer's mean after Gibbs
    sampling given the words, in the terms of raw inputs as far as the front end can be undone.
    From a temporal model, the results are windows along one `rollout`.

    Args:
        key: the source of randomness.
        model: a trained model.
        examples: raw inputs of one new class.
        count: how many to draw.
        label: one of ``model.classes``, in place of examples.
        variety: the HDP's temperature; it divides alpha1 and the weight of the class's own topic,
            and multiplies alpha2.
        beta: the DBM's inverse temperature. With both at 1 the draws are the model's own. With
            ``variety=0.01, beta=2`` they keep closer to the examples.
        sweeps: of Gibbs sampling in the DBM.
    """
    checks.at_least(1, count=count)
    widest = max(model.draws, *(unit.width for unit in model.params.units))
    limits.require(limits.TOKENS, count=count, units=widest)
    limits.require(limits.SWEEPS, sweeps=sweeps)
    if not (variety > 0 and beta > 0):
        raise ValueError(f"Expected variety and beta to be above 0, got {variety} and {beta}.")
    if model.recipe.history is not None:
        frames = rollout(key, model, examples, count * model.window, label, variety=variety)
        return jnp.asarray(frames.reshape(count, model.window, -1))
    example_key, key = jax.random.split(fast_key(key))
    one = chosen_class(example_key, model, examples, label, variety)
    return _members(key, model.anonymous, one, variety, beta, count, sweeps)


def render(model: Model, words: Float[ArrayLike, "rows words"]) -> Float[Array, "rows ..."]:
    """Distributions over words, such as topics, as the inputs that one pass downwards gives.

    A temporal model has no such pass, and gives a window of the class with the nearest words.
    """
    if model.styles is not None:
        fit = (
            model.recipe.predictor.soften(jnp.asarray(words)) ** 0.5
            @ model.posteriors.mean_words.T**0.5
        )
        return model.restore_frames(model.styles.opening[fit.argmax(1)])
    return model.restore(dbm.descend(model.params, model.draws * normalised(jnp.asarray(words)))[0])
