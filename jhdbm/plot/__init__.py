"""Pictures and curves. Each function draws on the Matplotlib axes it is given, and returns them."""

from jhdbm.plot.curves import few_shot, history, roc
from jhdbm.plot.pictures import filters, generated, samples, tiles, topics, tree

__all__ = [
    "few_shot",
    "filters",
    "generated",
    "history",
    "roc",
    "samples",
    "tiles",
    "topics",
    "tree",
]
