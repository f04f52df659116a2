"""Few-shot protocols for any scoring function: N-way tasks, and one class against the rest.

A scoring function is ``scorer(examples, example_labels, queries) -> [queries, classes]``, such as
``functools.partial(jhdbm.score, model)``.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jhdbm import checks, limits, tables
from jhdbm.compound import Model, features
from jhdbm.datasets import Episode

Scorer = Callable[[Any, Any, Any], Any]


class Estimate(NamedTuple):
    """A mean, and its standard error."""

    mean: float
    stderr: float

    @classmethod
    def of(cls, values: Any) -> "Estimate":
        """From independent values, such as one for each task or class."""
        spread = np.std(values, ddof=1) if len(values) > 1 else np.nan
        return cls(float(np.mean(values)), float(spread / np.sqrt(len(values))))

    def __repr__(self) -> str:
        return f"{100 * self.mean:.1f}% +/- {100 * self.stderr:.1f}"


def cosine(features: Callable[[Any], Any]) -> Scorer:
    """The control: cosine similarity to the mean of a class's examples, on these features."""

    def unit_rows(rows: Any) -> np.ndarray:
        rows = np.asarray(rows, np.float32).reshape(len(rows), -1)
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)

    def scorer(examples: Any, labels: Any, queries: Any) -> np.ndarray:
        classes, ids = checks.class_ids(labels, len(examples))
        rows = unit_rows(features(examples))
        sums = np.zeros((len(classes), rows.shape[1]), rows.dtype)
        np.add.at(sums, ids, rows)
        return unit_rows(features(queries)) @ unit_rows(sums).T

    return scorer


def centred_words(model: Model, x: Any) -> Float[np.ndarray, "rows words"]:
    """The top layer in the form that suits `cosine` best: its logs, less the average class's."""
    logs = np.log(np.asarray(features(model, x)) + 1e-6)
    known = np.asarray(model.posteriors.mean_words)[: model.trained].mean(0)
    logs -= np.log(known + 1e-12) / model.recipe.predictor.power
    return logs - logs.mean(1, keepdims=True)


def episodes(
    seed: int,
    x: Any,
    labels: Any,
    count: int,
    ways: int,
    groups: Any = None,
    sources: Any = None,
) -> list[Episode]:
    """Seeded tasks with one example and one query for each of `ways` classes.

    Args:
        seed: for NumPy's generator.
        x, labels: the inputs and their classes.
        count, ways: the number of tasks, and of classes in each.
        groups: each input's group, such as its alphabet. A task keeps within one.
        sources: each input's source, such as its drawer. A task takes its examples from one and
            its queries from another. By default each class's inputs are paired at random.
    """
    checks.at_least(1, count=count, ways=ways)
    rng = np.random.default_rng(seed)
    _, ids = checks.class_ids(labels, len(x))
    groups = np.zeros(len(x)) if groups is None else np.asarray(groups)
    pools = [pool for g in np.unique(groups) if len(pool := np.unique(ids[groups == g])) >= ways]
    if not pools:
        raise ValueError(f"Expected a group with at least {ways} classes, found none. Lower ways.")
    x = x if tables.column_names(x) else np.asarray(x)
    sources = None if sources is None else np.asarray(sources)
    limits.require(limits.ENTRIES, count=count, ways=ways, values=2 * np.size(x) // len(x))
    if (fewest := np.bincount(ids)[np.concatenate(pools)].min()) < 2:
        raise ValueError(f"Expected two inputs of each class, got {fewest}. Drop such classes.")

    def task() -> Episode:
        chosen = rng.choice(pools[rng.integers(len(pools))], ways, replace=False)
        members = [np.flatnonzero(ids == label) for label in chosen]
        if sources is None:
            pairs = np.array([rng.choice(rows, 2, replace=False) for rows in members])
        else:
            two = rng.choice(np.unique(sources[members[0]]), 2, replace=False)
            pairs = np.array([[rows[sources[rows] == s][0] for s in two] for rows in members])
        return Episode(tables.take(x, pairs[:, 0]), tables.take(x, pairs[:, 1]), np.arange(ways))

    return [task() for _ in range(count)]


def _scores(scorer: Scorer, examples: Any, labels: Any, queries: Any) -> np.ndarray:
    scores = np.asarray(scorer(examples, labels, queries))
    if np.isnan(scores).any():
        raise ValueError(f"Expected the scorer to give numbers, got {np.isnan(scores).sum()} NaNs.")
    return scores


def one_shot_error(scorer: Scorer, tasks: Iterable[Episode]) -> Estimate:
    """The share of queries whose best-scoring class is wrong. Each is classified on its own."""
    errors = [
        np.mean(
            np.argmax(_scores(scorer, examples, np.arange(len(examples)), queries), 1) != answers
        )
        for examples, queries, answers in tasks
    ]
    if not errors:
        raise ValueError("Expected at least one task, got none. A generator can be read only once.")
    return Estimate.of(errors)


def calibration_error(probabilities: Any, answers: Any, bins: int = 15) -> float:
    """The mean gap between confidence and accuracy, over equally wide bins of confidence."""
    probabilities = checks.numbers(probabilities, "probabilities")
    confidence, right = probabilities.max(1), probabilities.argmax(1) == np.asarray(answers)
    gaps, _ = np.histogram(np.minimum(confidence, 1), bins, (0, 1), weights=confidence - right)
    return float(np.abs(gaps).sum() / len(right))


class Ranking(NamedTuple):
    """The AUROC of each new class, averaged over the draws of its examples.

    Attributes:
        classes, shots: the new classes, and the numbers of examples.
        auroc: with every other test input as a negative.
        among_new: with only the other new classes as negatives. A model can look good on `auroc`
            just by recognising the classes that it knows.
    """

    classes: tuple
    shots: tuple[int, ...]
    auroc: Float[np.ndarray, "shots classes"]
    among_new: Float[np.ndarray, "shots classes"]

    def gini(self, among_new: bool = False) -> dict[int, Estimate]:
        """2 AUROC - 1 for each number of examples, with its standard error over classes."""
        table = self.among_new if among_new else self.auroc
        return {k: Estimate.of(2 * row - 1) for k, row in zip(self.shots, table, strict=True)}

    def __repr__(self) -> str:
        rows = [
            f"{k:>8}  {gini.mean:.3f} +/- {gini.stderr:.3f}  {auroc.mean():.3f}  {new.mean:.3f}"
            for (k, gini), auroc, new in zip(
                self.gini().items(), self.auroc, self.gini(True).values(), strict=True
            )
        ]
        return "\n".join(["examples  2 AUROC - 1      AUROC  among new classes", *rows]).replace(
            "nan", "-"
        )


def _auroc(positives: np.ndarray, negatives: np.ndarray) -> float:
    """scikit-learn's checks would take longer than everything else on thousands of rankings."""
    if not len(negatives):
        return np.nan
    negatives = np.sort(negatives)
    below, tied = (np.searchsorted(negatives, positives, side) for side in ("left", "right"))
    return float(np.mean(below + tied) / (2 * len(negatives)))


def against_the_rest(
    scorer: Scorer,
    x: Any,
    labels: Any,
    test_x: Any,
    test_labels: Any,
    shots: Sequence[int] = (1, 3, 5, 10),
    *,
    draws: int = 10,
    seed: int = 0,
) -> Ranking:
    """The paper's test: learn each new class from a few examples, and rank every test input.

    Every draw is given to `scorer` as a class of its own in one call, so a class's scores must not
    depend on the other classes.

    Args:
        scorer: the scoring function.
        x, labels: inputs of the new classes, from which examples are drawn.
        test_x, test_labels: the inputs to rank, of new and known classes.
        shots: the numbers of examples.
        draws: how often the examples are drawn.
        seed: for NumPy's generator.
    """
    checks.at_least(1, draws=draws, shots=min(shots))
    test_x = tables.by_name(test_x, tables.column_names(x), "test_x")
    rng, (classes, ids) = np.random.default_rng(seed), checks.class_ids(labels, len(x))
    names, test_ids = checks.class_ids(test_labels, len(test_x))
    if absent := [name for name in classes if name not in names]:
        raise ValueError(f"Expected test inputs of every new class, found none of {absent[:5]}.")
    if (fewest := np.bincount(ids).min()) < max(shots):
        raise ValueError(f"Expected {max(shots)} inputs of each class, got {fewest}. Lower shots.")
    limits.require(limits.ENTRIES, draws=draws, trials=len(shots) * len(classes), tests=len(test_x))
    trials = list(np.ndindex(len(shots), len(classes), draws))
    chosen = [rng.choice(np.flatnonzero(ids == c), shots[k], replace=False) for k, c, _ in trials]
    columns = np.repeat(np.arange(len(trials)), [len(rows) for rows in chosen])
    scores = _scores(scorer, tables.take(x, np.concatenate(chosen)), columns, test_x)
    own = test_ids == np.array([names.index(name) for name in classes])[:, None]
    new = own.any(0)
    areas = [
        (_auroc(column[own[c]], column[~own[c]]), _auroc(column[own[c]], column[new & ~own[c]]))
        for (_, c, _), column in zip(trials, np.ascontiguousarray(scores.T), strict=True)
    ]
    auroc, among_new = np.reshape(np.transpose(areas), (2, len(shots), -1, draws)).mean(-1)
    return Ranking(classes, tuple(shots), auroc, among_new)
