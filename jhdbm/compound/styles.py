"""The style of a new class, from a few windows of it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.lib.stride_tricks import sliding_window_view

from jhdbm._numerics.precision import full_precision
from jhdbm._numerics.shapes import bucket
from jhdbm.compound.history import Bearing, Style
from jhdbm.compound.model import Model, checked_inputs, visible
from jhdbm.compound.posteriors import ClassPosteriors

#: How many noisy windows a style is fitted to. Few examples are repeated, and many are thinned.
_ROWS = 2048
#: Two windows abut if the step between them is within this multiple of the largest within them.
_STEP = 2.0


def sliding(frames: np.ndarray, length: int) -> Float[np.ndarray, "windows length channels"]:
    """Every window of a recording, as a view of it."""
    return sliding_window_view(frames, length, 0).swapaxes(1, 2)


def _shared_frames(first: np.ndarray, second: np.ndarray) -> int | None:
    """How many frames a window has in common with the one before it; None after a break."""
    for count in np.flatnonzero((second == first[-1]).all(1))[::-1] + 1:
        if np.array_equal(first[-count:], second[:count]):
            return int(count)
    steps = np.linalg.norm(np.diff(np.vstack([first, second]), axis=0), axis=1)
    between = len(first) - 1
    return 0 if steps[between] <= _STEP * np.delete(steps, between).max(initial=0) else None


def every_window(model: Model, examples: Any) -> Float[np.ndarray, "windows frames channels"]:
    """A recording, or windows in time order, as all the windows of the stretches they cover."""
    x = np.asarray(examples)
    x = checked_inputs(model.recipe, x[None] if x.ndim == 2 else x, "examples")
    if x.shape[1] < model.window:
        raise ValueError(
            f"Expected examples of at least {model.window} frames, as in training, got the shape "
            f"{np.shape(examples)}."
        )
    stretches = [[x[0]]]
    for first, second in zip(x[:-1].astype(float), x[1:], strict=True):
        if (shared := _shared_frames(first, second)) is None:
            stretches.append([])
        stretches[-1].append(second[shared or 0 :])
    return np.concatenate([sliding(np.vstack(each), model.window) for each in stretches])


@jax.jit
@full_precision
def _fitted(model: Model, one: ClassPosteriors, v: Array, count: Array) -> Style:
    history: Any = model.recipe.history
    windows = model.frames(v)[jnp.arange(_ROWS) * count // _ROWS]
    bearing = jax.tree.map(lambda each: each.mean(0), Bearing.of(windows))
    top = model.draws * model.recipe.predictor.predictive(model).sharp_words(one)
    features, both = history.residuals(
        jax.random.key(0), model.params, bearing.centred(windows), top
    )
    weights = history.own_weights(features.T @ both / _ROWS, count.astype(float))
    return jax.tree.map(lambda leaf: leaf[None], Style(bearing, weights, windows[-1]))


def new_style(model: Model, one: ClassPosteriors, windows: np.ndarray) -> Style:
    """The style of one class, from its posterior and `every_window` of its examples."""
    rows = np.linspace(0, len(windows) - 1, min(len(windows), _ROWS)).round().astype(int)
    roomy = np.resize(rows, bucket(len(rows)))
    return _fitted(model.anonymous, one, visible(model, windows[roomy], "examples"), len(rows))
