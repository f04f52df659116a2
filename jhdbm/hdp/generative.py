"""The model, written once in NumPyro. Every kernel targets its posterior."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array

from jhdbm._numerics.random import FLOOR
from jhdbm.hdp.corpus import Corpus
from jhdbm.hdp.prior import Gamma, Level, Prior, base_of, levels


def _concentration(name: str, prior: Prior) -> Array:
    setting = getattr(prior, name)
    if isinstance(setting, Gamma):
        setting = dist.Gamma(setting.shape, setting.rate)
    if isinstance(setting, dist.Distribution):
        return jnp.asarray(numpyro.sample(name, setting))
    return jnp.asarray(numpyro.deterministic(name, jnp.asarray(setting, float)))


def _dirichlet(name: str, concentration: Array) -> Array:
    rows = dist.Dirichlet(jnp.maximum(concentration, FLOOR), validate_args=False)
    return jnp.asarray(numpyro.sample(name, rows.to_event(concentration.ndim - 1)))


def _parents(name: str, level: Level, slots: int, prior: Prior) -> Array:
    """Each node's parent: given, or from the weak limit of a Chinese restaurant process."""
    if level.seating is None:
        return jnp.asarray(numpyro.deterministic(name, jnp.asarray(level.given)))
    shares = jnp.full(slots, _concentration(level.seating, prior) / slots)
    shares = jnp.maximum(_dirichlet(f"{name}_shares", shares), FLOOR)
    seat = dist.Categorical(shares, validate_args=False)
    with numpyro.plate(f"{level.name}_plate", level.size):
        if level.given is None:
            return jnp.asarray(numpyro.sample(name, seat))
        known, given = level.given >= 0, jnp.maximum(level.given, 0)
        return jnp.asarray(numpyro.sample(name, seat, obs=given, obs_mask=known))


def model(corpus: Corpus, prior: Prior = Prior()) -> None:
    r"""The tree-structured hierarchical Dirichlet process, in the weak limit.

    .. math::
        \phi_t &\sim \mathrm{Dir}(\beta / K) & \text{topics} \\
        \pi_0 &\sim \mathrm{Dir}(\gamma / T) & \text{root} \\
        \pi_s &\sim \mathrm{Dir}(\alpha_3 \pi_0) & \text{superclasses} \\
        \pi_c &\sim \mathrm{Dir}(\alpha_2 \pi_{s(c)}) & \text{classes} \\
        \theta_n &\sim \mathrm{Dir}(\alpha_1 \pi_{c(n)}) & \text{documents} \\
        w_{ni} &\sim \mathrm{Cat}(\theta_n \phi) & \text{words}

    The names on the right are the sites, along with ``parents`` for s(c) and ``labels`` for c(n).
    Each token's topic is summed out, and levels that the corpus or the prior lack are skipped.
    """
    shape = prior.max_topics, corpus.vocabulary
    sites = {
        "topics": _dirichlet("topics", jnp.full(shape, _concentration("beta", prior) / shape[1]))
    }
    tree = levels(corpus, prior)
    for depth, level in enumerate(tree):
        sites[level.concentration] = _concentration(level.concentration, prior)
        if level.link is not None:
            sites[level.link] = _parents(level.link, level, tree[depth - 1].size, prior)
        sites[level.name] = _dirichlet(level.name, base_of(tree, depth, sites))

    mixture = corpus.by_row(jnp.matmul(sites["documents"], sites["topics"], precision="highest"))
    word = dist.Categorical(jnp.maximum(mixture, FLOOR)[:, None], validate_args=False)
    words = word.expand(corpus.words.shape).mask(corpus.words >= 0).to_event(2)
    numpyro.sample("words", words, obs=jnp.maximum(corpus.words, 0))
