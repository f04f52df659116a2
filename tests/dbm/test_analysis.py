"""Rectified units, the sampled positive phase, and the tools for reading a model."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import jhdbm
from jhdbm import Bernoulli, Categorical, Rectified, dbm, plot
from tests.dbm.oracle import Oracle
from tests.tolerance import FALSE_ALARM, assert_mean

KEY = jax.random.key(0)


@pytest.mark.parametrize("x", [-200.0, -20.0, -6.1, -5.9, -1.0, 0.0, 3.0, 40.0])
def test_a_rectified_unit_is_a_truncated_normal(x):
    unit, law, at = Rectified(1), stats.truncnorm(-x, np.inf, x), jnp.array([x])
    assert_allclose(unit.mean(at), law.mean(), rtol=2e-3)
    assert_allclose(unit.log_prob(jnp.array([law.mean()]), at), law.logpdf(law.mean()), atol=2e-3)
    assert_allclose(unit.mean(unit.input_for(unit.mean(at))), law.mean(), rtol=0.05)
    draws = unit.sample(KEY, jnp.full((20_000, 1), x))
    assert stats.kstest(draws[:, 0], law.cdf).pvalue > FALSE_ALARM / 8


def test_a_machine_with_rectified_units_is_sampled_rightly():
    weights, visible = np.random.default_rng(0).normal(size=(3, 2)), Oracle("rbm").visible
    params = dbm.from_arrays([Bernoulli(3), Rectified(2)], [weights], [-np.ones(3), np.zeros(2)])
    chances = np.exp(dbm.log_prob_bound(params, visible, dbm.exact_log_partition(params)))
    assert_allclose(chances.sum(), 1, atol=1e-5)
    assert_mean(
        dbm.gibbs(KEY, params, dbm.start_chains(KEY, params, 5000), 200)[0], chances @ visible
    )


def test_a_sampled_positive_phase_has_the_exact_gradient_where_mean_field_does_not():
    oracle = Oracle([Bernoulli(2), Bernoulli(2), Bernoulli(2)], strength=2.0, seed=3)
    v, statistics = oracle.visible[1:2], oracle.statistics(oracle.layers)
    given = oracle.probabilities((oracle.layers[0] == v).all(1))
    exact = ((given - oracle.probabilities()) @ statistics)[:8]

    def steps(infer):
        method = dbm.Method(infer, dbm.Persistent(60), optax.sgd, centre=False, trust=None)
        learner = dbm.learner(KEY, oracle.params, method, 1)
        moved = jax.vmap(
            lambda key: dbm.update(key, learner, v, method, rate=1.0)[0].params.weights
        )
        after = moved(jax.random.split(KEY, 20_000))
        return np.hstack(
            [(a - w).reshape(-1, 4) for a, w in zip(after, oracle.weights, strict=True)]
        )

    assert_mean(steps(dbm.Sampled(steps=60)), exact)
    with pytest.raises(AssertionError):
        assert_mean(steps(dbm.Infer()), exact)


@pytest.mark.parametrize("layout", ["potts", "counts"])
def test_the_zero_sum_gauge_moves_every_energy_alike(layout):
    oracle = Oracle(layout)
    fixed = dbm.zero_sum(oracle.params)
    assert np.ptp(dbm.energy(fixed, oracle.layers) - oracle.energy()) < 1e-4
    assert_allclose(fixed.weights[0].reshape(-1, 3, 2).sum(1), 0, atol=1e-5)
    assert_allclose(fixed.weights[1].sum(1), 0, atol=1e-5)


def test_effective_couplings_are_the_second_differences_of_the_log_probability():
    oracle = Oracle([Categorical(3, states=3), Bernoulli(4)], strength=0.1)
    # Every state is as common in these rows, so the gauge is that of the double centring below.
    found = dbm.effective_couplings(oracle.params, oracle.visible)
    table = -oracle.free_energy.reshape(3, 3, 3).mean(2)
    exact = table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()
    assert_allclose(found[0, :, 1], exact, atol=0.05 * np.abs(exact).max())
    assert not found[1, :, 1].any()


def test_truncation_holds_the_layer_above_at_its_mean():
    params, v = Oracle("deep").params, Oracle("deep").visible
    lower = dbm.truncate(params, 2)
    held = dbm.mean_field(params, v, top=params.resting[3]).means
    assert_allclose(dbm.mean_field(lower, v).means[0], held[0], atol=1e-3)
    assert_allclose(dbm.truncate(params, 3).biases[3], params.biases[3])


def test_mean_field_needs_no_offsets_to_leave_a_poor_optimum():
    # The biases alone turn every hidden unit off, but all on is better by 8 nats.
    weights, biases = [np.zeros((1, 4)), np.full((4, 4), 3.0)], [[0.0], *[np.full(4, -5.0)] * 2]
    params = dbm.from_arrays([Bernoulli(1), Bernoulli(4), Bernoulli(4)], weights, biases)
    assert dbm.free_energy(params, [0.0]) < -7.9


def test_samples_that_lack_the_correlations_are_shown_up():
    rng = np.random.default_rng(0)
    data, like = np.split(rng.normal(size=(8000, 2)) @ rng.normal(size=(2, 6)) + np.arange(6), 2)
    good, shuffled = (jhdbm.compare_samples(x, data) for x in (like, rng.permuted(like, axis=0)))
    assert min(*good.correlations.values(), shuffled.correlations["means"]) > 0.99
    assert np.abs(shuffled.covariances[1]).max() < 0.2 * np.abs(good.covariances[0]).max()
    assert_allclose(*good.spreads[:, :2], rtol=0.06)
    twice = jhdbm.compare_samples(
        np.vstack([data[:5], data[:2]]), data[:5], weights=[2, 2, 1, 1, 1], states=2
    )
    assert twice.covariances.shape == (2, 12)
    assert_allclose(*twice.covariances)
    assert len(plot.agreement(Figure(), good)) == 3
