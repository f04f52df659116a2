import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jhdbm import Bernoulli, Gaussian, dbm
from tests.dbm.oracle import LAYOUTS, Oracle
from tests.tolerance import assert_frequencies, assert_mean

KEY = jax.random.key(0)
CHAINS, SWEEPS = 20_000, 100


def assert_law(oracle, layers, probabilities):
    """Compare joint frequencies of the discrete layers, and moments of all."""

    def moments(layers):
        return np.hstack([oracle.statistics(layers), np.square(layers[0])])

    assert_mean(moments(layers), probabilities @ moments(oracle.layers))
    discrete = slice(isinstance(oracle.units[0], Gaussian), None)
    listed, drawn = np.hstack(oracle.layers[discrete]), np.hstack(layers[discrete])
    cells, ids = np.unique(np.vstack([listed, drawn]), axis=0, return_inverse=True)
    counts = np.bincount(ids[len(listed) :], minlength=len(cells))
    assert_frequencies(counts, np.bincount(ids[: len(listed)], probabilities, len(cells)))


def start(oracle):
    return [np.tile(layer[0], (CHAINS, 1)) for layer in oracle.draw(1)]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("beta", [None, 0.6])
def test_gibbs_frequencies(layout, beta):
    oracle = Oracle(layout, strength=0.5)
    layers = dbm.gibbs(KEY, oracle.params, start(oracle), SWEEPS, beta=beta)
    assert_law(oracle, layers, oracle.probabilities(beta=beta or 1))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("held", [0, -1])
def test_clamped_frequencies(layout, held):
    oracle = Oracle(layout, strength=0.5)
    first = start(oracle)
    layers = dbm.gibbs(KEY, oracle.params, first, SWEEPS, clamp=[held])
    assert_array_equal(layers[held], first[held])
    assert_law(
        oracle, layers, oracle.probabilities(np.all(oracle.layers[held] == first[held][0], 1))
    )


def test_in_painting_follows_the_conditional():
    oracle = Oracle([Bernoulli(4), Bernoulli(2), Bernoulli(2)])
    first = [np.tile([1, np.nan, 0, np.nan], (CHAINS, 1)), *start(oracle)[1:]]
    layers = dbm.gibbs(KEY, oracle.params, first, SWEEPS, known=np.array([1, 0, 1, 0], bool))
    assert_law(oracle, layers, oracle.probabilities(np.all(oracle.layers[0][:, ::2] == [1, 0], 1)))


def test_observables_are_averaged_along_chains():
    oracle = Oracle("spin")
    params = oracle.params
    _, means = dbm.observe(
        KEY,
        params,
        start(oracle),
        lambda s: {"energy": dbm.energy(params, s), "up": s[0] > 0},
        samples=10,
        burn_in=SWEEPS,
        thin=2,
        beta=0.5,
    )
    p = oracle.probabilities(beta=0.5)
    assert_mean(means["energy"], p @ oracle.energy())
    assert_mean(means["up"], p @ (oracle.layers[0] > 0))


def test_gibbs_under_jit_and_vmap_without_a_batch():
    oracle = Oracle("deep", strength=0.5)
    run = jax.jit(jax.vmap(lambda key, s: dbm.gibbs(key, oracle.params, s, SWEEPS)))
    assert_law(oracle, run(jax.random.split(KEY, CHAINS), start(oracle)), oracle.probabilities())


def test_tempering_crosses_between_modes_that_gibbs_cannot():
    oracle = Oracle([Bernoulli(3), Bernoulli(3)])
    oracle.weights, oracle.biases = [np.full((3, 3), 8.0)], [np.full(3, -12.2), np.full(3, -12.0)]
    params, count = oracle.params, 2000
    negative = dbm.Tempered(replicas=6, hottest=0.1)
    zeros = (jnp.zeros((6 * count, 3)),) * 2
    chains, _ = jax.lax.scan(
        lambda chains, key: (negative(key, params, chains, None)[0], None),
        zeros,
        jax.random.split(KEY, 400),
    )
    assert_law(oracle, [layer[:count] for layer in chains], oracle.probabilities())
    assert dbm.gibbs(KEY, params, zeros, 400)[0].mean() < 0.01


def test_unknown_layer_is_refused():
    oracle = Oracle("rbm")
    with pytest.raises(ValueError, match="from -2 to 1"):
        dbm.gibbs(KEY, oracle.params, oracle.draw(1), clamp=[2])
