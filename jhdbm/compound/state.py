"""The state of training, and its start."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree

from jhdbm import dbm, hdp
from jhdbm.compound.model import Model, checked_inputs, transform
from jhdbm.compound.recipe import Recipe
from jhdbm.random import fast_key


class State(struct.PyTreeNode):
    """Everything that one `train_step` hands to the next.

    Attributes:
        fitted: what the front end learned.
        learner: the DBM with its optimiser and chains.
        stack: the same for each RBM of greedy pretraining.
        chain: the HDP, with every document's words.
        step: the steps taken so far.
        learning_rate, penalty_weight: leaves, so that runs can be vmapped over them.
    """

    fitted: PyTree
    learner: dbm.Learner
    stack: tuple[dbm.Learner, ...]
    chain: hdp.State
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
        tree = hdp.summarise(self.chain, self.recipe.prior)
        return Model(
            self.fitted, self.learner.params, tree, self.recipe, self.classes, self.visible_shape
        )


def phase_at(step: Array, boundaries: np.ndarray) -> Int[Array, ""]:
    """The phase that a step falls in. The last one goes on for ever."""
    return jnp.sum(step[..., None] >= boundaries[1:-1], -1)


def blank_corpus(rows: int, recipe: Recipe) -> hdp.Corpus:
    """One document for each input, with no words yet."""
    top: Any = recipe.hidden[-1]
    return hdp.Corpus(jnp.full((rows, top.draws), -1, jnp.int32), rows, top.size)


@partial(jax.jit, static_argnames=("recipe", "classes"))
def start(
    key: PRNGKeyArray, fitted: PyTree, v: Array, corpus: hdp.Corpus, recipe: Recipe, classes: tuple
) -> State:
    """The pure part of `init`, given the front end's output `v`."""
    weight_key, network_key, chain_key, hdp_key = jax.random.split(fast_key(key), 4)
    rows = v.reshape(len(v), -1)
    params = dbm.init(weight_key, [recipe.visible(rows.shape[1]), *recipe.hidden], rows)
    if recipe.recognition is not None:
        network = recipe.recognition(tuple(unit.width for unit in recipe.hidden))
        params = dbm.with_recognition(network_key, params, network)
    return State(
        fitted=fitted,
        learner=dbm.learner(chain_key, params, recipe.method, recipe.batch_size),
        stack=tuple(
            dbm.learner(chain_key, rbm, recipe.method, 1) for rbm in dbm.stack.split(params)
        ),
        chain=recipe.kernel.start(hdp_key, corpus, recipe.prior),
        step=jnp.zeros((), jnp.int32),
        learning_rate=jnp.asarray(dbm.default_rate(params), float),
        penalty_weight=jnp.ones(()),
        recipe=recipe,
        classes=classes,
        visible_shape=v.shape[1:],
    )


def init(
    key: PRNGKeyArray,
    x: Any,
    labels: Any,
    recipe: Recipe,
    *,
    labelled: Any = None,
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
        learning_rate: by default `jhdbm.dbm.default_rate`.
        penalty_weight: multiplies the recipe's penalty.
    """
    front_key, key = jax.random.split(key)
    x = checked_inputs(recipe, x, "x")
    corpus, classes = blank_corpus(len(x), recipe).labelled(labels, labelled)
    fitted = recipe.front_end.fit(front_key, x)
    v = transform(recipe, fitted, x)
    recipe.visible(v[0].size).check(np.asarray(v).reshape(len(v), -1))
    state = start(key, fitted, v, corpus, recipe, classes)
    rate = state.learning_rate if learning_rate is None else learning_rate
    return state.replace(
        learning_rate=jnp.asarray(rate, float), penalty_weight=jnp.asarray(penalty_weight, float)
    )
