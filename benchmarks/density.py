"""Test log-likelihoods in nats. Settings are chosen on each set's validation split."""

import argparse
import time
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure
from sklearn.neural_network import BernoulliRBM

from jhdbm import Bernoulli, datasets, dbm, plot

FIT, FORWARD, REVERSE, SAMPLE = jax.random.split(jax.random.key(0), 4)


def candidate(hidden: int, steps: int, rate: float, **method: object) -> dict:
    method = {"negative": dbm.Persistent(), **method}
    return {"hidden": hidden, "steps": steps, "learning_rate": rate, "method": dbm.Method(**method)}


CANDIDATES = {
    "dna": [
        candidate(128, 10_000, 0.03, penalty=dbm.Shrinkage(l1=l1), trust=trust)
        for l1, trust in ((2e-3, 0.1), (3e-3, None))
    ],
    "mushrooms": [
        candidate(64, 8000, 0.01, negative=dbm.Tempered(2)),
        candidate(64, 8000, 0.003, negative=dbm.Persistent(10)),
    ],
    "nips": [
        candidate(hidden, 3000, 0.005, negative=dbm.Persistent(2), penalty=dbm.Shrinkage(l2))
        for hidden, l2 in ((64, 0.05), (200, 0.07), (200, 0.1))
    ],
}


def mean_and_error(values: np.ndarray) -> str:
    return f"{np.mean(values):.2f} +/- {np.std(values) / np.sqrt(len(values)):.2f}"


def report(params: dbm.Params, data: datasets.Splits, temperatures: int) -> None:
    """The test bound, and both directions of AIS on the same 100 test cases."""
    base = data.train[:5000]
    forward = dbm.ais(FORWARD, params, base, temperatures=temperatures)
    print(f"  log Z {forward.log_z:.2f} +/- {forward.stderr:.2f}, ESS {forward.ess:.0f}")
    valid, test = (dbm.log_prob_bound(params, x, forward.log_z) for x in (data.valid, data.test))
    print(f"  validation {mean_and_error(valid)}, test {mean_and_error(test)}", flush=True)
    rows = np.random.default_rng(0).choice(len(test), 100, replace=False)
    reverse = dbm.reverse_ais(
        REVERSE, params, data.test[rows], base, chains=2, temperatures=temperatures
    )
    print(
        f"  100 cases: forward {test[rows].mean():.2f}, reverse {reverse.log_prob.mean():.2f}, "
        f"difference {mean_and_error(test[rows] - reverse.log_prob)}"
    )


def small(name: str) -> None:
    data = datasets.density(name)

    def trained(hidden: int, steps: int, **options: object) -> dbm.Params:
        units, epochs = (
            [Bernoulli(data.train.shape[1]), Bernoulli(hidden)],
            100 * steps // len(data.train),
        )
        return dbm.fit(FIT, data.train, units, epochs, progress=False, **options).params

    def validation(params: dbm.Params) -> float:
        log_z = dbm.ais(FORWARD, params, data.train, chains=30, temperatures=3000).log_z
        return float(dbm.log_prob_bound(params, data.valid, log_z).mean())

    models = [trained(**settings) for settings in CANDIDATES[name]]
    scores = [validation(params) for params in models]
    print(f"{name}: validation {np.round(scores, 2)}, so candidate {np.argmax(scores)}")
    report(models[np.argmax(scores)], data, 20_000)


def nltcs(hidden: int = 16, epochs: int = 20) -> None:
    """Our RBM with one sweep, in no more time than scikit-learn's takes at its best rate."""
    data, units = datasets.density("nltcs"), [Bernoulli(16), Bernoulli(hidden)]

    def exact(params: dbm.Params, x: np.ndarray) -> np.ndarray:
        return np.asarray(dbm.log_prob_bound(params, x, dbm.exact_log_partition(params)))

    def theirs(rate: float, batch_size: int) -> tuple[dbm.Params, float]:
        started = time.perf_counter()
        rbm = BernoulliRBM(
            hidden, learning_rate=rate, batch_size=batch_size, n_iter=epochs, random_state=0
        )
        rbm.fit(data.train.astype(np.float32))
        seconds, biases = (
            time.perf_counter() - started,
            [rbm.intercept_visible_, rbm.intercept_hidden_],
        )
        return dbm.from_arrays(units, [rbm.components_.T], biases), seconds

    def ours(epochs: int) -> tuple[dbm.Params, float]:
        started = time.perf_counter()
        return dbm.fit(
            FIT, data.train, units, epochs, gibbs_steps=1, progress=False
        ).params, time.perf_counter() - started

    runs = [
        theirs(rate, size) for rate in (0.001, 0.003, 0.01, 0.03, 0.1, 0.3) for size in (10, 100)
    ]
    peer, budget = max(runs, key=lambda run: exact(run[0], data.valid).mean())
    print(f"nltcs: jhdbm compiles in {ours(1)[1]:.1f} s, not counted below")
    params, seconds = ours(max(int(0.9 * 20 * budget / ours(20)[1]), 1))
    first, second = exact(params, data.test), exact(peer, data.test)
    print(f"  jhdbm {first.mean():.3f} in {seconds:.2f} s")
    print(f"  scikit-learn {second.mean():.3f} in {budget:.2f} s")
    print(f"  paired difference {mean_and_error(first - second)}")


def deepen(rbm: dbm.Params, x: np.ndarray) -> dbm.Params:
    """The RBM under a faintly coupled layer of 1,000 sparse units, which at first does little."""
    (hidden,) = dbm.mean_field(rbm, x[:5000]).means
    top = dbm.init(FIT, [rbm.units[1], Bernoulli(1000)], hidden, activities=(0.05,))
    middle = rbm.biases[1] - top.coupled_input(top.resting, 0)
    params = dbm.from_arrays(
        [rbm.units[0], *top.units],
        [*rbm.weights, *top.weights],
        [rbm.biases[0], middle, top.biases[1]],
    )
    return params.replace(offsets=(rbm.resting[0], *top.resting))


#: Hidden layers, epochs, sweeps and rate. Chains mix more slowly as the rate falls, so the later
#: stages give them more sweeps. The last stage also trains on the validation split.
MNIST_STAGES = (1, 130, 10, 5e-3), (2, 40, 10, 1.5e-3), (2, 8, 30, 3e-4), (2, 14, 30, 2e-4)


def train_mnist(data: datasets.Splits, out: Path) -> dbm.Params:
    """A 784-500-1000 DBM, grown from an RBM. Each finished stage is kept in `out` and reused."""
    params = dbm.init(FIT, [Bernoulli(784), Bernoulli(500)], data.train, activities=(0.1,))
    shrinkage = dbm.Shrinkage(l1=1e-4, scale=0.3, links=(0,))
    for stage, (depth, epochs, sweeps, rate) in enumerate(MNIST_STAGES):
        params = deepen(params, data.train) if depth > params.depth else params
        if not (path := out / f"mnist-{stage}.npz").exists():
            method = dbm.Method(negative=dbm.Persistent(sweeps), penalty=shrinkage)
            x = np.concatenate(data[:2]) if stage == len(MNIST_STAGES) - 1 else data.train
            started = time.perf_counter()
            fitted = dbm.fit(FIT, x, params, epochs, method=method, learning_rate=rate)
            np.savez(path, *jax.tree.leaves(fitted.params), time.perf_counter() - started)
        *leaves, seconds = np.load(path).values()
        params = jax.tree.unflatten(jax.tree.structure(params), leaves)
        print(f"  stage {stage}: {seconds / 60:.1f} minutes", flush=True)
    return params


def mnist(out: Path) -> None:
    data = datasets.binarized_mnist()
    out.mkdir(parents=True, exist_ok=True)
    params = train_mnist(data, out)
    layers = dbm.gibbs(SAMPLE, params, dbm.start_chains(SAMPLE, params, 100), 10_000)
    figure = Figure(figsize=(6, 6), layout="constrained")
    samples = params.units[0].mean(params.total_input(layers, 0))
    plot.tiles(figure.subplots(), samples.reshape(10, 10, 28, 28))
    figure.savefig(out / "mnist.png")
    report(params, data, 20_000)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=["mnist", "nltcs", *CANDIDATES])
    parser.add_argument("--out", type=Path, default=Path("out"))
    args = parser.parse_args()
    for name in args.sets:
        if name in CANDIDATES:
            small(name)
        else:
            mnist(args.out) if name == "mnist" else nltcs()
