"""Speed as a user feels it: whole calls, compilation included, each group in a new process.

It uses only calls that 0.1.0 has too. To time another checkout, name it: ``--against DIR``.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import jax
import numpy as np

import jhdbm
from jhdbm import hdp, recipes

RNG = np.random.default_rng(0)


def seconds(call: Callable, *args: object) -> float:
    started = time.perf_counter()
    jax.block_until_ready(call(*args))
    return time.perf_counter() - started


def typical(call: Callable, *args: object, repeats: int = 21) -> float:
    return float(np.median([seconds(call, *args) for _ in range(repeats)]))


def megabytes() -> float:
    """The memory that the process holds now, on Linux."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def three_fits(name: str, fit: Callable, rows: int) -> dict:
    times = seconds(fit, rows), typical(fit, rows, repeats=3), seconds(fit, rows - 3)
    kinds = "first", "repeated", "3 rows fewer"
    return {f"{name}, {kind}, s": each for kind, each in zip(kinds, times, strict=True)}


def topics(rounds: int) -> dict:
    labels = np.arange(60) % 3
    counts = RNG.multinomial(50, np.eye(3).repeat(10, 1)[labels] / 10)

    def fit(rows: int) -> object:
        return hdp.fit(jax.random.key(0), counts[:rows], labels[:rows], progress=False).topics

    return three_fits("hdp.fit on 60 documents", fit, 60)


def vectors(rounds: int) -> dict:
    images, labels = jhdbm.datasets.digits()
    x, models = images.reshape(-1, 64), []

    def fit(rows: int) -> object:
        key, recipe = jax.random.key(0), recipes.vectors()
        models[:] = [jhdbm.fit(key, x[:rows], labels[:rows], recipe, progress=False)]
        return models

    def one_round(name: int, keep: bool) -> object:
        model = jhdbm.add_class(models[0], x[name : name + 1], 100 + name)
        models[:] = [model] if keep else models
        return jhdbm.predict_proba(model, x[:20])

    def score(count: int) -> object:
        return jhdbm.score(models[0], x[:count], np.arange(count) % 7, x[-20:])

    found = three_fits("vectors() on 1,000 digits", fit, 1000)
    found["score, repeated, ms"] = 1e3 * typical(score, 10)
    sizes = RNG.permutation(np.arange(1, 101))[: min(rounds, 100)]
    found["score, a new number of examples, ms"] = 1e3 * np.mean([seconds(score, n) for n in sizes])
    found["add_class and predict_proba, repeated, ms"] = 1e3 * typical(one_round, 0, False)
    before, times = megabytes(), [seconds(one_round, name, True) for name in range(rounds)]
    found["the same with ever more classes, ms"] = 1e3 * np.mean(times)
    found["growth in each such round, MB"] = (megabytes() - before) / rounds
    return found


def photographs(rounds: int) -> dict:
    x, labels = RNG.integers(256, size=(2000, 32, 32, 3), dtype=np.uint8), np.arange(2000) % 80
    recipe, clock = recipes.natural_images(), []
    recipe = replace(recipe, phases=[replace(recipe.phases[0], epochs=10, min_steps=0)])
    options = {"callback": lambda *_: clock.append(time.perf_counter()), "progress": False}
    model = jhdbm.fit(jax.random.key(0), x, labels, recipe, **options)
    return {
        "a reading step, ms": 1e3 * np.median(np.diff(clock)) / 20,
        "features of 100 images, ms": 1e3 * typical(jhdbm.features, model, x[:100]),
        "features of 2,000, for each 100, ms": 50 * typical(jhdbm.features, model, x, repeats=5),
    }


def peer(rounds: int) -> dict:
    """The same encoder and decoder in PyTorch, channels last, with fused Adam."""
    from benchmarks.speed.baseline import Reader

    found, x = {}, RNG.integers(256, size=(100, 32, 32, 3), dtype=np.uint8)
    for name, rounded in (("float32", False), ("bfloat16", True)):
        reader = Reader(x, rounded)
        found[f"PyTorch in {name}: a reading step, ms"] = 1e3 * typical(reader.step, repeats=41)
        found[f"PyTorch in {name}: features, ms"] = 1e3 * typical(reader.features, repeats=41)
    return found


GROUPS = {group.__name__: group for group in (topics, vectors, photographs, peer)}


def measure(group: str, checkout: Path, rounds: int) -> dict:
    command = [sys.executable, __file__, "--only", group, "--rounds", str(rounds), "--here"]
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    return json.loads(subprocess.check_output(command, env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--against", type=Path, help="another checkout, which gets 30 rounds")
    parser.add_argument("--rounds", type=int, default=1000, help="of adding a class")
    parser.add_argument("--here", action="store_true", help="measure in this process, as JSON")
    args = parser.parse_args()
    warnings.simplefilter("ignore", hdp.Full)
    for group in args.only:
        if args.here:
            print(json.dumps(GROUPS[group](args.rounds)))
        elif group != "peer" or find_spec("torch"):
            ours = measure(group, Path(__file__).parent.parent, args.rounds)
            theirs = measure(group, args.against, 30) if args.against and group != "peer" else {}
            for name, value in ours.items():
                other = f"{theirs[name]:>10.2f}" if theirs else ""
                print(f"{name:<50}{value:>10.2f}{other}", flush=True)


if __name__ == "__main__":
    main()
