"""Checking what `dbm.fit` is given, and choosing the rows on which it measures."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jhdbm import checks, loop, tables
from jhdbm._numerics.shapes import in_chunks
from jhdbm.dbm.conditioning import with_context
from jhdbm.dbm.learning import Method
from jhdbm.dbm.params import Params, check_rows, init, layout
from jhdbm.dbm.rescaling import Rescaling
from jhdbm.dbm.trajectory import Trajectory
from jhdbm.dbm.units import Unit

#: The most training rows on which the likelihood is estimated.
_JUDGED = 2000


def checked_weights(sample_weights: Any, rows: int) -> Array:
    """The rows' weights, with a mean of 1."""
    if sample_weights is None:
        return jax.device_put(np.ones(rows))
    weights = checks.numbers(sample_weights, "sample_weights")
    if weights.shape != (rows,) or weights.min() < 0 or weights.max() == 0:
        raise ValueError(
            f"Expected {rows} sample weights, none negative and not all zero, got shape "
            f"{weights.shape} with values from {weights.min()} to {weights.max()}."
        )
    return jax.device_put(weights / weights.mean(dtype=float))


def spread(weights: Array, count: int) -> np.ndarray:
    """`count` rows, evenly spaced by weight."""
    running = np.cumsum(np.asarray(weights), dtype=float)
    return np.searchsorted(running, running[-1] * (np.arange(count) + 0.5) / count)


def prepared(
    key: PRNGKeyArray, x: np.ndarray, units: Sequence[Unit] | Params
) -> tuple[Params, np.ndarray, Rescaling | None]:
    """The first parameters and the checked rows, both rescaled if float32 needs that."""
    layers = units.units if isinstance(units, Params) else tuple(units)
    layout(layers, getattr(units, "couplings", None))
    visible: Any = layers[0]
    check_rows(visible, x.shape)
    visible.check(x)
    if rescaling := Rescaling.needed(visible, loop.sample(x)):
        x, layers = in_chunks(rescaling.rows, x), (rescaling.layer(visible), *layers[1:])
    if isinstance(units, Params):
        return rescaling.params(units) if rescaling else units, x, rescaling
    return init(key, layers, loop.sample(x)), x, rescaling


def contextual(params: Params, context: Any, rows: int) -> tuple[Params, np.ndarray]:
    """The model with any context weights that it lacks, and the checked context."""
    context = checks.numbers(context, "context")
    if context.ndim != 2 or len(context) != rows:
        raise ValueError(f"Expected a context of shape [{rows}, columns], got {context.shape}.")
    if tables.exceed_float32(*tables.moments(some := loop.sample(context))):
        raise ValueError("Expected a context that float32 can resolve. Standardise its columns.")
    return with_context(params, some) if params.context is None else params, context


def judged(
    x: np.ndarray, weights: Array, validation: Any, params: Params, method: Method
) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows that judge the model, and some training rows; None if the likelihood is not tracked.

    A penalty gives up likelihood on the training rows on purpose, and plain chains are for speed.
    """
    tracked = isinstance(method.negative, Trajectory) and method.penalty is None
    if validation is None and (params.context is not None or not tracked):
        return None
    some = x[spread(weights, _JUDGED)]
    if validation is None:
        return some, some
    if params.context is not None:
        raise ValueError("Expected validation= or context=, since each context has its own log Z.")
    rows = checks.numbers(validation, "validation")
    check_rows(params.units[0], rows.shape)
    return rows[:: -(-len(rows) // (5 * _JUDGED))], some
