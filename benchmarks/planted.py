"""Recover a planted tree (30 topics, 60 classes, 6 super-classes), and detect unseen classes."""

import argparse
from typing import NamedTuple

import jax
import numpy as np
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from jhdbm import hdp


class Planted(NamedTuple):
    counts: np.ndarray
    labels: np.ndarray
    parents: np.ndarray


def plant(
    seed: int, topics: int = 30, classes: int = 60, superclasses: int = 6, each: int = 10
) -> Planted:
    """Documents of 100 tokens over 300 words, drawn from the model with NumPy."""
    rng = np.random.default_rng(seed)

    def children(parents: np.ndarray, concentration: float) -> np.ndarray:
        return np.array([rng.dirichlet(concentration * row + 1e-9) for row in parents])

    parents, labels = np.arange(classes) % superclasses, np.repeat(np.arange(classes), each)
    homes = children(np.full((superclasses, topics), 1 / topics), 20)
    theta = children(children(homes[parents], 20)[labels], 10)
    words = theta @ rng.dirichlet(np.full(300, 0.05), topics)
    return Planted(rng.multinomial(100, words), labels, parents)


def recovery(seed: int, sweeps: int, max_topics: int) -> str:
    counts, labels, parents = plant(seed)
    prior, found = hdp.Prior(max_topics, max_superclasses=64), []
    for name, start in (("one", np.zeros(60, int)), ("one per class", np.arange(60))):
        fit = hdp.fit(
            jax.random.key(seed),
            counts,
            labels,
            sweeps,
            prior=prior,
            start={"parents": start},
            progress=False,
        )
        found.append(
            f"from {name}: ARI {adjusted_rand_score(parents, fit.parents):.3f}, "
            f"{len(fit.topics)} topics, {np.sum(fit.topic_weights > 0.002)} above 0.2%"
        )
    return "; ".join(found)


def novelty(seed: int, sweeps: int, max_topics: int) -> float:
    """The AUROC of "new class" for documents of 12 unseen classes against those of known ones."""
    counts, labels, _ = plant(seed, classes=72, each=12)
    train, key = (labels < 60) & (np.arange(len(labels)) % 12 < 10), jax.random.key(seed)
    fit = hdp.fit(key, counts[train], labels[train], sweeps, max_topics, progress=False)
    seats = fit.classify(key, counts[~train])
    return roc_auc_score(labels[~train] >= 60, seats.new_class.sum(1) + seats.new_superclass)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=range(10), help="develop on 100 and up"
    )
    parser.add_argument("--sweeps", type=int, default=600)
    parser.add_argument("--max-topics", type=int, default=64)
    args = parser.parse_args()
    for seed in args.seeds:
        print(f"seed {seed}, {recovery(seed, args.sweeps, args.max_topics)}", flush=True)
    areas = [novelty(seed, args.sweeps, args.max_topics) for seed in args.seeds[:3]]
    print(f"New-class AUROC {np.mean(areas):.3f} +/- {np.std(areas) / np.sqrt(len(areas)):.3f}")
