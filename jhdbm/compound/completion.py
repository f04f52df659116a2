"""In-painting: the unknown part of an input, given the rest and a class."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jhdbm import checks, dbm, limits, tables
from jhdbm.compound.generation import chosen_class, class_words
from jhdbm.compound.model import Model, visible
from jhdbm.compound.rollouts import fill_gaps
from jhdbm.dbm.params import Layers
from jhdbm.keys import fast_key

#: With no class, how often the words are read again from the filled input.
_READINGS = 3


def _mask(known: Any, shape: tuple[int, ...]) -> np.ndarray:
    known = np.asarray(known)
    if not np.isin(known, (0, 1)).all():
        raise ValueError("Expected known to be true or false for each entry, got other values.")
    for candidate in (known, known[..., None]):  # The second is for colour channels.
        try:
            return np.broadcast_to(candidate.astype(bool), shape)
        except ValueError:
            continue
    raise ValueError(
        f"Expected known to have the shape of x, {shape}, or of one input, got {known.shape}."
    )


@jax.jit
def _start(model: Model, v: Array, top: Array | None) -> Layers:
    return dbm.descend(model.params, model.skim(v) if top is None else top)


@jax.jit
def _sweep(key: PRNGKeyArray, params: dbm.Params, v: Array, layers: Layers) -> Layers:
    """The hidden layers drawn given `v` and the words, and the visible layer's mean given them."""
    layers = dbm.gibbs(key, params, (v.reshape(len(v), -1), *layers[1:]), clamp=(0, -1))
    return params.units[0].mean(params.total_input(layers, 0)), *layers[1:]


@jax.jit
def _placed(model: Model, v: Array, x: Array, known: Array) -> Array:
    v = v.reshape(-1, *model.visible_shape)
    return model.recipe.front_end.restore_like(model.fitted, v, x, known)


def complete(
    key: PRNGKeyArray,
    model: Model,
    x: Any,
    known: Any,
    label: Any = None,
    examples: Any = None,
    *,
    sweeps: int | None = None,
) -> Float[np.ndarray, "rows ..."]:
    """Fill in the unknown entries of raw inputs. The known ones come back as they are.

    The top layer is held at the class's expected words. The gap starts as what those words give,
    and then each sweep draws the hidden layers and sets the gap to its mean given them.

    A temporal model takes recordings of any length, and fills each frame from those before it.

    Args:
        key: the source of randomness.
        model: a trained model.
        x: raw inputs. Unknown entries may hold anything, NaN included.
        known: true for the observed entries. One mask may serve every input, or every channel.
        label: one of ``model.classes``.
        examples: raw inputs of a new class. With neither, the model reads the words from `x`.
        sweeps: of the conditional DBM. By default 10, or 1 with a front end that blurs at each.
    """
    if sweeps is None:
        sweeps = 1 if model.recipe.front_end.blurs else 10
    limits.require(limits.SWEEPS, sweeps=sweeps)
    checks.at_least(0, sweeps=sweeps)
    class_key, key = jax.random.split(fast_key(key))
    x, bare = np.asarray(tables.by_name(x, model.columns, "x"), float), model.anonymous
    if tables.column_names(known):
        known = tables.by_name(known, model.columns, "known")
    known = _mask(known, x.shape)
    x = checks.numbers(np.where(known, x, 0), "x")
    if model.recipe.history is not None:
        return fill_gaps(model, x, known, label, examples)
    filled = np.where(known, x, model.recipe.front_end.filler(model.fitted, x, known))
    top = None
    if label is not None or examples is not None:
        words = class_words(bare, chosen_class(class_key, model, examples, label, 1.0))
        top = jnp.tile(model.draws * words, (len(x), 1))

    def fill(v: Array) -> np.ndarray:
        drawn = _placed(bare, v, x, known)
        if drawn.shape != x.shape:
            raise ValueError(
                f"Expected the front end to restore rows to the shape {x.shape[1:]}, got "
                f"{drawn.shape[1:]}. Use one that can be undone, or give yours a restore_like."
            )
        return np.where(known, x, drawn)

    read = partial(visible, bare)
    for _ in range(_READINGS if top is None else 1):
        layers = _start(bare, read(filled), top)
        filled = fill(layers[0])
    for turn in range(sweeps):
        layers = _sweep(jax.random.fold_in(key, turn), bare.params, read(filled), layers)
        filled = fill(layers[0])
    return filled
