import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy.special import entr

from jhdbm import Bernoulli, Categorical, Gaussian, Multinomial, Spin, dbm
from tests.dbm.oracle import LAYOUTS, Oracle

every_layout = pytest.mark.parametrize("layout", LAYOUTS)


@every_layout
def test_energy_and_log_z_match_enumeration(layout):
    oracle = Oracle(layout)
    assert_allclose(dbm.energy(oracle.params, oracle.layers), oracle.energy(), rtol=1e-5, atol=1e-5)
    assert_allclose(dbm.exact_log_partition(oracle.params), oracle.log_z, rtol=1e-5)


def test_log_z_over_several_chunks():
    oracle = Oracle([Gaussian(1), Multinomial(2, draws=1)])
    wide = dbm.from_arrays(
        [Gaussian(1), Multinomial(2, draws=5000)], [oracle.weights[0] * 0], oracle.biases
    )
    expected = oracle.biases[0][0] ** 2 / 2 + np.log(2 * np.pi) / 2
    expected += 5000 * np.logaddexp(*oracle.biases[1])
    assert_allclose(dbm.exact_log_partition(wide), expected, rtol=1e-5)


@pytest.mark.parametrize("units", [*LAYOUTS.values(), [Gaussian(1), Multinomial(3, draws=4)]])
def test_free_energy_of_one_hidden_layer_is_exact(units):
    oracle = Oracle(units[:2])
    found = dbm.free_energy(oracle.params, oracle.visible)
    assert_allclose(found, oracle.free_energy, rtol=1e-5, atol=1e-5)


@every_layout
def test_bound_never_falls_and_never_exceeds_log_p(layout, float64):
    oracle = Oracle(layout, strength=1.0)
    energies = np.array(
        [
            dbm.free_energy(oracle.params, oracle.visible, iterations=n, tolerance=0)
            for n in (0, 1, 2, 3, 30)
        ]
    )
    assert np.all(np.diff(energies, axis=0) <= 1e-10)
    assert np.all(energies >= oracle.free_energy - 1e-10)


def test_deep_free_energy_is_energy_minus_entropy():
    oracle = Oracle("deep")
    h1, h2, counts = map(np.asarray, dbm.mean_field(oracle.params, oracle.visible).means)
    entropy = sum((entr(h) + entr(1 - h)).sum(1) for h in (h1, h2)) + 2 * entr(counts / 2).sum(1)
    expected = oracle.energy([oracle.visible, h1, h2, counts]) - entropy
    assert_allclose(dbm.free_energy(oracle.params, oracle.visible), expected, atol=1e-5)


@every_layout
def test_gradients_match_finite_differences(layout, float64):
    oracle = Oracle(layout)
    layers = [jnp.asarray(layer) for layer in oracle.draw(3)]

    def outputs(weights, biases, v):
        params = dbm.from_arrays(oracle.units, weights, biases)
        return (
            dbm.energy(params, [v, *layers[1:]]),
            dbm.free_energy(params, v, tolerance=0),
            dbm.mean_field(params, v, tolerance=0).means,
            dbm.mean_field(params, v, iterations=2).means,
            dbm.exact_log_partition(params),
        )

    check_grads(jax.jit(outputs), (oracle.weights, oracle.biases, layers[0]), 1, ["rev"], eps=1e-6)


def test_any_leading_axes_and_vmap_over_models():
    first, second = Oracle("deep"), Oracle("deep", seed=1)
    both = jax.tree.map(lambda *leaves: jnp.stack(leaves), first.params, second.params)
    layers = first.draw(6)

    def outputs(params, layers):
        return (
            dbm.energy(params, layers),
            dbm.free_energy(params, layers[0]),
            dbm.mean_field(params, layers[0]).means[2],
        )

    flat = outputs(second.params, layers)
    mapped = jax.vmap(outputs, (0, None))(both, layers)
    nested = outputs(second.params, [layer.reshape(2, 3, -1) for layer in layers])
    single = outputs(second.params, [layer[4] for layer in layers])
    for expected, a, b, c in zip(flat, mapped, nested, single, strict=True):
        assert_allclose(a[1], expected, atol=1e-4)
        assert_allclose(b.reshape(expected.shape), expected, atol=1e-4)
        assert_allclose(c, expected[4], atol=1e-4)
    assert_allclose(jax.vmap(dbm.exact_log_partition)(both), [first.log_z, second.log_z], rtol=1e-5)


@pytest.mark.parametrize("depth", [1, 2])
def test_saturated_units_stay_finite(depth):
    params = dbm.from_arrays(
        [Bernoulli(1)] * (depth + 1), [[[100.0]]] * depth, [[0.0]] * (depth + 1)
    )
    value, grads = jax.value_and_grad(dbm.free_energy)(params, jnp.ones(1))
    assert value == pytest.approx(-100 * depth)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(grads))


def test_jit_can_tell_unit_types_apart():
    for first, second in ((Bernoulli(3), Spin(3)), (Categorical(3, 2), Multinomial(3, 2))):
        assert jax.tree.structure(first) != jax.tree.structure(second)


def test_large_enumeration_is_refused():
    with pytest.raises(ValueError, match="AIS"):
        dbm.exact_log_partition(dbm.init(jax.random.key(0), [Bernoulli(40), Bernoulli(40)]))


def test_wrong_shapes_are_named():
    oracle = Oracle("rbm")
    with pytest.raises(ValueError, match=r"\[\(3, 2\)\].*\[\(2, 3\)\]"):
        dbm.from_arrays(oracle.units, [oracle.weights[0].T], oracle.biases)
    with pytest.raises(ValueError, match=r"\[\.\.\., 3\], got \(5, 1\)"):
        dbm.free_energy(oracle.params, np.ones((5, 1)))
    with pytest.raises(ValueError, match="Expected 2 layers"):
        dbm.energy(oracle.params, [np.ones(3)])


def test_arrays_round_trip_and_precision(float64):
    oracle = Oracle("scaled")
    params = dbm.from_arrays(*dbm.to_arrays(oracle.params))
    found = dbm.energy(params, oracle.layers)
    assert found.dtype == jnp.float64
    assert_allclose(found, oracle.energy(), rtol=1e-12, atol=1e-12)
