"""Tables as people have them: any units, origins, types and order of columns."""

import functools
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import jhdbm
from jhdbm import Bernoulli, Gaussian, checks, dbm, frontends, hdp, recipes

KEY = jax.random.key(0)
LABELS, NOISE = np.arange(240) % 3, np.random.default_rng(0).normal(size=(240, 6))
TABLE = (NOISE + np.pad([[0, 0], [9, 0], [0, 9]], [(0, 0), (0, 4)])[LABELS]).round(3) + 2
PRESET = recipes.vectors(topics=8, superclasses=4, effort=0.3)
RECIPE = replace(PRESET, phases=PRESET.phases[:-1])  # Nothing here generates.
FORMS = {
    "small units": lambda x: x * [0.01, 0.01, 1, 1, 1, 1],
    "extreme units": lambda x: x * [1e-60, 1e60, 1e-9, 1e9, 1, 1],
    "seconds since 1970": lambda x: x + 1.7e9,
    "int64 milliseconds": lambda x: (1000 * x).round().astype(np.int64) + 1_700_000_000_000,
    "mixed frame": lambda x: pd.DataFrame(x + 1.7e9).astype({0: object, 1: "Float64"}),
}


def fit(x, labels=LABELS[:120]):
    return jhdbm.fit(KEY, x, labels, RECIPE, progress=False)


@functools.cache
def plain():
    return fit(TABLE[:120])


def answers(model, x):
    return np.asarray(jhdbm.predict_proba(model, x)).argmax(1)


@pytest.mark.parametrize("form", FORMS)
def test_units_origins_and_types_change_nothing(form, tmp_path):
    x = FORMS[form](TABLE)
    jhdbm.save(tmp_path, fit(x[:120]))
    model = jhdbm.load(tmp_path)
    assert_allclose(jhdbm.visible(model, x), jhdbm.visible(plain(), TABLE), atol=1e-4)
    assert_array_equal(answers(model, x[120:]), LABELS[120:])


def test_train_step_takes_such_rows_too():
    def words(x):
        recipe, index = replace(RECIPE, phases=RECIPE.phases[:1]), np.arange(20)
        state = jhdbm.init(KEY, x, LABELS, recipe)
        return jhdbm.train_step(KEY, state, jhdbm.Batch(x[:20], index, index >= 0))[0].class_words

    assert np.abs(words(FORMS["int64 milliseconds"](TABLE)) - words(TABLE)).sum() <= 4


@pytest.mark.parametrize("places", [(0, 10, 100), (0, 10, 1000)])
def test_distance_from_the_mean_counts(places):
    x = NOISE + np.outer(np.array(places)[LABELS], np.eye(6)[0])
    chances = jhdbm.predict_proba(fit(x[:120]), x[120:], none=0)
    assert_array_equal(np.argmax(chances, 1), LABELS[120:])


def test_iris_goes_as_well_as_by_discriminant_analysis():
    x, labels = load_iris(return_X_y=True)
    found = np.argmax(jhdbm.predict_proba(fit(x[::2], labels[::2]), x[1::2], none=0), 1)
    control = LinearDiscriminantAnalysis().fit(x[::2], labels[::2]).score(x[1::2], labels[1::2])
    assert np.mean(found == labels[1::2]) >= control - 1 / 75


@pytest.mark.parametrize("factor", [30, 1e6, -1e6, 1e300])
def test_a_far_row_is_none_of_these(factor):
    centres = np.array([TABLE[label::3].mean(0) for label in range(3)])
    assert answers(plain(), centres).tolist() == [0, 1, 2]
    assert answers(plain(), factor * centres).tolist() == [3, 3, 3]


def test_a_constant_column_is_ignored_whatever_comes_later():
    x = np.column_stack([TABLE[:, :5], np.full(240, 0.1)])
    model = jhdbm.init(KEY, x, LABELS, RECIPE).model
    assert_array_equal(jhdbm.visible(model, x + 1e6 * np.eye(6)[5]), jhdbm.visible(model, x))


def test_columns_are_matched_by_name(tmp_path):
    frame = pd.DataFrame(TABLE, columns=list("abcdef"))
    jhdbm.save(tmp_path, fit(frame[:120]))
    model, moved = jhdbm.load(tmp_path), frame[list("bafcde")].assign(note="text")
    assert_array_equal(jhdbm.predict_proba(model, moved), jhdbm.predict_proba(model, TABLE))
    assert_array_equal(
        jhdbm.score(model, moved[:3], [0, 1, 2], moved),
        jhdbm.score(model, TABLE[:3], [0, 1, 2], frame),
    )
    tasks = jhdbm.evaluate.episodes(0, moved, LABELS, 3, 3)
    assert jhdbm.evaluate.one_shot_error(functools.partial(jhdbm.score, model), tasks).mean == 0
    with pytest.raises(TypeError, match="order of training"):
        dbm.free_energy(model.params, frame)
    with pytest.raises(ValueError, match=r"lacks \['a'\]"):
        jhdbm.add_class(model, frame.rename(columns={"a": "A"})[:1], 7)


def test_the_topic_model_matches_words_by_name():
    counts = pd.DataFrame(20 * np.eye(3, dtype=int)[LABELS[:30]], columns=list("abc"))
    found = hdp.fit(KEY, counts, sweeps=20, max_topics=4, progress=False)
    assert_array_equal(found.proportions(KEY, counts[list("cab")]), found.proportions(KEY, counts))


def test_a_model_trained_in_float64_answers_alike_without_it(tmp_path):
    x = TABLE + 1.7e9
    with jax.enable_x64():
        model = fit(x[:120])
        jhdbm.save(tmp_path, model)
        chances = np.asarray(jhdbm.predict_proba(model, x))
    assert_allclose(jhdbm.predict_proba(jhdbm.load(tmp_path), x), chances, atol=1e-3)
    assert_array_equal(chances.argmax(1), LABELS)


@pytest.mark.parametrize("form", list(FORMS)[:-1])
def test_a_gaussian_machine_learns_the_same(form, tmp_path):
    def means(x):
        units, options = [Gaussian(6), Bernoulli(4)], {"progress": False, "pretrain_epochs": 1}
        jhdbm.save(tmp_path, dbm.fit(KEY, x, units, 5, callback=lambda _: True, **options))
        params = dbm.fit(KEY, x, units, 5, resume=jhdbm.load(tmp_path), **options).params
        jhdbm.save(tmp_path, dbm.from_arrays(*dbm.to_arrays(params)))
        return np.asarray(dbm.mean_field(jhdbm.load(tmp_path), x).means[0])

    assert_allclose(means(FORMS[form](TABLE)), means(TABLE), atol=0.02)


def test_such_a_machine_samples_in_full_and_refuses_float32():
    x = TABLE + 1.7e9
    params = dbm.fit(KEY, x, [Gaussian(6), Bernoulli(4)], 5, progress=False).params
    drawn = np.asarray(dbm.gibbs(KEY, params, dbm.start_chains(KEY, params, 2000), 5)[0])
    assert_allclose(drawn.mean(0) - 1.7e9, TABLE.mean(0), atol=1.5)
    with pytest.raises(ValueError, match="enable_x64"):
        jax.jit(dbm.free_energy)(params, x)
    with pytest.raises(ValueError, match="Standardise"):
        jhdbm.init(KEY, x, LABELS, replace(RECIPE, front_end=frontends.Identity()))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.ma.masked_greater(TABLE, 5), "masked"),
        (sparse.csr_array(TABLE), "sparse"),
        (TABLE * 1j, "complex"),
        (np.array([["2024-01-01", "NaT"]], "datetime64[D]"), "dates"),
        (pd.DataFrame({"a": [1.0, 2], "b": ["1,5", "x"]}), "text"),
    ],
)
def test_what_is_not_a_table_of_numbers_is_refused(x, message):
    with pytest.raises(ValueError, match=message):
        checks.numbers(x, "x")
