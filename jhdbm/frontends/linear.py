"""Front ends that rescale the last axis: the columns of a table, or the channels of a sequence."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jhdbm.frontends.base import FrontEnd, Labels

MAX_WHITENED = 8192
#: About how many values the statistics are taken from.
_SAMPLE = 2**26


def _sample(x: np.ndarray, labels: Labels) -> tuple[Float[np.ndarray, "n channels"], Labels]:
    """Vectors along the last axis from a seeded choice of the rows, and the class of each."""
    count = min(max(_SAMPLE // x[0].size, 1), len(x))
    rows = np.sort(np.random.default_rng(0).choice(len(x), count, replace=False))
    vectors = x[rows].reshape(-1, x.shape[-1]).astype(np.float64)
    return vectors, np.repeat(labels[rows], len(vectors) // count)


def _deviations(vectors: np.ndarray, floor: float) -> Float[np.ndarray, " channels"]:
    """Each channel's deviation plus `floor` times a typical one, so that rounding stays small."""
    deviations = vectors.std(0)
    varying = deviations[deviations > 1e-9 * deviations.max()]
    return deviations + (floor * np.median(varying) if len(varying) else 1.0)


def _require_channels(x: Array, mean: Array) -> None:
    if x.ndim < 2 or x.shape[-1] != len(mean):
        raise ValueError(
            f"Expected inputs of shape [n, ..., {len(mean)}], as in training, got rows of shape "
            f"{x.shape[1:]}. Give one input as x[None]."
        )


@dataclass(frozen=True)
class Standardise(FrontEnd):
    """Each channel with mean 0 and deviation about 1. A nearly constant channel stays small."""

    def check(self, x: np.ndarray) -> None:
        if x.ndim < 2:
            raise ValueError(f"Expected rows of features, got {x.shape}. Give one row as x[None].")

    def fit(self, key: PRNGKeyArray, x: np.ndarray, labels: Labels) -> PyTree:
        vectors, _ = _sample(x, labels)
        return {"mean": vectors.mean(0), "scale": _deviations(vectors, 0.01)}

    def __call__(self, fitted: PyTree, x: Array) -> Array:
        _require_channels(x, fitted["mean"])
        return (x - fitted["mean"]) / fitted["scale"]

    def restore(self, fitted: PyTree, v: Array) -> Array:
        return v * fitted["scale"] + fitted["mean"]


@dataclass(frozen=True)
class Whiten(Standardise):
    """Standardised channels with their correlations removed (ZCA).

    Attributes:
        within: whether to whiten the variation within classes, which plays down whatever varies
            inside a class. Otherwise labels are ignored.
        shrinkage: added to each eigenvalue, as a multiple of their mean.
    """

    within: bool = False
    shrinkage: float = 0.3

    def check(self, x: np.ndarray) -> None:
        super().check(x)
        if x.shape[-1] > MAX_WHITENED:
            raise ValueError(
                f"Expected at most {MAX_WHITENED} features to whiten, got {x.shape[-1]}. Reduce "
                "them, or use replace(recipe, front_end=frontends.Standardise())."
            )

    def fit(self, key: PRNGKeyArray, x: np.ndarray, labels: Labels) -> PyTree:
        vectors, labels = _sample(x, labels)
        mean, scale = vectors.mean(0), _deviations(vectors, 0.5)
        spread = (vectors - mean) / scale
        known, ids, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        if self.within and (paired := ((known >= 0) & (sizes > 1))[ids]).any():
            sums = np.zeros((len(known), len(mean)))
            np.add.at(sums, ids, spread)
            spread = (spread - (sums / sizes[:, None])[ids])[paired]
        values, axes = np.linalg.eigh(spread.T @ spread / len(spread))
        roots = np.sqrt(values + self.shrinkage * values.mean() + 1e-6)
        forward, back = (axes / roots) @ axes.T, (axes * roots) @ axes.T
        return {"mean": mean, "scale": scale, "forward": forward, "back": back}

    def __call__(self, fitted: PyTree, x: Array) -> Array:
        return super().__call__(fitted, x) @ fitted["forward"]

    def restore(self, fitted: PyTree, v: Array) -> Array:
        return super().restore(fitted, v @ fitted["back"])


@dataclass(frozen=True)
class Windows(Whiten):
    """Windows of motion, with each frame whitened within classes.

    That plays down the swing of the limbs, which every style has, and leaves the posture.
    """

    within: bool = True

    def check(self, x: np.ndarray) -> None:
        if x.ndim != 3:
            raise ValueError(
                f"Expected windows of shape [n, frames, channels], got {x.shape}. Cut a recording "
                "with datasets.windows, and give one window as x[None]."
            )
        super().check(x)
