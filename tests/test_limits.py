"""Absurd sizes and values are refused at once."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jhdbm import Bernoulli, Categorical, Multinomial, Spin, dbm

KEY = jax.random.key(0)
ABSURD = """
hdp.fit(key, datasets.read_ldac(write("1 0:999999999")))
hdp.fit(key, datasets.read_ldac(write("1 999999999:1")))
hdp.fit(key, [[1, 2]], max_topics=10**6)
hdp.fit(key, [[1, 2]], [0], prior=hdp.Prior(max_superclasses=10**8))
hdp.fit(key, sparse.eye(10**5, format="csr"), max_topics=10**4)
hdp.from_counts(sparse.diags([10**6] + [1] * 999, dtype=int), split=False)
recipes.vectors(draws=10**7)
recipes.vectors(topics=10**6)
jhdbm.fit(key, x, y, recipes.vectors(words=10**9))
jhdbm.fit(key, x, y, recipes.vectors(hidden=(10**8,)))
jhdbm.fit(key, x, y, recipes.vectors(effort=1e12))
jhdbm.fit(key, np.zeros((10**4, 1)), np.zeros(10**4), recipes.vectors(draws=10**5))
jhdbm.fit(key, np.ones((2, 4, 4, 3), "u1"), [0, 1], recipes.natural_images(width=10**5))
jhdbm.fit(key, np.ones((2, 4, 4, 3), "u1"), [0, 1], recipes.natural_images(10**5))
jhdbm.fit(key, np.zeros((2, 4, 4)), [0, 1], recipes.characters(10**5))
jhdbm.generate(key, jhdbm.load("tests/storage/format_1/vectors"), label=0, count=10**9)
dbm.fit(key, x, [Bernoulli(4), Bernoulli(10**9)])
dbm.fit(key, x, units, batch_size=10**10)
dbm.fit(key, x, units, epochs=10**12)
dbm.fit(key, x, units, gibbs_steps=10**10)
dbm.ais(key, params, chains=10**10)
dbm.ais(key, params, temperatures=10**10)
dbm.start_chains(key, params, 10**10)
dbm.gibbs(key, params, params.resting, 10**10)
evaluate.episodes(0, x, y, count=10**10, ways=2)
"""
SCRIPT = """
import pathlib, resource, sys
import jax, jhdbm, numpy as np
from scipy import sparse
from jhdbm import Bernoulli, datasets, dbm, evaluate, hdp, recipes

def write(text):
    pathlib.Path(sys.argv[1]).write_text(text)
    return sys.argv[1]

key, x, y, units = jax.random.key(0), np.eye(4), [0, 0, 1, 1], [Bernoulli(4), Bernoulli(2)]
params = dbm.init(key, units)
mapped = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**31,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
for line in sys.argv[2].strip().splitlines():
    try:
        eval(line)
    except ValueError as error:
        print("at most" in str(error) or f"{line}: {error}")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the memory in use from /proc.")
def test_absurd_sizes_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    printed = subprocess.check_output(
        [sys.executable, "-c", SCRIPT, tmp_path / "a", ABSURD], text=True
    )
    assert printed.splitlines() == ["True"] * len(ABSURD.strip().splitlines())


PARAMS = dbm.init(KEY, [Bernoulli(2), Bernoulli(2), Multinomial(2, 3)])
EVALUATORS = {
    "energy": lambda v: dbm.energy(PARAMS, [v, [0, 1], [1, 2]]),
    "free_energy": lambda v: dbm.free_energy(PARAMS, v),
    "mean_field": lambda v: dbm.mean_field(PARAMS, v=v),
    "known": lambda v: dbm.mean_field(PARAMS, v, known=[False, True]),
    "top": lambda v: dbm.mean_field(PARAMS, [0, 1], top=v),
    "log_prob_bound": lambda v: dbm.log_prob_bound(PARAMS, v, 0.0),
    "pseudo_likelihood": lambda v: dbm.pseudo_likelihood(PARAMS, v),
    "reconstruction_error": lambda v: dbm.reconstruction_error(PARAMS, v),
    "unit_health": lambda v: dbm.unit_health(PARAMS, v),
    "ais": lambda v: dbm.ais(KEY, PARAMS, v),
    "reverse_ais": lambda v: dbm.reverse_ais(KEY, PARAMS, v),
    "gibbs": lambda v: dbm.gibbs(KEY, PARAMS, [v, [0, 1], [1, 2]], clamp=[0]),
    "descend": lambda v: dbm.descend(PARAMS, v),
}


@pytest.mark.parametrize("name", EVALUATORS)
@pytest.mark.parametrize(("bad", "message"), [(255, "0 to 255"), (-1, "-1 to 0"), (np.nan, "NaN")])
def test_evaluators_refuse_values_out_of_range(name, bad, message):
    with pytest.raises(ValueError, match=message if name != "known" else "got"):
        EVALUATORS[name](np.array([[0, bad]]))


def test_means_and_unknown_sites_are_welcome():
    spins = dbm.init(KEY, [Spin(2), Spin(1)])
    assert np.isfinite(dbm.free_energy(spins, [0.3, -1]))
    assert dbm.mean_field(PARAMS, [255, 1], known=[False, True]).visible[0] < 1
    assert np.isfinite(jax.jit(lambda: dbm.free_energy(PARAMS, np.array([0, 1])))())


@pytest.mark.parametrize("code", [21, -1, 0.5])
def test_codes_out_of_range_are_refused(code):
    with pytest.raises(ValueError, match="from 0 to 20"):
        Categorical(2, 21).one_hot([[0, code]])


def test_a_copy_through_arrays_gives_the_same_figures():
    # Two optima: both hidden units on, or both off, which the offsets lead to.
    units, biases = [Bernoulli(1)] * 3, [[0.0], [-8.0], [-8.0]]
    bare = dbm.from_arrays(units, [[[0.0]], [[20.0]]], biases)
    trained = bare.replace(offsets=(np.float32([0.1]),) * 3)
    assert dbm.free_energy(trained, [1]) > dbm.free_energy(bare, [1]) + 3
    assert list(dbm.to_arrays(trained)[0]) == units
    for params in (bare, trained):
        copy = dbm.from_arrays(*dbm.to_arrays(params))
        assert_array_equal(dbm.free_energy(copy, [1]), dbm.free_energy(params, [1]))
