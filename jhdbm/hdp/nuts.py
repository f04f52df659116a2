"""The No-U-Turn sampler for any variant of the model, alternating with Gibbs for the tree."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from flax import struct
from jaxtyping import Array, Bool, Int, PRNGKeyArray
from numpyro import handlers
from numpyro.infer import init_to_value
from numpyro.infer.hmc import hmc
from numpyro.infer.reparam import Reparam
from numpyro.infer.util import potential_energy

from jhdbm._numerics.random import FLOOR
from jhdbm.hdp import generative, gibbs
from jhdbm.hdp.corpus import Corpus
from jhdbm.hdp.kernels import Chain, Kernel
from jhdbm.hdp.prior import Prior
from jhdbm.hdp.state import Sites, State, complete


def _unwrapped(fn: Any) -> Any:
    while isinstance(fn, dist.Independent | dist.ExpandedDistribution):
        fn = fn.base_dist
    return fn


def _concentration(fn: Any) -> Array:
    """A Dirichlet site's parameters, no smaller than keeps their reciprocals' gradients finite."""
    return jnp.broadcast_to(jnp.maximum(_unwrapped(fn).concentration, math.exp(-30)), fn.shape())


def _log_parts(name: str, fn: Any, weights: Array) -> Sites:
    """The logs of values of `_Gammas`' two sites that give these weights."""
    a = _concentration(fn)
    wanted = jnp.log(weights + FLOOR) + jnp.log(a.sum(-1, keepdims=True))
    boost = a * jnp.maximum(jnp.log1p(a) - wanted, 1 / (1 + a))
    return {f"_{name}_gamma": wanted + boost / a, f"_{name}_boost": jnp.log(boost)}


class _Gammas(Reparam):
    """Dir(a) as the softmax of ``log Gamma(a + 1) - Exponential(1) / a``.

    Both parts keep a scale near one however small a is. NUTS on the Dirichlet itself, or on
    centred log-gammas, gives wrong answers at small concentrations, often with no divergence.
    """

    def __call__(self, name: str, fn: Any, obs: Any) -> tuple[None, Array]:
        a = _concentration(fn)
        gamma = numpyro.sample(
            f"_{name}_gamma", dist.Gamma(a + 1, validate_args=False).to_event(fn.event_dim)
        )
        boost = numpyro.sample(
            f"_{name}_boost", dist.Exponential().expand(a.shape).to_event(fn.event_dim)
        )
        return None, jax.nn.softmax(jnp.log(jnp.asarray(gamma)) - boost / a)


def non_centred(model: Callable) -> Callable:
    """The same model, with every unobserved Dirichlet site in a form that NUTS can sample."""

    def config(site: dict) -> Reparam | None:
        free = isinstance(_unwrapped(site["fn"]), dist.Dirichlet) and not site["is_observed"]
        return _Gammas() if free else None

    return handlers.reparam(model, config=config)


class Position(struct.PyTreeNode):
    """NumPyro's state for the continuous sites, the discrete sites, and their ranges."""

    hmc: Any
    discrete: Sites
    ranges: tuple[tuple[str, int], ...] = struct.field(pytree_node=False)
    warmup: int = struct.field(pytree_node=False)


def _redraw(key: PRNGKeyArray, energy: Callable, discrete: Sites, name: str, values: int) -> Sites:
    """A Gibbs pass over the entries of one discrete site."""
    site = discrete[name]

    def entry(flat: Array, turn: tuple[Array, Array]) -> tuple[Array, None]:
        index, key = turn
        options = jax.vmap(lambda value: flat.at[index].set(value))(
            jnp.arange(values, dtype=flat.dtype)
        )
        energies = jax.vmap(lambda option: energy(discrete | {name: option.reshape(site.shape)}))(
            options
        )
        return options[jax.random.categorical(key, -energies)], None

    turns = jnp.arange(site.size), jax.random.split(key, site.size)
    return discrete | {name: jax.lax.scan(entry, site.ravel(), turns)[0].reshape(site.shape)}


@dataclass(frozen=True)
class NUTS(Kernel):
    """NUTS on the continuous sites of a NumPyro model, and Gibbs on its discrete ones.

    Each step covers every document, so it suits small problems and priors that Gibbs cannot take.

    Attributes:
        model: ``model(corpus, prior)``. An edited copy of `jhdbm.hdp.model` keeps its site names.
        warmup: the steps that adapt the sampler. Under `MCMC` it is `num_warmup`.
        step_size, target_accept_prob, max_tree_depth: as in `numpyro.infer.NUTS`.
    """

    model: Callable = generative.model
    warmup: int = 200
    step_size: float = 0.1
    target_accept_prob: float = 0.8
    max_tree_depth: int = 8

    @property
    def default_fields(self) -> tuple[str, ...]:
        return "z", "diverging"

    def init(self, rng_key: Any, num_warmup: int, *args: Any, **kwargs: Any) -> Chain:  # type: ignore[override]
        return Kernel.init(replace(self, warmup=num_warmup), rng_key, num_warmup, *args, **kwargs)

    def _energy(self, corpus: Corpus, prior: Prior, discrete: Sites, free: Sites) -> Array:
        model = handlers.substitute(non_centred(self.model), discrete)
        return potential_energy(model, (corpus, prior), {}, free)

    def _sampler(self, key: PRNGKeyArray, energy: Callable, free: Sites, warmup: int) -> tuple:
        """A fresh NumPyro state at `free`, and the function that advances it."""
        init, sample = hmc(energy, algo="NUTS")
        settings = {
            name: getattr(self, name)
            for name in ("step_size", "target_accept_prob", "max_tree_depth")
        }
        return init(free, warmup, rng_key=key, **settings), sample

    def _state(self, key: PRNGKeyArray, corpus: Corpus, prior: Prior, position: Position) -> State:
        def constrained(site: dict) -> Array | None:
            if site["name"] in position.hmc.z:
                return dist.biject_to(site["fn"].support)(position.hmc.z[site["name"]])
            return position.discrete.get(site["name"])

        model = handlers.substitute(non_centred(self.model), substitute_fn=constrained)
        sites = {
            name: site["value"]
            for name, site in handlers.trace(model).get_trace(corpus, prior).items()
            if site["type"] != "plate" and not site.get("is_observed") and not name.startswith("_")
        }
        # Keys come from the caller at each step, so none is kept.
        adaptation = position.hmc.adapt_state._replace(rng_key=None)
        position = position.replace(hmc=position.hmc._replace(rng_key=None, adapt_state=adaptation))
        return complete(key, corpus, prior, sites).replace(extra=position)

    @partial(jax.jit, static_argnums=0)
    def start(
        self, key: PRNGKeyArray, corpus: Corpus, prior: Prior, sites: Sites | None = None
    ) -> State:
        """The first state. Any `sites` are those of ``non_centred(model)``."""
        seed_key, hmc_key, key = jax.random.split(key, 3)
        model = handlers.seed(non_centred(self.model), seed_key)
        model = handlers.substitute(model, substitute_fn=init_to_value(values=sites or {}))
        free, discrete, ranges = {}, {}, []
        for name, site in handlers.trace(model).get_trace(corpus, prior).items():
            if site["type"] != "sample" or site["is_observed"]:
                continue
            if site["fn"].support.is_discrete:
                discrete[name] = site["value"]
                ranges.append((name, len(site["fn"].enumerate_support(expand=False))))
            else:
                free[name] = dist.biject_to(site["fn"].support).inv(site["value"])
        if unknown := (sites or {}).keys() - free.keys() - discrete.keys():
            raise ValueError(f"Expected a start among {[*free, *discrete]}, got {sorted(unknown)}.")
        first, _ = self._sampler(
            hmc_key, partial(self._energy, corpus, prior, discrete), free, self.warmup
        )
        return self._state(
            key, corpus, prior, Position(first, discrete, tuple(ranges), self.warmup)
        )

    def adopt(self, state: State, prior: Prior) -> State:
        # NumPyro names the unobserved part of a partly given site after it.
        discrete = {
            name: state.sites[name.removesuffix("_unobserved")].astype(old.dtype)
            for name, old in state.extra.discrete.items()
        }
        model = handlers.substitute(self.model, state.sites | discrete)
        free = dict(state.extra.hmc.z)
        for name, site in handlers.trace(model).get_trace(state.corpus, prior).items():
            if f"_{name}_gamma" in free:
                free |= _log_parts(name, site["fn"], site["value"])
            elif name in free:
                free[name] = dist.biject_to(site["fn"].support).inv(site["value"])
        position = state.extra.replace(hmc=state.extra.hmc._replace(z=free), discrete=discrete)
        return state.replace(extra=position)

    def step(
        self,
        key: PRNGKeyArray,
        state: State,
        prior: Prior,
        index: Int[Array, " batch"] | None = None,
        mask: Bool[Array, " batch"] | None = None,
        rewrite: gibbs.Rewrite | None = None,
    ) -> State:
        tree_key, hmc_key, key = jax.random.split(key, 3)
        corpus, position = state.corpus, state.extra
        if rewrite is not None:
            theta = corpus.by_row(state.sites["documents"])
            rows = slice(None) if index is None else index
            words = rewrite(theta[rows] @ state.sites["topics"], corpus.words[rows])
            corpus = corpus.replace(words=gibbs.put(corpus.words, words, index, mask))

        energy, discrete = partial(self._energy, corpus, prior), position.discrete
        for number, (name, values) in enumerate(position.ranges):
            site_key = jax.random.fold_in(tree_key, number)
            discrete = _redraw(
                site_key, partial(energy, free=position.hmc.z), discrete, name, values
            )

        # The words and the tree have moved, so the cached energy and gradient are computed afresh.
        fresh, sample = self._sampler(
            hmc_key, partial(energy, discrete), position.hmc.z, position.warmup
        )
        adaptation = position.hmc.adapt_state._replace(rng_key=fresh.adapt_state.rng_key)
        carried = {"i": position.hmc.i, "mean_accept_prob": position.hmc.mean_accept_prob}
        moved = sample(fresh._replace(adapt_state=adaptation, **carried))
        return self._state(key, corpus, prior, position.replace(hmc=moved, discrete=discrete))
