from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jhdbm
from jhdbm import evaluate, recipes
from tests.compound import tiny
from tests.compound.tiny import KEY, LABELS, NEW, RECIPE, X, same

EXAMPLES, _ = tiny.draw(NEW, 1, seed=1)
QUERIES, TRUTH = tiny.draw(NEW, 100, seed=2)


def test_new_classes_are_learned_from_one_example():
    tasks = evaluate.episodes(0, QUERIES, TRUTH, count=50, ways=3)
    assert evaluate.one_shot_error(partial(jhdbm.score, tiny.model()), tasks).mean < 0.1


def test_scores_are_ratios_against_a_background():
    scores = np.asarray(jhdbm.score(tiny.model(), EXAMPLES, NEW, QUERIES))
    own = TRUTH[:, None] == NEW
    assert scores[own].mean() > 0 > scores[~own].mean()


def test_columns_follow_sorted_labels_and_rows_stand_alone():
    model = tiny.model()
    scores = jhdbm.score(model, EXAMPLES, [0, 1, 2], QUERIES)
    assert_allclose(
        jhdbm.score(model, EXAMPLES, ["c", "b", "a"], QUERIES), scores[:, ::-1], atol=1e-3
    )
    alone = jhdbm.score(model, EXAMPLES.tolist(), [-4, 10, 999], QUERIES[299:].astype(float))
    assert_allclose(alone, scores[299:], atol=1e-3)


@pytest.mark.parametrize("known", [False, True])
def test_generated_inputs_belong_to_their_class(known):
    prototypes = np.eye(6)[np.array(tiny.PAIRS)].sum(1).repeat(4, 1)
    # This model is too small to draw an unseen pair of bars; test_presets.py draws a new class.
    label, source = 3, {"label": 3} if known else {"examples": tiny.draw([3], 3, seed=5)[0]}
    drawn = jhdbm.generate(KEY, tiny.model(), count=50, **source)
    assert drawn.shape == (50, 24)
    assert np.argmax(prototypes @ drawn.mean(0)) == label


def test_label_and_input_types_give_one_model():
    names = [f"class {label:02}" for label in LABELS]
    other = jhdbm.fit(KEY, pd.DataFrame(X.astype(float)), pd.Series(names), RECIPE, progress=False)
    assert other.classes == tuple(sorted(set(names)))
    assert same(jax.tree.leaves(other), jax.tree.leaves(tiny.model()))


@pytest.mark.parametrize(
    ("x", "labels", "message"),
    [
        (255 * X, LABELS, "0 to 255"),
        (np.where(X, np.nan, 0), LABELS, "NaN"),
        (X, LABELS[1:], "one label for each of 156 rows"),
        (X, np.where(LABELS == 1, np.nan, LABELS), "labelled="),
        (X[:2], ["a", np.nan], "labelled="),
        (X[:2], [1, "1"], "all numbers or all strings"),
        (X[:0], LABELS[:0], "at least one row"),
        ([[1, 0], [1]], [0, 1], "rectangular"),
    ],
)
def test_bad_training_data_is_explained(x, labels, message):
    with pytest.raises(ValueError, match=message):
        jhdbm.fit(KEY, x, labels, RECIPE)


@pytest.mark.parametrize(
    ("queries", "message"), [(QUERIES[0], r"x\[None\]"), (2 * QUERIES, "0 to 2")]
)
def test_bad_queries_are_explained(queries, message):
    with pytest.raises(ValueError, match=message):
        jhdbm.score(tiny.model(), EXAMPLES, NEW, queries)


def test_missing_labels_are_left_to_the_hdp():
    labelled = np.arange(len(X)) % 3 > 0
    state = jhdbm.init(KEY, X, np.where(labelled, LABELS, None), RECIPE, labelled=labelled)
    assert state.classes == tiny.model().classes
    assert_array_equal(state.chain.corpus.labels < 0, ~labelled)


def test_a_recipe_is_chosen_from_the_data_or_refused():
    digits, _ = jhdbm.datasets.digits()
    assert recipes.choose(X)[1] == recipes.vectors()
    assert recipes.choose(np.array([[0, 255], [128, 3]]))[1] == recipes.vectors()
    assert recipes.choose(np.zeros((2, 9, 9, 3), np.uint8))[1] == recipes.natural_images()
    assert recipes.choose(255 * digits)[1] == recipes.characters()
    with pytest.raises(ValueError, match="Cannot choose"):
        jhdbm.fit(KEY, digits - 0.5, np.zeros(len(digits)))
