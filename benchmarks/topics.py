"""Held-out perplexity on the AP corpus against wall time, beside tomotopy's and gensim's HDP.

One scorer judges every library's topics, under whichever of a few document concentrations suits
them best. The clock stops while it runs.
"""

import argparse
import json
import resource
import time
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure
from scipy import sparse

from jhdbm import datasets, hdp

KEY = jax.random.key(0)


class Curve:
    """Perplexity against the time spent outside `record`."""

    def __init__(self, held_out: sparse.csr_array) -> None:
        self.held_out, self.points, self.started = held_out, [], time.perf_counter()

    def restart(self) -> None:
        self.started = time.perf_counter()

    def record(self, topics: np.ndarray, weights: np.ndarray) -> None:
        seconds = time.perf_counter() - self.started
        # Padding to a few sizes spares compilations; the extra topics have no weight.
        extra, shares = -len(topics) % 128, np.asarray(weights) / np.sum(weights)
        padded, shares = np.pad(topics, [(0, extra), (0, 0)]), np.pad(shares, (0, extra))
        best = min(hdp.perplexity(KEY, padded, a * shares, self.held_out) for a in (1, 3, 10, 30))
        self.points.append({"seconds": seconds, "perplexity": best, "topics": len(topics)})
        self.started = time.perf_counter() - seconds


def run_jhdbm(train: sparse.csr_array, curve: Curve) -> None:
    def callback(sweep: int, fit: hdp.Fit) -> None:
        if sweep + 1 in (10, 20, 30, 50, 100, 200):
            curve.record(fit.topics, fit.topic_weights)

    hdp.fit(KEY, train, sweeps=1, progress=False)
    print(f"jhdbm compiles in {time.perf_counter() - curve.started:.1f} s, not counted below")
    curve.restart()
    hdp.fit(KEY, train, callback=callback, progress=False)


def run_tomotopy(train: sparse.csr_array, curve: Curve, **settings: float) -> None:
    import tomotopy

    model = tomotopy.HDPModel(seed=0, **settings)
    for row in train:
        model.add_doc([str(word) for word in np.repeat(row.indices, row.data)])
    curve.restart()
    for sweeps in (30, 70, 200, 300, 400):
        model.train(sweeps, workers=2)
        live = [topic for topic in range(model.k) if model.is_live_topic(topic)]
        tokens = model.get_count_by_topics()[live]
        # Words that training never saw get the smoothing that tomotopy gives to any unused word.
        topics = np.full((len(live), train.shape[1]), model.eta)
        for row, topic in enumerate(live):
            topics[row, list(map(int, model.used_vocabs))] = model.get_topic_word_dist(
                topic, normalize=False
            )
        curve.record(topics / topics.sum(1, keepdims=True), tokens)


def run_gensim(train: sparse.csr_array, curve: Curve) -> None:
    from gensim.models import HdpModel

    documents = [list(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in train]
    names = {word: str(word) for word in range(train.shape[1])}
    for chunks in (8, 32, 128):
        curve.restart()
        weights, topics = HdpModel(documents, names, chunks, random_state=0).hdp_to_lda()
        curve.record(topics, weights)


LIBRARIES = {
    "jhdbm": run_jhdbm,
    "tomotopy": run_tomotopy,
    "tomotopy, 100 starting topics": lambda *args: run_tomotopy(
        *args, initial_k=100, alpha=1, gamma=1
    ),
    "gensim": run_gensim,
}


def compare(counts: sparse.csr_array, out: Path) -> None:
    order = np.random.default_rng(0).permutation(counts.shape[0])
    held_out, train = (counts[rows] for rows in np.split(order, [len(order) // 10]))
    figure, results = Figure(layout="constrained"), {}
    ax = figure.subplots()
    for name, run in LIBRARIES.items():
        run(train, curve := Curve(held_out))
        results[name] = curve.points
        print(
            name,
            *("{seconds:.1f} s: {perplexity:.0f} ({topics})".format(**p) for p in curve.points),
            sep=" | ",
            flush=True,
        )
        ax.plot(
            "seconds",
            "perplexity",
            "o-",
            data={k: [p[k] for p in curve.points] for k in curve.points[0]},
            label=name,
        )
    ax.set(xscale="log", xlabel="seconds", ylabel="held-out perplexity")
    ax.legend()
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(out / "topics.png")
    (out / "topics.json").write_text(json.dumps(results, indent=1))


def footprint(counts: sparse.csr_array, copies: int) -> None:
    started = time.perf_counter()
    hdp.fit(KEY, sparse.vstack([counts] * copies), sweeps=70, progress=False)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    seconds = time.perf_counter() - started
    print(f"{copies * counts.sum():,} tokens: {seconds:.0f} s, {gigabytes:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--memory", type=int, metavar="COPIES", help="measure jhdbm alone on copies of AP"
    )
    parser.add_argument("--out", type=Path, default=Path("out"))
    args, (ap, _) = parser.parse_args(), datasets.ap()
    footprint(ap, args.memory) if args.memory else compare(ap, args.out)
