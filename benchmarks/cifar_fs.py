"""CIFAR-FS: 5-way accuracy on 20 classes of CIFAR-100, after training on 64 others."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import jhdbm
from benchmarks.few_shot import trained
from benchmarks.splits import Part
from jhdbm import datasets, evaluate, recipes

#: Fine labels, as Bertinetto et al. (2019) divide them.
DEVELOPMENT = 4, 7, 14, 15, 19, 26, 27, 32, 40, 47, 48, 55, 71, 73, 87, 89
REPORTED = 2, 5, 8, 21, 34, 42, 46, 58, 60, 62, 69, 70, 77, 83, 84, 86, 94, 95, 98, 99
TASKS, WAYS, QUERIES = 2000, 5, 15


def accuracy(scorer: Callable, new: Part, shots: int) -> evaluate.Estimate:
    """A class's scores do not depend on the other classes, so one call serves every task."""
    rng, names = np.random.default_rng(0), np.unique(new.labels)
    members = np.array([np.flatnonzero(new.labels == name) for name in names])
    chosen = np.array([rng.choice(members, WAYS, replace=False) for _ in range(TASKS)])
    rows = rng.permuted(chosen, axis=2)[..., : shots + QUERIES]
    classes = np.arange(TASKS * WAYS).reshape(TASKS, 1, 1, WAYS)
    scores = scorer(new.x[rows[..., :shots].ravel()], np.repeat(classes.ravel(), shots), new.x)
    answers = np.asarray(scores)[rows[..., shots:, None], classes].argmax(-1)
    return evaluate.Estimate.of(np.mean(answers == np.arange(WAYS)[:, None], (1, 2)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true", help="the 16 other classes")
    parser.add_argument("--out", type=Path, default=Path("out/cifar-fs"))
    args = parser.parse_args()
    warnings.simplefilter("ignore", jhdbm.hdp.Full)
    halves = zip(datasets.cifar100("train"), datasets.cifar100("test"), strict=True)
    every = Part(*[np.concatenate(pair) for pair in halves][:2])
    fine = np.unique(every.labels, return_inverse=True)[1]  # Their names are in alphabetical order.
    known = every.where(~np.isin(fine, DEVELOPMENT + REPORTED))
    new = every.where(np.isin(fine, DEVELOPMENT if args.development else REPORTED))
    model = trained(args.out, known, recipes.natural_images())
    for name, scorer in {
        "jhdbm": partial(jhdbm.score, model),
        "cosine, top layer": evaluate.cosine(partial(evaluate.centred_words, model)),
        "cosine, front end": evaluate.cosine(partial(jhdbm.visible, model)),
    }.items():
        print(
            f"{name:<20}1 and 5 examples:", *(accuracy(scorer, new, k) for k in (1, 5)), flush=True
        )
