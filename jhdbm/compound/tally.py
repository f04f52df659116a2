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
    """Each class's sums in the pass under way, those that the model uses, and its size."""

    running: Sums
    kept: Sums
    sizes: Float[Array, "classes 1"]


@dataclass(frozen=True)
class Tally(Update):
    """Average each class's expected words, which frees its own topic from the noise of sampling.

    Each pass through a class replaces the last. Until a class has been tallied, the model uses the
    words that the HDP sampled for it.
    """

    uses = frozenset()

    def init(self, key: PRNGKeyArray, state: "State") -> Counted:
        corpus, shape = state.chain.corpus, state.class_words.shape
        labels = jnp.where(
            jnp.arange(corpus.documents) < corpus.real, jnp.asarray(corpus.labels), -1
        )
        sizes = jax.ops.segment_sum(jnp.ones((len(labels), 1)), labels, shape[0])
        running, kept = (Sums(jnp.zeros(shape), jnp.zeros_like(sizes)) for _ in range(2))
        return Counted(running, kept, sizes)

    def step(
        self, key: PRNGKeyArray, state: "State", own: Counted, inputs: Inputs, rate: Array
    ) -> tuple["State", Counted, Diagnostics]:
        words = state.recipe.predictor.soften(state.model.skim(inputs.v))
        running = jax.tree.map(
            lambda total, new: total + jax.ops.segment_sum(new, inputs.labels, len(total)),
            own.running,
            Sums(words, jnp.ones((len(words), 1))),
        )
        kept = optax.tree.where(
            running.rows >= jnp.minimum(own.kept.rows, own.sizes), running, own.kept
        )
        running = jax.tree.map(lambda total: total * (running.rows < own.sizes), running)
        return state, Counted(running, kept, own.sizes), {}
