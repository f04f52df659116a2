"""One class against the rest: the default recipe, the paper's method and the controls.

Models and results are kept in the output folder, so a stopped run goes on where it was.
"""

import argparse
import json
import resource
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import adjusted_mutual_info_score

import jhdbm
from benchmarks import controls, splits
from benchmarks.splits import Part, Split
from jhdbm import dbm, evaluate, plot, recipes, storage
from jhdbm.evaluate import Estimate, Ranking

KEY = jax.random.key(0)
SETS = {
    "cifar": (splits.cifar, "natural_images", (1, 3, 5, 10, 50)),
    "characters": (splits.characters, "characters", (1, 3, 5, 10)),
    "motion": (splits.motion, "motion", (1, 3, 5, 10, 50)),
}


def trained(
    folder: Path, data: Part, recipe: jhdbm.Recipe, keep: tuple = (), **options: object
) -> jhdbm.Model:
    """The fitted model. Those at the ends of the phases in `keep` are saved beside it."""
    ends = dict(zip(recipe.boundaries(len(data.x))[1:], recipe.phases, strict=True))

    def save_stage(state: jhdbm.State, infos: object) -> None:
        if (phase := ends.get(int(state.step))) and phase.name in keep:
            jhdbm.save(folder / phase.name, state.model)

    if not storage.exists(folder / "model"):
        started, run = time.perf_counter(), folder / "run"
        resume = jhdbm.load(run) if storage.exists(run) else None
        options |= {"checkpoint": run, "resume": resume, "callback": save_stage}
        jhdbm.save(folder / "model", jhdbm.fit(KEY, *data, recipe, **options))
        minutes = (time.perf_counter() - started) / 60
        gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"{folder}: {minutes:.1f} minutes, peak so far {gigabytes:.1f} GB", flush=True)
    return jhdbm.load(folder / "model")


def refitted(recipe: jhdbm.Recipe, **prior: int) -> jhdbm.Recipe:
    """The phases that fit the HDP to a fixed reader and tune it, with changes to its prior."""
    phases = [p for p in recipe.phases if p.name in ("means", "topics", "tree", "episodes")]
    return replace(recipe, phases=phases, prior=replace(recipe.prior, **prior))


Methods = Iterator[tuple[str, list[evaluate.Scorer]]]


def by_row(split: Split, model: jhdbm.Model) -> list[evaluate.Scorer]:
    x, test = split.new.x, split.test.x
    return [lambda rows, labels, queries: jhdbm.score(model, x[rows], labels, test[queries])]


def preset_methods(name: str, suffix: str, split: Split, inputs: str, folder: Path) -> Methods:
    model = trained(folder / name, split.known, getattr(recipes, inputs + suffix)())
    yield name, by_row(split, model)
    top = controls.featurised(split, partial(evaluate.centred_words, model), known=False)
    yield f"{name}: cosine, top layer", [controls.cosine(top)]


def control_methods(split: Split, inputs: str, folder: Path) -> Methods:
    model = jhdbm.load(folder / "default/model")
    flat = refitted(model.recipe, max_superclasses=0)
    yield (
        "default, flat tree",
        by_row(split, trained(folder / "flat", split.known, flat, start=model)),
    )
    top, front = (
        controls.featurised(split, partial(each, model))
        for each in (evaluate.centred_words, jhdbm.visible)
    )
    yield "discriminant, top layer", controls.discriminants(top)
    yield "cosine, front end", [controls.cosine(front)]
    yield "discriminant, front end", controls.discriminants(front)


def paper_methods(split: Split, inputs: str, folder: Path) -> Methods:
    tuned = trained(folder / "paper", split.known, recipes.paper(inputs), ("machine",))
    yield "Tuned HDP-DBM", by_row(split, tuned)
    machine = jhdbm.load(folder / "paper/machine")
    for name, prior in (("HDP-DBM", {}), ("Flat HDP-DBM", {"max_superclasses": 0})):
        recipe = refitted(tuned.recipe, **prior)
        yield name, by_row(split, trained(folder / name, split.known, recipe, start=machine))
    fixed = controls.featurised(split, partial(jhdbm.visible, machine), known=False)
    readings = product((dbm.Infer(), dbm.Infer(0)), range(machine.params.depth))
    layers = [lambda v, f=f, i=i: f(machine.params, v).means[i] for f, i in readings]
    yield "cosine, the DBM's best layer", [controls.cosine(fixed, layer) for layer in layers]


def input_methods(split: Split, inputs: str, folder: Path) -> Methods:
    def raw(x: np.ndarray) -> np.ndarray:
        """Drawings are averaged down to 35 pixels."""
        return x.reshape(-1, 35, 3, 35, 3).mean((2, 4), np.float32) if x.dtype == bool else x

    fixed = controls.featurised(split, raw)
    yield "SVM, input", [controls.svm(fixed)]
    yield "nearest neighbour, input", [controls.nearest_neighbour(fixed)]


def ranked(split: Split, methods: Methods, shots: tuple) -> dict:
    """Each method's AUROCs, for each of its settings."""
    new, test = np.arange(len(split.new.x)), np.arange(len(split.test.x))
    data = new, split.new.labels, test, split.test.labels, shots
    return {
        name: [np.array(evaluate.against_the_rest(s, *data)[2:]).tolist() for s in scorers]
        for name, scorers in methods
    }


def competition(split: Split, model: jhdbm.Model) -> dict:
    """Accuracies with every new class added from two examples, and the tree against the truth."""
    truth = [(split.superclasses or {}).get(name, "") for name in model.classes]
    tree = {"tree AMI": adjusted_mutual_info_score(truth, model.parents)} if any(truth) else {}
    two = split.new.thinned(2)
    for name in np.unique(two.labels):
        model = jhdbm.add_class(model, two.x[two.labels == name], name)
    chances = jhdbm.predict_proba(model, split.test.x)
    right = np.array([*model.classes, "none"])[chances.argmax(1)] == split.test.labels
    added = np.isin(split.test.labels, two.labels)
    return {"known accuracy": right[~added].mean(), "added accuracy": right[added].mean(), **tree}


def pictures(split: Split, model: jhdbm.Model) -> Figure:
    figure = Figure(figsize=(13, 10), layout="constrained")
    axes = figure.subplot_mosaic("tp;tg")
    plot.tree(axes["t"], model, 18, x=split.known.x, labels=split.known.labels, names=True)
    axes["t"].set_title("The learned tree")
    plot.topics(axes["p"], model).set_title("Topics")
    three = split.new.thinned(3).x.reshape(-1, 3, *split.new.x.shape[1:])[:8]
    shown = [model.restore(jhdbm.visible(model, x)) for x in three]
    plot.generated(axes["g"], shown, [jhdbm.generate(KEY, model, x, 7) for x in three])
    axes["g"].set_title("Three examples of a new class, and what they generate")
    return figure


def cached(path: Path, compute: Callable[[], dict]) -> dict:
    if not path.exists():
        result = compute()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def report(runs: list[dict], extras: list[dict], shots: tuple, out: Path) -> None:
    """Pool the splits' classes. A control with several settings gets its best at one example."""
    rankings = {}
    for name in runs[0]:
        settings = np.concatenate([run[name] for run in runs], -1)
        rankings[name] = Ranking((), shots, *max(settings, key=lambda each: each[0, 0].mean()))
    print(f"\n2 AUROC - 1 at {shots} examples | AUROC at 1 | among new | first row's lead at 1")
    for name, ranking in rankings.items():
        ginis = "  ".join(f"{e.mean:.3f} +/- {e.stderr:.3f}" for e in ranking.gini().values())
        new = " ".join(f"{e.mean:.3f}" for e in ranking.gini(among_new=True).values())
        new = new.replace("nan", "-")  # A split with one new class has no others.
        lead = Estimate.of(2 * (next(iter(rankings.values())).auroc[0] - ranking.auroc[0]))
        lead = f"{lead.mean:.4f} +/- {lead.stderr:.4f}"
        print(f"{name:<30}{ginis} | {ranking.auroc[0].mean():.3f} | {new} | {lead}")
    figures = {name: [extra[name] for extra in extras] for name in (extras or [{}])[0]}
    for name, values in figures.items():
        print(f"{name}: {np.mean(values):.3f}, by split {np.round(values, 3)}")
    tables = {
        name: {"auroc": r.auroc.tolist(), "among_new": r.among_new.tolist()}
        for name, r in rankings.items()
    }
    (out / "results.json").write_text(json.dumps({"shots": shots, "methods": tables, **figures}))
    figure = Figure(figsize=(13, 6), layout="constrained")
    for ax, by_class in zip(figure.subplots(1, 2), (False, True), strict=True):
        plot.few_shot(ax, rankings, by_class)
    figure.axes[0].get_legend().remove()
    ax.get_legend().set(loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig(out / "curves.png")


def main() -> None:
    groups = {
        "default": partial(preset_methods, "default", ""),
        "dbm": partial(preset_methods, "dbm", "_dbm"),
        "controls": control_methods,
        "paper": paper_methods,
        "input": input_methods,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=SETS)
    parser.add_argument(
        "--development", action="store_true", help="the split to choose settings on"
    )
    parser.add_argument("--only", nargs="+", choices=groups, default=groups, help="these methods")
    parser.add_argument("--out", type=Path, default=Path("out"))
    args = parser.parse_args()
    warnings.simplefilter("ignore", jhdbm.hdp.Full)
    (divide, inputs, shots), runs, extras = SETS[args.data], [], []
    out = args.out / (args.data + "-development" * args.development)
    only = [name for name in args.only if name != "dbm" or hasattr(recipes, inputs + "_dbm")]
    for split in divide(args.development):
        folder, run = out / split.name, {}
        for group in only:
            methods = groups[group](split, inputs, folder)
            run |= cached(folder / f"{group}.json", partial(ranked, split, methods, shots))
        runs.append(run)
        if "default" in args.only:
            model = jhdbm.load(folder / "default/model")
            extras.append(cached(folder / "summary.json", partial(competition, split, model)))
            if len(runs) == 1:
                pictures(split, model).savefig(out / "model.png")
    report(runs, extras, shots, out)


if __name__ == "__main__":
    main()
