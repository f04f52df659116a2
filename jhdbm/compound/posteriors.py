"""What is known of each class: its topic weights, its super-class and its words."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jhdbm import hdp
from jhdbm.hdp.conjugate import normalised


class ClassPosteriors(struct.PyTreeNode):
    """The posteriors of some classes, from training or from a few examples.

    Attributes:
        weights, mass: each one's topic weights are about Dir(mass x weights).
        parent_probs: the probability of each super-class slot.
        mean_words: the mean of its examples' distributions over words.
        examples: their number.
    """

    weights: Float[Array, "classes topics"]
    mass: Float[Array, " classes"]
    parent_probs: Float[Array, "classes slots"]
    mean_words: Float[Array, "classes words"]
    examples: Float[Array, " classes"]


@jax.jit
def training_classes(
    tree: hdp.Summary, words: Int[Array, "classes words"]
) -> tuple[ClassPosteriors, Float[Array, "slots words"]]:
    """From each class's total word counts: the classes, and their mean words summed by parent."""
    nodes = jax.tree.map(lambda leaf: leaf[: len(words)], tree.levels["classes"])
    parents, means = jax.nn.one_hot(nodes.parents, len(tree.parent_level.mass)), normalised(words)
    examples = jnp.maximum(nodes.children, 1).astype(float)
    return ClassPosteriors(nodes.weights, nodes.mass, parents, means, examples), parents.T @ means
