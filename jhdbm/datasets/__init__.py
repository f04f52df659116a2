"""Loaders for public data. Each reads `folder` or ``$JHDBM_DATA``, or else downloads."""

from jhdbm.datasets.acclaim import read_amc
from jhdbm.datasets.binary import Splits, binarized_mnist, density, mnist
from jhdbm.datasets.bvh import read_bvh, write_bvh
from jhdbm.datasets.characters import Episode, Omniglot, digits, omniglot, omniglot_runs
from jhdbm.datasets.cifar import Cifar, cifar100
from jhdbm.datasets.images import Images, image_folder, read_images
from jhdbm.datasets.motion import Motion, windows
from jhdbm.datasets.skeleton import Joint
from jhdbm.datasets.text import ap, read_ldac
from jhdbm.datasets.walks import bandai_namco, cmu_walks

__all__ = [
    "Cifar",
    "Episode",
    "Images",
    "Joint",
    "Motion",
    "Omniglot",
    "Splits",
    "ap",
    "bandai_namco",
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
    "write_bvh",
]
