"""Generated characters and photographs, judged by a critic that is trained apart from the model.

Give it a model that `benchmarks.omniglot` or `benchmarks.few_shot cifar` has saved.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import numpy as np
import optax
from flax import linen
from matplotlib.figure import Figure

import jhdbm
from benchmarks import splits
from benchmarks.few_shot import cached
from jhdbm import datasets, frontends, plot
from jhdbm._numerics.shapes import in_chunks
from jhdbm.augment import Jitter
from jhdbm.evaluate import Estimate

KEY = jax.random.key(0)
CHANGES = {"sweeps": 0}, {"variety": 0.01, "beta": 2.0}


class Critic(linen.Module):
    """A plain classifier of another design than any reader's. It gives logits and features."""

    classes: int

    @linen.compact
    def __call__(self, images: jax.Array) -> tuple[jax.Array, jax.Array]:
        x = images.reshape(*images.shape[:3], -1)
        for filters in (32, 64, 96):
            x = linen.gelu(linen.LayerNorm()(linen.Conv(filters, (3, 3), 2)(x)))
        features = linen.LayerNorm()(linen.Dense(128)(x.reshape(len(x), -1)))
        return linen.Dense(self.classes)(features), features


def critic(path: Path, images: np.ndarray, labels: np.ndarray, jitter: Jitter) -> Callable:
    """The function from images to the logits and the features of a critic trained on these."""
    ids, steps = np.unique(labels, return_inverse=True)[1], 4000
    network, optimizer = (
        Critic(ids.max() + 1),
        optax.adamw(optax.cosine_onecycle_schedule(steps, 4e-3)),
    )
    weights = network.init(KEY, images[:1])

    @jax.jit
    def step(key: jax.Array, weights: dict, moments: tuple, x: jax.Array, y: jax.Array) -> tuple:
        def loss(weights: dict) -> jax.Array:
            logits, _ = network.apply(weights, jitter(key, x, y))
            return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()

        change, moments = optimizer.update(jax.grad(loss)(weights), moments, weights)
        return optax.apply_updates(weights, change), moments

    def train() -> dict:
        state, rng = (weights, optimizer.init(weights)), np.random.default_rng(0)
        for turn in range(steps):
            rows = rng.choice(len(ids), 64)
            state = step(jax.random.fold_in(KEY, turn), *state, images[rows], ids[rows])
        return jax.tree.map(lambda leaf: leaf.tolist(), state[0])

    weights = jax.tree.map(lambda _, saved: np.float32(saved), weights, cached(path, train))
    apply = jax.jit(partial(network.apply, weights))
    return lambda x: [in_chunks(lambda rows, i=i: apply(rows)[i], np.asarray(x)) for i in (0, 1)]


def characters(model: jhdbm.Model, out: Path) -> Figure:
    """Ten draws from one example of each of 200 characters, against ten other people's drawings.

    The critic learns the characters from drawers 11 to 20, and chooses among 20 of an alphabet.
    """
    drawings = datasets.omniglot("background")  # A development model lacks some of it.
    if set(drawings.labels) <= set(model.classes):
        drawings = datasets.omniglot("evaluation")
    images, labels, alphabets, drawers = drawings
    new = ~np.isin(labels, model.classes)
    groups = [
        np.unique(labels[new & (alphabets == a)])[:20] for a in np.unique(alphabets[new])[:10]
    ]
    rows = np.array([np.flatnonzero(labels == name) for name in np.concatenate(groups)])
    rows = np.take_along_axis(rows, drawers[rows].argsort(1), 1)
    glyphs = np.asarray(jhdbm.visible(model, images[rows.ravel()])).reshape(*rows.shape, 28, 28)
    ids = np.arange(len(rows)).repeat(10)
    path = out / f"critic of {len(rows)} characters.json"
    judge = critic(path, glyphs[:, 10:].reshape(-1, 28, 28), ids, Jitter(shear=0.1))

    def judged(drawings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, features = judge(drawings.reshape(-1, 28, 28))
        right = (
            logits.reshape(len(ids), -1, 20)[np.arange(len(ids)), ids // 20].argmax(1) == ids % 20
        )
        spread = features.reshape(len(rows), 10, -1).var(1, ddof=1).sum(1) ** 0.5
        return right.reshape(-1, 10).mean(1), spread

    def generated(**options: float) -> np.ndarray:
        pairs = zip(jax.random.split(KEY, len(rows)), images[rows[:, :1]], strict=True)
        return np.array([jhdbm.generate(key, model, x, 10, **options) for key, x in pairs])

    people, drawn = judged(glyphs[:, :10]), generated()
    print(f"The critic names {Estimate.of(people[0])} of people's drawings.")
    for name, drawings in {
        "jhdbm": drawn,
        **{str(change): generated(**change) for change in CHANGES},
        "copies of the example": glyphs[:, :1].repeat(10, 1),
    }.items():
        ratios = [Estimate.of(a / b.mean()) for a, b in zip(judged(drawings), people, strict=True)]
        print(f"{name:<32}recognisability {ratios[0]}, diversity {ratios[1]}", flush=True)
    figure = Figure(figsize=(7, 7), layout="constrained")
    plot.generated(figure.subplots(), glyphs[:: len(rows) // 10, 0], drawn[:: len(rows) // 10])
    return figure


def photographs(model: jhdbm.Model, out: Path) -> Figure:
    """Ten draws of each known class, for a critic that has learned those classes' real images."""
    folds = *splits.cifar(True), *splits.cifar(False)
    split = next(fold for fold in folds if tuple(np.unique(fold.known.labels)) == model.classes)
    scale, ids = partial(frontends.Photos(), None), np.arange(len(model.classes))[:, None]
    path, jitter = out / f"critic of {split.name}.json", Jitter(shift=0.05, mirror=True)
    judge = critic(path, in_chunks(scale, split.known.x), split.known.labels, jitter)

    def generated(**options: float) -> np.ndarray:
        pairs = zip(jax.random.split(KEY, len(ids)), model.classes, strict=True)
        return np.array([jhdbm.generate(k, model, label=name, **options) for k, name in pairs])

    real = np.array([split.test.x[split.test.labels == name] for name in model.classes])
    drawn = generated()
    for name, images in {
        "jhdbm": drawn,
        **{str(change): generated(**change) for change in CHANGES},
        "real test images": real,
        "each class's mean image": real.mean(1, keepdims=True),
    }.items():
        answers = judge(scale(np.concatenate(images)))[0].argmax(1).reshape(len(ids), -1)
        named = Estimate.of(np.mean(answers == ids, 1))
        print(f"{name:<32}named {named}, {named.mean * len(ids):.1f} times chance", flush=True)
    figure = Figure(figsize=(7, 7), layout="constrained")
    plot.generated(figure.subplots(), real[::8, 0], drawn[::8])
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the folder of a saved model")
    parser.add_argument("--out", type=Path, default=Path("out/generation"), help="for the critics")
    args = parser.parse_args()
    model = jhdbm.load(args.model)
    run = characters if len(model.visible_shape) == 2 else photographs
    run(model, args.out).savefig(args.model.parent / "generated.png")
