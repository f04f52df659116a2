"""How each data set is divided into known classes, new classes and test inputs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jhdbm import datasets


class Part(NamedTuple):
    x: np.ndarray
    labels: np.ndarray

    def where(self, rows: np.ndarray) -> "Part":
        return Part(self.x[rows], self.labels[rows])

    def thinned(self, each: int) -> "Part":
        """`each` evenly spaced inputs of every class."""
        members = (np.flatnonzero(self.labels == label) for label in np.unique(self.labels))
        return self.where(np.hstack([m[np.arange(each) * len(m) // each] for m in members]))


class Split(NamedTuple):
    """Training sees `known` alone. Examples are drawn from `new`, and `test` is ranked."""

    name: str
    known: Part
    new: Part
    test: Part
    superclasses: dict | None = None


def cifar(development: bool) -> Iterator[Split]:
    """Fold f takes the f-th class of each superclass as new. Fold 0 is for development."""
    images, labels, superclasses = datasets.cifar100("train")
    train, test = Part(images, labels), Part(*datasets.cifar100("test")[:2])
    for fold in (0,) if development else (1, 2):
        names = [np.unique(labels[superclasses == s])[fold] for s in np.unique(superclasses)]
        new, truth = np.isin(labels, names), dict(zip(labels, superclasses, strict=True))
        yield Split(f"fold {fold}", train.where(~new), train.where(new), test, truth)


def characters(development: bool) -> Iterator[Split]:
    """200 random classes are new. Drawers 1 to 10 teach, and drawers 11 to 20 test."""
    halves = zip(datasets.omniglot("background"), datasets.omniglot("evaluation"), strict=True)
    images, labels, alphabets, drawers = map(np.concatenate, halves)
    seed, drawings, first = int(not development), Part(images, labels), drawers <= 10
    new = np.isin(labels, np.random.default_rng(seed).choice(np.unique(labels), 200, replace=False))
    parts = map(drawings.where, (first & ~new, first & new, ~first))
    yield Split(f"seed {seed}", *parts, dict(zip(labels, alphabets, strict=True)))


def halves(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two halves of a recording, with 30 frames left out between them."""
    return frames[: len(frames) // 2 - 15], frames[len(frames) // 2 + 15 :]


def motion(development: bool) -> Iterator[Split]:
    """Each style is new in turn. First halves teach and second halves test.

    Development halves the first halves again. Training takes equally many windows of each style.
    """

    walks = datasets.cmu_walks()
    pairs = [halves(walk.poses()[360::2]) for walk in walks.values()]
    pairs = [halves(first) for first, _ in pairs] if development else pairs
    train, test = (
        Part(np.concatenate(each), np.repeat(list(walks), [len(part) for part in each]))
        for each in ([datasets.windows(pair[side]) for pair in pairs] for side in (0, 1))
    )
    for style in walks:
        new = train.labels == style
        yield Split(style, train.where(~new).thinned(160), train.where(new), test)
