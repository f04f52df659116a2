"""A small problem and recipe, shared so that the tests compile `train_step` once."""

import functools
from dataclasses import replace

import jax
import numpy as np

import jhdbm
from jhdbm import Phase, hdp, recipes
from jhdbm.compound import (
    BottomUp,
    Conditional,
    Episodes,
    Greedy,
    Joint,
    Likelihood,
    Predictor,
    Together,
)

KEY = jax.random.key(0)
RECIPE = replace(
    recipes.paper("binary", hidden=(24, 24), words=16, draws=20),
    prior=hdp.Prior(max_topics=12, max_superclasses=4),
    predictor=Predictor(),
    batch_size=32,
    siblings=2,
    phases=(
        *(Phase(f"layer {link}", 40, Greedy(link)) for link in range(3)),
        Phase("machine", 2, Likelihood(), rate=0.1),
        Phase("topics", 20, words=BottomUp()),
        Phase(
            "tuning",
            20,
            Together(Conditional(), Episodes(rebuild=1.0)),
            Joint(),
            0.3,
            opening=hdp.cluster_classes,
        ),
    ),
)
PAIRS = [(a, b) for a in range(6) for b in range(a)]


def draw(classes, each, seed=0):
    """A class is a pair of the six bars of an input, with some pixels flipped."""
    labels = np.repeat(classes, each)
    bars = np.eye(6, dtype=bool)[np.array(PAIRS)[labels]].any(1).repeat(4, 1)
    return bars ^ (np.random.default_rng(seed).random(bars.shape) < 0.03), labels


NEW = [0, 5, 14]
X, LABELS = draw([c for c in range(15) if c not in NEW], 13)


def fit(**options):
    return jhdbm.fit(KEY, X, LABELS, RECIPE, progress=False, **options)


@functools.cache
def history():
    """The state at the start of each phase, and at the end."""
    states = {}

    def keep(state, infos):
        states[int(state.step)] = state

    fit(callback=keep)
    return [jhdbm.init(KEY, X, LABELS, RECIPE), *(states[b] for b in RECIPE.boundaries(len(X))[1:])]


def model():
    return history()[-1].model


def same(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))
