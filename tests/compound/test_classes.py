"""The predictive, added classes, and the options of `fit`."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import jhdbm
from jhdbm import hdp, loop
from jhdbm.compound.model import transform
from tests.compound import tiny
from tests.compound.tiny import KEY, LABELS, NEW, RECIPE, X, same


def test_added_and_known_classes_compete_and_strangers_get_none():
    model, (queries, truth) = tiny.model(), tiny.draw(range(15), 20, seed=3)
    added, before = np.isin(truth, NEW), np.asarray(jhdbm.predict_proba(model, queries))
    assert before[added, -1].mean() > 3 * before[~added, -1].mean()
    for name in NEW[::-1]:
        model = jhdbm.add_class(model, tiny.draw([name], 2, seed=4)[0], name)
    assert model.classes == (*tiny.model().classes, *NEW[::-1])
    chances = np.asarray(jhdbm.predict_proba(model, queries, added=1, none=1))
    weighted = chances * np.repeat([1, 2, 1.8], [12, 3, 1])
    weighted /= weighted.sum(1, keepdims=True)
    assert_allclose(jhdbm.predict_proba(model, queries), weighted, atol=1e-5)
    assert_allclose(chances.sum(1), 1, atol=1e-5)
    right = np.array([*model.classes, -1])[chances.argmax(1)] == truth
    assert min(right[added].mean(), right[~added].mean()) > 2 / 3  # Chance is 1 in 16.
    assert not jhdbm.predict_proba(model, queries, none=0)[:, -1].any()


@pytest.mark.parametrize(("name", "message"), [(1, "already has"), ("x", "same kind")])
def test_bad_names_are_explained(name, message):
    with pytest.raises(ValueError, match=message):
        jhdbm.add_class(tiny.model(), X[:1], name)


def test_the_score_is_the_documented_ratio():
    model = jhdbm.add_class(tiny.model(), X[:2], 99)
    classes, tree, tuning = model.posteriors, model.tree, model.tuning

    def unit(rows):
        return np.asarray(rows, float) / np.sum(rows, -1, keepdims=True)

    topics = unit(tree.topics * np.exp(tuning.topics))
    root = tree.levels["root"].weights @ topics
    words = unit(
        classes.weights @ topics
        + np.exp(tuning.kinship) * classes.parent_probs @ unit(model.superclass_words + 0.05 * root)
        + np.exp(tuning.novelty) * classes.examples[:, None] * classes.mean_words
    )
    ratios = 10 * np.exp(tuning.evidence) * unit(jhdbm.features(model, X)) @ np.log(words / root).T
    ratios += tuning.shot_bias / classes.examples
    background = np.logaddexp(logsumexp(ratios[:, :-1], 1) - np.log(12), 0) - np.log(2)
    found = jhdbm.score(tiny.model(), X[:2], [0, 0], X)[:, 0]
    assert_allclose(found, ratios[:, -1] - background, atol=2e-3)


def test_posterior_samples_are_averaged_as_probabilities():
    models = [state.model for state in tiny.history()[-2:]]
    each = [np.exp(jhdbm.score(model, X[:1], [0], X[:9])) for model in models]
    assert_allclose(np.exp(jhdbm.score(models, X[:1], [0], X[:9])), np.mean(each, 0), rtol=1e-4)
    each = [jhdbm.predict_proba(model, X[:9]) for model in models]
    assert_allclose(jhdbm.predict_proba(models, X[:9]), np.mean(each, 0), atol=1e-6)
    with pytest.raises(TypeError, match=r"state\.model"):
        jhdbm.predict_proba(tiny.history()[-1], X)


def test_episodes_tune_the_topics_and_the_concentrations():
    before, after = (state.tuning for state in tiny.history()[-2:])
    assert not any(np.any(leaf) for leaf in before)
    assert all(np.any(leaf) for leaf in after)


def test_given_super_classes_and_unlabelled_rows_are_kept(tmp_path):
    parents = {label: "ab"[label % 2] for label in LABELS}
    recipe = replace(RECIPE, phases=[replace(RECIPE.phases[4], opening=hdp.cluster_classes)])
    options = {"parents": parents, "unlabelled": X[:20], "start": tiny.model()}
    model = jhdbm.fit(KEY, X, LABELS, recipe, progress=False, checkpoint=tmp_path, **options)
    assert_array_equal(model.parents, np.array(model.classes) % 2)
    assert same(model.params.weights, tiny.model().params.weights)
    assert model.tree.tokens.sum() == 20 * (len(X) + 20)
    seats = jhdbm.load(tmp_path).chain.sites["labels"][-20:]
    assert np.mean(seats == np.arange(20) // 13) > 4 / 20  # One draw; guessing gets 1 in 20.
    jhdbm.save(tmp_path, model)
    assert same(jhdbm.load(tmp_path), model)
    with pytest.raises(ValueError, match="map every class"):
        jhdbm.init(KEY, X, LABELS, RECIPE, parents={1: "a"})
    with pytest.raises(ValueError, match="hidden"):
        jhdbm.init(KEY, X, LABELS, replace(RECIPE, hidden=RECIPE.hidden[1:]), start=model)


def test_batches_hold_runs_of_a_class_and_every_row_once():
    labels = np.random.default_rng(0).permutation(np.arange(40) // 8)
    order = loop.shuffle([0], 40, 8, loop.Runs(labels, 4))
    assert sorted(order.ravel()) == list(range(40))
    assert not np.ptp(labels[order].reshape(-1, 4), axis=1).any()
    assert np.ptp(labels[order], axis=1).any()


def test_the_front_end_maps_a_memory_map_to_another(tmp_path):
    np.save(tmp_path / "x.npy", np.tile(X, (2, 1)))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    v = transform(RECIPE, None, mapped)
    assert isinstance(v, np.memmap)
    assert_array_equal(v, mapped)
