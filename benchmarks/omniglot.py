"""Omniglot's 20-way one-shot error, with the wall time and the peak memory of the whole run."""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
from scipy.special import softmax

import jhdbm
from jhdbm import datasets, demo, evaluate, recipes

HELD_OUT = "Bengali", "Burmese_(Myanmar)", "Grantha", "Gujarati", "Korean"


def development() -> demo.Problem:
    """Settings are chosen here: on five background alphabets that training does not see."""
    drawings = datasets.omniglot("background")
    held = np.isin(drawings.alphabets, HELD_OUT)
    tasks = demo.within_alphabets(datasets.Omniglot(*(column[held] for column in drawings)))
    return demo.Problem(
        drawings.images[~held], drawings.labels[~held], recipes.characters(), {"development": tasks}
    )


def calibration(model: jhdbm.Model, tasks: list[datasets.Episode]) -> float:
    """The softmax of the scores is `predict_proba` given that the answer is one of the 20."""
    scores = [jhdbm.score(model, x, np.arange(len(x)), queries) for x, queries, _ in tasks]
    answers = np.concatenate([task.answers for task in tasks])
    return evaluate.calibration_error(softmax(np.concatenate(scores), 1), answers)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true", help=development.__doc__)
    parser.add_argument("--dbm", action="store_true", help="recipes.characters_dbm()")
    parser.add_argument("--out", type=Path, default=Path("out/omniglot"))
    args, started = parser.parse_args(), time.perf_counter()
    problem = development() if args.development else demo.omniglot()
    if args.dbm:
        problem = problem._replace(recipe=recipes.characters_dbm())
    model = demo.run(problem, args.out)
    for title, tasks in problem.tasks.items():
        print(f"Calibration error ({title}): {calibration(model, tasks):.1%}")
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{(time.perf_counter() - started) / 60:.1f} minutes, peak memory {gigabytes:.1f} GB")
