"""Metropolis jumps to where the data is, which Gibbs sampling may never reach.

Training can dig a new mode under a few unusual rows, far from every chain. Nothing then pushes
back, and that mode ends up with nearly all of the probability. These jumps find it in time.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jhdbm.dbm.energies import marginal_energy
from jhdbm.dbm.params import Layers, Params


def jump(
    key: PRNGKeyArray,
    params: Params,
    layers: Layers,
    energies: Float[Array, " chains"],
    inputs: Layers,
) -> tuple[Layers, Float[Array, " chains"]]:
    """Offer each chain odd layers drawn from the posterior of a random case.

    It leaves the model's distribution of the odd layers unchanged. A Gibbs sweep must follow, to
    redraw the even ones.

    Args:
        key: the source of randomness.
        params: the model.
        layers, energies: the chains, and their `marginal_energy`. New ones are returned.
        inputs: `MeanField.inputs` of some cases.
    """
    pick_key, slack_key, *keys = jax.random.split(key, 2 + len(layers))
    odd = [(i, params.units[i], inputs[i - 1]) for i in range(1, len(layers), 2)]

    def log_proposal(layers: Layers) -> Array:
        each = sum(
            unit.signal(layers[i]) @ x.T
            - unit.log_normalizer(x)
            - unit.self_energy(layers[i])[:, None]
            for i, unit, x in odd
        )
        return jax.nn.logsumexp(each, 1)

    cases, offer = jax.random.randint(pick_key, energies.shape, 0, len(inputs[0])), list(layers)
    for i, unit, x in odd:
        offer[i] = unit.sample(keys[i], x[cases])
    offered = marginal_energy(params, offer, 1)
    log_ratio = energies + log_proposal(layers) - offered - log_proposal(tuple(offer))
    accept = log_ratio > -jax.random.exponential(slack_key, energies.shape)
    pairs = zip(offer, layers, strict=True)
    moved = tuple(jnp.where(accept[:, None], new, old) for new, old in pairs)
    return moved, jnp.where(accept, offered, energies)
