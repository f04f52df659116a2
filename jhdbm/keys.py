"""A light generator behind JAX's own key interface.

JAX's generators cost as much as a layer's matrix product, and dominate the time to compile a
step. This one hashes each entry's position with a 64-bit key, by two rounds of MurmurHash3's
finaliser. It fuses with whatever uses it and shards freely. It is for simulation, not for secrets.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl
from jaxtyping import Array, ArrayLike, PRNGKeyArray, UInt, UInt32

Key = UInt32[Array, "2"]

#: Digits of pi, which set apart the two words of a derived key and the two of a draw.
_FOR_KEYS, _FOR_DRAWS = np.array([[0x243F6A88, 0x85A308D3], [0x13198A2E, 0x03707344]], np.uint32)


def _mix(x: Array) -> Array:
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


def _hash(key: Key, counter: Array, salt: ArrayLike) -> Array:
    # The counter enters twice. A permutation of it would never repeat a value, as chance does.
    return _mix(_mix((counter + key[0]) ^ salt) + (counter ^ key[1]))


def _positions(shape: tuple[int, ...]) -> Array:
    if math.prod(shape) > 2**32:
        raise ValueError(f"Expected at most 2**32 draws at once, got {shape}. Use smaller batches.")
    return jax.lax.iota(jnp.uint32, math.prod(shape)).reshape(shape)


def _fold_in(key: Key, data: Array) -> UInt32[Array, "... 2"]:
    counter, salt = jnp.broadcast_arrays(jnp.uint32(data)[..., None], _FOR_KEYS)
    return _hash(key, counter, salt)


def _bits(key: Key, width: int, shape: tuple[int, ...]) -> UInt[Array, "..."]:
    low, high = (_hash(key, _positions(shape), salt).astype(f"uint{width}") for salt in _FOR_DRAWS)
    return high << 32 | low if width == 64 else low


_GENERATOR = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: jax.random.bits(jax.random.key(seed), (2,), jnp.uint32),
    split=jax.jit(lambda key, shape: _fold_in(key, _positions(shape)), static_argnums=1),
    random_bits=jax.jit(_bits, static_argnums=(1, 2)),
    fold_in=jax.jit(_fold_in),
    name="jhdbm",
    tag="jhdbm",
)


def fast_key(key: PRNGKeyArray) -> PRNGKeyArray:
    """Derive from any key one of this generator, for use with `jax.random`. Such a key is kept."""
    if jax.random.key_impl(key) == _GENERATOR:
        return key
    return jax.random.wrap_key_data(jax.random.bits(key, (2,), jnp.uint32), impl=_GENERATOR)


@partial(jax.jit, static_argnames="count")
def split(key: PRNGKeyArray, count: int) -> list[PRNGKeyArray]:
    """`count` keys of this generator from any key, in one quick compilation."""
    return list(jax.random.split(fast_key(key), count))
