"""A trained HDP-DBM, and the pass from raw inputs up to its words."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int, PyTree

from jhdbm import checks, dbm, hdp, tables
from jhdbm._numerics.blocks import in_blocks
from jhdbm._numerics.precision import full_precision
from jhdbm._numerics.shapes import in_chunks
from jhdbm.compound.history import Style
from jhdbm.compound.posteriors import ClassPosteriors
from jhdbm.compound.recipe import Recipe


class Model(struct.PyTreeNode):
    """What `score`, `generate` and `save` take.

    Attributes:
        fitted: what the front end learned.
        params: the DBM.
        encoder: the variables of the recipe's encoder, if it has one.
        tuning: the parameters of the recipe's scoring rule.
        tree: the HDP's topics, classes and super-classes.
        superclass_words: for each super-class slot, the sum of its training classes' mean words.
        posteriors: what is known of each of `classes`.
        radii: for each class, the greatest length of the visible layer among the training inputs
            and its own examples. An input several times as long is not taken for that class.
        recipe: how the model was made.
        classes: the training labels in `numpy.unique` order, then those of `add_class`.
        visible_shape: the shape of one input after the front end.
        columns: their names, if the training inputs were a data frame.
        styles: how each of `classes` moves, if the model is temporal.
    """

    fitted: PyTree
    params: dbm.Params
    encoder: PyTree
    tuning: PyTree
    tree: hdp.Summary
    superclass_words: Float[Array, "slots words"]
    posteriors: ClassPosteriors
    radii: Float[Array, " classes"]
    recipe: Recipe = struct.field(pytree_node=False)
    classes: tuple = struct.field(pytree_node=False)
    visible_shape: tuple[int, ...] = struct.field(pytree_node=False)
    columns: tables.Columns = struct.field(pytree_node=False, default=None)
    styles: Style | None = None

    @property
    def by_class(self) -> tuple[ClassPosteriors, Array, Style | None]:
        """Everything that has a row for each class."""
        return self.posteriors, self.radii, self.styles

    def with_classes(self, rows: Any) -> "Model":
        """With another `by_class`."""
        return self.replace(**dict(zip(("posteriors", "radii", "styles"), rows, strict=True)))

    @property
    def anonymous(self) -> "Model":
        """Without its classes and names, so that compiled code outlasts changes to them."""
        return self.with_classes([None] * 3).replace(classes=(), columns=None)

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
        empty = np.asarray(self.tree.parent_level.children) == 0
        chances = np.asarray(self.posteriors.parent_probs)
        return np.column_stack([chances @ empty, chances * ~empty]).argmax(1) - 1

    def read(self, v: Float[Array, "batch ..."]) -> Float[Array, "batch words"]:
        """The expected word counts M q of visible rows. It is pure and differentiable."""
        if (network := self.recipe.network) is None:
            return self.recipe.read(self.params, v.reshape(len(v), -1), None).means[-1]
        q: Any = network.apply(self.encoder, v.reshape(len(v), *self.visible_shape))
        return self.draws * q

    def skim(self, v: Float[Array, "batch ..."]) -> Float[Array, "batch words"]:
        """`read` as training does it: by the recipe's `skim`, if it has one."""
        if self.recipe.skim is None or self.recipe.encoder is not None:
            return self.read(v)
        return self.recipe.skim(self.params, v.reshape(len(v), -1), None).means[-1]

    def restore(self, v: Float[Array, "batch visible"]) -> Float[Array, "batch ..."]:
        """Visible rows in the terms of raw inputs, as far as the front end can be undone."""
        return self.recipe.front_end.restore(self.fitted, v.reshape(-1, *self.visible_shape))

    @property
    def window(self) -> int:
        """The frames in one input, if the inputs are windows of a sequence."""
        return self.visible_shape[0] - self.recipe.front_end.summary_rows

    def frames(self, v: Float[Array, "batch ..."]) -> Float[Array, "batch frames channels"]:
        """The frames among the visible rows of windows."""
        return v.reshape(len(v), *self.visible_shape)[:, : self.window]

    def restore_frames(self, frames: Float[Array, "batch frames _"]) -> Array:
        """`restore` for any number of such frames."""
        front_end = self.recipe.front_end
        whole = jnp.pad(frames, [(0, 0), (0, front_end.summary_rows), (0, 0)])
        return front_end.restore(self.fitted, whole)

    def __str__(self) -> str:
        return (
            f"HDP-DBM on inputs of shape {self.visible_shape}: {self.params.layout}\n"
            f"{np.count_nonzero(self.tree.tokens)} of {len(self.tree.tokens)} topics, "
            f"{len(self.classes)} classes, {len(set(self.parents))} super-classes"
        )

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def checked_inputs(recipe: Recipe, x: Any, name: str, columns: tables.Columns = None) -> np.ndarray:
    """Raw inputs as an array that the recipe's front end accepts."""
    x = checks.numbers(tables.by_name(x, columns, name), name)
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
    if not vars(type(model.recipe.front_end)).get("trusted"):
        rows = checks.numbers(v, "the front end's output").reshape(len(v), -1)
        model.params.units[0].check(rows)
    return v


def visible(model: Model, x: Any, name: str = "x") -> Float[Array, "rows ..."]:
    """Raw inputs as the DBM sees them, after the front end and before flattening."""
    x = checked_inputs(model.recipe, x, name, model.columns)
    return jax.device_put(in_chunks(partial(_checked_visible, model, name), x))


def lengths(v: Any) -> Any:
    """The Euclidean length of each visible row, by NumPy or JAX as the rows are."""
    flat = v.reshape(len(v), 1, -1)
    return (flat @ flat.mT)[:, 0, 0] ** 0.5


@jax.jit
@full_precision
def _read(model: Model, v: Array) -> Array:
    # An encoder's maps for a few dozen images are as much as stays in a CPU's cache.
    entries = 1 if model.recipe.encoder is None or v.ndim < 3 else 2**14
    return jnp.column_stack([in_blocks(model.read, v, entries=entries), lengths(v)])


def readings(model: Model, x: Any, name: str) -> Float[np.ndarray, "rows words_and_length"]:
    """On the host: each input's `features`, and last the length of its visible layer."""
    if not isinstance(model, Model):
        raise TypeError(f"Expected a Model, got {type(model).__name__}. A state has its .model.")
    x, reader = checked_inputs(model.recipe, x, name, model.columns), model.anonymous
    return in_chunks(lambda rows: _read(reader, _checked_visible(model, name, rows)), x)


def features(model: Model, x: Any, name: str = "x") -> Float[Array, "rows words"]:
    """Each input's expected word counts, M q: the mean of the top layer."""
    return jax.device_put(readings(model, x, name)[:, :-1])
