"""Mixed precision: dense weights rounded to bfloat16 for mean field and the chains."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array
from numpy._core._multiarray_umath import __cpu_features__

from jhdbm.dbm.couplings import Dense
from jhdbm.dbm.params import Params

#: The fewest weights and rows for which the quicker products repay the rounding.
_WEIGHTS, _ROWS = 2**17, 32


@dataclass(frozen=True)
class _Rounded(Dense):
    def up(self, weight: Array, below: Array) -> Array:
        return jnp.matmul(below.astype(weight.dtype), weight, preferred_element_type=below.dtype)

    def down(self, weight: Array, above: Array, width: int) -> Array:
        # Given `weight.T`, XLA would widen the weights again and multiply in float32.
        return jnp.inner(above.astype(weight.dtype), weight, preferred_element_type=above.dtype)


def _gains(weight: Array, rows: int) -> bool:
    """Accelerators are left out, since JAX already rounds their products by default."""
    return (
        jax.default_backend() == "cpu"
        and __cpu_features__.get("AVX512BF16", False)
        and weight.dtype == jnp.float32
        and weight.size >= _WEIGHTS
        and rows >= _ROWS
    )


def rounded(params: Params, rows: int, mixed: bool | None) -> Params:
    """`params` for quick products with batches of `rows`, as `Method.mixed` asks."""
    couplings, weights = list(params.couplings), list(params.weights)
    for link, weight in enumerate(weights):
        if couplings[link] == Dense() and (_gains(weight, rows) if mixed is None else mixed):
            couplings[link], weights[link] = _Rounded(), weight.astype(jnp.bfloat16)
    return params.replace(couplings=tuple(couplings), weights=tuple(weights))
