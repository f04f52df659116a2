"""CIFAR-100 (Krizhevsky, 2009), from its binary archive."""

import tarfile
import zlib
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from jaxtyping import Shaped, UInt8

from jhdbm.datasets.sources import Folder, Source, locate

_SOURCE = Source(
    "cifar100",
    "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
    "md5:03b5dce01913d631647c71ecec9e9cb8",
)
_RECORD = np.dtype([("coarse", np.uint8), ("fine", np.uint8), ("planes", np.uint8, (3, 32, 32))])


class Cifar(NamedTuple):
    """Images, with the names of their classes (``"otter"``) and of their superclasses."""

    images: UInt8[np.ndarray, "n 32 32 3"]
    labels: Shaped[np.ndarray, " n"]
    superclasses: Shaped[np.ndarray, " n"]


def cifar100(split: str = "train", folder: Folder = None) -> Cifar:
    """The 50,000 ``"train"`` images or the 10,000 ``"test"`` images."""
    if split not in ("train", "test"):
        raise ValueError(f"Expected split to be 'train' or 'test', got {split!r}.")
    path, wanted = locate(_SOURCE, folder), (split, "fine_label_names", "coarse_label_names")
    try:
        with tarfile.open(path, "r|*") as archive:
            files = {
                name: content.read()
                for member in archive
                if (name := PurePosixPath(member.name).stem) in wanted
                and (content := archive.extractfile(member))
            }
        records = np.frombuffer(files[split], _RECORD)
        labels, superclasses = (
            np.array(files[f"{level}_label_names"].decode().split())[records[level]]
            for level in ("fine", "coarse")
        )
    except (tarfile.TarError, zlib.error, EOFError, LookupError, ValueError) as error:
        raise ValueError(
            f"{path} is not CIFAR-100's binary archive ({error!r}). Fetch it from {_SOURCE.url}."
        ) from error
    return Cifar(
        np.ascontiguousarray(records["planes"].transpose(0, 2, 3, 1)), labels, superclasses
    )
