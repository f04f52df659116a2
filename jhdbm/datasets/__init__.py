"""Loaders for public data. Each reads `folder` or ``$JHDBM_DATA``, or else downloads."""

from jhdbm.datasets.binary import Splits, binarized_mnist, density, mnist
from jhdbm.datasets.characters import Episode, Omniglot, digits, omniglot, omniglot_runs
from jhdbm.datasets.cifar import Cifar, cifar100
from jhdbm.datasets.images import Images, image_folder, read_images
from jhdbm.datasets.motion import Motion, cmu_walks, read_amc, read_bvh, windows
from jhdbm.datasets.text import ap, read_ldac

__all__ = [
    "Cifar",
    "Episode",
    "Images",
    "Motion",
    "Omniglot",
    "Splits",
    "ap",
    "binarized_mnist",
    "cifar100",
    "cmu_walks",
    "density",
    "digits",
    "image_folder",
    "mnist",
    "omniglot",
    "omniglot_runs",
    "read_amc",
    "read_bvh",
    "read_images",
    "read_ldac",
    "windows",
]
