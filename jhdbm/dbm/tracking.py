"""What `fit` watches besides the reconstruction error, and which of its models it hands back."""

import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jhdbm._numerics.precision import full_precision
from jhdbm.dbm import population
from jhdbm.dbm.boundary import evaluator
from jhdbm.dbm.inference import free_energy
from jhdbm.dbm.params import Params
from jhdbm.dbm.trajectory import Trajectory
from jhdbm.keys import fast_key

#: Estimates come at least this many steps apart, and this share of the steps so far.
_STEPS, _SHARE = 500, 0.25
#: Two estimates count as equal within this many nats, plus a share of their size.
_NATS = 0.3


class _Care(NamedTuple):
    """The size of the population that estimates log Z, its `spread`, and that share."""

    samples: int
    spread: float
    slack: float


def _care(params: Params) -> _Care:
    """A careful estimate for a large model would take longer than its training."""
    return _Care(256, 0.1, 0.005) if Trajectory().suits(params) else _Care(64, 0.25, 0.05)


class Unhealthy(UserWarning):
    """Training made the model worse, or left it worse than independent units."""


class Record(NamedTuple):
    """Estimates of the mean log-likelihood, made now and then during training.

    Attributes:
        epochs: how many had passed at each estimate.
        log_likelihood: in nats, on the validation rows or else on some training rows. It is the
            mean-field bound for a deep model. It errs upwards: by tenths of a nat, or by
            several percent for a model too large for `Trajectory`'s reservoir.
        independent: the same for independent visible units.
        best: the model with the highest estimate, unless that is the last.
        acceptance: after each epoch, the share of `Trajectory`'s swaps that succeed. The chains mix
            well while it stays above about 0.2.
        early: whether the last estimate was made only because the run ended. Resuming drops it.
    """

    epochs: Int[np.ndarray, " estimates"] = np.zeros(0, int)
    log_likelihood: Float[np.ndarray, " estimates"] = np.zeros(0)
    independent: float = 0.0
    best: Params | None = None
    acceptance: Float[np.ndarray, " epochs"] = np.zeros(0)
    early: bool = False

    @property
    def resumed(self) -> "Record":
        """As it would be had the run not ended."""
        kept = slice(len(self.epochs) - self.early)
        return self._replace(
            epochs=self.epochs[kept], log_likelihood=self.log_likelihood[kept], early=False
        )

    def due(self, epoch: int, per_epoch: int) -> bool:
        """Whether enough training has passed to repay another estimate."""
        waited = epoch - int(self.epochs[-1])
        return waited * per_epoch >= _STEPS and waited >= _SHARE * epoch

    def extended(self, epoch: int, params: Params, estimates: ArrayLike, early: bool) -> "Record":
        """With one more result of `estimate`."""
        found, independent = np.nan_to_num(np.asarray(estimates, float), nan=-np.inf).tolist()
        highest = found >= np.max(self.log_likelihood, initial=-np.inf)
        return self._replace(
            early=early,
            epochs=np.append(self.epochs, epoch),
            log_likelihood=np.append(self.log_likelihood, found),
            independent=independent,
            best=params if highest and not early else self.best,
        )

    def _short_of(self, value: float, goal: float) -> bool:
        slack = 0 if self.best is None else _care(self.best).slack
        return bool(value < goal - _NATS - slack * abs(goal))

    @property
    def worsened(self) -> bool:
        """Whether the latest estimate is clearly below the highest."""
        found = np.asarray(self.log_likelihood)
        return len(found) > 0 and self._short_of(found[-1], found.max())

    def warn(self, validated: bool) -> None:
        """Say what went wrong, if anything. On validation rows, worsening is only overfitting."""
        found = np.asarray(self.log_likelihood)
        remedy = "Lower the learning rate, or give dbm.Trajectory more samples and a longer gap."
        if self._short_of(found.max(), self.independent):
            problem = (
                f"It has {found.max():.4g} nats, and independent units {self.independent:.4g}."
            )
        elif self.worsened and not validated:
            problem = (
                f"The log-likelihood fell from {found.max():.4g} to {found[-1]:.4g} nats, so the "
                f"model after epoch {self.epochs[found.argmax()]} is returned."
            )
        else:
            return
        warnings.warn(f"The model is unhealthy. {problem} {remedy}", Unhealthy, stacklevel=3)


@evaluator
@jax.jit
@full_precision
def estimate(
    key: PRNGKeyArray, params: Params, v: ArrayLike, data: ArrayLike
) -> Float[Array, " 2"]:
    """The mean log-likelihood of the rows `v`, and that of independent units fitted to `data`.

    The reservoir's own log Z will not do. Each step lowers the probability of those very samples,
    so its errors all have one sign, and they add up.
    """
    (start_key, key), care = jax.random.split(fast_key(key)), _care(params)
    start = population.founded(start_key, params, care.samples, data)
    end = population.advance(key, start, params, population.some_cases(params, data), care.spread)
    independent = params.units[0].log_prob(params.as_layer(0, v), start.params.biases[0])
    return jnp.stack([-free_energy(params, v).mean() - end.log_z, independent.mean()])
