"""New sizes reuse compiled code."""

import jax
import numpy as np
from numpy.testing import assert_allclose

import jhdbm
from jhdbm import hdp
from jhdbm._numerics.shapes import bucket, coarse_bucket
from tests.compound import tiny
from tests.compound.tiny import KEY, LABELS, RECIPE, X


def test_buckets_are_few_and_tight():
    sizes = np.arange(1, 100_000)
    fine, coarse = (
        np.array([rounded(int(n)) for n in sizes]) for rounded in (bucket, coarse_bucket)
    )
    assert np.all((sizes <= fine) & (fine <= np.maximum(1.25 * sizes, 64)))
    assert np.all((sizes <= coarse) & (coarse <= np.maximum(4 * sizes, 32)))
    assert len(set(fine[:2000])) == 21
    assert sorted(set(coarse[:2000])) == [32, 128, 512, 2048]


def test_fewer_rows_compile_nothing(compilations):
    def fits(rows):
        hdp.fit(KEY, 2 * X[:rows], sweeps=3, max_topics=3, progress=False)
        return jhdbm.fit(KEY, X[:rows], LABELS[:rows], RECIPE, progress=False)

    fits(len(X))
    compilations.clear()
    model = fits(len(X) - 5)
    assert not compilations
    assert np.asarray(model.posteriors.examples).tolist() == [13] * 11 + [8]
    assert np.asarray(model.tree.tokens).sum() == 20 * (len(X) - 5)


def test_added_classes_and_other_numbers_of_examples_compile_nothing(compilations):
    def one_round(model, count):
        model = jhdbm.add_class(model, X[:count], 100 + count)
        jhdbm.score(model, X[:count], np.arange(count) // 2, X[: 3 * count])
        return model, jhdbm.predict_proba(model, X[:count])

    model, _ = one_round(tiny.model(), 1)
    compilations.clear()
    for count in range(2, 20):
        model, chances = one_round(model, count)
    assert not compilations
    assert isinstance(chances, jax.Array)
    assert_allclose(np.sum(chances, 1), np.ones(19), atol=1e-5)
