"""Trajectory tempering, population annealing, jumps, and AIS that looks for what it missed."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import jhdbm
from jhdbm import Bernoulli, dbm
from jhdbm.dbm import population
from jhdbm.dbm.energies import marginal_energy
from jhdbm.dbm.jumps import jump
from tests.dbm.oracle import Oracle
from tests.tolerance import assert_mean

KEY = jax.random.key(0)
UNITS = [Bernoulli(24), Bernoulli(12)]


def magnet(visible=-4.15):
    """Nearly all units are off, or nearly all on, and Gibbs sampling never crosses."""
    biases = [np.full(14, visible), np.full(8, -7.7)]
    return dbm.from_arrays([Bernoulli(14), Bernoulli(8)], [np.full((14, 8), 1.1)], biases)


def clustered(seed):
    """Training rows, test rows, and the test rows' true mean log probability."""
    rng, shares = np.random.default_rng(seed), (0.4, 0.3, 0.2, 0.1)
    centres = rng.random((4, 24)) < 0.5
    x = centres[rng.choice(4, 7000, p=shares)] ^ (rng.random((7000, 24)) < 0.02)
    logs = np.log(np.where(x[5000:, None] == centres, 0.98, 0.02)).sum(2)
    return x[:5000], x[5000:], logsumexp(logs, 1, shares).mean()


def log_likelihood(params, x):
    return dbm.log_prob_bound(params, x, dbm.exact_log_partition(params)).mean()


@pytest.mark.parametrize("layout", ["deep", "gaussian", "potts"])
def test_a_jump_leaves_the_distribution_unchanged(layout):
    oracle = Oracle(layout, strength=1.2)
    params, start = oracle.params, oracle.params.as_layers(oracle.draw(20_000))
    cases, energies = dbm.mean_field(params, start[0][:2]).inputs, marginal_energy(params, start, 1)
    moved, energies = jump(KEY, params, start, energies, cases)
    assert 0.1 < np.any(moved[1] != start[1], 1).mean() < 0.95
    assert_allclose(energies, marginal_energy(params, moved, 1), atol=1e-4)
    layers = dbm.gibbs(jax.random.key(1), params, moved, clamp=range(1, len(moved), 2))
    assert_mean(
        oracle.statistics(layers), oracle.probabilities() @ oracle.statistics(oracle.layers)
    )


@pytest.mark.parametrize("layout", ["deep", "scaled"])
def test_independent_populations_have_the_right_moments_and_log_z(layout):
    oracle = Oracle(layout, strength=1.0)
    params = oracle.params

    def run(key):
        first, second = jax.random.split(key)
        return population.advance(second, population.founded(first, params, 1000), params)

    found = jax.jit(jax.vmap(run))(jax.random.split(KEY, 60))
    # A population of n has a bias of order 1 / n.
    assert_mean(found.log_z, oracle.log_z, slack=0.01)
    moments = [oracle.statistics([s[i] for s in found.layers]).mean(0) for i in range(60)]
    assert_mean(moments, oracle.probabilities() @ oracle.statistics(oracle.layers), slack=0.01)


def test_samples_find_a_mode_that_holds_data_and_give_it_its_share():
    params, rows = magnet(-4.35), np.repeat([[0.0], [1.0]], 14, 1)
    off = jnp.sum(jax.nn.softplus(params.biases[0]))  # With no hidden unit on; one adds under 1%.
    share = 1 - np.exp(off - dbm.exact_log_partition(params))
    draws = [
        dbm.sample(key, params, 1000, rows)[0].mean(1) > 0.5 for key in jax.random.split(KEY, 20)
    ]
    assert 0.5 < share < 0.8
    assert_mean(np.mean(draws, 1), share, slack=0.01)


def test_ais_adds_a_mode_that_its_path_missed():
    params = magnet()
    found, exact = dbm.ais(KEY, params, temperatures=1000), dbm.exact_log_partition(params)
    assert found.stderr < 0.05
    assert abs(found.log_z - exact) < 4 * found.stderr + 1e-3
    assert_allclose(logsumexp(found.log_weights, b=0.01), found.log_z, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_defaults_give_separate_clusters_their_shares(seed):
    train, test, truth = clustered(seed)
    fit = dbm.fit(jax.random.key(seed), train, UNITS, progress=False)
    assert log_likelihood(fit.params, test) > truth - 0.3
    assert_allclose(fit.record.log_likelihood[-1], log_likelihood(fit.params, train), atol=0.3)
    assert len(fit.record.acceptance) == 10


def test_a_model_too_large_for_a_reservoir_still_learns_and_is_watched():
    train, test, _ = clustered(0)
    fit = dbm.fit(
        KEY, train, UNITS, method=dbm.Method(negative=dbm.Trajectory(largest=0)), progress=False
    )
    assert fit.run.learner.anchor is None
    assert log_likelihood(fit.params, test) > fit.record.independent + 3


def test_a_model_that_training_harms_is_not_returned_and_the_user_is_told():
    train, test, truth = clustered(0)
    good = dbm.fit(KEY, train, UNITS, progress=False).params
    uphill = dbm.Method(optimizer=lambda rate: optax.chain(dbm.adam(rate), optax.scale(-1)))
    with pytest.warns(dbm.Unhealthy, match="fell from .* epoch 0"):
        fit = dbm.fit(KEY, train[:500], good, 1, method=uphill, progress=False)
    assert log_likelihood(fit.run.learner.params, test) < truth - 1
    assert_array_equal(fit.params.weights[0], good.weights[0])
    ruined = fit.run.learner.params.replace(weights=(-good.weights[0],))
    with pytest.warns(dbm.Unhealthy, match="independent units"):
        dbm.fit(KEY, train[:500], ruined, 1, method=uphill, progress=False)


def test_validation_rows_stop_overfitting_and_the_record_is_saved(tmp_path):
    rows = np.random.default_rng(0).random((520, 24)) < 0.3
    options = {"gibbs_steps": 5, "validation": rows[20:], "progress": False}
    jhdbm.save(tmp_path, dbm.fit(KEY, rows[:20], UNITS, 600, **options))
    fit = jhdbm.load(tmp_path)
    assert fit.run.learner.anchor is None
    assert fit.record.epochs.tolist() == [0, 500, 600]
    kept, last = (log_likelihood(p, rows[20:]) for p in (fit.params, fit.run.learner.params))
    assert kept > last + 1
