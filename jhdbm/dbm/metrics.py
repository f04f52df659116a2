"""Measures of a trained model. Log probabilities are in nats for each row."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jhdbm._numerics.precision import full_precision
from jhdbm.dbm.boundary import evaluator
from jhdbm.dbm.inference import free_energy, mean_field
from jhdbm.dbm.params import Layers, Params
from jhdbm.dbm.units import Gaussian, PerRow, dot


@evaluator
def log_prob_bound(
    params: Params, v: Float[ArrayLike, "*batch visible"], log_z: Float[ArrayLike, ""]
) -> PerRow:
    """The mean-field lower bound on log P(v) given log Z; exact with one hidden layer."""
    return -free_energy(params, v) - log_z


@evaluator
@jax.jit
@full_precision
def pseudo_likelihood(
    params: Params,
    v: Float[ArrayLike, "*batch visible"],
    sites: Int[ArrayLike, " chosen"] | None = None,
) -> PerRow:
    """The sum over visible sites of log P(site | the other sites).

    It takes one `free_energy` for each value of each site, so it is exact with one hidden layer
    and a mean-field estimate with more. Given a random subset of `sites`, it scales their sum up
    to the whole layer.
    """
    unit, v = params.units[0], params.as_layer(0, v)
    values = unit.site_states().astype(v.dtype)
    by_site = v.reshape(*v.shape[:-1], unit.size, -1)

    def conditional(site: Array) -> Array:
        def log_mass(value: Array) -> Array:
            return -free_energy(params, by_site.at[..., site, :].set(value).reshape(v.shape))

        return -jax.nn.logsumexp(jax.lax.map(log_mass, values) + own, 0)

    own = free_energy(params, v)
    chosen = jnp.arange(unit.size) if sites is None else jnp.asarray(sites)
    return unit.size * jax.lax.map(conditional, chosen).mean(0)


def squared_error(params: Params, layers: Layers) -> PerRow:
    """`reconstruction_error` from mean-field layers that are already at hand."""
    error = layers[0] - params.units[0].mean(params.total_input(layers, 0))
    return dot(error, error) / error.shape[-1]


@evaluator
@jax.jit
@full_precision
def reconstruction_error(params: Params, v: Float[ArrayLike, "*batch visible"]) -> PerRow:
    """The mean squared difference between v and its mean given the inferred hidden layers."""
    return squared_error(params, mean_field(params, v).layers)


class Health(NamedTuple):
    """For each hidden layer, how many units are always off (`dead`) or always on (`saturated`)."""

    dead: Int[Array, " hidden"]
    saturated: Int[Array, " hidden"]


@evaluator
@jax.jit
@full_precision
def unit_health(
    params: Params, v: Float[ArrayLike, "*batch visible"], margin: float = 0.01
) -> Health:
    """Count the hidden units whose mean is within `margin` of one end of its range on every row."""
    dead, saturated = [], []
    for unit, means in zip(params.units[1:], mean_field(params, v).means, strict=True):
        if isinstance(unit, Gaussian):
            raise ValueError("Gaussian units never saturate. Inspect dbm.mean_field(...).means.")
        # A huge input to the first entry alone, of either sign, gives the ends of the range.
        low, high = (unit.mean(jnp.zeros(unit.width).at[0].set(x))[0] for x in (-1e4, 1e4))
        means = means.reshape(-1, unit.width)
        dead.append(jnp.sum(means.max(0) < low + margin))
        saturated.append(jnp.sum(means.min(0) > high - margin))
    return Health(jnp.stack(dead), jnp.stack(saturated))
