"""Saving either half, and the checkpoints that all three `fit`s share."""

import shutil
import subprocess
import sys
from functools import partial

import jax
import numpy as np
import numpyro.distributions as dist
import optax
import pytest
from numpy.testing import assert_array_equal

import jhdbm
from jhdbm import Bernoulli, Gaussian, Multinomial, checkpoints, dbm, hdp, storage

KEY = jax.random.key(0)
X = np.random.default_rng(0).random((30, 9)) < 0.3
LABELS, UNITS = np.arange(30) % 3, [Bernoulli(9), Bernoulli(4), Bernoulli(3)]
FITS = {
    "dbm": partial(dbm.fit, KEY, X, UNITS, 8, 10, progress=False),
    "hdp": partial(hdp.fit, KEY, 3 * X, LABELS, 80, prior=hdp.Prior(4, 3), progress=False),
}


def leaves(fit):
    parts = (fit.state, fit.tree, fit.sweeps) if isinstance(fit, hdp.Fit) else fit
    return jax.tree.flatten(parts)


def assert_same(first, second):
    (ours, structure), (theirs, other) = leaves(first), leaves(second)
    assert structure == other
    for pair in zip(ours, theirs, strict=True):
        assert_array_equal(*pair, strict=True)


def after(calls, action):
    count = iter(range(calls - 1))
    return lambda *_: action() if next(count, None) is None else None


def interrupt():
    raise KeyboardInterrupt


def reloaded(path, item, **options):
    jhdbm.save(path, item)
    return jhdbm.load(path, **options)


@pytest.mark.parametrize("name", FITS)
def test_a_fit_is_kept_whole_and_an_interrupt_loses_nothing(name, tmp_path):
    whole, stop = FITS[name](), {"dbm": 3, "hdp": 70}[name]
    assert_same(reloaded(tmp_path / "whole", whole), whole)
    with pytest.raises(KeyboardInterrupt) as caught:
        FITS[name](checkpoint=tmp_path, callback=after(stop, interrupt))
    assert_same(jhdbm.load(tmp_path), caught.value.state)
    with pytest.raises(FileExistsError, match="resume="):
        FITS[name](checkpoint=tmp_path)
    assert_same(FITS[name](checkpoint=tmp_path, resume=jhdbm.load(tmp_path)), whole)
    assert_same(jhdbm.load(tmp_path), whole)


@pytest.mark.parametrize("name", FITS)
def test_a_killed_run_resumes_exactly(name, tmp_path):
    script = f"""
import os, sys, jax
jax.config.update("jax_disable_most_optimizations", True)
from tests.storage.test_halves import FITS, after
FITS["{name}"](checkpoint=sys.argv[1], callback=after(5, lambda: os._exit(9)))
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    assert_same(FITS[name](resume=jhdbm.load(tmp_path)), FITS[name]())


def test_pretraining_is_resumed_from_every_epoch(tmp_path, monkeypatch):
    saves, write = [], storage.write

    def keep(path, contents, rehearsal=False):
        if not rehearsal:
            saves.append(path / str(len(saves)))
            write(saves[-1], contents)

    monkeypatch.setattr(checkpoints, "_WORK_PER_SAVE", 0)
    monkeypatch.setattr(storage, "write", keep)
    whole = FITS["dbm"](pretrain_epochs=2, checkpoint=tmp_path)
    assert len(saves) == 2 * 3 + 8
    for path in saves[:7]:
        assert_same(FITS["dbm"](pretrain_epochs=2, resume=jhdbm.load(path)), whole)


@pytest.mark.parametrize("name", [*FITS, "compound"])
def test_a_folder_that_cannot_be_written_is_refused_before_step_one(name, tmp_path):
    (tmp_path / "file").touch()
    fit = FITS.get(name, partial(jhdbm.fit, KEY, X, LABELS))
    with pytest.raises(OSError, match="name a folder"):
        fit(checkpoint=tmp_path / "file/run", callback=pytest.fail)


@pytest.mark.parametrize("name", FITS)
def test_a_later_failure_keeps_the_state(name, tmp_path):
    def spoil():
        shutil.rmtree(tmp_path / "run", ignore_errors=True)
        (tmp_path / "run").touch()

    with pytest.raises(OSError, match="Could not save") as caught:
        FITS[name](checkpoint=tmp_path / "run", callback=after(2, spoil))
    assert_same(FITS[name](resume=caught.value.state), FITS[name]())


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("dbm", (~X, UNITS), "other rows"),
        ("dbm", (X, UNITS[:2]), "layers of the earlier"),
        ("hdp", (2 * X, LABELS), "counts"),
        ("hdp", (3 * X, LABELS, 80, 5), "prior"),
    ],
)
def test_another_run_is_not_resumed(name, change, message):
    fit = FITS[name]
    with pytest.raises(ValueError, match=message):
        fit.func(KEY, *change, resume=fit(), **fit.keywords)


def test_parameters_of_every_kind(tmp_path):
    units, rows = [Gaussian(9), Bernoulli(8), Multinomial(3, 5)], np.float32(X)
    couplings = dbm.Convolution((3, 3, 1), 2, 2), dbm.Dense()
    params = dbm.with_recognition(KEY, dbm.init(KEY, units, rows, couplings=couplings))
    assert_same(reloaded(tmp_path, params), params)
    bare = dbm.from_arrays(UNITS[:2], [X[:9, :4]], [np.zeros(9), np.zeros(4)])
    assert_same(reloaded(tmp_path, bare), bare)


class Leaky(Bernoulli):
    leak: float = 0.0


def test_a_custom_unit_is_named_and_any_optimiser_resumes(tmp_path):
    method = dbm.Method(optimizer=optax.adamw(0.01))
    fit = partial(dbm.fit, KEY, X, [Bernoulli(9), Leaky(3, 0.5)], 2, method=method, progress=False)
    with pytest.raises(ValueError, match=r"pieces=\[Leaky\]"):
        reloaded(tmp_path, fit(callback=lambda _: True))
    assert_same(fit(resume=jhdbm.load(tmp_path, pieces=[Leaky])), fit())
    with pytest.raises(ValueError, match="optimiser of the earlier"):
        fit(resume=jhdbm.load(tmp_path, pieces=[Leaky]), method=None)


def test_a_run_of_nuts_with_another_prior_resumes(tmp_path):
    prior, kernel = hdp.Prior(2, alpha1=dist.LogNormal(1.0, 0.5)), hdp.NUTS(max_tree_depth=2)
    fit = partial(hdp.fit, KEY, X[:4], sweeps=4, prior=prior, kernel=kernel, progress=False)
    half = reloaded(tmp_path, fit(callback=after(2, lambda: True)), pieces=[dist.LogNormal()])
    assert half.prior.alpha1.loc == 1
    assert_same(fit(resume=half), fit())
