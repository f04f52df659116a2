"""What `hdp.fit` returns, and how to read it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jhdbm import tables
from jhdbm.hdp import held_out
from jhdbm.hdp.prior import Prior
from jhdbm.hdp.state import Sites, State, starting_value
from jhdbm.hdp.summary import Summary, summarise


class Seats(NamedTuple):
    """Where documents belong. A document's entries in all three fields sum to one.

    Attributes:
        known: the probability of each of `Fit.classes`.
        new_class: of a new class under each known super-class, numbered as in `Fit.parents`.
        new_superclass: of a new class under a new super-class.
    """

    known: Float[np.ndarray, "documents classes"]
    new_class: Float[np.ndarray, "documents superclasses"]
    new_superclass: Float[np.ndarray, " documents"]


@dataclass(frozen=True, repr=False)
class Fit:
    """A chain's last state, read without its empty slots. `classes` are in `numpy.unique` order.

    Attributes:
        trees: the last draws of the tree. The most typical one is reported, since a single draw
            has a few classes astray.
        draw: whether to report the last one all the same, as the fit that a callback gets does.
        sweeps: how many the chain has made.
        columns: the names of the words, if the counts were a data frame.
    """

    state: State
    prior: Prior
    classes: tuple
    trees: tuple[Sites, ...] = ()
    draw: bool = False
    sweeps: int = 0
    columns: tables.Columns = None

    @cached_property
    def tree(self) -> Summary:
        """Posterior means given the state, at full capacity."""
        sites = self.state.sites | ({} if self.draw else _most_typical(self.trees))
        return jax.device_get(summarise(self.state.replace(sites=sites), self.prior))

    def _counts(self, counts: Any) -> Any:
        return tables.by_name(counts, self.columns, "counts")

    @cached_property
    def slots(self) -> Int[np.ndarray, " occupied"]:
        """The topic slots that hold tokens, the largest first."""
        return np.argsort(-self.tree.tokens, stable=True)[: np.count_nonzero(self.tree.tokens)]

    @property
    def topics(self) -> Float[np.ndarray, "occupied words"]:
        """Each topic's distribution over words."""
        return np.asarray(self.tree.topics[self.slots])

    @property
    def topic_weights(self) -> Float[np.ndarray, " occupied"]:
        """Each topic's share of the tokens."""
        return np.asarray(self.tree.tokens[self.slots] / self.tree.tokens.sum())

    @property
    def base(self) -> Float[np.ndarray, " occupied"]:
        """The Dirichlet prior on the topic weights of a new document with no label."""
        return np.asarray(self.tree.base[self.slots])

    @property
    def _superclasses(self) -> tuple[np.ndarray, np.ndarray]:
        parents = self.tree.levels.get("classes", self.tree.levels["root"]).parents
        slots, numbers = np.unique(parents[: len(self.classes)], return_inverse=True)
        return slots, numbers

    @property
    def parents(self) -> Int[np.ndarray, " classes"]:
        """Each class's super-class, numbered from 0."""
        return self._superclasses[1]

    def top_words(self, count: int = 10, vocabulary: Sequence[str] | None = None) -> np.ndarray:
        """Each topic's likeliest words, as ids or as entries of `vocabulary`."""
        ids = np.argsort(-self.topics, stable=True)[:, :count]
        if vocabulary is not None and len(vocabulary) != (size := self.topics.shape[1]):
            raise ValueError(f"Expected a vocabulary of {size} words, got {len(vocabulary)}.")
        return ids if vocabulary is None else np.asarray(vocabulary)[ids]

    def proportions(self, key: PRNGKeyArray, counts: Any) -> Float[Array, "documents occupied"]:
        """The mean topic weights of any documents, in their order."""
        return held_out.proportions(key, self.topics, self.base, self._counts(counts))

    def perplexity(self, key: PRNGKeyArray, counts: Any) -> float:
        """The perplexity of half of each held-out document, given its other half."""
        return held_out.perplexity(key, self.topics, self.base, self._counts(counts))

    def classify(self, key: PRNGKeyArray, counts: Any) -> Seats:
        """The nested Chinese restaurant process's posterior for documents with no label."""
        if not self.classes:
            raise ValueError("This model has no classes. Give labels to hdp.fit.")
        zeta = self.tree.concentrations.get("zeta", starting_value(self.prior.zeta))
        places = np.asarray(held_out.seat(key, self.tree, float(zeta), self._counts(counts)))
        known, new = np.split(places, [len(self.classes)], axis=1)
        # Classes that only unlabelled documents belong to are new ones too.
        spare = self.tree.levels["classes"].parents[len(self.classes) :]
        slots = np.concatenate([spare, np.arange(new.shape[1] - len(spare))])
        under = slots[:, None] == self._superclasses[0]
        return Seats(known, new @ under, new @ ~under.any(1))

    def __repr__(self) -> str:
        return (
            f"hdp.Fit({len(self.slots)} of {self.prior.max_topics} topics, {len(self.classes)} "
            f"classes, {len(self._superclasses[0])} super-classes)"
        )


def _most_typical(trees: Sequence[Sites]) -> Sites:
    """The tree that disagrees least with the others about which classes share a super-class."""

    def pairs(cells: Array) -> int:
        return int(np.sum(np.unique(cells, return_counts=True)[1] ** 2))

    def disagreement(tree: Sites) -> int:
        own, slots = tree["parents"], len(tree["superclasses"])
        return sum(pairs(own) - 2 * pairs(own * slots + other["parents"]) for other in trees)

    return min(trees, key=disagreement, default={})
