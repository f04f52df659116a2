"""The partition function of a small model, by enumeration."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jhdbm._numerics.precision import full_precision
from jhdbm.dbm.boundary import evaluator
from jhdbm.dbm.energies import marginal_energy
from jhdbm.dbm.params import Params

MAX_STATES = 2**25
_CHUNK = 2**12


@evaluator
@jax.jit
@full_precision
def exact_log_partition(params: Params) -> Float[Array, ""]:
    """log Z, enumerating the even or the odd layers and summing the others in closed form.

    Raises:
        ValueError: if both choices have more than `MAX_STATES` states.
    """
    counts = [[unit.state_count for unit in params.units[parity::2]] for parity in (0, 1)]
    totals = [math.inf if math.inf in sizes else math.prod(sizes) for sizes in counts]
    total, kept = min(totals), totals.index(min(totals))
    if total > MAX_STATES:
        raise ValueError(
            f"Exact log Z takes at most 2^{math.log2(MAX_STATES):.0f} states of the even or the "
            f"odd layers, and this model has 2^{math.log2(total):.0f}. Estimate it by AIS: dbm.ais."
        )
    size = min(int(total), _CHUNK)

    @jax.checkpoint
    def log_mass(first: Array) -> Array:
        numbers = first + jnp.arange(size)
        layers, log_weight = list(params.resting), jnp.where(numbers < total, 0.0, -jnp.inf)
        digits = jnp.unravel_index(numbers, [int(count) for count in counts[kept]])
        for index, digit in zip(range(kept, len(layers), 2), digits, strict=True):
            state, log_multiplicity = params.units[index].state(digit)
            layers[index] = params.as_layer(index, state)
            log_weight += log_multiplicity
        return jax.nn.logsumexp(log_weight - marginal_energy(params, layers, kept))

    return jax.nn.logsumexp(jax.lax.map(log_mass, jnp.arange(0, total, size)))
