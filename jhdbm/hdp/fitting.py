"""The HDP on its own, for any count data."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from tqdm.auto import tqdm

from jhdbm import checks
from jhdbm.hdp import held_out, topic_moves
from jhdbm.hdp.corpus import from_counts
from jhdbm.hdp.kernels import Gibbs, Kernel
from jhdbm.hdp.prior import Prior, check_ids
from jhdbm.hdp.state import Sites, State, starting_value
from jhdbm.hdp.summary import Summary, summarise, warn_if_full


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

    `typical` holds the sites of the tree to report in place of the last one, which as a single
    draw has a few classes astray.
    """

    state: State
    prior: Prior
    classes: tuple
    typical: Sites = field(default_factory=dict)

    @cached_property
    def tree(self) -> Summary:
        """Posterior means given the state, at full capacity."""
        return jax.device_get(
            summarise(self.state.replace(sites=self.state.sites | self.typical), self.prior)
        )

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
    def _homes(self) -> tuple[np.ndarray, np.ndarray]:
        parents = self.tree.levels.get("classes", self.tree.levels["root"]).parents
        homes, numbers = np.unique(parents[: len(self.classes)], return_inverse=True)
        return homes, numbers

    @property
    def parents(self) -> Int[np.ndarray, " classes"]:
        """Each class's super-class, numbered from 0."""
        return self._homes[1]

    def top_words(self, count: int = 10, vocabulary: Sequence[str] | None = None) -> np.ndarray:
        """Each topic's likeliest words, as ids or as entries of `vocabulary`."""
        ids = np.argsort(-self.topics, stable=True)[:, :count]
        if vocabulary is not None and len(vocabulary) != (size := self.topics.shape[1]):
            raise ValueError(f"Expected a vocabulary of {size} words, got {len(vocabulary)}.")
        return ids if vocabulary is None else np.asarray(vocabulary)[ids]

    def proportions(self, key: PRNGKeyArray, counts: Any) -> Float[Array, "documents occupied"]:
        """The mean topic weights of any documents, in their order."""
        return held_out.proportions(key, self.topics, self.base, counts)

    def perplexity(self, key: PRNGKeyArray, counts: Any) -> float:
        """The perplexity of half of each held-out document, given its other half."""
        return held_out.perplexity(key, self.topics, self.base, counts)

    def classify(self, key: PRNGKeyArray, counts: Any) -> Seats:
        """The nested Chinese restaurant process's posterior for documents with no label."""
        if not self.classes:
            raise ValueError("This model has no classes. Give labels to hdp.fit.")
        zeta = self.tree.concentrations.get("zeta", starting_value(self.prior.zeta))
        places = np.asarray(held_out.seat(key, self.tree, float(zeta), counts))
        known, new = np.split(places, [len(self.classes)], axis=1)
        # Classes that only unlabelled documents belong to are new ones too.
        spare = self.tree.levels["classes"].parents[len(self.classes) :]
        homes = np.concatenate([spare, np.arange(new.shape[1] - len(spare))])
        under = homes[:, None] == self._homes[0]
        return Seats(known, new @ under, new @ ~under.any(1))

    def __repr__(self) -> str:
        return (
            f"hdp.Fit({len(self.slots)} of {self.prior.max_topics} topics, {len(self.classes)} "
            f"classes, {len(self._homes[0])} super-classes)"
        )


def _most_typical(trees: Sequence[Sites]) -> Sites:
    """The tree that disagrees least with the others about which classes share a super-class."""

    def pairs(cells: Array) -> int:
        return int(np.sum(np.unique(cells, return_counts=True)[1] ** 2))

    def disagreement(tree: Sites) -> int:
        own, slots = tree["parents"], len(tree["superclasses"])
        return sum(pairs(own) - 2 * pairs(own * slots + other["parents"]) for other in trees)

    return min(trees, key=disagreement, default={})


@partial(jax.jit, static_argnames="kernel")
def _sweep(key: PRNGKeyArray, sweep: int, state: State, prior: Prior, kernel: Kernel) -> State:
    return kernel.step(jax.random.fold_in(key, sweep), state, prior)


def fit(
    key: PRNGKeyArray,
    counts: Any,
    labels: Any = None,
    sweeps: int = 200,
    max_topics: int | None = None,
    *,
    labelled: Any = None,
    parents: Sequence | None = None,
    prior: Prior = Prior(),
    kernel: Kernel = Gibbs(),
    start: dict[str, Array] | None = None,
    callback: Callable[[int, Fit], bool | None] | None = None,
    progress: bool = True,
) -> Fit:
    """Run one chain on dense or SciPy sparse ``[documents, words]`` counts.

    Args:
        key: the source of randomness.
        counts: whole numbers. Documents may have any length, zero included.
        labels: each document's class. Without them the model is the flat topic model.
        sweeps: the length of the chain.
        max_topics: the topic slots, in place of the prior's 128. A warning says if all are used.
        labelled: false for documents whose label is missing.
        parents: each class's super-class, in `numpy.unique` order of the labels. Learned if None.
        prior: capacities and concentrations.
        kernel: `Gibbs` or `NUTS`.
        start: values of sites to start from, by name.
        callback: called after each sweep with its number and the fit. Return true to stop.
        progress: whether to show a progress bar.
    """
    checks.at_least(1, sweeps=sweeps)
    prior = prior if max_topics is None else replace(prior, max_topics=max_topics)
    corpus, classes = from_counts(counts), ()
    if corpus.words.max() < 0:
        raise ValueError("Expected at least one token, but every count is zero.")
    if labels is not None:
        corpus, classes = corpus.labelled(labels, labelled, parents)
    elif labelled is not None or parents is not None:
        raise ValueError("Got labelled or parents without labels. Give each document's label too.")
    if (
        corpus.parents is not None
        and (needed := int(corpus.parents.max()) + 1) >= prior.max_superclasses
    ):
        prior = replace(prior, max_superclasses=needed + 1)

    check_ids(corpus, prior, start)
    start_key, merge_key, key = jax.random.split(key, 3)
    state = kernel.start(start_key, corpus, prior, start)
    # Topics need some sweeps to take shape first, and the chain needs some to settle afterwards.
    merges = range(max(sweeps // 4, 50), 3 * sweeps // 4, 3) if isinstance(kernel, Gibbs) else ()
    trees: deque[Sites] = deque(maxlen=min(-(-sweeps // 4), 100))
    for sweep in tqdm(range(sweeps), "HDP", unit="sweep", disable=not progress):
        if sweep in merges:
            state = topic_moves.merge_duplicates(jax.random.fold_in(merge_key, sweep), state, prior)
        state = jax.block_until_ready(_sweep(key, sweep, state, prior, kernel))
        if "parents" in state.sites:
            trees.append(
                {name: jax.device_get(state.sites[name]) for name in ("parents", "superclasses")}
            )
        if callback is not None and callback(sweep, Fit(state, prior, classes)):
            break

    result = Fit(state, prior, classes, _most_typical(trees))
    warn_if_full(result.tree)
    return result
