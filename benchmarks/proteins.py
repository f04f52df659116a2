"""An RBM of the protein family PF00072: the contacts that it implies, and its fresh samples.

The alignment is Pfam's, as github.com/DsysDML/couplings_inference divides and distributes it. Put
its files, gzipped, in ``$JHDBM_DATA/proteins``.
"""

import argparse
import gzip
import os
import time
from pathlib import Path

import jax
import numpy as np
from Bio.SeqIO.FastaIO import SimpleFastaParser
from matplotlib.figure import Figure

import jhdbm
from jhdbm import Categorical, Rectified, dbm, plot, storage

ALPHABET = "-ACDEFGHIKLMNPQRSTVWY"
FIT, SAMPLE = jax.random.split(jax.random.key(0))


def read(path: Path) -> np.ndarray:
    """One-hot sequences. A letter outside the alphabet counts as a gap."""
    with gzip.open(path, "rt") as file:
        codes = [[max(ALPHABET.find(a), 0) for a in row] for _, row in SimpleFastaParser(file)]
    return np.eye(len(ALPHABET), dtype=np.float32)[codes].reshape(len(codes), -1)


def sequence_weights(x: np.ndarray) -> np.ndarray:
    """One over the number of sequences that are at least 80% the same."""
    blocks = np.array_split(x, len(x) // 1000 + 1)
    return 1 / np.concatenate([np.sum(block @ x.T >= 0.8 * x[0].sum(), 1) for block in blocks])


def contact_scores(couplings: np.ndarray) -> np.ndarray:
    """Each pair's Frobenius norm without the gaps, less the average product (Dunn et al., 2008)."""
    norms = np.sqrt(np.sum(couplings[:, 1:, :, 1:] ** 2, (1, 3)))
    return norms - np.outer(norms.sum(0), norms.sum(1)) / norms.sum()


def table(path: Path, column: int) -> np.ndarray:
    """A symmetric matrix from lines that start with two sites, counted from 1."""
    rows = np.loadtxt(path)
    first, second = rows[:, :2].T.astype(int) - 1
    matrix = np.zeros([max(first.max(), second.max()) + 1] * 2)
    matrix[first, second] = matrix[second, first] = rows[:, column]
    return matrix


def precisions(scores: np.ndarray, distances: np.ndarray) -> list[float]:
    """Among the top L, 2L and 3L pairs more than 4 sites apart, the share within 8 angstroms."""
    pairs = np.triu_indices(len(scores), 5)
    touching = (distances[pairs] < 8)[np.argsort(-scores[pairs])]
    return [round(float(touching[: k * len(scores)].mean()), 3) for k in (1, 2, 3)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hidden", type=int, default=200)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--reservoir", action="store_true", help="although the model is large")
    parser.add_argument("--out", type=Path, default=Path("out/proteins"))
    args, folder = parser.parse_args(), Path(os.environ["JHDBM_DATA"], "proteins")
    train, test = (read(folder / f"PF00072_{part}.fasta.gz") for part in ("train=0.6", "test=0.4"))
    weights, states = sequence_weights(train), len(ALPHABET)
    units = [Categorical(train.shape[1] // states, states), Rectified(args.hidden)]
    started, resume = time.process_time(), storage.exists(args.out) and jhdbm.load(args.out)
    options = {"sample_weights": weights, "checkpoint": args.out, "resume": resume or None}
    if args.reservoir:
        options["method"] = dbm.Method(negative=dbm.Trajectory(gap=10, largest=2**30), trust=0.5)
    fit = dbm.fit(FIT, train, units, args.epochs, **options)
    print(f"{(time.process_time() - started) / 60:.1f} minutes of CPU. Log-likelihoods:", end=" ")
    print(np.round(fit.record.log_likelihood, 1), f"independent sites {fit.record.independent:.1f}")

    distances = table(folder / "PF00072_struct.dat.gz", 3)
    covariances = np.cov(train.T, aweights=weights).reshape(2 * (units[0].size, states))
    for name, scores in {
        "jhdbm": contact_scores(np.asarray(dbm.effective_couplings(fit.params, train[::30]))),
        "plmDCA": table(folder / "plmDCA_score_PF00072_train=0.6.txt.gz", 2),
        "covariances": contact_scores(covariances * (1 - np.eye(len(distances)))[:, None, :, None]),
    }.items():
        print(f"Contacts among the top L, 2L and 3L, {name}:", *precisions(scores, distances))

    samples, chances = (
        dbm.sample(SAMPLE, fit.params, 4000, train[::30], care=2)[0],
        sequence_weights(test),
    )
    held_out = np.random.default_rng(0).choice(test, len(samples), False, chances / chances.sum())
    for name, rows in ("held-out sequences", held_out), ("fresh samples", samples):
        found = jhdbm.compare_samples(rows, train, weights=weights, states=states)
        print(f"{name}: r of the covariances {found.correlations['covariances']:.3f},", end=" ")
        print(
            "principal deviations over the data's", np.round(found.spreads[1] / found.spreads[0], 2)
        )
    plot.agreement(figure := Figure(figsize=(12, 4), layout="constrained"), found)
    figure.savefig(args.out / "samples.png")
