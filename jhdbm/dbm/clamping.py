"""The conditional DBM: the same machine with its top layer held."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jhdbm.dbm.params import Params
from jhdbm.dbm.units import Layer, PerRow, Unit, dot


class Clamped(Unit):
    """A layer of `inner` units whose every draw is `states`, repeated as often as is asked."""

    inner: Unit  # type: ignore[misc]  # `size` has no default: it is only marked static.
    states: Float[Array, "rows size"]  # type: ignore[misc]

    def mean(self, x: Layer) -> Layer:
        return jnp.tile(self.states, (x.size // self.states.size, 1)).reshape(x.shape)

    def sample(self, key: PRNGKeyArray, x: Layer) -> Layer:
        return self.mean(x)

    def log_normalizer(self, x: Layer) -> PerRow:
        return dot(x, self.signal(self.mean(x))) - self.self_energy(self.mean(x))

    def signal(self, state: Layer) -> Layer:
        return self.inner.signal(state)

    def self_energy(self, state: Layer) -> PerRow:
        return self.inner.self_energy(state)

    @property
    def state_count(self) -> int:
        return 1

    def state(self, index: Array) -> tuple[Array, Array]:
        return self.mean(jnp.zeros((len(index), self.size))), jnp.zeros(len(index))


def clamp_top(params: Params, top: Float[ArrayLike, " top"]) -> Params:
    """The model P(v, h | top), for `ais`, `free_energy`, `log_prob_bound` and the like.

    Its partition function is the sum of exp(-E) over the other layers.
    """
    top = params.as_layer(params.depth, top)
    if top.ndim != 1:
        raise ValueError(
            f"Expected one state of the top layer, got the shape {top.shape}. For several, use "
            "jax.vmap, or the top= of dbm.ais."
        )
    units = *params.units[:-1], Clamped(len(top), params.units[-1], top[None])
    return params.replace(units=units, offsets=(*params.resting[:-1], top))
