"""Handwritten characters: Omniglot (Lake, Salakhutdinov and Tenenbaum, 2015), and small digits."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Shaped
from PIL import Image

from jhdbm.datasets.sources import Folder, Source, locate

_SITE = "https://github.com/brendenlake/omniglot/raw"
_ARCHIVES = {
    "background": ("master/python/images_background.zip", "68d2efa1b9178cc56df9314c21c6e718"),
    "evaluation": ("master/python/images_evaluation.zip", "6b91aef0f799c5bb55b94e3f2daec811"),
    "runs": (
        "32aee47094f15296299b761dcaa01400b90c60d5/python/one-shot-classification/all_runs.zip",
        "e8996daecdf12afeeb4a53a179f06b19",
    ),
}


class Omniglot(NamedTuple):
    """Drawings with ink true, sorted by label (``"Latin/character01"``) and drawer (1 to 20)."""

    images: Bool[np.ndarray, "n 105 105"]
    labels: Shaped[np.ndarray, " n"]
    alphabets: Shaped[np.ndarray, " n"]
    drawers: Int[np.ndarray, " n"]


class Episode(NamedTuple):
    """A one-shot task: one example of each class, queries, and the example that each matches."""

    examples: Shaped[np.ndarray, "classes ..."]
    queries: Shaped[np.ndarray, "queries ..."]
    answers: Int[np.ndarray, " queries"]


@contextmanager
def _archive(part: str, folder: Folder) -> Iterator[zipfile.ZipFile]:
    name, md5 = _ARCHIVES[part]
    source = Source("omniglot", f"{_SITE}/{name}", f"md5:{md5}")
    path = locate(source, folder)
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, OSError, KeyError, ValueError) as error:
        raise ValueError(
            f"{path} is not Omniglot's {source.name} ({error}). Fetch it again from {source.url}."
        ) from error


def _members(archive: zipfile.ZipFile, pattern: str) -> list[PurePosixPath]:
    paths = sorted(path for path in map(PurePosixPath, archive.namelist()) if path.match(pattern))
    if not paths:
        raise ValueError(f"it holds no {pattern}")
    return paths


def _read(archive: zipfile.ZipFile, paths: list[PurePosixPath]) -> np.ndarray:
    return np.stack(
        [np.asarray(Image.open(archive.open(str(p))).convert("L")) < 128 for p in paths]
    )


def omniglot(split: str = "background", folder: Folder = None) -> Omniglot:
    """The 30 ``"background"`` alphabets, or the 20 ``"evaluation"`` alphabets."""
    if split not in ("background", "evaluation"):
        raise ValueError(f"Expected split to be 'background' or 'evaluation', got {split!r}.")
    with _archive(split, folder) as archive:
        paths = _members(archive, "*/character*/[0-9]*_*.png")
        return Omniglot(
            _read(archive, paths),
            np.array(["/".join(path.parts[-3:-1]) for path in paths]),
            np.array([path.parts[-3] for path in paths]),
            np.array([int(path.stem.rpartition("_")[2]) for path in paths]),
        )


def omniglot_runs(folder: Folder = None) -> list[Episode]:
    """The 20 official 20-way runs, each within one evaluation alphabet."""
    runs = []
    with _archive("runs", folder) as archive:
        for listing in _members(archive, "run*/class_labels.txt"):
            root = listing.parent.parent
            names = [root / name for name in archive.read(str(listing)).decode("utf-8-sig").split()]
            queries, matches = names[::2], names[1::2]
            examples = sorted(set(matches))
            answers = np.array([examples.index(match) for match in matches])
            runs.append(Episode(_read(archive, examples), _read(archive, queries), answers))
    return runs


def digits() -> tuple[Shaped[np.ndarray, "n 8 8"], Int[np.ndarray, " n"]]:
    """scikit-learn's bundled 8x8 digits (Alpaydin and Kaynak, 1998) with ink = 1, and labels."""
    from sklearn.datasets import load_digits  # Slow to import, and seldom needed.

    bunch = load_digits()
    return (bunch.images / 16).astype(np.float32), bunch.target
