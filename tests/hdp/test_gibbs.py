import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpyro.infer import MCMC
from scipy import special

from jhdbm import hdp
from jhdbm._numerics import random
from jhdbm.hdp import conjugate, focus, gibbs, padding, seating
from jhdbm.hdp.tokens import draw_topics
from jhdbm.keys import fast_key
from tests.hdp import geweke
from tests.tolerance import assert_frequencies, assert_same_mean

KEY = jax.random.key(0)


@pytest.mark.parametrize("form", geweke.FORMS)
def test_geweke_with_minibatches(form):
    geweke.check(hdp.Gibbs(refreshes=2), form, batch=2, steps=40)


def test_geweke_with_whole_sweeps_and_topic_moves():
    geweke.check(hdp.Gibbs(redivide=1.0), "learned")


def test_geweke_with_sweeps_over_some_of_the_topics():
    class Focused(hdp.Gibbs):
        def step(self, key, state, prior, rewrite):
            keys = jax.random.split(key, 3)
            state = gibbs.visit(keys[0], state, prior, rewrite=rewrite)
            state = focus._visit_some(keys[1], state, prior, count=2)
            return state.replace(sites=gibbs.refresh(keys[2], state, prior, 0))

    geweke.check(Focused(), "classes")


def test_a_focused_sweep_keeps_its_totals_and_finds_the_topics(monkeypatch):
    monkeypatch.setattr(focus, "_WORTHWHILE", 0)
    topics = np.eye(3).repeat(5, 1) / 5
    counts = np.random.default_rng(0).multinomial(200, topics[np.arange(90) % 3])
    fit = hdp.fit(KEY, counts, max_topics=64, prior=hdp.Prior(gamma=0.1), progress=False)
    state, words = fit.state, np.zeros((64, 15))
    assert np.sort(state.sites["root"][0])[:32].sum() < focus._NEGLECTED
    np.add.at(words, (state.assignments, state.corpus.words), state.assignments >= 0)
    assert_array_equal(state.topic_words, words)
    assert_array_equal(state.classes.tables[0], state.tables.sum(0))
    assert fit.topic_weights[:3].sum() > 0.95


def test_geweke_catches_a_broken_sampler(monkeypatch):
    """The fault is a common shortcut: one table for each topic in use."""
    monkeypatch.setattr(gibbs, "table_counts", lambda key, customers, _: jnp.minimum(customers, 1))
    with pytest.raises(AssertionError, match="times the tolerance"):
        geweke.check(hdp.Gibbs(redivide=0), "flat")


@pytest.mark.parametrize("count", [1, 2, 7, 40])
@pytest.mark.parametrize("unused", [0, 200_000])  # A large vocabulary takes the other route.
def test_topics_follow_their_conditional(count, unused):
    rng = np.random.default_rng(count)
    theta, topics = rng.dirichlet(np.ones(count), 2), rng.dirichlet(np.ones(3), count)
    words = jnp.tile(jnp.array([[1], [2]]), 20_000).at[:, 0].set(-1)
    drawn = draw_topics(KEY, jnp.asarray(theta), jnp.pad(topics, [(0, 0), (0, unused)]), words)
    assert np.all(drawn[:, 0] == -1)
    for counts, weights in zip(random.histogram(drawn, count), theta * topics.T[1:], strict=True):
        assert_frequencies(counts, weights / weights.sum())


@pytest.mark.parametrize("move", ["reseat", "split_merge"])
def test_each_tree_move_alone_reaches_the_enumerated_posterior(move):
    tables, base, share = np.array([[3, 0], [2, 1], [0, 3], [1, 2]]), np.array([0.5, 0.8]), 0.4

    def log_mass(parents):
        totals = np.eye(3)[parents].T @ tables + base
        sizes = np.bincount(parents, minlength=3)
        return (
            special.gammaln(totals).sum()
            - special.gammaln(totals.sum(1)).sum()
            + special.gammaln(sizes + share).sum()
        )

    def step(parents, key):
        counts, prior = jnp.asarray(tables), jnp.asarray(base)
        if move == "split_merge":
            return seating.split_merge(key, parents, counts, 3, prior, jnp.array(share)), None
        slots = seating.tally(parents, counts, 3)
        return seating.reseat(key, parents, counts, jnp.ones(4, bool), slots, prior, share)[0], None

    def chain(key):
        return jax.lax.scan(step, jnp.zeros(4, jnp.int32), jax.random.split(key, 150))[0]

    found = jax.jit(jax.vmap(chain))(jax.random.split(fast_key(KEY), 5000))
    exact = special.softmax([log_mass(list(p)) for p in itertools.product(range(3), repeat=4)])
    assert_frequencies(np.bincount(found @ 3 ** np.arange(3, -1, -1), minlength=81), exact)


def test_a_mask_alone_selects_documents():
    corpus, prior = hdp.from_counts([[2, 1], [1, 0], [0, 3]], split=False), hdp.Prior(max_topics=2)
    state = hdp.Gibbs().start(KEY, corpus, prior)
    state = jax.jit(gibbs.visit)(KEY, state, prior, mask=np.array([True, False, True]))
    assert (state.lengths.tolist(), state.topic_words.sum(0).tolist()) == ([3, 0, 3], [2, 4])


def test_log_rising_is_accurate_at_every_scale():
    a, n = np.array([1e-20, 0.5, 29, 31, 1e3, 1e7])[:, None], np.array([0, 0.3, 1, 50])
    expected = special.gammaln(a + n) - special.gammaln(a)
    assert_allclose(conjugate.log_rising(a, n), expected, rtol=1e-5, atol=5e-5)


@pytest.mark.parametrize("method", ["sequential", "vectorized"])
def test_runs_under_numpyro_with_several_chains(method):
    corpus, _ = hdp.from_counts([[2, 1], [0, 0], [0, 3]]).labelled(["b", "a", "b"])
    mcmc = MCMC(
        hdp.Gibbs(),
        num_warmup=5,
        num_samples=20,
        num_chains=2,
        chain_method=method,
        progress_bar=False,
    )
    mcmc.run(KEY, corpus, prior=hdp.Prior(max_topics=4, max_superclasses=0, alpha1=2.5))
    samples = mcmc.get_samples(group_by_chain=True)
    assert samples["classes"].shape == (2, 20, 2, 4)
    assert_array_equal(samples["alpha1"], 2.5)
    assert len(np.unique(samples["alpha2"])) == 40


def test_a_long_run_on_little_data_stays_finite():
    counts = [[1, 1, 0], [0, 2, 0], [1, 0, 1], [0, 0, 1], [2, 0, 0]]
    corpus, _ = hdp.from_counts(counts).labelled([0, 0, 1, 1, 2])
    mcmc = MCMC(hdp.Gibbs(), num_warmup=0, num_samples=50_000, progress_bar=False)
    mcmc.run(KEY, corpus, hdp.Prior(max_topics=5, max_superclasses=3))
    assert all(np.isfinite(values).all() for values in mcmc.get_samples().values())


def test_gibbs_refuses_priors_that_it_cannot_honour():
    with pytest.raises(ValueError, match="NUTS"):
        hdp.Gibbs(model=lambda corpus, prior: None)
    with pytest.raises(ValueError, match=r"alpha1.*LogNormal.*NUTS"):
        hdp.Gibbs().start(KEY, geweke.FLAT, hdp.Prior(alpha1=dist.LogNormal()))


@pytest.mark.parametrize("form", ["learned", "partly labelled"])
def test_padding_changes_no_distribution(form):
    corpus, prior = geweke.FORMS[form]
    words, kernel = jnp.where(corpus.words >= 0, jnp.arange(6)[:, None] % 3, -1), hdp.Gibbs()
    real = corpus.replace(
        words=words,
        labels=geweke.LABELS.clip(max=2).at[::2].add(-9 * corpus.partly_labelled).clip(-1),
    )
    roomy = padding._corpus(real, 9, 9, jnp.int32(3))

    @jax.jit
    def ends(keys, corpus):
        def chain(keys):
            start = kernel.start(keys[0], corpus, prior)
            last, _ = jax.lax.scan(lambda s, k: (kernel.step(k, s, prior), None), start, keys[1:])
            return geweke.statistics(last.sites, words), last.classes.sizes.sum()

        return jax.lax.map(chain, keys)

    keys = jax.random.split(fast_key(KEY), (2, 2000, 6))
    (plain, _), (padded, sizes) = ends(keys[0], real), ends(keys[1], roomy)
    assert_same_mean(plain, padded)
    assert np.all(sizes == 6)


def test_the_series_match_scipy_over_the_whole_range():
    a, n = np.geomspace(1e-30, 1e7, 60)[:, None], np.array([0, 1, 2, 7, 300, 1e6])
    exact = special.gammaln(a + n) - special.gammaln(a)
    assert_allclose(
        conjugate.log_rising(jnp.float32(a), jnp.float32(n)), exact, rtol=2e-6, atol=2e-5
    )
    tables = (n > 0) + a * (special.digamma(a + np.maximum(n, 1)) - special.digamma(a + 1))
    assert_allclose(conjugate.expected_tables(jnp.float32(n), jnp.float32(a)), tables, rtol=2e-5)
