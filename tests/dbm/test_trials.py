"""Binomial layers are checked against the same model written out as tied Bernoulli units."""

import jax
import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit

from jhdbm import Bernoulli, Multinomial, dbm, limits
from jhdbm.dbm.inference import relax
from tests.dbm.oracle import Oracle
from tests.tolerance import assert_mean

KEY, TRIALS = jax.random.key(0), (3, 2, 1)
UNITS = [dbm.Binomial(2, 3), dbm.Binomial(2, 2), Multinomial(3, draws=2)]


def twins():
    small = Oracle([Bernoulli(2), Bernoulli(2), UNITS[2]], strength=0.4)
    tied = Oracle([Bernoulli(6), Bernoulli(4), UNITS[2]])
    tied.biases = [b.repeat(n) for b, n in zip(small.biases, TRIALS, strict=True)]
    tied.weights = [
        w.repeat(TRIALS[i], 0).repeat(TRIALS[i + 1], 1) for i, w in enumerate(small.weights)
    ]
    return dbm.from_arrays(UNITS, small.weights, small.biases), tied


def shares(layers):
    pairs = zip(layers, TRIALS, strict=True)
    return [np.reshape(layer, (len(layer), -1, n)).mean(2) for layer, n in pairs]


def test_energy_log_z_and_mean_field_are_those_of_the_tied_model():
    params, tied = twins()
    states = tied.draw(20)
    assert_allclose(dbm.energy(params, shares(states)), tied.energy(states), atol=1e-5)
    assert_allclose(dbm.exact_log_partition(params), tied.log_z, rtol=1e-5)
    estimate = dbm.ais(KEY, params, temperatures=300)
    assert abs(estimate.log_z - tied.log_z) < 4 * estimate.stderr < 0.1
    v = shares(states)[0]
    assert_allclose(dbm.free_energy(params, v), dbm.free_energy(tied.params, states[0]), atol=1e-4)
    settled = relax(params, dbm.mean_field(params, v, iterations=0).layers, 50, (1, 2))
    for ours, theirs in zip(
        settled, shares(dbm.mean_field(tied.params, states[0]).layers), strict=True
    ):
        assert_allclose(ours, theirs, atol=1e-3)


def test_gibbs_reaches_the_tied_models_moments():
    params, tied = twins()
    drawn = dbm.gibbs(KEY, params, dbm.start_chains(KEY, params, 5000), 30)

    def moments(layers):
        every = np.hstack(layers)
        return (every[:, :, None] * every[:, None]).reshape(len(every), -1)

    assert_mean(moments(drawn), tied.probabilities() @ moments(shares(tied.layers)))


def test_draws_of_the_most_trials_have_the_right_mean_and_variance():
    unit, x = dbm.Binomial(3, limits.TRIALS), np.float32([-6, -1, 3])
    chance = expit(np.float64(x))
    drawn = np.float64(unit.sample(KEY, jax.numpy.tile(x, (50_000, 1))))
    scores = (drawn - chance) / np.sqrt(chance * (1 - chance) / unit.trials)
    assert_mean(np.hstack([scores, scores**2]), [0, 0, 0, 1, 1, 1])
