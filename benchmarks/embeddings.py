"""`recipes.vectors()` on a pretrained network's embeddings. Run `benchmarks.embed` first.

Of 60 classes, every third is new. The model learns 35 rows of each of the other 40.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import numpy as np
from sklearn.cluster import AgglomerativeClustering
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_mutual_info_score, roc_auc_score

import jhdbm
from benchmarks.splits import Part, Split
from jhdbm import evaluate, recipes
from jhdbm.evaluate import Estimate


def divided(path: Path) -> Split:
    saved = np.load(path)
    every, ids = (
        Part(saved["x"], saved["labels"]),
        np.unique(saved["labels"], return_inverse=True)[1],
    )
    place = np.array([np.sum(ids[:row] == label) for row, label in enumerate(ids)])
    new, first = ids % 3 == 0, place < 35
    parts = map(every.where, (~new & first, new, ~new & ~first))
    return Split(path.stem, *parts, dict(zip(saved["labels"], saved["superclasses"], strict=True)))


def few_shot(scorer: evaluate.Scorer, new: Part, shots: int) -> Estimate:
    """The accuracy among all the new classes, over 100 draws of their examples."""
    rng, (classes, ids) = np.random.default_rng(0), np.unique(new.labels, return_inverse=True)

    def task() -> float:
        rows = np.array([rng.permutation(np.flatnonzero(new.labels == name)) for name in classes])
        examples, queries = rows[:, :shots].ravel(), rows[:, shots : shots + 15].ravel()
        scores = scorer(new.x[examples], ids[examples], new.x[queries])
        return np.mean(np.argmax(scores, 1) == ids[queries])

    return Estimate.of([task() for _ in range(100)])


def accuracies(split: Split, model: jhdbm.Model, cosines: dict) -> None:
    known, test, scale = split.known, split.test, split.known.x.std()
    for name, scorer in {"jhdbm": partial(jhdbm.score, model), **cosines}.items():
        print(f"{name:<24}1 and 5 examples:", *(few_shot(scorer, split.new, k) for k in (1, 5)))
    chances = {"jhdbm": jhdbm.predict_proba(model, test.x, none=0)}
    chances |= {name: scorer(*known, test.x) for name, scorer in cosines.items()}
    for name, control in (
        ("discriminant analysis", LinearDiscriminantAnalysis("lsqr", "auto")),
        ("logistic regression", LogisticRegression(max_iter=1000)),
    ):
        chances[name] = control.fit(known.x / scale, known.labels).predict_proba(test.x / scale)
    right = {k: np.unique(known.labels)[p.argmax(1)] == test.labels for k, p in chances.items()}
    for name, each in right.items():
        lead = Estimate.of(np.float32(right["jhdbm"]) - each)
        print(f"{name:<24}known classes: {Estimate.of(np.float32(each))}, our lead {lead}")


def trees(split: Split, model: jhdbm.Model) -> None:
    truth = [split.superclasses[name] for name in model.classes]
    means = [split.known.x[split.known.labels == name].mean(0) for name in model.classes]
    found = {"jhdbm": model.parents}
    for name, groups in (("as many groups", model.parents), ("the true number", truth)):
        found[f"Ward, {name}"] = AgglomerativeClustering(len(set(groups))).fit_predict(means)
    for name, groups in found.items():
        print(f"{name:<24}tree AMI {adjusted_mutual_info_score(truth, groups):.2f}")


def open_set(split: Split, model: jhdbm.Model, cosine: Callable, count: int) -> None:
    """With `count` classes added from one example, how well inputs of ten others are refused."""
    names = np.unique(split.new.labels)
    added = split.new.where(np.isin(split.new.labels, names[:count]))
    unseen = split.new.x[np.isin(split.new.labels, names[10:])]
    firsts = np.unique(added.labels, return_index=True)[1]
    for row in firsts:
        model = jhdbm.add_class(model, added.x[[row]], added.labels[row].item())
    rest = added.where(np.setdiff1d(np.arange(len(added.x)), firsts))
    seen = Part(*map(np.concatenate, zip(split.test, rest, strict=True)))
    x, strange = np.vstack([seen.x, unseen]), np.arange(len(seen.x) + len(unseen)) >= len(seen.x)
    chances, none = np.asarray(jhdbm.predict_proba(model, x)), len(model.classes)
    nearest = cosine(*map(np.concatenate, zip(split.known, added.where(firsts), strict=True)), x)
    answers = np.array([*map(model.classes.index, seen.labels), *[none] * len(unseen)])
    refused = chances.argmax(1) == none
    areas = [roc_auc_score(strange, each) for each in (chances[:, -1], -nearest.max(1))]
    # Calibration holds for the share of unseen inputs that the prior expects: one in eleven.
    mixed = ~strange | (np.arange(len(x)) % (10 * len(unseen) / len(seen.x)) < 1)
    print(
        f"{count} classes added: refuses {refused[strange].mean():.1%} of unseen inputs and "
        f"{refused[~strange].mean():.1%} of others; AUROC {areas[0]:.3f}, maximum cosine "
        f"{areas[1]:.3f}; calibration error "
        f"{evaluate.calibration_error(chances[mixed], answers[mixed]):.1%}"
    )


def report(split: Split, recipe: jhdbm.Recipe) -> jhdbm.Model:
    with warnings.catch_warnings(action="ignore", category=jhdbm.hdp.Full):
        model = jhdbm.fit(jax.random.key(0), *split.known, recipe, progress=False)
    centred = evaluate.cosine(lambda x: x - split.known.x.mean(0))
    on_front_end = evaluate.cosine(partial(jhdbm.visible, model))
    accuracies(split, model, {"cosine, centred": centred, "cosine, front end": on_front_end})
    trees(split, model)
    for count in (0, 10):
        open_set(split, model, centred, count)
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true", help="ResNet-18 in place of DINOv2")
    parser.add_argument("--out", type=Path, default=Path("out/embeddings"))
    args = parser.parse_args()
    name = "resnet18.a1_in1k" if args.development else "dinov2-small"
    report(divided(args.out / f"{name}.npz"), recipes.vectors())
