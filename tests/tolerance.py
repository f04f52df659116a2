"""One false-alarm rate for every statistical check, shared among the values that it compares."""

import numpy as np
from scipy import stats

FALSE_ALARM = 1e-4


def z_limit(comparisons):
    return stats.norm.isf(FALSE_ALARM / 2 / comparisons)


def _flat(draws):
    return np.asarray(draws, np.float64).reshape(len(draws), -1)


def assert_mean(draws, expected, slack=1e-5):
    """Independent draws have this mean. `slack` allows for float32 rounding."""
    draws = _flat(draws)
    error = np.abs(draws.mean(0) - np.ravel(expected))
    bound = z_limit(error.size) * stats.sem(draws) + slack
    assert np.all(error <= bound), f"off by {np.max(error / bound):.2f} times the tolerance"


def assert_same_mean(first, second, slack=1e-5):
    """Two independent samples have the same mean."""
    first, second = _flat(first), _flat(second)
    error = np.abs(first.mean(0) - second.mean(0))
    bound = z_limit(error.size) * np.hypot(stats.sem(first), stats.sem(second)) + slack
    assert np.all(error <= bound), f"off by {np.round(error / bound, 2)} times the tolerance"


def assert_frequencies(counts, probabilities):
    """Counts of independent draws pass an exact binomial test in every cell."""
    counts = np.asarray(counts)
    law = stats.binom(counts.sum(), np.clip(probabilities, 0, 1))
    smallest = np.minimum(law.cdf(counts), law.sf(counts - 1)).min()
    assert smallest > FALSE_ALARM / 2 / counts.size, f"a cell has tail probability {smallest:.1e}"
