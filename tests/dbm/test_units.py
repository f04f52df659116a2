"""Properties that every kind of unit has, for any input."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from jhdbm import Bernoulli, Categorical, Gaussian, Multinomial, Spin
from jhdbm.dbm import Binomial

DISCRETE = [Bernoulli(4), Spin(4), Categorical(2, 2), Multinomial(4, 3), Multinomial(4, 0)]
DISCRETE += [Binomial(4, 3)]
INPUTS = arrays(np.float32, (4,), elements=st.floats(-100, 100, width=32))


@jax.jit
def observed(unit, x, seed):
    slope = jax.grad(unit.log_normalizer)(x)
    return slope, unit.signal(unit.mean(x)), unit.sample(jax.random.key(seed), x)


@pytest.mark.parametrize("unit", [*DISCRETE, Gaussian(4, 2.0, 1.0)], ids=str)
@given(x=INPUTS, seed=st.integers(0, 1000))
def test_the_mean_is_the_normalisers_slope_and_samples_are_states(unit, x, seed):
    slope, mean, sample = observed(unit, x, seed)
    assert_allclose(slope, mean, atol=1e-4)
    assert np.isfinite(sample).all()
    unit.check(np.asarray(sample)[None])


@pytest.mark.parametrize("unit", DISCRETE, ids=str)
@given(x=INPUTS)
def test_the_normaliser_sums_the_listed_states(unit, x):
    states, log_counts = unit.state(jnp.arange(unit.state_count))
    assert_allclose(
        unit.log_normalizer(x), logsumexp(unit.signal(states) @ x + log_counts), 1e-5, 1e-3
    )


@pytest.mark.parametrize("unit", [Bernoulli(1), Spin(1)])
@pytest.mark.parametrize("x", [-200.0, -3.0, 0.0, 0.5, 200.0])
def test_the_normaliser_and_its_derivatives_at_any_input(unit, x):
    def plain(x):
        return jax.nn.logsumexp(unit.site_states() @ x)

    for order in (lambda f: f, jax.grad, jax.hessian):
        found, expected = (order(f)(jnp.array([x])) for f in (unit.log_normalizer, plain))
        assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
