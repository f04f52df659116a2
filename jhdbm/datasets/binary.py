"""MNIST, and the binary data sets on which density models are compared."""

import gzip
import zlib
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8

from jhdbm.datasets.sources import Folder, Source, locate

_SPLITS = "train", "valid", "test"
_MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist"
_MNIST_MD5 = {
    "train-images-idx3": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1": "ec29112dd5afa0611ce80d1b7f02629c",
}
_BINARIZED = "http://www.cs.toronto.edu/~larocheh/public/datasets/binarized_mnist"
_BINARIZED_SHA1 = (
    "cf70514ec5f481e54ad3eb0e6c03c83326ff96f8",
    "13418487742e6ea6d48db7b5187353a20b1b1f8c",
    "ca70bd7775e182596dec148d4dc1bc6bd6c4c5f4",
)
_DENSITY = "https://github.com/UCLA-StarAI/Density-Estimation-Datasets/raw/master/datasets"


class Splits(NamedTuple):
    """Rows of 0 and 1, in their published split."""

    train: UInt8[np.ndarray, "train columns"]
    valid: UInt8[np.ndarray, "valid columns"]
    test: UInt8[np.ndarray, "test columns"]


def _bits(source: Source, folder: Folder, delimiter: str | None) -> np.ndarray:
    path = locate(source, folder)
    try:
        rows = np.loadtxt(path, np.uint8, delimiter=delimiter, ndmin=2, encoding="utf-8-sig")
        if not rows.size or rows.max() > 1:
            raise ValueError("it is empty, or has values above 1")
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise ValueError(
            f"Expected {path} to hold rows of 0 and 1 separated by {delimiter or ' '!r}, but "
            f"{str(error).rstrip('.')}. Fetch it again from {source.url}."
        ) from error
    return rows


def binarized_mnist(folder: Folder = None) -> Splits:
    """The fixed binarisation of MNIST (Salakhutdinov and Murray, 2008), as rows of 784 pixels."""
    sources = (
        Source("binarized-mnist", f"{_BINARIZED}/binarized_mnist_{split}.amat", f"sha1:{sha1}")
        for split, sha1 in zip(_SPLITS, _BINARIZED_SHA1, strict=True)
    )
    return Splits(*(_bits(source, folder, None) for source in sources))


def density(name: str, folder: Folder = None) -> Splits:
    """One of the density-estimation sets, such as nltcs, dna, mushrooms or nips."""
    urls = (f"{_DENSITY}/{name}/{name}.{split}.data" for split in _SPLITS)
    return Splits(*(_bits(Source("density", url, None), folder, ",") for url in urls))


def _idx(name: str, axes: int, folder: Folder) -> np.ndarray:
    source = Source("mnist", f"{_MNIST}/{name}-ubyte.gz", f"md5:{_MNIST_MD5[name]}")
    path = locate(source, folder)
    try:
        raw = gzip.decompress(path.read_bytes())
        shape = np.frombuffer(raw, ">u4", axes, offset=4)
        return np.frombuffer(raw, np.uint8, offset=4 + 4 * axes).reshape(shape).copy()
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise ValueError(
            f"{path} is not a gzipped IDX file ({error}). Fetch it again from {source.url}."
        ) from error


def mnist(
    split: str = "train", folder: Folder = None
) -> tuple[UInt8[np.ndarray, "n 28 28"], UInt8[np.ndarray, " n"]]:
    """The ``"train"`` or ``"test"`` digits (LeCun, Cortes and Burges), ink = 255, and labels."""
    if split not in ("train", "test"):
        raise ValueError(f"Expected split to be 'train' or 'test', got {split!r}.")
    prefix = "t10k" if split == "test" else "train"
    return _idx(f"{prefix}-images-idx3", 3, folder), _idx(f"{prefix}-labels-idx1", 1, folder)
