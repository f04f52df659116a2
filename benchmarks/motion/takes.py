"""The recordings of each set, divided into what teaches a model and what judges it."""

from typing import NamedTuple

import numpy as np

from benchmarks.splits import Part, halves
from jhdbm import datasets
from jhdbm.datasets import Motion

WINDOW = 16
Frames = dict[str, np.ndarray]


class Takes(NamedTuple):
    """For each style, the poses that models learn from, and others that no model sees."""

    taught: Frames
    held_out: Frames
    rate: int
    recordings: dict[str, Motion]

    @property
    def scale(self) -> np.ndarray:
        """Each channel's deviation, with a floor. All errors and distances are in these units."""
        deviation = np.vstack(list(self.held_out.values())).std(0)
        return deviation + 0.1 * np.median(deviation)

    def example(self, style: str) -> np.ndarray:
        """The two seconds from which a style is learned when it is new."""
        return self.taught[style][: 2 * self.rate]

    def folds(self) -> list[list[str]]:
        """Five groups of styles. Each group is new in turn."""
        return [list(self.taught)[start::5] for start in range(5)]


def windowed(frames: Frames) -> Part:
    """Every window of these recordings, with its style."""
    each = [datasets.windows(poses, WINDOW) for poses in frames.values()]
    return Part(np.concatenate(each), np.repeat(list(frames), list(map(len, each))))


def _split(recordings: dict[str, Motion], rate: int, pairs: list[tuple]) -> Takes:
    sides = (dict(zip(recordings, side, strict=True)) for side in zip(*pairs, strict=True))
    return Takes(*sides, rate, recordings)


def cmu(development: bool) -> Takes:
    """First halves teach and second halves judge. Development halves the first halves again."""
    walks = {style: walk.cut(360, None, 2) for style, walk in datasets.cmu_walks().items()}
    pairs = [halves(walk.poses()) for walk in walks.values()]
    return _split(walks, 60, [halves(first) for first, _ in pairs] if development else pairs)


def bandai_namco(development: bool, by_take: bool = False) -> Takes:
    """The halves of each walk's first take; or `by_take`, that take and the second.

    Development uses the backward walks. "normal" is left out, since its second
    take and its backward walk last a second.
    """
    by_take &= not development
    takes = {k: m for k, m in datasets.bandai_namco().items() if k[1] != "normal"}
    action = "walk-back" if development else "walk"
    first = {style: m for (name, style, take), m in takes.items() if (name, take) == (action, 1)}
    poses = [m.poses(travel=True) for m in first.values()]
    second = [takes["walk", style, 2].poses(travel=True) for style in first]
    pairs = list(zip(poses, second, strict=True)) if by_take else list(map(halves, poses))
    return _split(first, 30, pairs)
