"""Loaders for public data. Each reads `folder` or ``$JHDBM_DATA`` if set, and otherwise downloads."""

from jhdbm.datasets.binary import Splits, binarized_mnist, density, mnist
from jhdbm.datasets.characters import Episode, Omniglot, digits, omniglot, omniglot_runs
from jhdbm.datasets.text import ap, read_ldac
