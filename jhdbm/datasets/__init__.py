"""Loaders for public data. Each reads `folder` or ``$JHDBM_DATA``, or else downloads."""

from jhdbm.datasets.binary import Splits, binarized_mnist, density, mnist
from jhdbm.datasets.characters import Episode, Omniglot, digits, omniglot, omniglot_runs
from jhdbm.datasets.text import ap, read_ldac

__all__ = [
    "Episode",
    "Omniglot",
    "Splits",
    "ap",
    "binarized_mnist",
    "density",
    "digits",
    "mnist",
    "omniglot",
    "omniglot_runs",
    "read_ldac",
]
