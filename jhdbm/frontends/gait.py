"""A front end for windows of motion, which describes their dynamics as well as their posture."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jhdbm.frontends.base import FrontEnd, Labels
from jhdbm.frontends.linear import Standardise, Whiten, Windows, spread_within, with_moments

#: The share of a typical channel's deviation that is added to each channel's.
_FLOOR = 0.3
#: The most windows from which the summary's statistics are taken.
_WINDOWS = 2**14


def _paces(frames: Array) -> Float[Array, "rows twice_channels"]:
    """The root mean square of each channel's speed, and of its acceleration."""
    changes = (jnp.diff(frames, order, axis=1) for order in (1, 2))
    return jnp.hstack([jnp.sqrt(jnp.sum(d**2, 1) / max(d.shape[1], 1)) for d in changes])


@dataclass(frozen=True)
class Gait(FrontEnd):
    """Each window's standardised frames, and then three rows that sum it up.

    Those are its mean posture, and the logs of each channel's speed and acceleration. They are
    whitened within classes, which plays down the swing of the limbs that every style has.

    Attributes:
        shrinkage: that of the posture's whitening; see `Whiten`.
        dynamics: the weight of the last two rows against the first.
    """

    shrinkage: float = 0.05
    dynamics: float = 2.0

    trusted = True
    summary_rows = 3

    def check(self, x: np.ndarray) -> None:
        Windows().check(x)

    def fit(self, key: PRNGKeyArray, x: np.ndarray, labels: Labels) -> PyTree:
        x, labels = (each[:: -(-len(x) // _WINDOWS)] for each in (x, labels))
        mean, scale = spread_within(x, labels, _FLOOR)
        fitted = with_moments(mean, scale)
        frames = np.asarray(Standardise().transform(fitted, x))
        paces = np.asarray(_paces(jnp.asarray(frames)))
        slow = paces.mean() / 2 + 1e-6  # Below it, differences of pace are mostly noise.
        return fitted | {
            "posture": Windows(shrinkage=self.shrinkage).fit(key, frames, labels),
            "slow": slow,
            "pace": Whiten(True, 1.0, floor=10.0).fit(key, np.log(paces + slow), labels),
        }

    def transform(self, fitted: PyTree, x: np.ndarray) -> Array:
        neutral = {"mean": np.zeros(x.shape[-1]), "scale": np.ones(x.shape[-1])}
        return super().transform(fitted | neutral, np.asarray(Standardise().transform(fitted, x)))

    def __call__(self, fitted: PyTree, x: Array) -> Array:
        frames = Standardise()(fitted, x)
        posture = Whiten()(fitted["posture"], frames.mean(1))
        pace = Whiten()(fitted["pace"], jnp.log(_paces(frames) + fitted["slow"]))
        summary = jnp.hstack([posture, self.dynamics * pace]).reshape(len(x), 3, -1)
        return jnp.concatenate([frames, summary], 1)

    def restore(self, fitted: PyTree, v: Array) -> Array:
        return Standardise().restore(fitted, v[:, : -self.summary_rows])

    def filler(self, fitted: PyTree, x: np.ndarray, known: np.ndarray) -> np.ndarray:
        return Standardise().filler(fitted, x, known)
