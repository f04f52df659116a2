"""MNIST, and the binary data sets on which density models are compared."""

import fileinput
import gzip
import warnings
import zlib
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8

from jhdbm.datasets.sources import Folder, Source, locate

_MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist"
_MNIST_MD5 = {
    "train-images-idx3": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1": "ec29112dd5afa0611ce80d1b7f02629c",
}
# A mirror. The checksums are those of Larochelle's originals, which were at cs.toronto.edu.
_BINARIZED = (
    "https://github.com/mingzhang-yin/ARM-gradient/raw/bac893cfcec486bbd00b755b12cf8402053b0e84"
)
_BINARIZED_SHA256 = {
    "train": "ad693b29f94c14277b095f5238ddefbbdaaae0939789dd2f4f0205278cee3e4d",
    "valid": "1de3d397c40fe8eeb33dafd4099a1f665ec01e96d9be234aaeeac8a34930e2e2",
    "test": "e6687bfea3f820c174f33b7865140b2a2dd2930ef786f35d45795fc193b5ab2c",
}
_DENSITY = "https://github.com/UCLA-StarAI/Density-Estimation-Datasets/raw/v1.0.1/datasets"
_DENSITY_SHA256 = {
    "dna.train": "bb8de0ca4b6ad9b610036b7a302962ebecd4b504354b14c02c7d0bee48d207d9",
    "dna.valid": "4b0fc89cda5eaf5c75926e281afb6af99de194a546070d5b81b524ba251f4f3f",
    "dna.test": "fec3ae7b26804020a9c43c99828441c5e08bb76b23719368a74ad2b09af99100",
    "mushrooms.train": "465c712c066bbbee3ccceded24bbe42b4c379df67b524e28cce9bf3a8b83f27b",
    "mushrooms.valid": "5a067e6854df71623415e6adc8e913cbff766637a324788882ba800907aa5385",
    "mushrooms.test": "313c5f04b5d0a18bee2f2ffa264be265d09f5362aad6f714637acd9552f81aa0",
    "nips.train": "4d744cb1f2c725405bff6ef6878df06eafbbc2a91f0510e0f3d8a508b05ec7bb",
    "nips.valid": "b06acd8e6a701d63d4e58b5076c11c59bcd0343fb9b1fbb5997459d3e6b8ca96",
    "nips.test": "48711bdaffbd43aa439679785e19d9cc80c64a157fa84eadc5dce60ee4edf7bc",
    "nltcs.train": "e547a7aedad1dd2f7177030881ab1b92c7e24ae5464c71a0f1f89daecaf52b30",
    "nltcs.valid": "93bbbf5c6febdc9bc6e5b5bfab636f4dc0685ab2896d24b23dd267794c3bfcf6",
    "nltcs.test": "f9ffa6b74b27dc03bee3203d157ee31079e80b13be40d0c0093d635c25aed523",
    "plants.train": "1fb1219ff94068d12a563f9e81f8889a1885f41e867884cff608669300c6848f",
    "plants.valid": "47834ed318b2d74f48e4b083226ef47fd446d41986012ceae19d230574821b34",
    "plants.test": "95f53c033cd1d86467aec2610dc5bfe014534206c2da4919f73bcab246ab8755",
}


class Splits(NamedTuple):
    """Rows of 0 and 1, in their published split."""

    train: UInt8[np.ndarray, "train columns"]
    valid: UInt8[np.ndarray, "valid columns"]
    test: UInt8[np.ndarray, "test columns"]


def _bits(path: Path, delimiter: str | None) -> np.ndarray:
    try:
        with fileinput.hook_compressed(str(path), "r", encoding="utf-8-sig") as file:
            lines = [line for line in file if line.strip() and not line.startswith("# ")]
        if not lines:
            raise ValueError("it is empty")
        with warnings.catch_warnings(action="error"):  # Older NumPy only warns as it cuts 0.5 to 0.
            rows = np.loadtxt(lines, np.uint8, delimiter=delimiter, comments=None, ndmin=2)
        if rows.max() > 1:
            raise ValueError(f"it holds {rows.max()}")
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise ValueError(
            f"Expected {path.name} to hold rows of 0 and 1 separated by {delimiter or ' '!r}, but: "
            f"{str(error).partition('; use `usecols`')[0].rstrip('.')}."
        ) from error
    return rows


def _splits(sources: list[Source], folder: Folder, delimiter: str | None) -> Splits:
    tables = []
    for source in sources:
        path = locate(source, folder)
        try:
            tables.append(_bits(path, delimiter))
        except ValueError as error:
            raise ValueError(f"{error} Correct {path}, or fetch it from {source.url}.") from error
    widths = {source.name: table.shape[1] for source, table in zip(sources, tables, strict=True)}
    if len(set(widths.values())) > 1:
        raise ValueError(f"Expected the same number of columns in each split, got {widths}.")
    return Splits(*tables)


def binarized_mnist(folder: Folder = None) -> Splits:
    """The fixed binarisation of MNIST (Salakhutdinov and Murray, 2008), as rows of 784 pixels."""
    sources = [
        Source("binarized-mnist", f"{_BINARIZED}/binarized_mnist_{split}.amat", f"sha256:{sha256}")
        for split, sha256 in _BINARIZED_SHA256.items()
    ]
    return _splits(sources, folder, None)


def density(name: str, folder: Folder = None) -> Splits:
    """One of the density-estimation sets, such as nltcs, dna, mushrooms or nips."""

    def source(split: str) -> Source:
        sha256 = _DENSITY_SHA256.get(f"{name}.{split}")
        check = f"sha256:{sha256}" if sha256 else partial(_bits, delimiter=",")
        return Source("density", f"{_DENSITY}/{name}/{name}.{split}.data", check)

    return _splits([source(split) for split in Splits._fields], folder, ",")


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
) -> tuple[UInt8[np.ndarray, "n height width"], UInt8[np.ndarray, " n"]]:
    """The ``"train"`` or ``"test"`` digits (LeCun, Cortes and Burges), ink = 255, and labels."""
    if split not in ("train", "test"):
        raise ValueError(f"Expected split to be 'train' or 'test', got {split!r}.")
    prefix = "t10k" if split == "test" else "train"
    return _idx(f"{prefix}-images-idx3", 3, folder), _idx(f"{prefix}-labels-idx1", 1, folder)
