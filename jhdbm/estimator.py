"""A scikit-learn classifier over `fit`, `add_class`, `predict_proba` and `features`."""

from typing import Any, Self

import jax
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

import jhdbm


class Classifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """An HDP-DBM for `Pipeline` and `cross_val_score`. The fitted model is `model_`.

    Args:
        recipe: by default `recipes.vectors()`. With others, inputs may have more than two axes.
        random_state: the seed.
    """

    def __init__(self, recipe: jhdbm.Recipe | None = None, random_state: int = 0) -> None:
        self.recipe, self.random_state = recipe, random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Train on inputs and their labels."""
        x = validate_data(self, X, allow_nd=True)
        key, recipe = jax.random.key(self.random_state), self.recipe or jhdbm.recipes.vectors()
        self.model_ = jhdbm.fit(key, x, y, recipe, progress=False)
        return self

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        return np.array(self.model_.classes)

    def _inputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, allow_nd=True, reset=False)

    def add_class(self, X: Any, name: Any) -> Self:
        """Learn one more class from a few examples, without training again."""
        x = self._inputs(X)
        self.model_ = jhdbm.add_class(self.model_, x, name)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, given that the input belongs to one of them."""
        x = self._inputs(X)
        return np.asarray(jhdbm.predict_proba(self.model_, x, none=0.0))[:, :-1]

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def transform(self, X: Any) -> np.ndarray:
        """The expected word counts."""
        x = self._inputs(X)
        return np.asarray(jhdbm.features(self.model_, x))
