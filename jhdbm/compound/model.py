"""A trained HDP-DBM, and the pass from raw inputs up to its words."""

import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int, PyTree

from jhdbm import checks, dbm, hdp
from jhdbm.compound.predictive import Predictive, Roster
from jhdbm.compound.recipe import Recipe
from jhdbm.precision import full_precision

_CHUNK = 256


class Model(struct.PyTreeNode):
    """What `score`, `generate` and `save` take.

    Attributes:
        fitted: what the front end learned.
        params: the DBM.
        encoder: the variables of the recipe's encoder, if it has one.
        predictive: the HDP, and what episodes have learned about its predictive.
        roster: what is known of each of `classes`.
        recipe: how the model was made.
        classes: the training labels in `numpy.unique` order, then those of `add_class`.
        visible_shape: the shape of one input after the front end.
    """

    fitted: PyTree
    params: dbm.Params
    encoder: PyTree
    predictive: Predictive
    roster: Roster
    recipe: Recipe = struct.field(pytree_node=False)
    classes: tuple = struct.field(pytree_node=False)
    visible_shape: tuple[int, ...] = struct.field(pytree_node=False)

    @property
    def tree(self) -> hdp.Summary:
        """The HDP's topics, classes and super-classes."""
        return self.predictive.tree

    @property
    def draws(self) -> int:
        """M, the number of words in each input."""
        return int(self.params.units[-1].peak)

    @property
    def trained(self) -> int:
        """How many of `classes` come from training. The rest were added."""
        spare = self.recipe.prior.new_classes if "zeta" in self.tree.concentrations else 0
        return len(self.tree.levels["classes"].mass) - spare

    @property
    def parents(self) -> Int[np.ndarray, " classes"]:
        """Each class's likeliest super-class slot; -1 for an added class that starts its own."""
        empty = np.asarray(self.tree.homes.children) == 0
        homes = np.asarray(self.roster.homes)
        return np.column_stack([homes @ empty, homes * ~empty]).argmax(1) - 1

    def read(self, v: Float[Array, "batch ..."]) -> Float[Array, "batch words"]:
        """The expected word counts M q of visible rows. It is pure and differentiable."""
        if (network := self.recipe.network) is None:
            return self.recipe.read(self.params, v.reshape(len(v), -1), None).means[-1]
        q: Any = network.apply(self.encoder, v.reshape(len(v), *self.visible_shape))
        return self.draws * q

    def restore(self, v: Float[Array, "batch visible"]) -> Float[Array, "batch ..."]:
        """Visible rows in the terms of raw inputs, as far as the front end can be undone."""
        return self.recipe.front_end.restore(self.fitted, v.reshape(-1, *self.visible_shape))

    def __str__(self) -> str:
        return (
            f"HDP-DBM on inputs of shape {self.visible_shape}: {self.params.layout}\n"
            f"{np.count_nonzero(self.tree.tokens)} of {len(self.tree.tokens)} topics, "
            f"{len(self.classes)} classes, {len(set(self.parents))} super-classes"
        )

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def in_chunks(function: Callable[[np.ndarray], Array], x: np.ndarray) -> np.ndarray:
    """Apply a row-wise function in bounded memory, compiling for few shapes whatever ``len(x)``.

    The result for a memory map is itself mapped, to a temporary file.
    """
    size = min(_CHUNK, 1 << (len(x) - 1).bit_length())
    for start in range(0, len(x), size):
        rows = np.minimum(np.arange(start, start + size), len(x) - 1)
        part = np.asarray(function(x[rows]))[: len(x) - start]
        if start == 0:
            result = np.empty(shape := (len(x), *part.shape[1:]), part.dtype)
            if isinstance(x, np.memmap):
                with tempfile.TemporaryFile() as file:
                    result = np.memmap(file, part.dtype, "w+", shape=shape)
        result[start : start + size] = part
    return result


def checked_inputs(recipe: Recipe, x: Any, name: str) -> np.ndarray:
    """Raw inputs as an array that the recipe's front end accepts."""
    x = checks.numbers(x, name)
    recipe.front_end.check(x)
    return x


def transform(recipe: Recipe, fitted: PyTree, x: np.ndarray) -> Float[np.ndarray, "rows ..."]:
    """The front end's output for checked inputs."""
    return in_chunks(partial(recipe.front_end.transform, fitted), x)


def _checked_visible(model: Model, name: str, x: np.ndarray) -> Array:
    v = model.recipe.front_end.transform(model.fitted, x)
    if v.shape[1:] != model.visible_shape:
        raise ValueError(
            f"Expected {name} to give rows of shape {model.visible_shape}, as in training, "
            f"got {v.shape[1:]}. Give one input as x[None]."
        )
    model.params.units[0].check(np.asarray(v).reshape(len(v), -1))
    return v


def visible(model: Model, x: Any, name: str = "x") -> Float[Array, "rows ..."]:
    """Raw inputs as the DBM sees them, after the front end and before flattening."""
    x = checked_inputs(model.recipe, x, name)
    return jnp.asarray(in_chunks(partial(_checked_visible, model, name), x))


_read = jax.jit(full_precision(Model.read))


def features(model: Model, x: Any, name: str = "x") -> Float[Array, "rows words"]:
    """Each input's expected word counts, M q: the mean of the top layer."""
    reader = model.replace(classes=(), roster=None)  # So that added classes compile nothing.
    x = checked_inputs(model.recipe, x, name)
    return jnp.asarray(in_chunks(lambda x: _read(reader, _checked_visible(model, name, x)), x))
