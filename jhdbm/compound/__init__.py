"""Where the DBM and the HDP meet: recipes and their pieces, `train_step`, scoring, generation."""

from jhdbm.compound.episodes import Classify, Episodes, Supervised
from jhdbm.compound.generation import generate, render
from jhdbm.compound.model import Model, features, visible
from jhdbm.compound.objectives import Conditional, Greedy, Learners, Lesson, Likelihood, Together
from jhdbm.compound.predictive import Predictor
from jhdbm.compound.recipe import Phase, Recipe
from jhdbm.compound.scoring import add_class, predict_proba, score
from jhdbm.compound.state import State, init
from jhdbm.compound.step import Info, train_step
from jhdbm.compound.words import BottomUp, Documents, Encoded, Joint

__all__ = [
    "BottomUp",
    "Classify",
    "Conditional",
    "Documents",
    "Encoded",
    "Episodes",
    "Greedy",
    "Info",
    "Joint",
    "Learners",
    "Lesson",
    "Likelihood",
    "Model",
    "Phase",
    "Predictor",
    "Recipe",
    "State",
    "Supervised",
    "Together",
    "add_class",
    "features",
    "generate",
    "init",
    "predict_proba",
    "render",
    "score",
    "train_step",
    "visible",
]
