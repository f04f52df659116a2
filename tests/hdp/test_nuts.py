from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC

from jhdbm import hdp
from tests.hdp import geweke
from tests.tolerance import z_limit

KEY = jax.random.key(0)


def sample(kernel, corpus, prior, draws, **options):
    mcmc = MCMC(kernel, num_warmup=300, num_samples=draws, progress_bar=False, **options)
    mcmc.run(KEY, corpus, prior)
    return mcmc


def estimate(chains):
    """The means of [chain, draw, statistic] values, and their Monte Carlo errors."""
    chains = np.asarray(chains, np.float64)
    return chains.mean((0, 1)), chains.std((0, 1)) / np.sqrt(effective_sample_size(chains))


def test_geweke_while_words_and_tree_change():
    kernel = hdp.NUTS(warmup=0, step_size=0.15, max_tree_depth=3)
    geweke.check(kernel, "learned", batch=3, chains=2000, steps=12)


def test_an_edited_model_gives_its_priors_exact_moments():
    def edited(corpus, prior):
        scale = numpyro.sample("scale", dist.LogNormal(-1.0, 0.5))
        with numpyro.handlers.do(data={"alpha1": scale}):
            hdp.model(corpus, prior)

    empty = hdp.from_counts([[0, 0, 0]])
    prior = hdp.Prior(max_topics=4, gamma=0.5, beta=0.3, alpha1=dist.HalfNormal())
    mcmc = sample(hdp.NUTS(edited), empty, prior, 3000, num_chains=2, chain_method="vectorized")
    draws = mcmc.get_samples(group_by_chain=True)
    found = [(draws[name][:, :, 0] ** 2).sum(-1) for name in ("root", "topics", "documents")]
    mean, error = estimate(np.stack([*found, np.log(draws["scale"])], -1))

    def squares(concentration, base_squares):
        return (1 + concentration * base_squares) / (1 + concentration)

    root = squares(0.5, 1 / 4)
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    document = np.average(squares(np.exp(0.5 * nodes - 1), root), weights=weights)
    assert np.all(np.abs(mean - [root, squares(0.3, 1 / 3), document, -1]) < z_limit(4) * error)
    assert error.max() < 0.02
    assert mcmc.get_extra_fields()["diverging"].mean() < 0.01


def test_nuts_and_gibbs_agree_on_a_posterior():
    counts = [[5, 0, 0], [4, 1, 0], [0, 0, 5], [0, 1, 3], [3, 0, 0], [0, 4, 0]]
    corpus, _ = hdp.from_counts(counts).labelled([0, 0, 1, 1, 2, 2])
    prior = replace(geweke.TREE, max_superclasses=2, eta=1.0)

    def summaries(kernel, draws):
        sites = sample(kernel, corpus, prior, draws).get_samples(group_by_chain=True)
        words, parents = sites["classes"] @ sites["topics"], sites["parents"]
        scalars = [
            sites["alpha1"],
            sites["beta"],
            *(parents[..., 0] == parents[..., c] for c in (1, 2)),
        ]
        return estimate(jnp.concatenate([words.reshape(1, draws, -1), jnp.stack(scalars, -1)], -1))

    (nuts, nuts_error), (gibbs, gibbs_error) = (
        summaries(hdp.NUTS(), 3000),
        summaries(hdp.Gibbs(), 10_000),
    )
    assert np.all(np.abs(nuts - gibbs) < z_limit(len(nuts)) * np.hypot(nuts_error, gibbs_error))
    assert nuts_error.max() < 0.05
