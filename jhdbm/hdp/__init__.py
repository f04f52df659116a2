"""The hierarchical Dirichlet process over topics, classes and super-classes."""

from jhdbm.hdp.clustering import cluster_classes
from jhdbm.hdp.corpus import Corpus, from_counts
from jhdbm.hdp.fitting import fit
from jhdbm.hdp.generative import model
from jhdbm.hdp.held_out import perplexity, proportions
from jhdbm.hdp.kernels import Gibbs, Kernel
from jhdbm.hdp.nuts import NUTS, non_centred
from jhdbm.hdp.prior import Gamma, Prior
from jhdbm.hdp.result import Fit, Seats
from jhdbm.hdp.state import State
from jhdbm.hdp.summary import Full, Summary, summarise, warn_if_full

__all__ = [
    "NUTS",
    "Corpus",
    "Fit",
    "Full",
    "Gamma",
    "Gibbs",
    "Kernel",
    "Prior",
    "Seats",
    "State",
    "Summary",
    "cluster_classes",
    "fit",
    "from_counts",
    "model",
    "non_centred",
    "perplexity",
    "proportions",
    "summarise",
    "warn_if_full",
]
