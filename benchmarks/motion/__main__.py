"""Generating, forecasting and segmenting walks, and the tree of Bandai Namco's actions."""

import argparse
import time
import warnings
from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import fcluster, ward
from sklearn.metrics import adjusted_mutual_info_score

import jhdbm
from benchmarks.few_shot import refitted, trained
from benchmarks.motion import takes as sets
from benchmarks.motion.judges import Autoregression, Critic, described, discriminant
from benchmarks.motion.takes import WINDOW, Takes, windowed
from jhdbm import datasets, evaluate, plot, recipes
from jhdbm.compound.segmentation import smooth
from jhdbm.evaluate import Estimate

KEY = jax.random.key(0)
SETS = {
    "cmu": sets.cmu,
    "bandai-namco": sets.bandai_namco,
    "bandai-namco-takes": partial(sets.bandai_namco, by_take=True),
}
Table = dict[str, list]


def with_added(model: jhdbm.Model, takes: Takes, new: list[str]) -> jhdbm.Model:
    for style in new:
        model = jhdbm.add_class(model, datasets.windows(takes.example(style), WINDOW), style)
    return model


def generation(table: Table, critic: Critic, models: dict, new: list[str]) -> None:
    """The second half of ten seconds, and the last five seconds of a minute."""
    takes, half = critic.takes, 5 * critic.takes.rate
    for style, (name, model) in product(takes.taught, models.items()):
        start = {"examples": takes.example(style)} if style in new else {"label": style}
        frames = jhdbm.rollout(KEY, model, frames=12 * half, **start)
        kind = "new" if style in new else "known"
        table[f"{kind}: {name}"].append(critic(frames[half : 2 * half], style))
        if name == "motion()":
            table[f"{kind}: after a minute"].append(critic(frames[-half:], style))
    for style in new:
        example = takes.example(style)
        ridge = Autoregression({style: example}, takes.scale, 10.0)
        for name, frames in {
            "the example, looped": np.resize(example, (half, example.shape[1])),
            "ridge autoregression": ridge(example[None, -WINDOW:], style, 2 * half)[0, half:],
            "the take that taught": takes.taught[style],
        }.items():
            table[f"new: {name}"].append(critic(frames, style))


def forecasts(table: Table, takes: Takes, models: dict, new: list[str]) -> None:
    """The mean squared error a third of a second after windows of the held-out takes."""
    ahead, scale = takes.rate // 3, takes.scale
    seen = {style: takes.example(style) if style in new else x for style, x in takes.taught.items()}
    pooled = {p: Autoregression(seen, scale, p) for p in Autoregression.PENALTIES}
    for style, frames in takes.held_out.items():
        stretches = datasets.windows(frames, WINDOW + ahead, max(len(frames) // 12, 1))
        starts, found = stretches[:, :WINDOW], {}
        for name, model in models.items():
            runs = (jhdbm.rollout(KEY, model, x, ahead, style, variety=0) for x in starts)
            found[name] = np.array(list(runs))
        runs = (jhdbm.rollout(KEY, models["motion()"], x, ahead, style) for x in starts)
        found["motion(), with its noise"], found["the last frame"] = np.array(list(runs)), starts
        for penalty, ridge in pooled.items():
            own = Autoregression({style: seen[style]}, scale, penalty)
            found[f"ridge {penalty:g}, all styles"] = ridge(starts, style, ahead)
            found[f"ridge {penalty:g}, one style"] = own(starts, style, ahead)
        for name, frames in found.items():
            error = np.mean(((frames[:, -1] - stretches[:, -1]) / scale) ** 2)
            table[f"{'new' if style in new else 'known'}: {name}"].append([error])


def segmentation(table: Table, takes: Takes, model: jhdbm.Model, new: list[str]) -> None:
    """The held-out takes, whole and end to end in three random orders."""
    control = discriminant(
        {s: takes.example(s) if s in new else x for s, x in takes.taught.items()}
    )
    for seed in range(3):
        order = np.random.default_rng([seed, *map(ord, new[0])]).permutation(list(takes.held_out))
        frames = np.vstack([takes.held_out[style] for style in order])
        truth = np.repeat(order, [len(takes.held_out[style]) for style in order])
        chances = control.predict_proba(described(datasets.windows(frames, WINDOW)))
        chances = np.pad(chances, [(WINDOW // 2, WINDOW // 2 - 1), (0, 0)], "edge")
        found = {
            "segment": np.array([*model.classes, "none"])[jhdbm.segment(model, frames).argmax(1)],
            "discriminant": control.classes_[chances.argmax(1)],
        }
        for power in (0.2, 0.05, 0.02):
            smoothed = smooth((chances + 1e-3) ** power, 1000.0)
            found[f"discriminant, smoothed at power {power}"] = control.classes_[smoothed.argmax(1)]
        for name, labels in found.items():
            right, switches = labels == truth, np.sum(labels[1:] != labels[:-1]) / (len(order) - 1)
            table[name].append([right.mean(), right[np.isin(truth, new)].mean(), switches])


def show(title: str, table: Table) -> None:
    print(f"\n{title}: mean (standard error) [least, most]")
    for name, rows in sorted(table.items(), key=lambda item: item[0].partition(":")[0]):
        cells = ((Estimate.of(each), min(each), max(each)) for each in np.transpose(rows))
        line = (f"{e.mean:.3f} ({e.stderr:.3f}) [{low:.2f}, {high:.2f}]" for e, low, high in cells)
        print(f"{name:<40}", *line, sep="  ", flush=True)


def walks(takes: Takes, out: Path, ablate: bool) -> None:
    critic, tables = Critic(takes), [defaultdict(list) for _ in range(3)]
    variants = {"motion()": recipes.motion()}
    if ablate:
        variants["no binary layer"] = recipes.motion(hidden=())
    for fold, new in enumerate(takes.folds()):
        known = windowed({style: x for style, x in takes.taught.items() if style not in new})
        models = {n: trained(out / f"{fold} {n}", known, r) for n, r in variants.items()}
        generation(tables[0], critic, models, new)
        for style in new:
            chances = jhdbm.segment(models["motion()"], takes.held_out[style])
            refused = chances.argmax(1) == chances.shape[1] - 1
            tables[2]["none of these, before it is added"].append([refused.mean()])
        models = {name: with_added(model, takes, new) for name, model in models.items()}
        forecasts(tables[1], takes, models, new)
        segmentation(tables[2], takes, models["motion()"], new)
    show(f"Generation: {', '.join(Critic.FIGURES)}", tables[0])
    show("Forecasts: mean squared error", tables[1])
    show("Segmentation: frames right, those of added styles, switches for each true one", tables[2])
    for call in ("first", "second"):
        started = time.perf_counter()
        jhdbm.rollout(KEY, models["motion()"], takes.example(new[0]), 90 * takes.rate)
        print(f"90 seconds in a new style, {call} call: {time.perf_counter() - started:.1f} s")


def film(out: Path, style: str = "dinosaur") -> None:
    """Two seconds of a new style, what the model makes of them, and the rest of the real take."""
    takes = sets.cmu(False)
    poses = {name: walk.poses(travel=True) for name, walk in takes.recordings.items()}
    known = windowed(
        {name: x[: len(takes.taught[name])] for name, x in poses.items() if name != style}
    )
    rows = jhdbm.rollout(KEY, trained(out, known, recipes.motion()), poses[style][:120], 360)
    example, real = takes.recordings[style].cut(0, 120), takes.recordings[style].cut(120, 480)
    shown = {
        "the example": example,
        "generated": example.with_poses(rows, after=True),
        "real": real,
    }
    figure = Figure(figsize=(7.5, 3.2))
    figure.subplots_adjust(0, 0, 1, 0.9, 0)
    plot.animate(figure, shown, rate=50 / 3).save(out / "walk.gif", dpi=75)


def hierarchy(development: bool, out: Path) -> None:
    """A class is an action in a style. A fifth are new, and first halves teach."""
    takes = datasets.bandai_namco()
    poses = {f"{a} {s}": m.poses(travel=True) for (a, s, take), m in takes.items() if take == 1}
    poses = {name: x for name, x in poses.items() if len(x) >= 4 * WINDOW}
    pairs = {name: (x[: len(x) // 2 - 4], x[len(x) // 2 + 4 :]) for name, x in poses.items()}
    first, test = (windowed({name: pair[side] for name, pair in pairs.items()}) for side in (0, 1))
    chosen = np.random.default_rng(int(not development)).permutation(list(poses))[: len(poses) // 5]
    new, known = (first.where(np.isin(first.labels, chosen) == flag) for flag in (True, False))
    model = trained(out / "tree", known, recipes.motion())
    flat = trained(out / "flat", known, refitted(model.recipe, max_superclasses=0), start=model)

    def summary(x: np.ndarray) -> np.ndarray:
        return np.asarray(jhdbm.visible(model, x))[:, model.window :].reshape(len(x), -1)

    means = [summary(known.x[known.labels == name]).mean(0) for name in model.classes]
    groups = len(set(model.parents))
    print(f"\n{len(poses)} classes, {groups} super-classes. AMI with the actions and the styles:")
    for name, found in ("tree", model.parents), ("Ward", fcluster(ward(means), groups, "maxclust")):
        truths = zip(*map(str.split, model.classes), strict=True)
        print(f"{name:<8}", *(f"{adjusted_mutual_info_score(each, found):.3f}" for each in truths))
    scorers = {
        "tree": lambda *task: jhdbm.score(model, *task),
        "flat": lambda *task: jhdbm.score(flat, *task),
        "cosine, front end": evaluate.cosine(summary),
    }
    rankings = {n: evaluate.against_the_rest(s, *new, *test, (1, 10)) for n, s in scorers.items()}
    print("2 AUROC - 1 at 1 and 10 examples, and the tree's lead at 1:")
    for name, ranking in rankings.items():
        lead = Estimate.of(2 * (rankings["tree"].auroc[0] - ranking.auroc[0]))
        print(
            f"{name:<20}",
            *(f"{e.mean:.4f} ({e.stderr:.4f})" for e in (*ranking.gini().values(), lead)),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=[*SETS, "tree", "film"])
    parser.add_argument("--development", action="store_true", help="the split to tune on")
    parser.add_argument("--ablate", action="store_true", help="also with no binary layer")
    parser.add_argument("--out", type=Path, default=Path("out/walks"))
    args = parser.parse_args()
    warnings.simplefilter("ignore", jhdbm.hdp.Full)
    out = args.out / (args.task + "-development" * args.development)
    if args.task == "tree":
        hierarchy(args.development, out)
    elif args.task == "film":
        film(out)
    else:
        walks(SETS[args.task](args.development), out, args.ablate)
