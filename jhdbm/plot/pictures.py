"""Inputs and parts of a model as grids of images.

An input is drawn as a grey or RGB image. A window of motion or a vector is drawn as a heat map.
"""

from __future__ import annotations

import math
import textwrap
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import ArrayLike, Float

from jhdbm import checks, dbm
from jhdbm.compound import Model, render
from jhdbm.compound.predictive import soften

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import FigureBase


def _as_images(rows: Any) -> np.ndarray:
    """``[n, height, width]`` or ``[n, height, width, 3]``, from rows of any shape."""
    rows = np.asarray(rows, float)
    if rows.ndim == 3 or (rows.ndim == 4 and rows.shape[-1] == 3):
        return rows
    rows = rows.reshape(len(rows), -1)
    side = math.isqrt(rows.shape[1] - 1) + 1
    rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % side)], constant_values=np.nan)
    return rows.reshape(len(rows), -1, side)


def tiles(ax: Axes, images: Float[ArrayLike, "rows columns ..."], **style: Any) -> Axes:
    """A grid of images, of which (i, j) is centred on x = j, y = i. NaN is left blank.

    Colours run from 0 to 1, or to 255 if any is above 1. `style` goes to ``imshow``.
    """
    rows, columns, *shape = np.shape(images)
    grid = _as_images(np.reshape(images, (-1, *shape)))
    grid = np.pad(grid, [(0, 0), (1, 1), (1, 1), (0, 0)][: grid.ndim], constant_values=np.nan)
    _, height, width, *colours = grid.shape
    picture = grid.reshape(rows, columns, height, -1).swapaxes(1, 2)
    picture = picture.reshape(rows * height, columns * width, *colours)
    if colours:
        picture = np.nan_to_num(picture / (255 if np.nanmax(picture) > 1 else 1), nan=1).clip(0, 1)
    elif np.nanmin(picture) < 0:
        reach = np.nanmax(np.abs(picture))
        style = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach, **style}
    else:
        style = {"cmap": "gray_r", "vmin": 0, **style}
    ax.imshow(picture, extent=(-0.5, columns - 0.5, rows - 0.5, -0.5), **style)
    ax.set_axis_off()
    return ax


def samples(ax: Axes, images: Float[ArrayLike, "n ..."], side: int = 8, **style: Any) -> Axes:
    """The first ``side * side`` inputs or samples, in rows of `side`."""
    images = _as_images(np.asarray(images)[: side * side])
    side = min(side, len(images))
    blanks = np.full((-len(images) % side, *images.shape[1:]), np.nan)
    return tiles(ax, np.concatenate([images, blanks]).reshape(-1, side, *images.shape[1:]), **style)


def _projected(params: dbm.Params, layer: int, count: int) -> Float[np.ndarray, "units visible"]:
    """Some of a layer's units, each sent down through the weights alone.

    A convolution's filters are taken at the middle of its map.
    """
    width, filters = params.units[layer].width, params.weights[layer - 1].shape[-1]
    side = math.isqrt(width // filters)
    middle = (side // 2 * (side + 1) if side**2 * filters == width else 0) * filters
    above = jax.nn.one_hot(middle + np.arange(min(count, filters)), width)
    for link in reversed(range(layer)):
        above = params.couplings[link].down(params.weights[link], above, params.units[link].width)
        above /= abs(above).max(1, keepdims=True) + 1e-30
    return np.asarray(above)


def filters(ax: Axes, model: Model | dbm.Params, side: int = 8, layer: int = 1) -> Axes:
    """What the first units of a hidden layer respond to, cut to the part that they see.

    Above the first layer it is the product of the weights below (Lee et al., 2009), which leaves
    out the units' thresholds. On grey inputs, red is positive and blue negative.
    """
    params = model.params if isinstance(model, Model) else model
    if not 1 <= layer <= params.depth:
        raise ValueError(f"Expected a layer from 1 to {params.depth}, got {layer}.")
    coupling = getattr(params.couplings[0], "inner", params.couplings[0])
    shape = getattr(coupling, "image", getattr(model, "visible_shape", (-1,)))
    if params.context is not None:  # The visible layer of a temporal model is one frame.
        shape = (-1,)
    fields = _projected(params, layer, side**2)
    fields = fields.reshape(len(fields), *shape)
    if isinstance(coupling, dbm.Convolution):
        seen: Any = fields.any((0, 3))
        fields = fields[:, seen.any(1)][:, :, seen.any(0)]
    images = _as_images(fields[..., 0] if fields.shape[3:] == (1,) else fields)
    return samples(ax, (images + 1) / 2 if images.ndim == 4 else images, side)


def layers(figure: FigureBase, model: Model | dbm.Params, side: int = 6) -> list[Axes]:
    """`filters` of every hidden layer, side by side."""
    params = model.params if isinstance(model, Model) else model
    axes = list(figure.subplots(1, params.depth, squeeze=False)[0])
    for layer, ax in enumerate(axes, 1):
        filters(ax, model, side, layer).set_title(f"Layer {layer}")
    return axes


def topics(ax: Axes, model: Model, side: int = 8) -> Axes:
    """The most used topics, each drawn as the input that its words give."""
    tokens = np.asarray(model.tree.tokens)
    used = np.argsort(-tokens)[: np.count_nonzero(tokens)]
    return samples(ax, render(model, model.tree.topics[used]), side)


def tree(
    ax: Axes, model: Model, side: int = 8, *, x: Any = None, labels: Any = None, names: bool = False
) -> Axes:
    """The `side` largest super-classes as branches, with their sizes and some of their classes.

    A class is shown by its first input in `x` and `labels`, or else as the input that its words
    give. With `names`, each branch also lists the classes shown.
    """
    _, parents, sizes = np.unique(model.parents, return_inverse=True, return_counts=True)
    branches, columns = np.argsort(-sizes, stable=True)[:side], min(7, sizes.max())
    power = model.recipe.predictor.power
    pictures = _as_images(render(model, soften(model.posteriors.mean_words, 1 / power)))
    if x is not None:
        given, ids = checks.class_ids(labels, len(x))
        if missing := [name for name in model.classes if name not in given]:
            raise ValueError(f"Expected an input of every class, found none of {missing[:5]}.")
        first = dict(zip(given, np.unique(ids, return_index=True)[1], strict=True))
        pictures = _as_images(np.asarray(x)[[first[name] for name in model.classes]])
    grid = np.full((len(branches), columns, *pictures.shape[1:]), np.nan)
    for row, branch in enumerate(branches):
        members = np.flatnonzero(parents == branch)
        members = members[:: max(len(members) // columns, 1)][:columns]
        grid[row, : len(members)] = pictures[members]
        ax.plot([-2, -1.3, -0.55], [(len(branches) - 1) / 2, row, row], color="0.5", linewidth=1)
        ax.text(-0.9, row - 0.05, str(sizes[branch]), ha="center", va="bottom", fontsize="small")
        if names:
            listed = textwrap.fill(
                ", ".join(str(model.classes[i]) for i in members), 45, max_lines=2
            )
            ax.text(columns - 0.3, row, listed, va="center", fontsize="small", parse_math=False)
    tiles(ax, grid).set_xlim(-2.1, max(columns, 5) - 0.5 + 5 * names)
    return ax


def generated(
    ax: Axes,
    examples: Float[ArrayLike, "classes ..."],
    draws: Float[ArrayLike, "classes count ..."],
) -> Axes:
    """Each class's example or examples, and to the right of a line the new members of the class."""
    examples, draws = np.asarray(examples), np.asarray(draws)
    examples = examples.reshape(len(draws), -1, *draws.shape[2:])
    tiles(ax, np.concatenate([examples, draws], 1))
    ax.axvline(examples.shape[1] - 0.5, color="tab:red", linewidth=1)
    return ax
