"""Mixed precision: dense products with bfloat16 operands, summed in full precision."""

from collections.abc import Collection
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jhdbm._numerics.precision import cpu_has_bfloat16
from jhdbm.dbm.couplings import Dense
from jhdbm.dbm.params import Params

#: The fewest weights and rows for which the quicker products repay the rounding.
_WEIGHTS, _ROWS = 2**17, 32


def _product(a: Array, b: Array, axis: int) -> Array:
    """Sum over the last axis of `a` and that `axis` of `b`, into the type of `a`."""
    operands = a.astype(jnp.bfloat16), b.astype(jnp.bfloat16)
    return jnp.tensordot(*operands, (a.ndim - 1, axis), preferred_element_type=a.dtype)


@dataclass(frozen=True)
class _Rounded(Dense):
    def up(self, weight: Array, below: Array) -> Array:
        return _product(below, weight, 0)

    def down(self, weight: Array, above: Array, width: int) -> Array:
        return _product(above, weight, 1)  # Given `weight.T`, XLA would multiply in float32.


@jax.custom_vjp
def _up(weight: Array, below: Float[Array, "rows below"]) -> Float[Array, "rows above"]:
    return below @ weight


def _up_backwards(inputs: tuple[Array, Array], above: Array) -> tuple[Array, Array]:
    # Once the mean is taken out, rounding errs by a share of each covariance, not of each moment.
    weight, below = inputs
    mean = below.mean(0)
    # Here too XLA would fold a single transpose into a float32 product.
    across = jnp.hstack([half.T for half in jnp.array_split(below - mean, 2)])
    return _product(across, above, 0) + jnp.outer(mean, above.sum(0)), above @ weight.T


_up.defvjp(lambda *inputs: (_up(*inputs), inputs), _up_backwards)


@dataclass(frozen=True)
class _RoundedGradient(Dense):
    def up(self, weight: Array, below: Array) -> Array:
        return _up(weight, below)


def _gains(weight: Array, rows: int) -> bool:
    """Accelerators are left out, since JAX already rounds their products by default."""
    return (
        cpu_has_bfloat16()
        and weight.dtype == jnp.float32
        and weight.size >= _WEIGHTS
        and rows >= _ROWS
    )


def chosen(params: Params, rows: int, mixed: bool | None) -> list[int]:
    """The couplings that `Method.mixed` asks to round, with batches of `rows`."""
    return [
        link
        for link, weight in enumerate(params.weights)
        if params.couplings[link] == Dense() and (_gains(weight, rows) if mixed is None else mixed)
    ]


def for_states(params: Params, links: Collection[int]) -> Params:
    """`params` with these couplings' weights rounded, for mean field and the chains."""
    couplings, weights = list(params.couplings), list(params.weights)
    for link in links:
        couplings[link], weights[link] = _Rounded(), weights[link].astype(jnp.bfloat16)
    return params.replace(couplings=tuple(couplings), weights=tuple(weights))


def for_gradients(params: Params, links: Collection[int]) -> Params:
    """`params` with rounded operands in the gradient of these couplings' energy."""
    pairs = enumerate(params.couplings)
    return params.replace(
        couplings=tuple(_RoundedGradient() if i in links else c for i, c in pairs)
    )
