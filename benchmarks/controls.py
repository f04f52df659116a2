"""The controls. Each scores row numbers of a split's new and test inputs, from fixed features."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC

from benchmarks.splits import Split
from jhdbm import evaluate


def featurised(split: Split, features: Callable, known: bool = True) -> Split:
    """The split with flat features in place of inputs, and at most 16,000 `known` ones."""
    each = min(16_000, len(split.known.x)) // len(set(split.known.labels)) if known else 1
    parts = (
        part._replace(x=np.asarray(features(part.x), np.float32).reshape(len(part.x), -1))
        for part in (split.known.thinned(each), split.new, split.test)
    )
    return Split(split.name, *parts)


def cosine(split: Split, project: Callable = np.asarray) -> evaluate.Scorer:
    new, test = project(split.new.x), project(split.test.x)
    return lambda rows, labels, queries: evaluate.cosine(np.asarray)(
        new[rows], labels, test[queries]
    )


def discriminants(split: Split) -> list[evaluate.Scorer]:
    """Cosine after regularised discriminant analysis of the known classes, in four settings.

    They are two amounts of shrinkage, with and without the directions that separate no classes.
    """
    x, labels = split.known
    pca = PCA(min(x.shape[1], 512), random_state=0).fit(x)
    x, ids = pca.transform(x), np.unique(labels, return_inverse=True)[1]
    means = np.stack([x[ids == label].mean(0) for label in range(ids.max() + 1)])
    values, axes = np.linalg.eigh(np.cov((x - means[ids]).T))
    projections = []
    for shrinkage in (0.1, 3.0):
        white = np.float32(axes / np.sqrt(values + shrinkage * values.mean()))
        between = np.linalg.svd(means @ white, full_matrices=False).Vh[: min(len(means) - 1, 100)]
        projections += [white, white @ between.T]
    reduced = Split(
        split.name, split.known, *(p._replace(x=pca.transform(p.x)) for p in split[2:4])
    )
    return [cosine(reduced, partial(lambda matrix, x: x @ matrix, each)) for each in projections]


def _by_class(rows: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    return [rows[labels == label] for label in np.unique(labels)]


def nearest_neighbour(split: Split) -> evaluate.Scorer:
    def scorer(rows: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
        distances = euclidean_distances(split.new.x, split.test.x[queries], squared=True)
        return -np.array([distances[members].min(0) for members in _by_class(rows, labels)]).T

    return scorer


def svm(split: Split, negatives: int = 500) -> evaluate.Scorer:
    """A balanced RBF machine for each class: its examples against inputs of the known classes."""
    others = np.random.default_rng(0).choice(split.known.x, negatives, replace=False)
    x = np.concatenate([others, split.new.x])

    def kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.exp(-euclidean_distances(a, b, squared=True) / others.var(0).sum())

    def scorer(rows: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
        gram, classes = kernel(x, x), _by_class(rows, labels)
        weights = np.zeros((len(classes), len(x)), np.float32)
        for row, members in zip(weights, classes, strict=True):
            used = np.append(np.arange(negatives), negatives + members)
            machine = SVC(kernel="precomputed", class_weight="balanced")
            machine.fit(gram[np.ix_(used, used)], used >= negatives)
            row[used[machine.support_]] = machine.dual_coef_[0]
        return (weights @ kernel(x, split.test.x[queries])).T

    return scorer
