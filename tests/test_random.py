import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from jhdbm import Multinomial
from jhdbm._numerics import random
from jhdbm.keys import fast_key
from tests.tolerance import FALSE_ALARM, assert_frequencies, assert_mean

KEY = fast_key(jax.random.key(0))


@pytest.mark.parametrize("shape", [1e-3, 0.3, 1.0, 7.0, 1e4, 1e7])
@pytest.mark.parametrize("size", [40_000, 70_000], ids=["in blocks", "gathered"])
def test_log_gamma_has_the_gamma_law(shape, size):
    draws = np.asarray(random.log_gamma(KEY, jnp.full(size, shape)), np.float64)
    assert stats.kstest(draws, stats.loggamma(shape).cdf).pvalue > FALSE_ALARM
    assert_mean(draws, special.digamma(shape))


@pytest.mark.parametrize("alpha", [[1e-4] * 3, [1, 1e-30], [0.0, 2.0, 5.0]])
def test_dirichlet_survives_tiny_parameters(alpha):
    draws = random.dirichlet(KEY, jnp.tile(jnp.array(alpha, float), (20_000, 1)))
    np.testing.assert_allclose(draws.sum(1), 1, rtol=1e-5)
    assert_mean(draws, np.divide(alpha, sum(alpha)))


@pytest.mark.parametrize("size", [1, 2, 5, 8, 33])
def test_categorical_frequencies(size):
    weights = np.random.default_rng(size).gamma(1, size=size) * (np.arange(size) != 3)
    draws = random.categorical(KEY, jnp.asarray(weights), 50_000)
    assert_frequencies(random.histogram(draws, size), weights / weights.sum())


@pytest.mark.parametrize("draws", [0, 1, 100_000])
def test_multinomial_with_a_certain_word(draws):
    counts = Multinomial(3, draws).sample(KEY, jnp.log(jnp.array([1.0, 0, 0])))
    assert counts.tolist() == [draws, 0, 0]


def test_histogram_ignores_padding():
    assert random.histogram(jnp.array([[0, 2, -1, 2]]), 3).tolist() == [[1, 0, 2]]


@pytest.mark.parametrize(
    ("customers", "a"), [(0, 1), (1, 0.1), (2, 1), (9, 0.4), (400, 3), (30, 1e4), (50, 0)]
)
@pytest.mark.parametrize("size", [50_000, 70_000], ids=["in blocks", "gathered"])
def test_table_counts_follow_the_restaurant(customers, a, size):
    law = np.ones(1)
    for seated in range(customers):
        opens = a / (a + seated) if seated else 1
        law = np.convolve(law, [1 - opens, opens])
    tables = random.table_counts(KEY, jnp.full(size, customers), jnp.array(float(a)))
    assert_frequencies(np.bincount(tables, minlength=len(law)), law)
