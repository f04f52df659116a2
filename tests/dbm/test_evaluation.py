import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from jhdbm import Bernoulli, Spin, dbm
from tests.dbm.oracle import LAYOUTS, Oracle
from tests.tolerance import assert_mean, z_limit

KEY = jax.random.key(0)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_ais_is_within_four_standard_errors(layout):
    for strength in (0.7, 3.0):
        oracle = Oracle(layout, strength)
        estimate = dbm.ais(KEY, oracle.params, oracle.draw(50)[0])
        assert (
            abs(estimate.log_z - dbm.exact_log_partition(oracle.params)) < 4 * estimate.stderr < 0.4
        )
        assert estimate.ess > 50


@pytest.mark.parametrize("sizes", [(30, 16), (30, 16, 20), (30, 10, 20, 8)])
def test_ais_on_larger_models_with_strong_weights(sizes):
    rng = np.random.default_rng(0)
    weights = [1.5 * rng.normal(size=sizes[i : i + 2]) for i in range(len(sizes) - 1)]
    params = dbm.from_arrays(
        [Bernoulli(n) for n in sizes], weights, [rng.normal(size=n) for n in sizes]
    )
    estimate = dbm.ais(KEY, params)
    assert abs(estimate.log_z - dbm.exact_log_partition(params)) < 4 * estimate.stderr < 0.2


@pytest.mark.parametrize("temperatures", [2, 5, 50])
def test_ais_weights_are_unbiased_for_any_schedule(temperatures):
    oracle = Oracle([Bernoulli(6), Bernoulli(4)])
    estimate = dbm.ais(KEY, oracle.params, chains=20_000, temperatures=temperatures)
    assert_mean(np.exp(estimate.log_weights - oracle.log_z), 1)
    oracle.weights[0] *= 0
    estimate = dbm.ais(KEY, oracle.params, temperatures=temperatures)
    assert_allclose(estimate.log_weights, oracle.log_z, rtol=1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reverse_ais_lies_between_the_bound_and_the_truth(layout):
    oracle = Oracle(layout)
    rows = np.random.default_rng(0).integers(len(oracle.visible), size=20)
    v = oracle.visible[rows]
    found = dbm.reverse_ais(KEY, oracle.params, v, chains=50, temperatures=2000)
    noise = z_limit(len(v)) * found.stderr + 1e-2  # The annealing model is not quite the model.
    assert np.all(found.log_prob < -oracle.free_energy[rows] - oracle.log_z + noise)
    assert np.all(found.log_prob > dbm.log_prob_bound(oracle.params, v, oracle.log_z) - noise)


def test_reverse_ais_is_unbiased_for_the_annealing_model():
    """With two temperatures that model is h from the base, then v given h: it sums to one."""
    oracle = Oracle("rbm")
    found = dbm.reverse_ais(
        KEY, oracle.params, np.tile(oracle.visible, (5000, 1, 1)), temperatures=2
    )
    assert_mean(np.exp(found.log_prob).sum(1), 1)


@pytest.mark.parametrize("layout", ["rbm", "spin", "potts"])
def test_pseudo_likelihood_matches_enumeration(layout):
    oracle = Oracle(LAYOUTS[layout][:2])
    sites = oracle.units[0].size
    log_p = -oracle.free_energy.reshape([round(len(oracle.visible) ** (1 / sites))] * sites)
    terms = [(log_p - logsumexp(log_p, site, keepdims=True)).ravel() for site in range(sites)]
    assert_allclose(dbm.pseudo_likelihood(oracle.params, oracle.visible), sum(terms), atol=1e-5)
    one = dbm.pseudo_likelihood(oracle.params, oracle.visible, np.array([1]))
    assert_allclose(one, sites * terms[1], atol=1e-5)


def test_pseudo_likelihood_of_zero_parameters():
    params = jax.tree.map(np.zeros_like, Oracle([Bernoulli(5), Bernoulli(2), Spin(2)]).params)
    assert dbm.pseudo_likelihood(params, np.ones(5)) == pytest.approx(-5 * np.log(2), abs=1e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_evaluator_works_or_names_another(layout):
    oracle = Oracle(layout)
    params, v = oracle.params, oracle.draw(7)[0]
    assert np.all(dbm.reconstruction_error(params, v) > 0)
    assert dbm.unit_health(params, v).dead.shape == (params.depth,)
    if layout in ("gaussian", "scaled", "counts"):
        with pytest.raises(ValueError, match=r"dbm\.ais"):
            dbm.pseudo_likelihood(params, v)
    else:
        assert np.all(dbm.pseudo_likelihood(params, v) < 0)


def test_dead_and_saturated_units_are_counted():
    oracle = Oracle([Bernoulli(2), Bernoulli(4), Spin(3)], strength=0.3)
    oracle.biases[1:] = [-20, -20, 20, 0], [-20, 20, 20]
    health = dbm.unit_health(oracle.params, oracle.visible)
    assert (health.dead.tolist(), health.saturated.tolist()) == ([2, 1], [1, 2])


def test_evaluators_ask_for_full_precision():
    oracle = Oracle("deep")
    params, v = oracle.params, oracle.visible
    for evaluator, args in [
        (dbm.energy, (params, oracle.layers)),
        (dbm.free_energy, (params, v)),
        (dbm.exact_log_partition, (params,)),
        (dbm.pseudo_likelihood, (params, v)),
        (dbm.ais, (KEY, params, v)),
        (dbm.reverse_ais, (KEY, params, v)),
    ]:
        lines = jax.jit(evaluator).lower(*args).as_text().splitlines()
        products = [line for line in lines if "dot_general" in line]
        assert products
        assert all("HIGHEST" in line for line in products)


@pytest.mark.parametrize("layout", ["rbm", "deep", "gaussian"])
def test_the_conditional_dbm_has_the_enumerated_log_z_for_each_top_state(layout):
    oracle = Oracle(layout)
    top = np.unique(oracle.layers[-1], axis=0)[:3]
    held = (oracle.layers[-1] == top[:, None]).all(2)
    # The oracle lists each order of a multinomial's draws, and the clamped model has just one.
    orders = held.sum(1) // held.sum(1).min() if layout == "deep" else 1
    truth = logsumexp(np.where(held, -oracle.energy(), -np.inf), 1) - np.log(orders)
    truth += oracle.log_volume
    found = dbm.ais(KEY, oracle.params, oracle.draw(50)[0], temperatures=500, top=top)
    assert np.all(np.abs(found.log_z - truth) < z_limit(3) * found.stderr + 1e-4)
    assert found.stderr.max() < 0.05
    given = dbm.clamp_top(oracle.params, top[1])
    assert_allclose(dbm.exact_log_partition(given), truth[1], rtol=1e-4, atol=1e-4)
    if layout == "rbm":
        assert_allclose(
            logsumexp(dbm.log_prob_bound(given, oracle.visible, truth[1])), 0, atol=1e-5
        )
