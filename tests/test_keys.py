import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jhdbm.keys import fast_key
from tests.tolerance import FALSE_ALARM

KEY, COUNT = fast_key(jax.random.key(0)), 2**21


def assert_independent(first, second):
    """Even and independent in each run of six bits, and not more even than chance allows."""
    for shift in (0, 6, 13, 20, 26):
        a, b = (np.int64(np.ravel(draws) >> shift) % 64 for draws in (first, second))
        p = stats.chisquare(np.bincount(64 * a + b, minlength=4096)).pvalue
        assert FALSE_ALARM / 10 < p < 1 - FALSE_ALARM / 10


def stream(key):
    return np.asarray(jax.random.bits(key, (COUNT,)))


@pytest.mark.parametrize("lag", [1, 2, 3, 256, 784, 65_536])
def test_the_draws_of_one_key(lag):
    draws = stream(KEY)[: COUNT - COUNT % (2 * lag)]
    assert_independent(*draws.reshape(-1, 2, lag).swapaxes(0, 1))


def test_the_draws_of_related_keys():
    first, second = jax.random.split(KEY)
    assert_independent(stream(first), stream(second))
    assert_independent(stream(KEY), stream(first))
    assert_independent(*(stream(jax.random.fold_in(KEY, n)) for n in (2, 2 + 2**31)))


def test_single_draws_from_many_keys():
    def step(key, _):
        key, draw_key = jax.random.split(key)
        return key, jax.random.bits(draw_key)

    siblings = jax.vmap(jax.random.bits)(jax.random.split(KEY, COUNT))
    for draws in (siblings, jax.lax.scan(step, KEY, length=COUNT)[1]):
        assert_independent(draws[::2], draws[1::2])


def test_values_repeat_as_often_as_chance_says_and_keys_do_not():
    repeats = stats.poisson(COUNT**2 / 2**33)
    low, high = repeats.interval(1 - FALSE_ALARM)
    assert low < COUNT - len(np.unique(stream(KEY))) < high
    keys = np.asarray(jax.random.key_data(jax.random.split(KEY, COUNT)))
    assert len(np.unique(keys.view(np.uint64))) == COUNT


def test_wide_draws_have_independent_halves(float64):
    draws = np.asarray(jax.random.bits(KEY, (COUNT,), jnp.uint64))
    assert_independent(np.uint32(draws >> 32), np.uint32(draws))


@pytest.mark.parametrize("key", [jax.random.key(0, impl="rbg"), jax.random.PRNGKey(0), KEY])
def test_any_key_gives_a_fast_one(key):
    fast = fast_key(key)
    assert fast.dtype == KEY.dtype
    assert fast_key(fast) is fast


def test_too_many_draws_are_refused():
    with pytest.raises(ValueError, match="at most"):
        jax.jit(lambda: jax.random.bits(KEY, (2**17, 2**16))).lower()
