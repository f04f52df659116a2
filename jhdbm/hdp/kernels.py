"""Kernels that run both under `numpyro.infer.MCMC` and inside `jhdbm.train_step`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray
from numpyro.distributions import Distribution
from numpyro.infer.mcmc import MCMCKernel

from jhdbm import checks
from jhdbm.hdp import focus, generative, gibbs, topic_moves
from jhdbm.hdp.corpus import Corpus
from jhdbm.hdp.prior import CONCENTRATIONS, Prior, check_ids
from jhdbm.hdp.state import State, starting_sites, unvisited
from jhdbm.keys import fast_key


class Chain(NamedTuple):
    """A `State` as `numpyro.infer.MCMC` carries it."""

    state: State
    rng_key: PRNGKeyArray

    @property
    def z(self) -> dict[str, Array]:
        return self.state.sites

    @property
    def diverging(self) -> Bool[Array, "*chains"]:
        """Whether the last NUTS trajectory diverged."""
        return self.state.extra.hmc.diverging


def _arguments(corpus: Corpus, prior: Prior = Prior()) -> tuple[Corpus, Prior]:
    return corpus, prior


class Kernel(MCMCKernel):
    """A hashable sampler with pure `start` and `step`, from which NumPyro's interface follows."""

    def start(
        self, key: PRNGKeyArray, corpus: Corpus, prior: Prior, sites: dict[str, Array] | None = None
    ) -> State:
        """The first state, with any `sites` in place of the default start."""
        raise NotImplementedError

    def step(
        self,
        key: PRNGKeyArray,
        state: State,
        prior: Prior,
        index: Int[Array, " batch"] | None = None,
        mask: Bool[Array, " batch"] | None = None,
        rewrite: gibbs.Rewrite | None = None,
    ) -> State:
        """One transition. The arguments are those of `jhdbm.hdp.gibbs.visit`."""
        raise NotImplementedError

    def adopt(self, state: State, prior: Prior) -> State:
        """Take over `state.sites` after something other than this kernel has changed them."""
        return state

    @property
    def sample_field(self) -> str:
        return "z"

    def init(
        self, rng_key: Any, num_warmup: int, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> Chain:
        corpus, prior = _arguments(*model_args, **model_kwargs)
        check_ids(corpus, prior, init_params)

        def chain(key: PRNGKeyArray, sites: dict[str, Array] | None) -> Chain:
            start_key, key = jax.random.split(key)
            return Chain(self.start(start_key, corpus, prior, sites), key)

        return _over_chains(chain, rng_key)(rng_key, init_params)

    def sample(self, state: Chain, model_args: Any, model_kwargs: Any) -> Chain:
        _, prior = _arguments(*model_args, **model_kwargs)

        def advance(chain: Chain) -> Chain:
            step_key, key = jax.random.split(chain.rng_key)
            return Chain(self.step(step_key, chain.state, prior), key)

        return _over_chains(advance, state.rng_key)(state)


def _over_chains(function: Callable, key: PRNGKeyArray) -> Callable:
    """NumPyro's vectorised chains pass a batch of keys."""
    return jax.vmap(function) if jax.random.key_data(key).ndim > 1 else function


@dataclass(frozen=True)
class Gibbs(Kernel):
    """Blocked Gibbs sampling of `jhdbm.hdp.model`.

    >>> import jax, numpyro
    >>> from jhdbm import hdp
    >>> mcmc = numpyro.infer.MCMC(hdp.Gibbs(), num_warmup=5, num_samples=3, progress_bar=False)
    >>> mcmc.run(jax.random.key(0), hdp.from_counts([[2, 1], [0, 3]]), hdp.Prior(max_topics=4))
    >>> mcmc.get_samples()["topics"].shape
    (3, 4, 2)

    Attributes:
        model: the NumPyro model. The updates are derived for `jhdbm.hdp.model` alone.
        refreshes: with minibatches, how often the shared sites are redrawn in a pass at most.
        split_merges: proposals to split or merge super-classes at each redraw.
        redivide: the share of whole sweeps that also propose to split and merge topics.
    """

    model: Callable = generative.model
    refreshes: int = 4
    split_merges: int = 4
    redivide: float = 0.25

    def __post_init__(self) -> None:
        checks.at_least(1, refreshes=self.refreshes)
        checks.at_least(0, split_merges=self.split_merges)
        if self.model is not generative.model:
            raise ValueError(
                f"Gibbs is derived for hdp.model and cannot honour {self.model!r}. Run an edited "
                "model under hdp.NUTS(model)."
            )

    @partial(jax.jit, static_argnums=0)
    def start(
        self, key: PRNGKeyArray, corpus: Corpus, prior: Prior, sites: dict[str, Array] | None = None
    ) -> State:
        for name in CONCENTRATIONS:
            if isinstance(setting := getattr(prior, name), Distribution):
                raise ValueError(
                    f"Gibbs needs {name} to be a number or an hdp.Gamma, got a NumPyro "
                    f"{type(setting).__name__}. Use hdp.NUTS for other priors."
                )
        first = starting_sites(fast_key(key), corpus, prior)
        for name, value in (sites or {}).items():
            if name not in first or jnp.shape(value) != first[name].shape:
                shapes = {name: site.shape for name, site in first.items()}
                raise ValueError(
                    f"Expected a start among {shapes}, got {name} of shape {jnp.shape(value)}."
                )
            first[name] = jnp.asarray(value, first[name].dtype)
        return unvisited(corpus, prior, first)

    def step(
        self,
        key: PRNGKeyArray,
        state: State,
        prior: Prior,
        index: Int[Array, " batch"] | None = None,
        mask: Bool[Array, " batch"] | None = None,
        rewrite: gibbs.Rewrite | None = None,
    ) -> State:
        visit_key, coin_key, move_key, refresh_key, parent_key = jax.random.split(fast_key(key), 5)
        if index is None and mask is None and rewrite is None:
            state = focus.sweep(visit_key, state, prior)
        else:
            state = gibbs.visit(visit_key, state, prior, index, mask, rewrite)
        if index is None and self.redivide:
            move = partial(topic_moves.redivide, move_key, prior=prior)
            state = jax.lax.cond(
                jax.random.uniform(coin_key) < self.redivide, move, lambda s: s, state
            )
        if index is None:
            state = gibbs.redraw_parents(parent_key, state, prior)
        refresh = partial(gibbs.refresh, refresh_key, state, prior, self.split_merges)
        due = state.due <= 0
        return state.replace(
            sites=refresh() if index is None else jax.lax.cond(due, refresh, lambda: state.sites),
            due=jnp.where(due, -(-state.corpus.real // self.refreshes), state.due),
        )
