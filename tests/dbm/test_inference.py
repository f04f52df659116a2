import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from jhdbm import dbm
from tests.dbm.oracle import Oracle


def test_means_solve_the_fixed_point_equations():
    oracle = Oracle("deep", strength=1.0)
    (w1, w2, w3), (_, b1, b2, b3), v = oracle.weights, oracle.biases, oracle.visible
    result = dbm.mean_field(oracle.params, v, tolerance=1e-6)
    h1, h2, h3 = map(np.asarray, result.means)
    assert_allclose(h1, expit(v @ w1 + h2 @ w2.T + b1), atol=1e-5)
    assert_allclose(h2, expit(h1 @ w2 + h3 @ w3.T + b2), atol=1e-5)
    assert_allclose(h3, 2 * softmax(h2 @ w3 + b3, 1), atol=1e-5)
    assert result.residual.max() <= 1e-6


@pytest.mark.parametrize("cap", [0, 1, 2])
def test_residual_is_what_the_next_pass_changes(cap):
    oracle = Oracle("gaussian", strength=1.5)
    now, then = (
        dbm.mean_field(oracle.params, oracle.visible, iterations=n, tolerance=0)
        for n in (cap, cap + 1)
    )
    assert all(0 <= mean.min() <= mean.max() <= 1 for mean in now.means)
    assert now.iterations.max() == cap
    assert_allclose(
        now.residual, np.abs(np.hstack(then.means) - np.hstack(now.means)).max(1), atol=1e-6
    )


def test_a_row_does_not_depend_on_its_batch():
    oracle = Oracle("deep", strength=2.0)
    params = oracle.params.replace(offsets=oracle.params.resting)  # A start that needs some passes.
    together = dbm.mean_field(params, oracle.visible, tolerance=0.01)
    assert len(set(together.iterations.tolist())) > 1
    for row, v in enumerate(oracle.visible):
        alone = dbm.mean_field(params, v, tolerance=0.01)
        assert_allclose(np.hstack(alone.means), np.hstack(together.means)[row], atol=1e-6)


def test_clamped_top_gives_the_conditional_machine():
    oracle, top = Oracle("deep"), np.array([2.0, 0, 0])
    biases = [*oracle.biases[:2], oracle.biases[2] + oracle.weights[2] @ top]
    lower = dbm.from_arrays(oracle.units[:3], oracle.weights[:2], biases)
    *found, held = dbm.mean_field(oracle.params, oracle.visible, top=top).means
    assert_allclose(found, dbm.mean_field(lower, oracle.visible).means, atol=1e-3)
    assert_array_equal(held, np.tile(top, (4, 1)))


@pytest.mark.parametrize("layout", ["rbm", "scaled", "potts", "spin"])
def test_missing_sites_are_inferred(layout):
    oracle = Oracle(layout, strength=0.1)
    unit, v = oracle.units[0], oracle.draw(1)[0][0]
    known = np.arange(unit.size) == 0
    entries = np.repeat(known, unit.width // unit.size)
    result = dbm.mean_field(oracle.params, np.where(entries, v, np.nan), known=known)
    exact = oracle.probabilities(np.all((oracle.layers[0] == v)[:, entries], 1)) @ oracle.layers[0]
    assert_array_equal(result.visible[entries], v[entries].astype(np.float32))
    # Mean field errs at second order in the weights, which are about 0.1.
    assert_allclose(result.visible, exact, atol=0.02)


def test_masked_counts_are_refused():
    oracle = Oracle("counts")
    with pytest.raises(ValueError, match="Categorical"):
        dbm.mean_field(oracle.params, oracle.visible, known=np.array([True, False, False]))


def test_a_trained_recognition_network_starts_nearer():
    oracle, key = Oracle("deep", strength=2.0), jax.random.key(0)
    x = oracle.draw(200)[0]
    params = dbm.with_recognition(key, oracle.params)

    def network_only(rate):
        labels = jax.tree.map(lambda _: False, params.replace(offsets=params.resting))
        return optax.selective_transform(
            optax.adam(rate),
            freeze_mask=jax.tree.map(lambda _: True, labels).replace(
                recognition=labels.recognition
            ),
        )

    method = dbm.Method(dbm.Infer(50, 1e-5), optimizer=network_only)
    trained = dbm.fit(key, x, params, 300, method=method, progress=False).params

    def first_residual(params):
        return dbm.mean_field(params, x, iterations=0).residual.mean()

    assert first_residual(params) == first_residual(oracle.params)
    assert first_residual(trained) < first_residual(trained.replace(recognition=None)) / 3


def test_vmap_does_not_copy_the_weights_for_each_row():
    params = dbm.init(jax.random.key(0), [dbm.Bernoulli(size) for size in (3, 11, 13)])
    x, each = np.ones((7, 3)), jax.jit(jax.vmap(dbm.mean_field, (None, 0)))
    assert "7x11x13" not in each.lower(params, x).as_text()
    assert_allclose(each(params, x).means[1], dbm.mean_field(params, x).means[1], atol=1e-6)
