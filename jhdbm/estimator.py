"""A scikit-learn classifier over `fit`, `add_class`, `predict_proba` and `features`."""

from numbers import Integral
from typing import Any, Self

import jax
import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import jhdbm


class Classifier(ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """An HDP-DBM for `Pipeline` and `cross_val_score`. The fitted model is `model_`.

    Args:
        recipe: by default `recipes.vectors()`. With others, inputs may have more than two axes.
        random_state: a seed, a NumPy `RandomState`, or None for NumPy's global one.
    """

    def __init__(self, recipe: jhdbm.Recipe | None = None, random_state: Any = 0) -> None:
        self.recipe, self.random_state = recipe, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Train on inputs and their labels."""
        x, y = validate_data(self, X, y, allow_nd=True)
        check_classification_targets(y)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        recipe = self.recipe or jhdbm.recipes.vectors()
        self.model_ = jhdbm.fit(jax.random.key(seed), x, y, recipe, progress=False)
        self.classes_ = np.unique(y)
        return self

    def _inputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, allow_nd=True, reset=False)

    def add_class(self, X: Any, name: Any) -> Self:
        """Learn one more class from a few examples, without training again."""
        x = self._inputs(X)
        self.model_ = jhdbm.add_class(self.model_, x, name)
        self.classes_ = np.unique(self.model_.classes)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`, given that the input belongs to one of them."""
        x = self._inputs(X)
        chances = np.asarray(jhdbm.predict_proba(self.model_, x, none=0.0), float)
        chances = chances[:, np.argsort(self.model_.classes)]
        return chances / chances.sum(1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    @property
    def _n_features_out(self) -> int:
        return self.model_.params.units[-1].size

    def transform(self, X: Any) -> np.ndarray:
        """The expected word counts."""
        x = self._inputs(X)
        return np.array(jhdbm.features(self.model_, x))
