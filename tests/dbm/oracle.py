"""Brute force in NumPy, written from the definitions and sharing no code with the package.

Multinomial layers are listed as ordered draws. Gaussian units are integrated on a grid.
"""

import itertools

import numpy as np
from scipy.special import logsumexp

from jhdbm import Bernoulli, Categorical, Gaussian, Multinomial, Spin, dbm

LAYOUTS = {
    "rbm": [Bernoulli(3), Bernoulli(2)],
    "deep": [Bernoulli(2), Bernoulli(2), Bernoulli(2), Multinomial(3, draws=2)],
    "gaussian": [Gaussian(1), Bernoulli(2), Bernoulli(2)],
    "scaled": [Gaussian(2, scale=np.array([0.5, 2.0]), loc=np.array([1.0, -3.0])), Spin(2)],
    "counts": [Multinomial(3, draws=3), Bernoulli(2), Multinomial(2, draws=2)],
    "potts": [Categorical(2, states=3), Spin(2), Categorical(1, states=3)],
    "spin": [Spin(3), Spin(2)],
}
GRID = np.arange(-10, 10.1, 0.5)


def _standard(unit):
    return (0 if unit.loc is None else unit.loc), (1 if unit.scale is None else unit.scale)


def _states(unit):
    """Every state, and the log of the volume that each stands for."""

    def product(values, repeat):
        return np.array(list(itertools.product(values, repeat=repeat)), float)

    if isinstance(unit, Gaussian):
        loc, scale = _standard(unit)
        return loc + scale * product(GRID, unit.size), np.log(
            0.5 * scale * np.ones(unit.size)
        ).sum()
    if isinstance(unit, Multinomial):
        return product(np.eye(unit.size), unit.draws).sum(1), 0
    if isinstance(unit, Categorical):
        return product(np.eye(unit.states), unit.size).reshape(-1, unit.width), 0
    return product([0, 1] if isinstance(unit, Bernoulli) else [-1, 1], unit.size), 0


class Oracle:
    def __init__(self, units, strength=0.7, seed=0):
        rng = np.random.default_rng(seed)
        self.units = LAYOUTS[units] if isinstance(units, str) else units
        widths = [unit.width for unit in self.units]
        self.weights = [strength * rng.normal(size=s) for s in itertools.pairwise(widths)]
        self.biases = [0.5 * rng.normal(size=width) for width in widths]
        states, volumes = zip(*map(_states, self.units), strict=True)
        grid = np.indices([len(s) for s in states]).reshape(len(states), -1)
        self.layers = [s[index] for s, index in zip(states, grid, strict=True)]
        self.visible, self.log_volume = states[0], sum(volumes)

    @property
    def params(self):
        return dbm.from_arrays(self.units, self.weights, self.biases)

    def signals(self, layers):
        if not isinstance(self.units[0], Gaussian):
            return layers
        loc, scale = _standard(self.units[0])
        return [(layers[0] - loc) / scale, *layers[1:]]

    def energy(self, layers=None):
        s = self.signals(self.layers if layers is None else layers)
        total = -sum(x @ b for x, b in zip(s, self.biases, strict=True))
        total -= sum(np.sum(s[i] @ w * s[i + 1], -1) for i, w in enumerate(self.weights))
        return total + isinstance(self.units[0], Gaussian) * np.sum(s[0] ** 2, -1) / 2

    @property
    def log_z(self):
        return logsumexp(-self.energy()) + self.log_volume

    @property
    def free_energy(self):
        """Of each row of `visible`."""
        return -logsumexp(-self.energy().reshape(len(self.visible), -1), 1)

    def probabilities(self, allowed=True, beta=1.0):
        log_p = np.where(allowed, -beta * self.energy(), -np.inf)
        return np.exp(log_p - logsumexp(log_p))

    def draw(self, count, seed=0):
        rows = np.random.default_rng(seed).choice(
            len(self.layers[0]), count, p=self.probabilities()
        )
        return [layer[rows] for layer in self.layers]

    def statistics(self, layers):
        """Each row's sufficient statistics: those of the weights, then those of the biases."""
        s = self.signals([np.asarray(layer, float) for layer in layers])
        pairs = [(a[:, :, None] * b[:, None]).reshape(len(a), -1) for a, b in itertools.pairwise(s)]
        return np.hstack([*pairs, *s])
