"""The HDP-DBM in JAX: a Deep Boltzmann Machine under a hierarchical Dirichlet process."""

from jhdbm import compound, datasets, dbm, evaluate, frontends, hdp, recipes
from jhdbm.compound import (
    Model,
    Phase,
    Recipe,
    State,
    features,
    generate,
    init,
    score,
    train_step,
    visible,
)
from jhdbm.dbm import Bernoulli, Categorical, Gaussian, Multinomial, Spin, Unit
from jhdbm.loop import Batch, Diverged
from jhdbm.storage import load, save
from jhdbm.training import fit

__all__ = [
    "Batch",
    "Bernoulli",
    "Categorical",
    "Diverged",
    "Gaussian",
    "Model",
    "Multinomial",
    "Phase",
    "Recipe",
    "Spin",
    "State",
    "Unit",
    "compound",
    "datasets",
    "dbm",
    "evaluate",
    "features",
    "fit",
    "frontends",
    "generate",
    "hdp",
    "init",
    "load",
    "recipes",
    "save",
    "score",
    "train_step",
    "visible",
]
