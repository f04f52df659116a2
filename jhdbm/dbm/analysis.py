"""Reading a trained model: its gauge, the couplings that it implies, and its lower layers alone."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jhdbm import limits
from jhdbm._numerics.precision import full_precision
from jhdbm.dbm.boundary import evaluator
from jhdbm.dbm.couplings import Dense
from jhdbm.dbm.inference import mean_field
from jhdbm.dbm.params import Params
from jhdbm.dbm.units import Categorical, Multinomial, Unit


def _require_dense(params: Params, name: str) -> None:
    if set(params.couplings) != {Dense()} or params.context is not None:
        raise ValueError(
            f"Expected dense couplings and no context for {name}, got {params.couplings}."
        )


def _site_means(unit: Unit, x: Array, axis: int) -> Array:
    """`x` with each entry along `axis` replaced by its site's mean; 0 for a unit with no gauge."""
    if not isinstance(unit, Categorical | Multinomial):
        return jnp.zeros_like(x)
    states, last = getattr(unit, "states", unit.size), jnp.moveaxis(x, axis, -1)
    means = last.reshape(*last.shape[:-1], -1, states).mean(-1)
    return jnp.moveaxis(jnp.repeat(means, states, -1), -1, axis)


@full_precision
def zero_sum(params: Params) -> Params:
    """The same distribution, with weights and biases that sum to zero over each site's states.

    Exactly one state of a Potts site is on, so a constant can be moved from its weights to its
    neighbours' biases. Only once that freedom is fixed do the weights' sizes mean anything.
    """
    _require_dense(params, "the gauge")
    weights, biases, rest = list(params.weights), list(params.biases), params.resting
    for link, weight in enumerate(weights):
        below, above = params.units[link : link + 2]
        lower = _site_means(below, weight, 0)
        upper = _site_means(above, weight - lower, 1)
        weights[link] = weight - lower - upper
        # What these two parts send does not depend on the state, so any state will do.
        biases[link + 1] += below.signal(rest[link]) @ lower
        biases[link] += upper @ above.signal(rest[link + 1])
    centred = (b - _site_means(unit, b, 0) for unit, b in zip(params.units, biases, strict=True))
    return params.replace(weights=tuple(weights), biases=tuple(centred))


@evaluator
@jax.jit
@full_precision
def effective_couplings(
    params: Params, data: Float[ArrayLike, "rows visible"]
) -> Float[Array, "sites states sites states"]:
    r"""The pairwise couplings J between visible sites that the hidden units amount to near `data`.

    .. math:: J = W \, E_v[\mathrm{Cov}(h \mid v)] \, W^\top

    That is the mean curvature of log P(v) with one hidden layer, and leaves out the feedback of any
    others. It is in the `zero_sum` gauge, and a site's couplings with itself are set to zero.
    """
    visible, hidden = params.units[:2]
    limits.require(limits.ENTRIES, rows=visible.width, columns=visible.width)
    inputs, weight = mean_field(params, data).inputs[0], zero_sum(params).weights[0]
    inputs = inputs.reshape(-1, hidden.width)
    # The mean's slope in the input is the covariance, whatever the kind of unit.
    _, slope = jax.linearize(
        lambda shift: hidden.signal(hidden.mean(inputs + shift)).mean(0), jnp.zeros_like(inputs[0])
    )
    covariance = jax.lax.map(slope, jnp.eye(hidden.width, dtype=inputs.dtype))
    sites = visible.size, visible.width // visible.size
    couplings = (weight @ covariance @ weight.T).reshape(*sites, *sites)
    return couplings * (1 - jnp.eye(visible.size))[:, None, :, None]


def truncate(params: Params, depth: int) -> Params:
    """The lowest `depth` hidden layers, with the one above them replaced by its mean.

    The likelihood that is lost is what the upper layers are worth.
    """
    if not 1 <= depth <= params.depth or params.context is not None:
        raise ValueError(f"Expected a depth from 1 to {params.depth} and no context, got {depth}.")
    above = range(depth + 1, params.depth + 1)
    top = params.biases[depth] + params.coupled_input(params.resting, depth, above)
    return Params(
        params.units[: depth + 1],
        params.weights[:depth],
        (*params.biases[:depth], top),
        params.couplings[:depth],
        params.resting[: depth + 1],
    )
