"""New examples of a class: its topic weights, then words, then the DBM given those words."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jhdbm import checks, dbm, random
from jhdbm.compound.model import Model, visible
from jhdbm.compound.words import BottomUp, Documents
from jhdbm.hdp import predictive
from jhdbm.hdp.tokens import draw_topics

#: Sweeps over the words of an example. The second half of them is averaged.
_WORD_SWEEPS = 100


def _sample_topic_counts(key: PRNGKeyArray, model: Model, v: Array) -> Float[Array, "rows topics"]:
    """The topic counts of new inputs, whose words are sampled as they last were in training."""
    tree, recipe = model.tree, model.recipe
    sampler = next((phase.words for phase in reversed(recipe.phases) if phase.words), BottomUp())
    base = tree.concentrations["alpha1"] * tree.levels["root"].weights[0]

    def sweep(carry: tuple[Array, Array], keys: PRNGKeyArray) -> tuple[tuple, Array]:
        words, counts = carry
        theta = random.dirichlet(keys[0], base + counts)
        words = sampler(keys[1], Documents(v, words, theta @ tree.topics), model.params, recipe)
        topics = draw_topics(keys[2], theta, tree.topics, words)
        counts = random.histogram(topics, len(base)).astype(base.dtype)
        return (words, counts), counts

    expected = recipe.read(model.params, v, None).means[-1]
    start = jnp.full((len(v), model.draws), -1, jnp.int32), predictive.topic_counts(tree, expected)
    _, counts = jax.lax.scan(sweep, start, jax.random.split(key, (_WORD_SWEEPS, 3)))
    return counts[_WORD_SWEEPS // 2 :].mean(0)


@partial(jax.jit, static_argnames=("count", "sweeps"))
def _generate(
    key: PRNGKeyArray,
    model: Model,
    v: Array | None,
    known: int,
    variety: float,
    beta: float,
    count: int,
    sweeps: int,
) -> Array:
    example_key, class_key, word_key, gibbs_key = jax.random.split(random.fast_key(key), 4)
    tree, params = model.tree.scaled(alpha1=1 / variety, alpha2=variety), model.params
    if v is None:
        nodes = tree.levels["classes"]
        weights = random.dirichlet(
            class_key, jnp.tile(nodes.mass[known] * nodes.weights[known], (count, 1))
        )
    else:
        examples = _sample_topic_counts(example_key, model, v.reshape(len(v), -1))
        posterior = predictive.new_classes(tree, examples, jnp.zeros(len(v), int), 1)
        weights = predictive.draw_weights(class_key, jax.tree.map(lambda a: a[0], posterior), count)
    words = predictive.draw_words(word_key, tree, weights, model.draws)
    layers = dbm.gibbs(
        gibbs_key, params, dbm.descend(params, words), sweeps, clamp=(-1,), beta=beta
    )
    return params.units[0].mean(params.total_input(layers, 0)).reshape(count, *model.visible_shape)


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
    sampling given the words, in the shape that the front end gives.

    Args:
        key: the source of randomness.
        model: a trained model.
        examples: raw inputs of one new class.
        count: how many to draw.
        label: one of ``model.classes``, in place of examples.
        variety: the HDP's temperature; it divides alpha1 and multiplies alpha2.
        beta: the DBM's inverse temperature. With both at 1 the draws are the model's own, which
            mix topics more freely than real inputs do and have more broken strokes.
        sweeps: of Gibbs sampling in the DBM.
    """
    checks.at_least(1, count=count)
    if not (variety > 0 and beta > 0):
        raise ValueError(f"Expected variety and beta to be above 0, got {variety} and {beta}.")
    if (examples is None) == (label is None):
        raise ValueError("Expected either examples of a new class or label= of a known one.")
    if examples is not None:
        return _generate(
            key, model, visible(model, examples, "examples"), 0, variety, beta, count, sweeps
        )
    if label not in model.classes:
        raise ValueError(f"Expected a label from model.classes, got {label!r}.")
    return _generate(key, model, None, model.classes.index(label), variety, beta, count, sweeps)


def render(model: Model, words: Float[ArrayLike, "rows words"]) -> Float[Array, "rows ..."]:
    """Distributions over words, such as topics, as the inputs that one pass downwards gives."""
    return dbm.descend(model.params, model.draws * words)[0].reshape(-1, *model.visible_shape)
