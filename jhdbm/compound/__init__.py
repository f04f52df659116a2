"""Where the DBM and the HDP meet: recipes and their pieces, `train_step`, scoring, generation."""

from jhdbm.compound.completion import complete
from jhdbm.compound.generation import generate, render
from jhdbm.compound.gradients import from_loss
from jhdbm.compound.history import History
from jhdbm.compound.model import Model, features, visible
from jhdbm.compound.objectives import Conditional, Greedy, Likelihood, Recall
from jhdbm.compound.openings import GroupClasses, Opening, SeedTopics
from jhdbm.compound.posteriors import ClassPosteriors
from jhdbm.compound.recipe import Phase, Recipe
from jhdbm.compound.rollouts import rollout
from jhdbm.compound.scorers import Predictor, Scorer
from jhdbm.compound.scoring import add_class, predict_proba, score
from jhdbm.compound.segmentation import segment
from jhdbm.compound.settling import Settle
from jhdbm.compound.start import init
from jhdbm.compound.state import State
from jhdbm.compound.step import Info, train_step
from jhdbm.compound.supervised import Classify, Episodes, Supervised
from jhdbm.compound.tally import Tally
from jhdbm.compound.temporal import Bearings, NextFrame, OwnWeights
from jhdbm.compound.updates import Inputs, Together, Update
from jhdbm.compound.words import BottomUp, Documents, Encoded, Joint, Sweep, WordSampler

__all__ = [
    "Bearings",
    "BottomUp",
    "ClassPosteriors",
    "Classify",
    "Conditional",
    "Documents",
    "Encoded",
    "Episodes",
    "Greedy",
    "GroupClasses",
    "History",
    "Info",
    "Inputs",
    "Joint",
    "Likelihood",
    "Model",
    "NextFrame",
    "Opening",
    "OwnWeights",
    "Phase",
    "Predictor",
    "Recall",
    "Recipe",
    "Scorer",
    "SeedTopics",
    "Settle",
    "State",
    "Supervised",
    "Sweep",
    "Tally",
    "Together",
    "Update",
    "WordSampler",
    "add_class",
    "complete",
    "features",
    "from_loss",
    "generate",
    "init",
    "predict_proba",
    "render",
    "rollout",
    "score",
    "segment",
    "train_step",
    "visible",
]
