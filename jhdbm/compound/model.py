"""A trained HDP-DBM, and the pass from raw inputs up to its words."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PyTree

from jhdbm import checks, dbm, hdp
from jhdbm.compound.recipe import Recipe
from jhdbm.precision import full_precision

_CHUNK = 256


class Model(struct.PyTreeNode):
    """What `score`, `generate` and `save` take.

    Attributes:
        fitted: what the front end learned.
        params: the DBM.
        tree: the HDP's topics, classes and super-classes.
        recipe: how the model was made.
        classes: the training labels, in the order of the tree's classes.
        visible_shape: the shape of one input after the front end.
    """

    fitted: PyTree
    params: dbm.Params
    tree: hdp.Summary
    recipe: Recipe = struct.field(pytree_node=False)
    classes: tuple = struct.field(pytree_node=False)
    visible_shape: tuple[int, ...] = struct.field(pytree_node=False)

    @property
    def draws(self) -> int:
        """M, the number of words in each input."""
        return int(self.params.units[-1].peak)


def in_chunks(function: Callable[[np.ndarray], Array], x: np.ndarray) -> Array:
    """Apply a row-wise function in bounded memory, compiling for few shapes whatever ``len(x)``."""
    size = min(_CHUNK, 1 << (len(x) - 1).bit_length())
    rows = np.minimum(np.arange(len(x) + -len(x) % size), len(x) - 1).reshape(-1, size)
    return jnp.asarray(np.concatenate([function(x[chunk]) for chunk in rows])[: len(x)])


@partial(jax.jit, static_argnames="front_end")
@full_precision
def _transform(front_end: Callable, fitted: PyTree, x: Array) -> Array:
    return front_end(fitted, x)


def checked_inputs(recipe: Recipe, x: Any, name: str) -> np.ndarray:
    """Raw inputs as an array that the recipe's front end accepts."""
    x = checks.numbers(x, name)
    recipe.front_end.check(x)
    return x


def transform(recipe: Recipe, fitted: PyTree, x: np.ndarray) -> Float[Array, "rows ..."]:
    """The front end's output for checked inputs."""
    return in_chunks(partial(_transform, recipe.front_end, fitted), x)


def visible(model: Model, x: Any, name: str = "x") -> Float[Array, "rows ..."]:
    """Raw inputs as the DBM sees them, after the front end and before flattening."""
    v = transform(model.recipe, model.fitted, checked_inputs(model.recipe, x, name))
    if v.shape[1:] != model.visible_shape:
        raise ValueError(
            f"Expected {name} to give rows of shape {model.visible_shape}, as in training, "
            f"got {v.shape[1:]}. Give one input as x[None]."
        )
    model.params.units[0].check(np.asarray(v).reshape(len(v), -1))
    return v


@partial(jax.jit, static_argnames="infer")
@full_precision
def _top_means(infer: Callable, params: dbm.Params, v: Array) -> Array:
    return infer(params, v.reshape(len(v), -1), None).means[-1]


def features(model: Model, x: Any, name: str = "x") -> Float[Array, "rows words"]:
    """Each input's expected word counts, M q: the mean of the DBM's top layer."""
    v = np.asarray(visible(model, x, name))
    return in_chunks(partial(_top_means, model.recipe.read, model.params), v)
