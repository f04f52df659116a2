"""Where the DBM and the HDP meet: recipes and their pieces, `train_step`, scoring, generation."""

from jhdbm.compound.generation import generate, render
from jhdbm.compound.model import Model, features, visible
from jhdbm.compound.objectives import Conditional, Greedy, Learners, Lesson, Likelihood
from jhdbm.compound.recipe import Phase, Recipe
from jhdbm.compound.scoring import score
from jhdbm.compound.state import State, init
from jhdbm.compound.step import Info, train_step
from jhdbm.compound.words import BottomUp, Documents, Joint

__all__ = [
    "BottomUp",
    "Conditional",
    "Documents",
    "Greedy",
    "Info",
    "Joint",
    "Learners",
    "Lesson",
    "Likelihood",
    "Model",
    "Phase",
    "Recipe",
    "State",
    "features",
    "generate",
    "init",
    "render",
    "score",
    "train_step",
    "visible",
]
