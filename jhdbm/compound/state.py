"""The state of training, and its start."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree

from jhdbm import dbm, hdp, loop
from jhdbm.compound.model import Model, checked_inputs, transform
from jhdbm.compound.predictive import Predictive, known_classes
from jhdbm.compound.recipe import Recipe
from jhdbm.compound.student import Student
from jhdbm.keys import fast_key


class State(struct.PyTreeNode):
    """Everything that one `train_step` hands to the next.

    Attributes:
        fitted: what the front end learned.
        learner: the DBM with its optimiser and chains.
        stack: the same for each RBM of greedy pretraining.
        student: the encoder and the predictive's tuning, with their optimiser.
        chain: the HDP, with every document's words.
        class_words: the running total of each class's words, over its labelled inputs.
        step: the steps taken so far.
        learning_rate, penalty_weight: leaves, so that runs can be vmapped over them.
    """

    fitted: PyTree
    learner: dbm.Learner
    stack: tuple[dbm.Learner, ...]
    student: Student
    chain: hdp.State
    class_words: Int[Array, "classes words"]
    step: Int[Array, ""]
    learning_rate: Float[Array, ""]
    penalty_weight: Float[Array, ""]
    recipe: Recipe = struct.field(pytree_node=False)
    classes: tuple = struct.field(pytree_node=False)
    visible_shape: tuple[int, ...] = struct.field(pytree_node=False)

    @property
    def rows(self) -> int:
        """The number of training inputs."""
        return self.chain.corpus.documents

    @property
    def phase(self) -> Int[Array, ""]:
        """The index in ``recipe.phases`` of the next step."""
        return phase_at(self.step, self.recipe.boundaries(self.rows))

    @property
    def model(self) -> Model:
        """The model as trained so far."""
        tree, lore = hdp.summarise(self.chain, self.recipe.prior), self.student.lore
        roster = known_classes(tree, self.class_words)
        kin = roster.homes.T @ roster.words
        return Model(
            fitted=self.fitted,
            params=self.learner.params,
            encoder=lore.encoder,
            predictive=Predictive(tree, kin, lore.tuning, self.recipe.predictor),
            roster=roster,
            recipe=self.recipe,
            classes=self.classes,
            visible_shape=self.visible_shape,
        )

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(f"Step {self.step}, phase {self.recipe.phases[self.phase].name}\n{self.model}")


def phase_at(step: Array, boundaries: np.ndarray) -> Int[Array, ""]:
    """The phase that a step falls in. The last one goes on for ever."""
    return jnp.sum(step[..., None] >= boundaries[1:-1], -1)


def blank_corpus(rows: int, recipe: Recipe) -> hdp.Corpus:
    """One document for each input, with no words yet."""
    top: Any = recipe.hidden[-1]
    return hdp.Corpus(jnp.full((rows, top.draws), -1, jnp.int32), rows, top.size)


@partial(jax.jit, static_argnames="recipe")
def fresh(
    key: PRNGKeyArray, v: Array, corpus: hdp.Corpus, recipe: Recipe, params: Any = None
) -> State:
    """The pure part of `init`, given some of the front end's output and any pretrained DBM."""
    weight_key, network_key, chain_key, hdp_key, student_key = jax.random.split(fast_key(key), 5)
    if params is None:
        rows = v.reshape(len(v), -1)
        params = dbm.init(weight_key, [recipe.visible(rows.shape[1]), *recipe.hidden], rows)
        if recipe.recognition is not None:
            network = recipe.recognition(tuple(unit.width for unit in recipe.hidden))
            params = dbm.with_recognition(network_key, params, network)
    return State(
        fitted=None,
        learner=dbm.learner(chain_key, params, recipe.method, recipe.batch_size),
        stack=tuple(
            dbm.learner(chain_key, rbm, recipe.method, 1) for rbm in dbm.stack.split(params)
        ),
        student=Student.start(student_key, recipe, v, corpus.classes),
        chain=recipe.kernel.start(hdp_key, corpus, recipe.prior),
        class_words=jnp.zeros((corpus.classes, corpus.vocabulary), jnp.int32),
        step=jnp.zeros((), jnp.int32),
        learning_rate=jnp.asarray(dbm.default_rate(params), float),
        penalty_weight=jnp.ones(()),
        recipe=recipe,
        classes=(),
        visible_shape=v.shape[1:],
    )


def labelled_corpus(
    rows: int, labels: Any, recipe: Recipe, labelled: Any, parents: Mapping | None
) -> tuple[hdp.Corpus, tuple]:
    """A blank corpus with the labels and any given super-classes, and the classes in order."""
    corpus, classes = blank_corpus(rows, recipe).labelled(labels, labelled)
    if parents is None:
        return corpus, classes
    if missing := [name for name in classes if name not in dict(parents)]:
        raise ValueError(
            f"Expected parents to map every class to a super-class, not {missing[:5]}."
        )
    homes = [parents[name] for name in classes]
    if len(set(homes)) >= (slots := recipe.prior.max_superclasses):
        raise ValueError(
            f"Expected fewer than {slots} super-classes, got {len(set(homes))}. Raise "
            "max_superclasses in the recipe's prior."
        )
    return corpus.labelled(labels, labelled, homes)


def _require_same_layers(start: Model, recipe: Recipe) -> None:
    for name in ("front_end", "visible", "hidden", "encoder", "recognition"):
        if (old := getattr(start.recipe, name)) != (new := getattr(recipe, name)):
            raise ValueError(
                f"Expected the recipe's {name} to be that of the model to start from, {old}, got "
                f"{new}. Make the recipe with dataclasses.replace(start.recipe, ...)."
            )


def prepare(
    key: PRNGKeyArray,
    x: np.ndarray,
    labels: Any,
    recipe: Recipe,
    labelled: Any,
    parents: Mapping | None,
    start: Model | None,
) -> tuple[State, Float[np.ndarray, "rows ..."]]:
    """The work of `init` on checked inputs, and the front end's output for every row."""
    front_key, key = jax.random.split(key)
    corpus, classes = labelled_corpus(len(x), labels, recipe, labelled, parents)
    if start is None:
        fitted = recipe.front_end.fit(front_key, x, np.asarray(corpus.labels))
        fitted = jax.tree.map(jnp.asarray, fitted)
    else:
        _require_same_layers(start, recipe)
        fitted = start.fitted
    v = transform(recipe, fitted, x)
    if start is not None and v.shape[1:] != start.visible_shape:
        raise ValueError(f"Expected rows of shape {start.visible_shape}, got {v.shape[1:]}.")
    recipe.visible(v[0].size).check(v.reshape(len(v), -1))
    state = fresh(key, loop.sample(v), corpus, recipe, None if start is None else start.params)
    if start is not None:
        lore = state.student.lore._replace(encoder=start.encoder)
        state = state.replace(student=state.student._replace(lore=lore))
    return state.replace(fitted=fitted, classes=classes), v


def init(
    key: PRNGKeyArray,
    x: Any,
    labels: Any,
    recipe: Recipe,
    *,
    labelled: Any = None,
    parents: Mapping | None = None,
    start: Model | None = None,
    learning_rate: ArrayLike | None = None,
    penalty_weight: ArrayLike = 1.0,
) -> State:
    """Check the data, fit the front end, and start a model.

    Args:
        key: the source of randomness.
        x: the training inputs, one for each row.
        labels: each row's class, as numbers or strings.
        recipe: the model and its training.
        labelled: false for rows whose label is missing; the HDP infers those.
        parents: a super-class for each class, as a mapping. They are learned if left out.
        start: a model whose front end, DBM and encoder to start from. Its HDP is not kept.
        learning_rate: by default `jhdbm.dbm.default_rate`. Every other rate is in proportion.
        penalty_weight: multiplies the recipe's penalty.
    """
    x = checked_inputs(recipe, x, "x")
    state, _ = prepare(key, x, labels, recipe, labelled, parents, start)
    rate = state.learning_rate if learning_rate is None else learning_rate
    return state.replace(
        learning_rate=jnp.asarray(rate, float), penalty_weight=jnp.asarray(penalty_weight, float)
    )
