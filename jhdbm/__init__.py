"""The HDP-DBM in JAX: a Deep Boltzmann Machine under a hierarchical Dirichlet process."""

from jhdbm import (
    augment,
    compound,
    datasets,
    dbm,
    encoders,
    evaluate,
    frontends,
    hdp,
    parallel,
    recipes,
)
from jhdbm.compound import (
    Model,
    Phase,
    Recipe,
    State,
    add_class,
    features,
    generate,
    init,
    predict_proba,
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
    "add_class",
    "augment",
    "compound",
    "datasets",
    "dbm",
    "encoders",
    "evaluate",
    "features",
    "fit",
    "frontends",
    "generate",
    "hdp",
    "init",
    "load",
    "parallel",
    "predict_proba",
    "recipes",
    "save",
    "score",
    "train_step",
    "visible",
]
