import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from jhdbm import Bernoulli, Gaussian, dbm
from tests.dbm.oracle import LAYOUTS, Oracle
from tests.tolerance import assert_mean

KEY = jax.random.key(0)


def sgd_step(key, params, v, negative=dbm.Persistent(), chains=None, centre=False, **options):
    """The change that one step of plain gradient ascent at rate 1 makes, flattened."""
    method = dbm.Method(
        dbm.Infer(50, 1e-6), negative, optax.sgd(1.0), centre=centre, trust=None, balance=0
    )
    state = dbm.learner(key, params, method, chains=4)
    state = state if chains is None else state._replace(chains=params.as_layers(chains))
    new = dbm.update(key, state, v, method, **options)[0].params
    pairs = zip(new.weights + new.biases, params.weights + params.biases, strict=True)
    return jnp.concatenate([(a - b).ravel() for a, b in pairs])


def exact_gradient(oracle, v, allowed=True, **options):
    data = oracle.statistics(
        dbm.mean_field(oracle.params, v, tolerance=1e-6, **options).layers
    ).mean(0)
    return data - oracle.probabilities(allowed) @ oracle.statistics(oracle.layers)


@pytest.mark.parametrize("layout", [*LAYOUTS, "strong"])
def test_persistent_gradient_matches_enumeration(layout):
    oracle = Oracle("rbm", 2.0) if layout == "strong" else Oracle(layout)
    v, repeats = oracle.draw(5, seed=1)[0], 20_000
    chains = [layer.reshape(repeats, 2, -1) for layer in oracle.draw(2 * repeats)]
    step = jax.jit(jax.vmap(lambda key, chains: sgd_step(key, oracle.params, v, chains=chains)))
    assert_mean(step(jax.random.split(KEY, repeats), chains), exact_gradient(oracle, v))


def test_that_gradient_is_the_gradient_of_the_bound():
    oracle = Oracle("deep")
    v = oracle.visible

    def bound(params):
        return dbm.log_prob_bound(params, v, dbm.exact_log_partition(params)).mean()

    grads = jax.grad(bound)(oracle.params)
    flat = np.concatenate([leaf.ravel() for leaf in grads.weights + grads.biases])
    assert_allclose(flat, exact_gradient(oracle, v), atol=1e-3)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "negative", [dbm.Contrastive(60), dbm.Tempered(60, replicas=2, hottest=0.7)]
)
def test_long_negative_phases_reach_the_exact_gradient(layout, negative):
    oracle = Oracle(layout, strength=0.4)
    v = oracle.draw(3)[0]
    steps = jax.jit(jax.vmap(lambda key: sgd_step(key, oracle.params, v, negative)))(
        jax.random.split(KEY, 2000)
    )
    assert_mean(steps, exact_gradient(oracle, v))


def test_conditional_gradient_matches_enumeration():
    oracle, top = Oracle("deep"), np.array([[1.0, 0, 1]])
    v, negative = oracle.visible[2:3], dbm.Contrastive(40, clamp=(-1,))
    step = jax.jit(jax.vmap(lambda key: sgd_step(key, oracle.params, v, negative, top=top)))
    expected = exact_gradient(oracle, v, np.all(oracle.layers[-1] == top, 1), top=top)
    assert_mean(step(jax.random.split(KEY, 10_000)), expected)


def test_centred_step_is_the_centred_gradient():
    oracle = Oracle("rbm")
    plain, found = (
        np.asarray(sgd_step(KEY, oracle.params, oracle.visible, centre=c)) for c in (False, True)
    )
    (mu, lam), (dw, db, dc) = map(expit, oracle.biases), np.split(plain, [6, 9])
    dw = dw.reshape(3, 2) - np.outer(db, lam) - np.outer(mu, dc)
    assert_allclose(found, np.concatenate([dw.ravel(), db - dw @ lam, dc - mu @ dw]), atol=1e-5)


def test_weights_count_like_repeated_rows_and_zero_hides_a_row():
    oracle = Oracle("deep")
    v = np.vstack([oracle.visible[:2], [np.nan, np.nan]])
    weighted = sgd_step(KEY, oracle.params, v, weights=np.array([2.0, 1, 0]))
    assert_allclose(weighted, sgd_step(KEY, oracle.params, v[[0, 0, 1]]), atol=1e-5)
    assert not sgd_step(KEY, oracle.params, v, weights=np.zeros(3)).any()


def test_the_trust_region_shortens_a_step_to_its_limit():
    oracle, method = Oracle("rbm"), dbm.Method(optimizer=optax.sgd(100.0), trust=0.2)
    state = dbm.learner(KEY, oracle.params, method)
    new, _ = dbm.update(KEY, state, oracle.visible, method)
    layers = dbm.equilibrium_cases(state.params, new.chains).layers
    shifts = [
        new.params.total_input(layers, i) - state.params.total_input(layers, i) for i in (0, 1)
    ]
    assert max(np.sqrt(np.mean(shift**2)) for shift in shifts) == pytest.approx(0.2, rel=1e-3)


def test_weight_decay_and_max_norm():
    params = Oracle("rbm", strength=2.0).params
    zero = jax.tree.map(jnp.zeros_like, params)
    decayed, limited = (
        optax.apply_updates(params, t.update(zero, t.init(params), params)[0])
        for t in (dbm.weight_decay(0.1), dbm.max_norm(1.5))
    )
    assert_allclose(decayed.weights[0], 0.9 * params.weights[0], rtol=1e-6)
    assert_allclose(decayed.biases[0], params.biases[0])
    norms = np.linalg.norm(params.weights[0], axis=0)
    assert norms.min() < 1.5 < norms.max()
    assert_allclose(limited.weights[0], params.weights[0] * np.minimum(1, 1.5 / norms), rtol=1e-6)


def test_shrinkage_pulls_on_the_weights_alone():
    params = Oracle("rbm").params
    grads, w = jax.grad(dbm.Shrinkage(0.1, 0.2, 0.5))(params, None), params.weights[0]
    assert_allclose(grads.weights[0], 0.1 * w + 0.2 * np.sign(w) / (1 + 2 * np.abs(w)), rtol=1e-5)
    assert not grads.biases[0].any()


def test_sparsity_sets_the_activity():
    x = Oracle("rbm").draw(200)[0]
    method = dbm.Method(penalty=dbm.Sparsity(target=0.1, cost=1.0))
    params = dbm.fit(
        KEY, x, [Bernoulli(3), Bernoulli(4)], 200, method=method, progress=False
    ).params
    assert_allclose(dbm.mean_field(params, x).means[0].mean(0), 0.1, atol=0.02)


def test_gaussian_scales_are_learned_unless_fixed():
    rng = np.random.default_rng(0)
    x = rng.choice([-20, 20], (1000, 1)) + rng.normal(0, [5, 10], (1000, 2))
    learned, fixed = (
        dbm.fit(KEY, x, [unit, Bernoulli(1)], 200, progress=False).params.units[0]
        for unit in (Gaussian(2), Gaussian(2, scale=3.0))
    )
    assert_allclose(learned.deviation, [5, 10], rtol=0.15)
    assert fixed.deviation.tolist() == [3, 3]


def test_an_update_outside_jit_compiles_once(compilations):
    oracle = Oracle("rbm")
    state = dbm.update(KEY, dbm.learner(KEY, oracle.params), oracle.visible)[0]
    compilations.clear()
    dbm.update(KEY, state, oracle.visible)
    assert not compilations
