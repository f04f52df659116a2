"""One-shot classification, for any scoring function.

A scoring function is ``scorer(examples, example_labels, queries) -> [queries, classes]``, such as
``functools.partial(jhdbm.score, model)``.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jhdbm import checks
from jhdbm.datasets import Episode

Scorer = Callable[[Any, Any, Any], Any]


class Estimate(NamedTuple):
    """A mean over episodes, and its standard error."""

    mean: float
    stderr: float

    def __str__(self) -> str:
        return f"{100 * self.mean:.1f}% +/- {100 * self.stderr:.1f}"


def cosine(features: Callable[[Any], Any]) -> Scorer:
    """The control: cosine similarity to the mean of a class's examples, on these features."""

    def unit_rows(rows: Any) -> np.ndarray:
        rows = np.asarray(rows, np.float32).reshape(len(rows), -1)
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)

    def scorer(examples: Any, labels: Any, queries: Any) -> np.ndarray:
        classes, ids = checks.class_ids(labels, len(examples))
        sums = np.eye(len(classes))[ids].T @ unit_rows(features(examples))
        return unit_rows(features(queries)) @ unit_rows(sums).T

    return scorer


def episodes(
    seed: int,
    x: np.ndarray,
    labels: Any,
    count: int,
    ways: int,
    groups: Any = None,
    sources: Any = None,
) -> Iterator[Episode]:
    """Seeded tasks with one example and one query for each of `ways` classes.

    Args:
        seed: for NumPy's generator.
        x, labels: the inputs and their classes.
        count, ways: the number of tasks, and of classes in each.
        groups: each input's group, such as its alphabet. A task keeps within one.
        sources: each input's source, such as its drawer. A task takes its examples from one and
            its queries from another. By default each class's inputs are paired at random.
    """
    rng = np.random.default_rng(seed)
    _, ids = checks.class_ids(labels, len(x))
    groups = np.zeros(len(x)) if groups is None else np.asarray(groups)
    pools = [pool for g in np.unique(groups) if len(pool := np.unique(ids[groups == g])) >= ways]
    if not pools:
        raise ValueError(f"Expected a group with at least {ways} classes, found none. Lower ways.")
    for _ in range(count):
        chosen = rng.choice(pools[rng.integers(len(pools))], ways, replace=False)
        members = [np.flatnonzero(ids == label) for label in chosen]
        if sources is None:
            pairs = np.array([rng.choice(rows, 2, replace=False) for rows in members])
        else:
            two = rng.choice(np.unique(sources[members[0]]), 2, replace=False)
            pairs = np.array([[rows[sources[rows] == s][0] for s in two] for rows in members])
        yield Episode(x[pairs[:, 0]], x[pairs[:, 1]], np.arange(ways))


def one_shot_error(scorer: Scorer, tasks: Iterable[Episode]) -> Estimate:
    """The share of queries whose best-scoring class is wrong. Each is classified on its own."""
    errors = [
        np.mean(np.argmax(scorer(examples, np.arange(len(examples)), queries), 1) != answers)
        for examples, queries, answers in tasks
    ]
    return Estimate(float(np.mean(errors)), float(np.std(errors, ddof=1) / np.sqrt(len(errors))))
