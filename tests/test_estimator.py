from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import estimator_checks_generator

from jhdbm import Phase, compound, recipes
from jhdbm.estimator import Classifier

# The checks fit on a dozen shapes of data, so this leaves out the phases that are slow to compile.
RECIPE = replace(
    recipes.vectors(words=64, topics=4, superclasses=0),
    phases=[Phase("topics", 2, words=compound.Encoded())],
)


CHECKS = list(estimator_checks_generator(Classifier(RECIPE)))


@pytest.mark.parametrize(("estimator", "check"), CHECKS, ids=[c.func.__name__ for _, c in CHECKS])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_an_added_class_takes_its_sorted_place_and_any_seed_will_do():
    labels = np.array(list("amno")).repeat(20)
    x = np.random.default_rng(0).normal(size=(80, 2)) + 9 * np.array(
        [[0, 0], [0, 1], [1, 0], [1, 1]]
    ).repeat(20, 0)
    for seed in (None, np.random.RandomState(0)):
        fitted = Classifier(RECIPE, seed).fit(x[20:], labels[20:]).add_class(x[:3], "a")
        assert fitted.classes_.tolist() == list("amno")
        assert roc_auc_score(labels, fitted.predict_proba(x), multi_class="ovr") > 0.95
