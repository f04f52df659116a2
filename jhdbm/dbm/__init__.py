"""Deep Boltzmann machines of any depth, as pure functions of a `Params` pytree."""

from jhdbm.dbm import stack
from jhdbm.dbm.analysis import effective_couplings, truncate, zero_sum
from jhdbm.dbm.annealing import Partition, Reverse, ais, reverse_ais
from jhdbm.dbm.clamping import clamp_top
from jhdbm.dbm.conditioning import condition, with_context
from jhdbm.dbm.couplings import Convolution, Coupling, Dense, Scaled
from jhdbm.dbm.downward import with_downward
from jhdbm.dbm.energies import energy
from jhdbm.dbm.exact import exact_log_partition
from jhdbm.dbm.fitting import Fit, fit
from jhdbm.dbm.inference import MeanField, free_energy, mean_field
from jhdbm.dbm.learning import (
    Infer,
    Info,
    Learner,
    Method,
    Sampled,
    default_rate,
    gradient,
    learner,
    rate_schedule,
    update,
)
from jhdbm.dbm.metrics import (
    Health,
    log_prob_bound,
    pseudo_likelihood,
    reconstruction_error,
    unit_health,
)
from jhdbm.dbm.negative import Cases, Contrastive, Persistent, Tempered, equilibrium_cases
from jhdbm.dbm.optimizers import (
    Momentum,
    adam,
    centred,
    max_norm,
    muon,
    scale_by_draws,
    weight_decay,
)
from jhdbm.dbm.params import Params, from_arrays, init, to_arrays
from jhdbm.dbm.penalties import Shrinkage, Sparsity
from jhdbm.dbm.population import sample
from jhdbm.dbm.recognition import Upward, with_recognition
from jhdbm.dbm.rectified import Rectified
from jhdbm.dbm.sampling import descend, gibbs, observe, start_chains
from jhdbm.dbm.tracking import Record, Unhealthy
from jhdbm.dbm.training import Run, pretrain
from jhdbm.dbm.trajectory import Trajectory
from jhdbm.dbm.units import (
    Bernoulli,
    Binomial,
    Categorical,
    Gaussian,
    Levels,
    Multinomial,
    Normal,
    Spin,
    Unit,
    standard_normal,
)

__all__ = [
    "Bernoulli",
    "Binomial",
    "Cases",
    "Categorical",
    "Contrastive",
    "Convolution",
    "Coupling",
    "Dense",
    "Fit",
    "Gaussian",
    "Health",
    "Infer",
    "Info",
    "Learner",
    "Levels",
    "MeanField",
    "Method",
    "Momentum",
    "Multinomial",
    "Normal",
    "Params",
    "Partition",
    "Persistent",
    "Record",
    "Rectified",
    "Reverse",
    "Run",
    "Sampled",
    "Scaled",
    "Shrinkage",
    "Sparsity",
    "Spin",
    "Tempered",
    "Trajectory",
    "Unhealthy",
    "Unit",
    "Upward",
    "adam",
    "ais",
    "centred",
    "clamp_top",
    "condition",
    "default_rate",
    "descend",
    "effective_couplings",
    "energy",
    "equilibrium_cases",
    "exact_log_partition",
    "fit",
    "free_energy",
    "from_arrays",
    "gibbs",
    "gradient",
    "init",
    "learner",
    "log_prob_bound",
    "max_norm",
    "mean_field",
    "muon",
    "observe",
    "pretrain",
    "pseudo_likelihood",
    "rate_schedule",
    "reconstruction_error",
    "reverse_ais",
    "sample",
    "scale_by_draws",
    "stack",
    "standard_normal",
    "start_chains",
    "to_arrays",
    "truncate",
    "unit_health",
    "update",
    "weight_decay",
    "with_context",
    "with_downward",
    "with_recognition",
    "zero_sum",
]
