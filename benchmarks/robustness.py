"""What `dbm.fit` gives with its defaults, on data that ruins plain persistent chains."""

import argparse
import time
from itertools import product

import jax
import numpy as np
from scipy.special import logsumexp

from jhdbm import Bernoulli, datasets, dbm

SHARES, FLIPS = (0.4, 0.3, 0.2, 0.1), 0.02
METHODS = {"defaults": {}, "plain chains": {"gibbs_steps": 1}}


def clustered(seeds: range) -> None:
    """Noisy copies of four rows of 24 bits. Both the truth and the model's log Z are exact."""
    for name, options in METHODS.items():
        gaps = []
        for seed in seeds:
            rng = np.random.default_rng(seed)
            centres = rng.random((4, 24)) < 0.5
            x = centres[rng.choice(4, 10_000, p=SHARES)] ^ (rng.random((10_000, 24)) < FLIPS)
            train, test = np.split(x, 2)
            chances = np.where(test[:, None] == centres, 1 - FLIPS, FLIPS)
            truth = logsumexp(np.log(chances).sum(2), 1, SHARES).mean()
            units = [Bernoulli(24), Bernoulli(12)]
            params = dbm.fit(jax.random.key(seed), train, units, progress=False, **options).params
            found = dbm.log_prob_bound(params, test, dbm.exact_log_partition(params)).mean()
            gaps.append(truth - found)
        print(f"Clustered bits, {name}: nats short of the truth", np.round(gaps, 2), flush=True)


def plants(seeds: range, epochs: int, development: bool, plain: bool) -> None:
    """The bound at each depth, and with the upper layers replaced by their means."""
    data = datasets.density("plants")

    def bound(params: dbm.Params) -> float:
        log_z = dbm.ais(jax.random.key(0), params, data.train[::5], chains=48, temperatures=3000)
        rows = data.valid if development else data.test
        return float(dbm.log_prob_bound(params, rows, log_z.log_z).mean())

    for depth, pretraining in product((1, 2, 3), (0, 10)):
        units, bounds = [Bernoulli(size) for size in (69, 100, 50, 25)[: depth + 1]], []
        options = {
            "pretrain_epochs": pretraining,
            **METHODS["plain chains" if plain else "defaults"],
        }
        for seed in seeds:
            started = time.process_time()
            fit = dbm.fit(
                jax.random.key(seed), data.train, units, epochs, progress=False, **options
            )
            seconds = time.process_time() - started
            bounds.append(bound(fit.params))
        cut = [bound(dbm.truncate(fit.params, kept)) for kept in range(1, depth)]
        print(
            f"plants, {depth} hidden, {pretraining} epochs of pretraining: {np.round(bounds, 2)}.",
            f"The last took {seconds:.0f} s of CPU, and cut to fewer layers has {np.round(cut, 2)}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["clustered", "plants"])
    parser.add_argument("--epochs", type=int, default=10, help="on plants")
    parser.add_argument("--seeds", type=int, default=4, help="on plants")
    parser.add_argument("--plain", action="store_true", help="gibbs_steps=1, on plants")
    parser.add_argument(
        "--development", action="store_true", help="other seeds, and validation rows"
    )
    args = parser.parse_args()
    first = 100 * args.development
    if args.data == "clustered":
        clustered(range(first, first + 10))
    else:
        plants(range(first, first + args.seeds), args.epochs, args.development, args.plain)
