"""Training curves, ROC curves and few-shot curves."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jhdbm.evaluate import Ranking
from jhdbm.moments import Agreement

if TYPE_CHECKING:  # Matplotlib is slow to import, and whoever has axes has imported it.
    from matplotlib.axes import Axes
    from matplotlib.figure import FigureBase


def _legend(ax: Axes, lines: list, names: list) -> Axes:
    """Names are shown as they are, dollar signs and leading underscores included."""
    for text, name in zip(
        ax.legend(lines, ["name"] * len(lines), fontsize="small").get_texts(), names, strict=True
    ):
        text.set(text=str(name), parse_math=False)
    return ax


def history(ax: Axes, curves: Mapping[str, Any]) -> Axes:
    """One value for each epoch under each name, such as ``{"PCD": fit.history}``."""
    lines = [ax.plot(np.arange(len(values)) + 1, values)[0] for values in curves.values()]
    ax.set(xlabel="epoch", ylabel="error")
    ax.locator_params("x", integer=True)
    return _legend(ax, lines, list(curves))


def roc(ax: Axes, scores: Mapping[str, Any], positive: Any) -> Axes:
    """The ROC curve of each named column of scores, given which queries are `positive`."""
    from sklearn.metrics import auc, roc_curve  # Slow to import.

    curves = {name: roc_curve(positive, column)[:2] for name, column in scores.items()}
    lines = [ax.plot(*curve)[0] for curve in curves.values()]
    ax.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    ax.set(xlabel="false positive rate", ylabel="true positive rate", aspect="equal")
    return _legend(ax, lines, [f"{name} ({auc(*curve):.2f})" for name, curve in curves.items()])


def few_shot(ax: Axes, rankings: Mapping[str, Ranking], by_class: bool = False) -> Axes:
    """2 AUROC - 1 against the number of examples, with standard errors over classes.

    With `by_class`, the classes at the fewest examples instead, sorted for each method.
    """
    lines = []
    for index, ranking in enumerate(rankings.values()):
        dashes = "-" if index < 10 else "--"
        if by_class:
            lines += ax.plot(np.sort(2 * ranking.auroc[0] - 1)[::-1], linestyle=dashes)
            ax.set_xlabel(f"classes from best to worst, with {ranking.shots[0]} of each shown")
        else:
            means, errors = np.transpose(list(ranking.gini().values()))
            lines.append(ax.errorbar(ranking.shots, means, errors, linestyle=dashes)[0])
            ax.set(xscale="log", xlabel="examples")
            ax.set_xticks(ranking.shots, map(str, ranking.shots))
            ax.minorticks_off()
    ax.set_ylabel("2 AUROC - 1")
    return _legend(ax, lines, list(rankings))


def agreement(figure: FigureBase, found: Agreement) -> list[Axes]:
    """Samples against data: their means, their covariances, and the first principal components."""
    *scatters, plane = axes = list(figure.subplots(1, 3))
    for ax, (name, r) in zip(scatters, found.correlations.items(), strict=True):
        ax.plot(*getattr(found, name), ".", markersize=2, rasterized=True)
        ax.axline((0, 0), slope=1, color="0.5", linewidth=1)
        ax.set(title=f"{name.capitalize()}: r = {r:.3f}", xlabel="data", ylabel="samples")
    for name, points in zip(("data", "samples"), found.projections, strict=True):
        shown = points[:: -(-len(points) // 2000)]
        plane.plot(shown[:, 0], shown[:, min(1, shown.shape[1] - 1)], ".", markersize=2, label=name)
    plane.set(title="Principal components of the data", xlabel="first", ylabel="second")
    plane.legend(markerscale=4)
    return axes
