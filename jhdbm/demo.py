"""The demonstration: train on some classes, learn the others from one example, and draw it all."""

import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from matplotlib.figure import Figure

import jhdbm
from jhdbm import datasets, evaluate, plot, recipes
from jhdbm.datasets.sources import Folder


class Problem(NamedTuple):
    """Training data, a recipe, and named sets of one-shot tasks on classes that it lacks."""

    x: np.ndarray
    labels: np.ndarray
    recipe: jhdbm.Recipe
    tasks: dict[str, list[datasets.Episode]]


def digits(effort: float = 1.0) -> Problem:
    """Train on the digits 0 to 5, and tell 6, 7, 8 and 9 apart."""
    x, labels = datasets.digits()
    known = labels < 6
    recipe = recipes.characters(16, 16, hidden=(200,), words=128, topics=32, effort=effort)
    tasks = list(evaluate.episodes(0, x[~known], labels[~known], count=300, ways=4))
    return Problem(x[known], labels[known], recipe, {"4-way, 300 tasks": tasks})


def within_alphabets(drawings: datasets.Omniglot) -> list[datasets.Episode]:
    """500 seeded tasks of the same form as Omniglot's official runs."""
    images, labels, alphabets, drawers = drawings
    return list(evaluate.episodes(0, images, labels, 500, 20, alphabets, drawers))


def omniglot(effort: float = 1.0, folder: Folder = None) -> Problem:
    """Train on the background alphabets, and tell apart 20 characters of an evaluation alphabet."""
    tasks = {
        "20-way, 20 official runs": datasets.omniglot_runs(folder),
        "20-way, 500 tasks": within_alphabets(datasets.omniglot("evaluation", folder)),
    }
    background = datasets.omniglot("background", folder)
    return Problem(background.images, background.labels, recipes.characters(effort=effort), tasks)


def errors(model: jhdbm.Model, problem: Problem) -> dict[str, dict[str, evaluate.Estimate]]:
    """The one-shot error of the HDP and of the controls, on each set of tasks."""
    scorers: dict[str, evaluate.Scorer] = {
        "HDP-DBM": partial(jhdbm.score, model),
        "cosine, top layer": evaluate.cosine(partial(evaluate.centred_words, model)),
        "cosine, normalised pixels": evaluate.cosine(partial(jhdbm.visible, model)),
        "cosine, raw pixels": evaluate.cosine(np.asarray),
    }
    return {
        title: {name: evaluate.one_shot_error(scorer, tasks) for name, scorer in scorers.items()}
        for title, tasks in problem.tasks.items()
    }


def picture(key: jax.Array, model: jhdbm.Model, examples: np.ndarray) -> Figure:
    """Features, topics, the tree, and what each example generates."""
    figure = Figure(figsize=(10, 10), layout="constrained")
    axes = figure.subplots(2, 2).ravel()
    keys = jax.random.split(key, len(examples))
    draws = [jhdbm.generate(k, model, x[None], 7) for k, x in zip(keys, examples, strict=True)]
    plot.filters(axes[0], model).set_title("Features of the first layer")
    plot.topics(axes[1], model).set_title("Most used topics")
    plot.tree(axes[2], model).set_title("Learned super-classes, and how many classes each has")
    plot.generated(axes[3], jhdbm.visible(model, examples), np.array(draws))
    axes[3].set_title("One example of a new class, and what it generates")
    return figure


def run(problem: Problem, out: Path, seed: int = 0) -> jhdbm.Model:
    """Train, print the errors, and write ``demo.png`` and the saved ``model`` into `out`."""
    out.mkdir(parents=True, exist_ok=True)
    fit_key, picture_key = jax.random.split(jax.random.key(seed))
    print(
        f"Training on {len(problem.x):,} images of {len(set(problem.labels))} classes.", flush=True
    )
    with warnings.catch_warnings(action="ignore", category=jhdbm.hdp.Full):
        model = jhdbm.fit(fit_key, problem.x, problem.labels, problem.recipe)
    print(model)
    jhdbm.save(out / "model", model)
    for title, results in errors(model, problem).items():
        print(f"\nOne-shot error on new classes ({title})")
        for name, error in results.items():
            print(f"  {name:<28}{error}")
    tasks = next(iter(problem.tasks.values()))
    examples = np.array([task.examples[i % len(task.examples)] for i, task in enumerate(tasks[:8])])
    picture(picture_key, model, examples).savefig(out / "demo.png", dpi=100)
    print(f"\nWrote {out / 'demo.png'} and {out / 'model'}.")
    return model
