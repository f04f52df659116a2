import subprocess
import sys

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import entr

from jhdbm import Bernoulli, Diverged, Gaussian, Multinomial, datasets, dbm, loop
from tests.dbm.oracle import LAYOUTS, Oracle

KEY = jax.random.key(0)
UNITS = [Bernoulli(12), Bernoulli(6)]


def fit(*args, **options):
    return dbm.fit(KEY, *args, progress=False, **options)


def patterns(rows=400):
    rng = np.random.default_rng(0)
    return np.repeat(np.eye(4, dtype=bool), 3, 1)[rng.integers(4, size=rows)] ^ (
        rng.random((rows, 12)) < 0.02
    )


def likelihood(params, x):
    return dbm.log_prob_bound(params, x, dbm.exact_log_partition(params)).mean()


def assert_same(first, second):
    jax.tree.map(assert_array_equal, first, second)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_defaults_approach_the_true_model(layout):
    oracle = Oracle(layout, strength=1.0)
    x = oracle.draw(2000)[0]
    units = [Gaussian(u.size) if isinstance(u, Gaussian) else u for u in oracle.units]
    assert likelihood(fit(x, units, 50).params, x) > likelihood(oracle.params, x) - 0.1


@pytest.mark.parametrize("draws", [10, 100, 1000])
def test_defaults_train_a_multinomial_top(draws):
    x = datasets.digits()[0].reshape(-1, 64) > 0.5
    params = fit(x, [Bernoulli(64), Bernoulli(16), Multinomial(16, draws)], 60).params
    pixels = x.mean(0)
    assert likelihood(params, x) > 4 - np.sum(entr(pixels) + entr(1 - pixels))
    words = np.asarray(dbm.mean_field(params, x).means[-1]) / draws
    assert np.exp(entr(words.mean(0)).sum()) > 12
    assert words.std(0).mean() > 0


def test_greedy_pretraining_reaches_the_top_layer_under_vmap():
    x, units = patterns(), [Bernoulli(12), Bernoulli(10), Bernoulli(16), Multinomial(24, 5)]
    start = dbm.init(KEY, units, x)
    trained = jax.vmap(lambda key: dbm.pretrain(key, start, x, epochs=100))(jax.random.split(KEY))
    for run in range(2):
        params = jax.tree.map(lambda leaf, run=run: leaf[run], trained)
        clean = np.repeat(np.eye(4), 3, 1)
        top = np.asarray(dbm.mean_field(params, clean).means[-1])
        assert np.abs(top[:, None] - top).sum(-1)[np.triu_indices(4, 1)].min() > 1
        assert (
            dbm.reconstruction_error(params, x).mean()
            < dbm.reconstruction_error(start, x).mean() / 3
        )


def test_a_middle_layer_gets_the_average_of_its_inputs_in_the_stack():
    oracle = Oracle("deep")
    rbms = dbm.stack.split(oracle.params)
    joined, layers = dbm.stack.join(oracle.params, rbms), oracle.draw(5)
    for index in (1, 2):
        below = rbms[index - 1].total_input(layers[index - 1 :], 1)
        above = rbms[index].total_input(layers[index:], 0)
        assert_allclose(joined.total_input(layers, index), (below + above) / 2, atol=1e-5)
    assert_allclose(dbm.energy(joined, layers), oracle.energy(layers), atol=1e-5)


@pytest.mark.parametrize("convert", [np.uint8, np.float64, np.ndarray.tolist])
def test_input_types_give_one_result(convert):
    x = patterns()
    assert_same(fit(convert(x), UNITS, 2).params, fit(x, UNITS, 2).params)


@pytest.mark.parametrize(
    ("bad", "message"), [(255, "0 to 255.*divide"), (-1, "-1 to 1"), (np.nan, "1 NaN")]
)
def test_bad_values_are_named(bad, message):
    with pytest.raises(ValueError, match=message):
        fit([[0, bad], [1, 0]], [Bernoulli(2), Bernoulli(1)])


def test_wide_ranges_and_a_constant_column():
    x = np.random.default_rng(0).uniform(-100, 100, (200, 4))
    x[:, 1] = 7
    params = fit(x, [Gaussian(4), Bernoulli(3)], 200).params
    assert np.isfinite(likelihood(params, x))
    assert np.all(params.units[0].deviation >= 0.0999 * params.units[0].scale)


@pytest.mark.parametrize("hidden", [1, 2])
def test_constant_bits_and_few_units(hidden):
    x = patterns()
    x[:, 0], x[:, 1] = 0, 1
    result = fit(x, [Bernoulli(12), Bernoulli(hidden)], 20)
    assert np.isfinite([likelihood(result.params, x), *result.history]).all()


@pytest.mark.parametrize("rows", [13, 3])
def test_every_row_is_used_once_an_epoch(rows):
    def step(key, run, batch, settings):
        seen = run.sample_weights.at[batch.index].add(batch.mask * batch.x)
        return run._replace(step=run.step + 1, sample_weights=seen), dbm.Info(0.0, True)

    start, x = dbm.Run(None, np.int32(0), None, None, np.zeros(rows)), np.arange(1.0, rows + 1)
    steps = 2 * loop.steps_per_epoch(rows, 10)
    *_, (run, _) = loop.Loop(KEY, x, 10).watch(step, start, None, steps)
    assert_array_equal(run.sample_weights, 2 * x)


def test_mixed_precision_learns_as_well():
    oracle = Oracle(next(iter(LAYOUTS)), strength=1.0)
    train, x = np.split(oracle.draw(4000)[0], 2)
    methods = dbm.Method(), dbm.Method(mixed=True)
    full, mixed = (fit(train, oracle.units, 50, method=method).params for method in methods)
    assert not np.array_equal(full.weights[0], mixed.weights[0])
    assert likelihood(mixed, x) > likelihood(full, x) - 0.02


def test_a_memory_map_is_streamed_with_the_same_result(tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", x := patterns())
    start, mapped = dbm.init(KEY, UNITS, x), np.load(tmp_path / "x.npy", mmap_mode="r")
    monkeypatch.setattr(loop, "STREAM_BYTES", x.nbytes // 2)
    assert_same(fit(mapped, start, 2), fit(x, start, 2))


def test_sample_weights_set_the_distribution():
    x, weights = np.array([[0], [1]] * 5), np.array([1, 9] * 5)
    params = fit(
        x, [Bernoulli(1), Bernoulli(1)], 500, 2, sample_weights=weights, learning_rate=0.01
    ).params
    assert np.exp(likelihood(params, x[1])) == pytest.approx(0.9, abs=0.03)


def test_resuming_equals_an_unbroken_run():
    x = patterns(130)
    half = fit(x, UNITS, 2, callback=lambda result: True)
    assert len(half.history) == 1
    for first in (half, fit(x, UNITS, 1)):
        assert_same(fit(x, UNITS, 2, resume=first), fit(x, UNITS, 2))


def test_divergence_names_the_step_and_keeps_the_last_good_state():
    x = np.random.default_rng(0).normal(size=(100, 4))
    with pytest.raises(Diverged, match=r"Step \d+ .*learning rate") as caught:
        fit(
            x,
            [Gaussian(4, scale=1), Bernoulli(3)],
            50,
            10,
            method=dbm.Method(optimizer=optax.sgd(1e3), trust=None),
        )
    assert caught.value.state.step > 0
    assert loop.all_finite(caught.value.state.learner.params)


def test_more_fits_do_not_compile_again(compilations):
    x = patterns()
    keys = [jax.random.key(seed) for seed in range(20)]
    fit(x, UNITS, 2)
    before = len(compilations)
    for key in keys:
        dbm.fit(key, x, UNITS, 2, progress=False)
    assert len(compilations) == before


def test_another_process_with_other_logging_gets_the_same_result():
    script = """
import jax, numpy
jax.config.update("jax_disable_most_optimizations", True)
before = dict(jax.config.values)
from jhdbm import Bernoulli, dbm
assert all(jax.config.values[name] == value for name, value in before.items())
fit = dbm.fit(jax.random.key(0), numpy.eye(12), [Bernoulli(12), Bernoulli(6)], callback=print)
print(fit.params.weights[0].tolist())
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.count("dbm.Fit(Bernoulli(12) - Bernoulli(6)") == 10
    assert printed.splitlines()[-1] == str(fit(np.eye(12), UNITS).params.weights[0].tolist())
