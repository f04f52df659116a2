"""A search for modes that a run of AIS has missed.

Mean field is started from many places. An optimum is new if, in the direction from the run's base
model to it, it lies beyond every state in which the run ended. That half-space is its region, and
further chains that start from the optimum measure how much of Z the region holds.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from jhdbm.dbm.energies import joint_energy
from jhdbm.dbm.inference import relax
from jhdbm.dbm.params import Layers, Params

#: Starts of each kind, passes of mean field from them, and the most modes that are followed up.
_STARTS, _PASSES, MODES = 32, 20, 6
#: The deviation of the inputs that give the random starts: enough to saturate a unit.
_WILD = 3.0


class Modes(NamedTuple):
    """Optima of mean field, the best first. The region of one is where `height` passes its `edge`.

    Attributes:
        inputs: each layer's, which define a model with no weights that sits on the mode.
        slopes: those less the inputs of the run's base model.
        edges: infinite where fewer new modes were found than there is room for.
    """

    inputs: Layers
    slopes: Layers
    edges: Float[Array, " modes"]

    def height(self, params: Params, layers: Layers) -> Float[Array, "*batch modes"]:
        """How far each state lies in each mode's direction."""
        terms = zip(params.units, layers, self.slopes, strict=True)
        return jnp.stack([unit.signal(state) @ slope.T for unit, state, slope in terms]).sum(0)

    def claims(self, params: Params, layers: Layers) -> Bool[Array, "modes chains"]:
        """Whether each mode's chains ended in its region, and in that of no better mode."""
        inside = self.height(params, layers) > self.edges
        return inside.any(-1) & (inside.argmax(-1) == jnp.arange(len(self.edges))[:, None])


def _optima(key: PRNGKeyArray, params: Params, data: ArrayLike | None) -> tuple[Layers, Layers]:
    """The means and the inputs at which mean field arrives from random starts and from `data`."""
    count, starts = len(params.units), []
    shift_key, *keys = jax.random.split(key, count + 1)
    shifts = jax.random.normal(
        shift_key, (_STARTS, 1)
    )  # These turn most units on, or off, at once.
    for unit, each in zip(params.units, keys, strict=True):
        starts.append(unit.mean(_WILD * (shifts + jax.random.normal(each, (_STARTS, unit.width)))))
    if data is not None:
        rows = params.as_layer(0, data).reshape(-1, params.units[0].width)
        seen = params.as_layers(
            (rows[jnp.arange(_STARTS) * len(rows) // _STARTS], *params.resting[1:])
        )
        starts = [jnp.vstack(pair) for pair in zip(starts, seen, strict=True)]
    means = relax(params, starts, jnp.asarray(_PASSES), (*range(1, count), 0))
    inputs = tuple(params.total_input(means, index) for index in range(count))
    return tuple(unit.mean(x) for unit, x in zip(params.units, inputs, strict=True)), inputs


def missed(
    key: PRNGKeyArray, params: Params, base: Layers, ends: Layers, data: ArrayLike | None
) -> Modes:
    """The best modes that none of the states `ends` is in, for a run from the inputs `base`."""
    means, inputs = _optima(key, params, data)
    bounds = -joint_energy(params, means)
    for unit, mean, x in zip(params.units, means, inputs, strict=True):
        bounds -= unit.log_prob(mean, x)
    slopes = tuple(x - start for x, start in zip(inputs, base, strict=True))
    every = Modes(inputs, slopes, jnp.zeros_like(bounds))
    # The margin of a nat keeps a state that ties with one of `ends` from counting as new.
    edges = every.height(params, ends).max(0) + 1
    inside = every.height(params, means) > edges

    def choose(left: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        best = jnp.argmax(jnp.where(left, bounds, -jnp.inf))
        return left & ~inside[:, best], (best, jnp.where(left[best], edges[best], jnp.inf))

    _, (chosen, edges) = jax.lax.scan(
        choose, inside.diagonal() & jnp.isfinite(bounds), length=MODES
    )
    inputs, slopes = jax.tree.map(lambda x: jnp.nan_to_num(x[chosen]), (inputs, slopes))
    return Modes(inputs, slopes, edges)
