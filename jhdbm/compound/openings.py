"""Starts for the HDP's chain that draw on each class's mean words, which `Tally` finds."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
from jaxtyping import PRNGKeyArray

from jhdbm import hdp
from jhdbm.compound.predictive import soften
from jhdbm.compound.tally import Tally

if TYPE_CHECKING:
    from jhdbm.compound.state import State


class Opening:
    """A phase's `opening` that sees the whole state. A plain function sees only the HDP."""

    def __call__(self, key: PRNGKeyArray, state: "State") -> hdp.State:
        """The chain to go on from."""
        raise NotImplementedError


@dataclass(frozen=True)
class SeedTopics(Opening):
    """Start a topic at each class's words, if there are at most twice as many classes as topics.

    It suits classes that overlap, as photographs do: from single documents, topics take many passes
    to find what those differ in. Classes that lie far apart then share no topic, which leaves the
    tree little to go on. Without a `Tally` in the recipe it does nothing.
    """

    def __call__(self, key: PRNGKeyArray, state: "State") -> hdp.State:
        chain, words = state.chain, soften(state.mean_words, 1 / state.recipe.predictor.power)
        topics = chain.sites["topics"]
        if len(words) > 2 * len(topics) or Tally() not in state.recipe.owners:
            return chain
        seeds = jax.random.permutation(key, words)[: len(topics)]
        return chain.replace(sites=chain.sites | {"topics": topics.at[: len(seeds)].set(seeds)})


@dataclass(frozen=True)
class GroupClasses(Opening):
    """`hdp.cluster_classes`, on each class's mean words."""

    def __call__(self, key: PRNGKeyArray, state: "State") -> hdp.State:
        return hdp.cluster_classes(key, state.chain, state.recipe.prior, state.mean_words)
