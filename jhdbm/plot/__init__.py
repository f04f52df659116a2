"""Pictures and curves. Each function draws on the Matplotlib axes it is given, and returns them."""

from jhdbm.plot.curves import agreement, few_shot, history, roc
from jhdbm.plot.figures import animate, stick_figure
from jhdbm.plot.pictures import filters, generated, layers, samples, tiles, topics, tree

__all__ = [
    "agreement",
    "animate",
    "few_shot",
    "filters",
    "generated",
    "history",
    "layers",
    "roc",
    "samples",
    "stick_figure",
    "tiles",
    "topics",
    "tree",
]
