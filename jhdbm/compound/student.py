"""What is learned from labels by gradient descent, with its optimiser."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, PyTree

from jhdbm.compound.predictive import Tuning
from jhdbm.compound.recipe import Recipe


class Lore(NamedTuple):
    """The encoder's variables, the predictive's tuning, and the word logits of `Classify`."""

    encoder: PyTree
    tuning: Tuning
    templates: Float[Array, "classes words"]


def _optimizer(recipe: Recipe, pace: ArrayLike, reader: float) -> optax.GradientTransformation:
    rates = {"scalar": 0.03, "topics": 0.003, "templates": 0.01}
    parts = {name: optax.adam(rate * jnp.asarray(pace), b2=0.99) for name, rate in rates.items()}
    # `set_to_zero` hands on whatever state the encoder's optimiser made.
    parts["encoder"] = recipe.encoder_optimizer(reader * pace) if reader else optax.set_to_zero()
    tuning = Tuning._make("topics" if name == "topics" else "scalar" for name in Tuning._fields)
    return optax.partition(parts, Lore("encoder", tuning, "templates"))  # type: ignore[arg-type]


class Student(NamedTuple):
    """`Lore` and its optimiser's state."""

    lore: Lore
    opt_state: optax.OptState

    @classmethod
    def start(cls, key: PRNGKeyArray, recipe: Recipe, v: Array, classes: int) -> "Student":
        """A random encoder for visible rows like `v`, and a tuning that changes nothing."""
        encoder_key, key = jax.random.split(key)
        words, network = recipe.hidden[-1].size, recipe.network
        lore = Lore(
            {} if network is None else network.init(encoder_key, v[:1]),
            Tuning.neutral(recipe.prior.max_topics, words),
            0.1 * jax.random.normal(key, (classes, words)),
        )
        return cls(lore, _optimizer(recipe, 1.0, 1.0).init(lore))

    def update(self, grads: Lore, recipe: Recipe, pace: Array, reader: float) -> "Student":
        """One step at `pace` times the usual rates, and `reader` times that for the encoder."""
        step, opt_state = _optimizer(recipe, pace, reader).update(grads, self.opt_state, self.lore)
        return Student(jax.tree.map(jnp.add, self.lore, step), opt_state)
