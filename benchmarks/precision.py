"""Held-out likelihood after training in float32 and in mixed precision, on the same seeds."""

import argparse

import jax
import numpy as np
from scipy import stats

from jhdbm import Bernoulli, Gaussian, Multinomial, datasets, dbm


def digits() -> tuple[np.ndarray, np.ndarray]:
    data = datasets.binarized_mnist()
    return data.train, data.valid


def inverted() -> tuple[np.ndarray, np.ndarray]:
    """Pixels that are always on are the hardest case for a rounded gradient."""
    train, valid = digits()
    return 1 - train, 1 - valid


def photos() -> tuple[np.ndarray, np.ndarray]:
    """CIFAR-100's training images at half their size."""
    x = datasets.cifar100().images.reshape(-1, 16, 2, 16, 2, 3).mean((2, 4), np.float32)
    return tuple(np.split(x.reshape(len(x), -1), [45_000]))


#: The data, the layers, the epochs and the sweeps.
CASES = {
    "rbm": (digits, [Bernoulli(784), Bernoulli(500)], 20, 1),
    "sweeps": (digits, [Bernoulli(784), Bernoulli(500)], 8, 10),
    "inverted": (inverted, [Bernoulli(784), Bernoulli(500)], 8, 10),
    "gaussian": (photos, [Gaussian(768), Bernoulli(500)], 10, 5),
    "deep": (digits, [Bernoulli(784), Bernoulli(500), Bernoulli(1000)], 4, 5),
    "words": (digits, [Bernoulli(784), Bernoulli(500), Multinomial(500, 100)], 4, 5),
}


def compare(name: str, seeds: int) -> None:
    load, units, epochs, sweeps = CASES[name]
    train, valid = load()

    def bound(seed: int, mixed: bool) -> float:
        fit_key, ais_key = jax.random.split(jax.random.key(seed))
        method = dbm.Method(negative=dbm.Persistent(sweeps), mixed=mixed)
        params = dbm.fit(fit_key, train, units, epochs, method=method, progress=False).params
        log_z = dbm.ais(ais_key, params, train[:2000], temperatures=4000).log_z
        return float(dbm.log_prob_bound(params, valid[:5000], log_z).mean())

    full, mixed = np.transpose(
        [[bound(seed, each) for each in (False, True)] for seed in range(seeds)]
    )
    print(
        f"{name}: float32 {full.mean():.2f}, mixed {mixed.mean():.2f}, "
        f"gain {np.mean(mixed - full):+.2f} +/- {stats.sem(mixed - full):.2f}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    for name in args.only:
        compare(name, args.seeds)
