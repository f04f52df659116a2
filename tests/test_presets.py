"""The presets learn, on planted problems. `characters` runs in the notebooks and the demo."""

from functools import cache, partial

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jhdbm
from jhdbm import evaluate, plot, recipes
from jhdbm.estimator import Classifier

KEY = jax.random.key(0)
SMALL = {"words": 64, "draws": 50, "topics": 12, "superclasses": 8}
VECTORS = recipes.vectors(**SMALL, effort=0.2)


def embeddings():
    """16 classes in 4 families, under loud noise in 4 of the 24 columns."""
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(16), 20)
    centres = 1.5 * rng.normal(size=(4, 24)).repeat(4, 0) + 0.7 * rng.normal(size=(16, 24))
    noise = rng.normal(size=(320, 24)) * np.where(np.arange(24) < 4, 20, 0.5)
    return (centres[labels] + noise).astype(np.float32), labels


def test_vectors_beat_cosine_and_place_a_new_class_in_its_family():
    x, labels = embeddings()
    new = labels % 4 == 0
    model = jhdbm.fit(KEY, x[~new], labels[~new], VECTORS, progress=False)
    ours, cosine = (
        evaluate.against_the_rest(scorer, x[new][::2], labels[new][::2], x[1::2], labels[1::2], [1])
        for scorer in (partial(jhdbm.score, model), evaluate.cosine(np.asarray))
    )
    assert ours.auroc.mean() > max(0.95, cosine.auroc.mean())
    assert adjusted_rand_score(np.array(model.classes) // 4, model.parents) > 0.6
    taught = jhdbm.add_class(model, x[:3], 0)
    assert taught.parents[-1] in model.parents[:3]
    drawn = jhdbm.generate(KEY, model, label=5, count=50).mean(0)[4:]
    assert labels[np.argmin(np.linalg.norm(x[:, 4:] - drawn, axis=1))] // 4 == 1


@cache
def subtle():
    """60 classes that differ a little in each of 48 columns, and a model of 40 of them."""
    rng, labels = np.random.default_rng(0), np.tile(np.arange(60), 40)
    x = np.float32(0.5 * rng.normal(size=(60, 48))[labels] + rng.normal(size=(2400, 48)))
    taught = (labels < 40) & (np.arange(2400) < 1200)
    recipe = recipes.vectors(words=512, draws=20, topics=12, superclasses=8, effort=0.3)
    return x, labels, taught, jhdbm.fit(KEY, x[taught], labels[taught], recipe, progress=False)


def test_words_lose_nothing_that_cosine_on_the_features_knows():
    x, labels, taught, model = subtle()
    cosine, held = evaluate.cosine(partial(jhdbm.visible, model)), (labels < 40) & ~taught
    tasks = evaluate.episodes(0, x[labels >= 40], labels[labels >= 40], count=100, ways=20)
    ours, control = (
        evaluate.one_shot_error(s, tasks) for s in (partial(jhdbm.score, model), cosine)
    )
    assert ours.mean < control.mean + 2 * control.stderr
    chances = (
        jhdbm.predict_proba(model, x[held], none=0),
        cosine(x[taught], labels[taught], x[held]),
    )
    ours, control = (evaluate.Estimate.of(each.argmax(1) == labels[held]) for each in chances)
    assert ours.mean > control.mean - 2 * control.stderr


def test_a_class_keeps_the_exact_mean_of_its_softened_words():
    x, labels, taught, model = subtle()
    words = np.asarray(jhdbm.features(model, x[taught]), float) ** model.recipe.predictor.power
    words /= words.sum(1, keepdims=True)
    means = [words[labels[taught] == label].mean(0) for label in range(40)]
    np.testing.assert_allclose(model.posteriors.mean_words, means, rtol=1e-3)


def test_none_of_these_survives_added_classes():
    x, labels, _, model = subtle()

    def refused(model):
        return np.mean(jhdbm.predict_proba(model, x[labels >= 50]).argmax(1) == len(model.classes))

    before = refused(model)
    for label in range(40, 50):
        model = jhdbm.add_class(model, x[[label]], label)
    assert refused(model) > before / 2 > 0.1


def test_complete_fills_a_tables_gaps_with_its_class():
    x, labels, _, model = subtle()
    rows, known = x[labels == 7][20:], np.arange(48) < 24
    errors = [
        np.mean((jhdbm.complete(KEY, model, rows * known, known, label) - rows) ** 2)
        for label in (7, 8)
    ]
    assert errors[0] < np.mean((rows * ~known) ** 2) < errors[1]


def test_the_estimator_works_in_a_pipeline():
    x, labels = embeddings()
    table, names = pd.DataFrame(x).add_prefix("column "), np.char.add("class ", labels.astype(str))
    kept = labels % 4 > 0  # Training folds then have the shape of the test above.
    rows = np.flatnonzero(kept)
    more = pd.concat([table.iloc[rows], table.iloc[rows[::4]] + 0.3])
    folds = [(np.arange(240), np.arange(240, 300))] * 2
    pipeline = make_pipeline(StandardScaler(), Classifier(VECTORS))
    truth = np.append(names[rows], names[rows[::4]])
    assert cross_val_score(pipeline, more, truth, cv=folds, error_score="raise").min() > 0.9
    fitted = Classifier(VECTORS).fit(table[kept], names[kept]).add_class(table[:2], "class 0")
    assert np.mean(fitted.predict(table[2:20]) == "class 0") > 0.7
    assert fitted.transform(table[:3]).shape == (3, 64)
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(table[table.columns[::-1]])


def test_natural_images_learn_new_colours_and_draw_them():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(27), 8)
    colours = 40 + 85 * np.array(np.unravel_index(labels, (3, 3, 3))).T
    x = (colours[:, None, None] + rng.integers(-30, 30, (216, 10, 12, 3))).astype(np.uint8)
    new, names = np.isin(labels, [2, 6, 18]), np.char.add("$_", labels.astype(str))
    recipe = recipes.natural_images(8, 4, hidden=(16,), **SMALL, effort=0.6)
    model = jhdbm.fit(KEY, x[~new], names[~new], recipe, progress=False)
    tasks = evaluate.episodes(0, x[new], labels[new], count=10, ways=3)
    assert evaluate.one_shot_error(partial(jhdbm.score, model), tasks).mean < 0.1
    drawn = np.stack([jhdbm.generate(KEY, model, x[labels == c][:3]) for c in (18, 6, 2)])
    assert drawn.shape == (3, 10, 8, 8, 3)
    # Red, green and blue are each drawn with more of their own channel than the other two are.
    assert drawn.mean((1, 2, 3)).argmax(0).tolist() == [0, 1, 2]
    figure = Figure()
    ax = plot.tree(figure.subplots(), model, x=x, labels=names, names=True)
    plot.history(plot.filters(plot.topics(ax, model), model), {"_$a_$": [1, 2]})
    figure.draw_without_rendering()
    assert ax.get_legend().get_texts()[0].get_text() == "_$a_$"
    assert "24 classes" in str(model)
