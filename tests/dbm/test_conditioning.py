"""Conditional machines, against enumeration of the ordinary machine that each context gives."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import jhdbm
from jhdbm import Bernoulli, dbm
from tests.dbm.oracle import Oracle
from tests.tolerance import assert_mean

KEY = jax.random.key(0)
CONTEXTS = np.array([[1.0, -0.5], [-2.0, 0.3]])


def conditional(layout):
    """A conditional model, and the oracle that each of `CONTEXTS` turns it into."""
    plain, rng = Oracle(layout), np.random.default_rng(1)
    weights = [0.6 * rng.normal(size=(2, unit.width)) for unit in plain.units]
    oracles = [Oracle(layout) for _ in CONTEXTS]
    for oracle, context in zip(oracles, CONTEXTS, strict=True):
        oracle.biases = [b + context @ a for b, a in zip(plain.biases, weights, strict=True)]
    return dbm.with_context(plain.params, weights=weights), oracles


@pytest.mark.parametrize("layout", ["rbm", "deep", "gaussian", "potts"])
def test_each_row_has_the_energy_and_posterior_of_its_own_context(layout):
    params, oracles = conditional(layout)
    given = dbm.condition(params, CONTEXTS[:, None])
    energies = dbm.energy(given, [np.stack([s, s]) for s in oracles[0].layers])
    free = dbm.free_energy(given, np.stack([oracles[0].visible] * 2))
    log_z = jax.vmap(lambda c: dbm.exact_log_partition(dbm.condition(params, c)))(CONTEXTS)
    for row, oracle in enumerate(oracles):
        assert_allclose(energies[row], oracle.energy(), atol=1e-4)
        assert_allclose(log_z[row], oracle.log_z, atol=1e-4)
        assert_allclose(free[row], dbm.free_energy(oracle.params, oracle.visible), atol=1e-3)
        assert np.all(free[row] >= oracle.free_energy - 1e-4)


def test_rows_keep_their_contexts_when_mean_field_works_in_blocks():
    plain = dbm.init(KEY, [Bernoulli(3), Bernoulli(4096)])
    weights = [np.zeros((1, 3)), np.ones((1, 4096))]
    contexts = np.linspace(-3, 3, 700)[:, None]
    given = dbm.condition(dbm.with_context(plain, weights=weights), contexts)
    means = dbm.mean_field(given, np.zeros(3)).means[0]
    assert_allclose(means, jax.nn.sigmoid(plain.biases[1] + contexts), atol=1e-5)


@pytest.mark.parametrize("layout", ["deep", "gaussian"])
def test_gibbs_follows_each_rows_context(layout):
    params, oracles = conditional(layout)
    start = [np.tile(layer[:1], (4000, 1)) for layer in oracles[0].layers]
    drawn = dbm.gibbs(KEY, dbm.condition(params, CONTEXTS[:, None]), start, 60)
    for row, oracle in enumerate(oracles):
        expected = oracle.probabilities() @ oracle.statistics(oracle.layers)
        assert_mean(oracle.statistics([layer[row] for layer in drawn]), expected)


@pytest.mark.parametrize("negative", [dbm.Persistent(30), dbm.Tempered(30, 2, 0.6)])
def test_an_update_follows_the_gradient_of_the_conditional_likelihood(negative):
    (params, _), v = conditional("rbm"), jnp.array([[1.0, 0, 1], [0, 0, 1]])
    weights = jnp.array([0.75, 0.25])

    def cost(params):
        given = jax.vmap(lambda c: dbm.exact_log_partition(dbm.condition(params, c)))(CONTEXTS)
        return weights @ (dbm.free_energy(dbm.condition(params, CONTEXTS), v) + given)

    def learned(params):
        return jnp.hstack([a.ravel() for a in (*params.weights, *params.context.weights)])

    method = dbm.Method(negative=negative, optimizer=optax.sgd, centre=False, trust=None)
    learner = dbm.learner(KEY, params, method)

    def step(key):
        state, _ = dbm.update(key, learner, v, method, rate=1.0, weights=weights, context=CONTEXTS)
        return learned(params) - learned(state.params)

    assert_mean(jax.vmap(step)(jax.random.split(KEY, 4000)), learned(jax.grad(cost)(params)))


def test_fit_learns_what_the_context_says_and_saves_it(tmp_path):
    rng = np.random.default_rng(0)
    cause = rng.random((1000, 2)) < 0.5
    x, context = cause[:, [0, 0, 1, 1]] ^ (rng.random((1000, 4)) < 0.05), 500 + 40.0 * cause
    units, options = [Bernoulli(4), Bernoulli(3)], {"context": context[:800], "progress": False}
    method = replace(dbm.Method(), optimizer=lambda rate: optax.adamw(rate, weight_decay=1e-3))
    jhdbm.save(tmp_path, dbm.fit(KEY, x[:800], units, 30, method=method, **options).params)
    params = jhdbm.load(tmp_path)
    assert_allclose(params.context.mean, context[:800].mean(0), rtol=1e-5)

    def log_prob(v, c):
        given = dbm.condition(params, c)
        return dbm.log_prob_bound(given, v, dbm.exact_log_partition(given))

    # The truth has -0.79 nats. No model that ignores the context can pass -2.02.
    assert jax.vmap(log_prob)(x[800:], context[800:]).mean() > -1.1


def test_a_missing_or_wrong_context_is_explained():
    (params, oracles), v = conditional("rbm"), np.ones((2, 3))
    for call, message in (
        (lambda: dbm.free_energy(params, v), "needs a context"),
        (lambda: dbm.fit(KEY, v, params, progress=False), "context="),
        (lambda: dbm.fit(KEY, v, params, context=v[:1]), r"shape \[2, columns\]"),
        (lambda: dbm.condition(params, v), r"shape \[..., 2\]"),
        (lambda: dbm.condition(oracles[0].params, CONTEXTS), "with_context"),
        (lambda: dbm.ais(KEY, dbm.condition(params, CONTEXTS)), "vmap"),
        (lambda: dbm.to_arrays(params), "dbm.condition"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
