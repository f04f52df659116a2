"""What is known of each class: its topic weights, its super-class and its words."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from jhdbm import hdp


class ClassPosteriors(struct.PyTreeNode):
    """The posteriors of some classes, from training or from a few examples.

    Attributes:
        weights, mass: each one's topic weights are about Dir(mass x weights).
        parent_probs: the probability of each super-class slot.
        mean_words: the mean of its examples' distributions over words, as the scorer softens them.
        examples: their number.
    """

    weights: Float[Array, "classes topics"]
    mass: Float[Array, " classes"]
    parent_probs: Float[Array, "classes slots"]
    mean_words: Float[Array, "classes words"]
    examples: Float[Array, " classes"]


@jax.jit
def training_classes(
    tree: hdp.Summary, means: Float[Array, "classes words"]
) -> tuple[ClassPosteriors, Float[Array, "slots words"]]:
    """From each class's mean words: the classes, and those words summed by parent."""
    nodes = jax.tree.map(lambda leaf: leaf[: len(means)], tree.levels["classes"])
    parents = jax.nn.one_hot(nodes.parents, len(tree.parent_level.mass))
    examples = jnp.maximum(nodes.children, 1).astype(float)
    return ClassPosteriors(nodes.weights, nodes.mass, parents, means, examples), parents.T @ means
