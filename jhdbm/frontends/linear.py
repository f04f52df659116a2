"""Front ends that rescale the last axis: the columns of a table, or the channels of a sequence."""

from dataclasses import dataclass, field
from functools import partial

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from jhdbm import tables
from jhdbm._numerics.shapes import in_chunks
from jhdbm.frontends.base import FrontEnd, Labels

#: Whitening takes the cube of this in time.
MAX_WHITENED = 8192
#: About how many values the statistics are taken from.
_SAMPLE = 2**26
#: Standardised values are clipped here, far beyond any class and within float32's squares.
_FARTHEST = 1e12
#: A column's spread includes this share of its range, so that a rare value stays within reach.
_OF_RANGE = 0.1


def _sample(
    x: np.ndarray, labels: Labels
) -> tuple[Float[np.ndarray, "n channels"], Int[np.ndarray, " n"]]:
    """Vectors along the last axis from a seeded choice of the rows, and the class of each."""
    count = min(max(_SAMPLE // x[0].size, 1), len(x))
    rows = np.sort(np.random.default_rng(0).choice(len(x), count, replace=False))
    vectors = x[rows].reshape(-1, x.shape[-1]).astype(np.float64)
    return vectors, np.repeat(labels[rows], len(vectors) // count)


def _within_classes(rows: np.ndarray, labels: Labels) -> np.ndarray:
    """Rows less their class's mean, for classes with several. With no such class, as they are."""
    known, ids, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if not (paired := ((known >= 0) & (sizes > 1))[ids]).any():
        return rows
    sums = np.zeros((len(known), rows.shape[1]))
    np.add.at(sums, ids, rows)
    return (rows - (sums / sizes[:, None])[ids])[paired]


def _floored(scale: np.ndarray, floor: float) -> np.ndarray:
    """Deviations with a share of a typical one added, and infinity for any that stays 0."""
    if floor and scale.any():
        scale = scale + floor * np.median(scale[scale > 1e-9 * scale.max()])
    return np.where(scale > 0, scale, np.inf)


def spread_within(x: np.ndarray, labels: Labels, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean, and its deviation within classes with a `floor` as in `Standardise`."""
    vectors, labels = _sample(x, labels)
    mean, whole = tables.moments(vectors)
    within = _within_classes(vectors - mean, labels).std(0) + 0.01 * whole
    return mean, _floored(within, floor)


def with_moments(mean: np.ndarray, scale: np.ndarray) -> dict[str, np.ndarray]:
    """What `Standardise` fits. `exact` holds both as float64, in words that JAX leaves alone."""
    exact = np.stack([mean, scale]).astype("<f8").view("<u4")
    return {"mean": mean, "scale": scale, "exact": exact}


def _standardised(fitted: PyTree, x: np.ndarray) -> np.ndarray:
    mean, scale = np.ascontiguousarray(fitted["exact"], "<u4").view("<f8")
    with np.errstate(over="ignore"):
        return np.clip((x - mean) / scale, -_FARTHEST, _FARTHEST)


def _require_channels(x: Array | np.ndarray, mean: Array) -> None:
    if x.ndim < 2 or x.shape[-1] != len(mean):
        raise ValueError(
            f"Expected inputs of shape [n, ..., {len(mean)}], as in training, got rows of shape "
            f"{x.shape[1:]}. Give one input as x[None]."
        )


@dataclass(frozen=True)
class Standardise(FrontEnd):
    """Each channel with mean 0 and deviation 1, whatever its unit. A constant one is ignored.

    Attributes:
        floor: for channels that share a unit, such as angles. This share of a typical deviation is
            added to each, so that a nearly constant channel stays small.
    """

    floor: float = field(default=0.0, kw_only=True)

    trusted = True

    def check(self, x: np.ndarray) -> None:
        if x.ndim < 2:
            raise ValueError(f"Expected rows of features, got {x.shape}. Give one row as x[None].")

    def fit(self, key: PRNGKeyArray, x: np.ndarray, labels: Labels) -> PyTree:
        mean, scale = tables.moments(_sample(x, labels)[0])
        return with_moments(mean, _floored(scale, self.floor))

    def transform(self, fitted: PyTree, x: np.ndarray) -> Array:
        if type(self).__call__.__module__ != __name__:  # A subclass may need the raw values.
            return super().transform(fitted, x)
        _require_channels(x, fitted["mean"])
        neutral = {"mean": np.zeros(x.shape[-1]), "scale": np.ones(x.shape[-1])}
        return super().transform(fitted | neutral, _standardised(fitted, x))

    def __call__(self, fitted: PyTree, x: Array) -> Array:
        _require_channels(x, fitted["mean"])
        return (x - fitted["mean"]) / fitted["scale"]

    def restore(self, fitted: PyTree, v: Array) -> Array:
        return v * jnp.where(jnp.isinf(fitted["scale"]), 0, fitted["scale"]) + fitted["mean"]

    def filler(self, fitted: PyTree, x: np.ndarray, known: np.ndarray) -> np.ndarray:
        _require_channels(x, fitted["mean"])
        return np.asarray(fitted["mean"])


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
        fitted, (vectors, labels) = super().fit(key, x, labels), _sample(x, labels)
        spread = _standardised(fitted, vectors)
        if self.within:
            spread = _within_classes(spread, labels)
        if self.within and not self.floor:
            # Shrinkage would otherwise drown the columns that vary least within a class, which are
            # the best ones. The last term is for a column that is constant within classes.
            narrowing = spread.std(0) + _OF_RANGE * np.ptp(spread, axis=0) + 1 / len(spread)
            mean, scale = fitted["exact"].view("<f8")
            fitted, spread = with_moments(mean, scale * narrowing), spread / narrowing
        values, axes = np.linalg.eigh(spread.T @ spread / len(spread))
        roots = np.sqrt(values + self.shrinkage * values.mean() + 1e-6)
        forward, back = (axes / roots) @ axes.T, (axes * roots) @ axes.T
        return fitted | {"forward": forward, "back": back}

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
    floor: float = field(default=0.5, kw_only=True)

    def check(self, x: np.ndarray) -> None:
        if x.ndim != 3:
            raise ValueError(
                f"Expected windows of shape [n, frames, channels], got {x.shape}. Cut a recording "
                "with datasets.windows, and give one window as x[None]."
            )
        super().check(x)


@dataclass(frozen=True)
class Whitened(FrontEnd):
    """Another front end's output, flattened and then whitened without labels.

    Attributes:
        inner: that front end. It must do all its work in `__call__`.
        shrinkage: as for `Whiten`. At 10 only the strongest few directions are evened out.
    """

    inner: FrontEnd
    shrinkage: float = 10.0

    def check(self, x: np.ndarray) -> None:
        self.inner.check(x)

    def fit(self, key: PRNGKeyArray, x: np.ndarray, labels: Labels) -> PyTree:
        inner, some = self.inner.fit(key, x, labels), x[:: -(-len(x) // MAX_WHITENED)]
        rows = in_chunks(partial(self.inner.transform, inner), some).reshape(len(some), -1)
        (whiten := Whiten(shrinkage=self.shrinkage)).check(rows)
        return {"inner": inner, "whitening": whiten.fit(key, rows, np.full(len(rows), -1))}

    def __call__(self, fitted: PyTree, x: Array) -> Array:
        return Whiten()(fitted["whitening"], self.inner(fitted["inner"], x).reshape(len(x), -1))
