"""The state of training."""

import warnings
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int, PyTree, UInt32

from jhdbm import dbm, hdp, tables
from jhdbm._numerics import random
from jhdbm.compound.model import Model
from jhdbm.compound.posteriors import training_classes
from jhdbm.compound.recipe import Recipe
from jhdbm.compound.tally import Tally
from jhdbm.compound.temporal import training_styles
from jhdbm.compound.updates import Update


class State(struct.PyTreeNode):
    """Everything that one `train_step` hands to the next.

    Attributes:
        fitted: what the front end learned.
        params, encoder, tuning: the DBM, the encoder and the scoring rule's parameters.
        chain: the HDP, with every document's words.
        class_words: the running total of each class's words, over its labelled inputs.
        radius: the greatest length of the visible layer among the training inputs.
        updates: what each update keeps for itself, such as its optimiser's state; see `own`.
        step: the steps taken so far.
        learning_rate, penalty_weight: leaves, so that runs can be vmapped over them.
        fingerprint: a checksum of the training inputs, or 0 if it is not known.
        upgraded: whether the run was begun by a version of jhdbm with other presets.
    """

    fitted: PyTree
    params: dbm.Params
    encoder: PyTree
    tuning: PyTree
    chain: hdp.State
    class_words: Int[Array, "classes words"]
    radius: Float[Array, ""]
    updates: tuple[PyTree, ...]
    step: Int[Array, ""]
    learning_rate: Float[Array, ""]
    penalty_weight: Float[Array, ""]
    fingerprint: UInt32[Array, ""]
    recipe: Recipe = struct.field(pytree_node=False)
    classes: tuple = struct.field(pytree_node=False)
    visible_shape: tuple[int, ...] = struct.field(pytree_node=False)
    columns: tables.Columns = struct.field(pytree_node=False, default=None)
    upgraded: bool = struct.field(pytree_node=False, default=False)

    @property
    def rows(self) -> int:
        """The number of training inputs."""
        return self.chain.corpus.documents

    @property
    def phase(self) -> Int[Array, ""]:
        """The index in ``recipe.phases`` of the next step."""
        return phase_at(self.step, self.recipe.boundaries(self.rows))

    @property
    def mean_words(self) -> Float[Array, "classes words"]:
        """Each class's softened words: those that `Tally` found, or else the sampled ones."""
        scorer = self.recipe.predictor  # Softening would make much of a word that was never drawn.
        sampled = scorer.soften(self.class_words + 0.5 * (scorer.power != 1))
        if Tally() not in self.recipe.owners or not self.updates:
            return sampled
        words, rows = self.own(Tally()).kept
        return jnp.where(rows > 0, words / jnp.maximum(rows, 1), sampled)

    @property
    def model(self) -> Model:
        """The model as trained so far."""
        tree = hdp.summarise(self.chain, self.recipe.prior)
        posteriors, superclass_words = training_classes(tree, self.mean_words)
        shared = (
            "fitted",
            "params",
            "encoder",
            "tuning",
            "recipe",
            "classes",
            "visible_shape",
            "columns",
        )
        return Model(
            tree=tree,
            superclass_words=superclass_words,
            posteriors=posteriors,
            radii=jnp.full(posteriors.mass.shape, self.radius),
            styles=training_styles(self, posteriors.examples),
            **{name: getattr(self, name) for name in shared},
        )

    def own(self, update: Update) -> PyTree:
        """What one of the recipe's updates keeps for itself."""
        return self.updates[list(self.recipe.owners).index(update.owner)]

    def word_counts(self, index: Int[Array, " batch"]) -> Float[Array, "batch words"]:
        """The words that these inputs have in the HDP."""
        corpus = self.chain.corpus
        return random.histogram(corpus.words[index], corpus.vocabulary).astype(float)

    def recipe_for(self, given: Recipe | None) -> Recipe:
        """The state's own recipe, once it is clear that the caller means no other."""
        if given is None or given == self.recipe:
            return self.recipe
        if not self.upgraded:
            names = [
                name for name, piece in vars(given).items() if piece != getattr(self.recipe, name)
            ]
            raise ValueError(
                f"Expected the recipe that the state was made with, got one with other {names}. To "
                "go on under a new recipe, use init or fit with start=state.model."
            )
        warnings.warn("This run began with an earlier jhdbm, and keeps its recipe.", stacklevel=3)
        return self.recipe

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(f"Step {self.step}, phase {self.recipe.phases[self.phase].name}\n{self.model}")


def phase_at(step: Array, boundaries: np.ndarray) -> Int[Array, ""]:
    """The phase that a step falls in. The last one goes on for ever."""
    return jnp.sum(step[..., None] >= boundaries[1:-1], -1)
