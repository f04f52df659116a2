"""Pictures of a model whose visible layer is a grey image. Each draws on axes and returns them."""

from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float
from matplotlib.axes import Axes

from jhdbm.compound import Model, render


def tiles(ax: Axes, images: Float[ArrayLike, "rows columns height width"], **style: Any) -> Axes:
    """A grid of images with values from 0 to 1. Image (i, j) is centred on x = j, y = i."""
    grid = np.pad(
        np.asarray(images, float), [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=np.nan
    )
    rows, columns, height, width = grid.shape
    picture = grid.swapaxes(1, 2).reshape(rows * height, columns * width)
    style = {"cmap": "gray_r", "vmin": 0, "vmax": 1, **style}
    ax.imshow(picture, extent=(-0.5, columns - 0.5, rows - 0.5, -0.5), **style)
    ax.set_axis_off()
    return ax


def _square(images: np.ndarray, side: int) -> np.ndarray:
    """The first images in rows of `side`, with blanks to fill the last row."""
    images = images[: side * side]
    blanks = np.full((-len(images) % side, *images.shape[1:]), np.nan)
    return np.concatenate([images, blanks]).reshape(-1, side, *images.shape[1:])


def filters(ax: Axes, model: Model, side: int = 8) -> Axes:
    """The weights of the first hidden units: red for positive, blue for negative."""
    weights = np.asarray(model.params.weights[0]).T
    weights = weights / np.abs(weights).max(1, keepdims=True)
    return tiles(
        ax, _square(weights.reshape(-1, *model.visible_shape), side), cmap="RdBu_r", vmin=-1
    )


def topics(ax: Axes, model: Model, side: int = 8) -> Axes:
    """The most used topics, each drawn as the input that its words give."""
    tokens = np.asarray(model.tree.tokens)
    used = np.argsort(-tokens)[: np.count_nonzero(tokens)]
    return tiles(ax, _square(np.asarray(render(model, model.tree.topics[used])), side))


def tree(ax: Axes, model: Model, side: int = 8) -> Axes:
    """The largest super-classes as branches, with their sizes and some of their classes."""
    nodes = model.tree.levels["classes"]
    parents = np.asarray(nodes.parents[: len(model.classes)])
    sizes = np.bincount(parents)
    homes = np.argsort(-sizes)[: min(side, np.count_nonzero(sizes))]
    pictures = np.asarray(render(model, nodes.weights @ model.tree.topics))
    grid = np.full((len(homes), min(side - 1, sizes.max()), *model.visible_shape), np.nan)
    for row, home in enumerate(homes):
        members = np.flatnonzero(parents == home)
        members = members[:: max(len(members) // grid.shape[1], 1)][: grid.shape[1]]
        grid[row, : len(members)] = pictures[members]
        ax.plot([-2, -1.3, -0.55], [(len(homes) - 1) / 2, row, row], color="0.5", linewidth=1)
        ax.text(-0.9, row - 0.05, str(sizes[home]), ha="center", va="bottom", fontsize="small")
    tiles(ax, grid).set_xlim(-2.1, max(grid.shape[1], side - 1) - 0.5)
    return ax


def generated(
    ax: Axes,
    examples: Float[ArrayLike, "classes height width"],
    draws: Float[ArrayLike, "classes count height width"],
) -> Axes:
    """Each example, and to the right of a line the new members of its class."""
    tiles(ax, np.concatenate([np.asarray(examples)[:, None], np.asarray(draws)], 1))
    ax.axvline(0.5, color="tab:red", linewidth=1)
    return ax
