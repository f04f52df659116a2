"""Each class's mean words, from the model's expected counts and not from the sampled ones."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from jhdbm.compound.updates import Diagnostics, Inputs, Update

if TYPE_CHECKING:
    from jhdbm.compound.state import State


class Sums(NamedTuple):
    """For each class, the sum of some inputs' softened words, and their number."""

    words: Float[Array, "classes words"]
    rows: Float[Array, "classes 1"]


class Counted(NamedTuple):
    """Each class's sums in the pass under way, and those that the model uses."""

    running: Sums
    kept: Sums


@dataclass(frozen=True)
class Tally(Update):
    """Average each class's expected words, which frees its own topic from the noise of sampling.

    Each pass through a class replaces the last. Until a class has been tallied, the model uses the
    words that the HDP sampled for it.
    """

    uses = frozenset()

    def init(self, key: PRNGKeyArray, state: "State") -> Counted:
        shape = state.class_words.shape
        return Counted(*(Sums(jnp.zeros(shape), jnp.zeros((shape[0], 1))) for _ in range(2)))

    def step(
        self, key: PRNGKeyArray, state: "State", own: Counted, inputs: Inputs, rate: Array
    ) -> tuple["State", Counted, Diagnostics]:
        corpus = state.chain.corpus
        words = state.recipe.predictor.soften(state.model.skim(inputs.v))
        running = jax.tree.map(
            lambda total, new: total + jax.ops.segment_sum(new, inputs.labels, len(total)),
            own.running,
            Sums(words, jnp.ones((len(words), 1))),
        )
        real = jnp.arange(corpus.documents) < corpus.real
        labels = jnp.where(real, jnp.asarray(corpus.labels), -1)
        sizes = jax.ops.segment_sum(jnp.ones((len(labels), 1)), labels, len(running.rows))
        kept = optax.tree.where(
            running.rows >= jnp.minimum(own.kept.rows, sizes), running, own.kept
        )
        running = jax.tree.map(lambda total: total * (running.rows < sizes), running)
        return state, Counted(running, kept), {}
