from dataclasses import dataclass

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jhdbm import Bernoulli, Gaussian, dbm
from jhdbm.dbm import learning, mixed
from jhdbm.dbm.negative import equilibrium_cases

KEY = jax.random.key(0)
#: The largest relative error of a product of two numbers rounded to bfloat16's eight bits.
ROUNDING = 2 * 2**-8


@dataclass(frozen=True)
class Halved(dbm.Dense):
    def up(self, weight, below):
        return below @ weight / 2


@pytest.mark.parametrize("visible", [Bernoulli(6), Gaussian(6)])
def test_rounded_gradients_are_within_rounding_of_the_full_ones(visible):
    x = np.random.default_rng(0).random((7, 6))
    params = dbm.init(KEY, [visible, Bernoulli(5), Bernoulli(4)], x)
    data = equilibrium_cases(params, dbm.mean_field(params, x).layers)
    model = equilibrium_cases(params, dbm.start_chains(KEY, params, 10))
    full, rounded = (learning.gradient(params, data, model, rounded=each) for each in ((), (0, 1)))
    assert not np.array_equal(full.weights[0], rounded.weights[0])
    # The two phases' weights sum to 2, and signals of about 1 or less are multiplied.
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=2 * ROUNDING), full, rounded)


def test_rounded_inputs_are_within_rounding_of_the_full_ones():
    params = dbm.init(KEY, [Bernoulli(6), Bernoulli(5), Bernoulli(4)])
    layers = dbm.start_chains(KEY, params, 10)
    found = mixed.for_states(params, (0, 1)).coupled_input(layers, 1)
    size = jax.tree.map(abs, params).coupled_input(layers, 1)
    assert found.dtype == np.float32
    assert 0 < np.nanmax(abs(found - params.coupled_input(layers, 1)) / size) < ROUNDING


def test_the_default_rounds_only_what_gains(monkeypatch):
    units = [Bernoulli(size) for size in (512, 512, 512, 8)]
    params = dbm.init(KEY, units, couplings=[dbm.Dense(), Halved(), dbm.Dense()])
    monkeypatch.setattr(mixed, "cpu_has_bfloat16", lambda: True)
    assert [mixed.chosen(params, 100, ask) for ask in (None, True, False)] == [[0], [0, 2], []]
    assert mixed.chosen(params, 4, None) == []
    with jax.enable_x64():
        assert mixed.chosen(dbm.init(KEY, units), 100, None) == []
    monkeypatch.setattr(mixed, "cpu_has_bfloat16", lambda: False)
    assert mixed.chosen(params, 100, None) == []
