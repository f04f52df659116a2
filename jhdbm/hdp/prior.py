"""The model's settings, and the levels of the tree that they and the corpus imply."""

import math
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from numpyro.distributions import Distribution

from jhdbm import checks, limits
from jhdbm.hdp.corpus import Corpus


@dataclass(frozen=True)
class Gamma:
    """A Gamma prior on a concentration."""

    shape: float = 1.0
    rate: float = 0.1

    def __post_init__(self) -> None:
        if not (0 < self.shape < math.inf and 0 < self.rate < math.inf):
            raise ValueError(f"Expected a positive shape and rate, got {self}.")


#: A fixed value, a Gamma prior, or (under NUTS) any NumPyro distribution on the positive numbers.
Concentration: TypeAlias = float | Gamma | Distribution
CONCENTRATIONS = "alpha1", "alpha2", "alpha3", "gamma", "beta", "eta", "zeta"


@jax.tree_util.register_static
@dataclass(frozen=True)
class Prior:
    """Capacities and concentrations. A larger concentration keeps a draw nearer its base.

    Attributes:
        max_topics: the topic slots of the weak limit.
        max_superclasses: the super-class slots. With 0, classes hang from the root.
        new_classes: slots for classes that only unlabelled documents belong to.
        alpha1: of a document about its class.
        alpha2: of a class about its super-class.
        alpha3: of a super-class about the root.
        gamma: of the root about equal use of the topic slots.
        beta: of a topic about equal use of the words.
        eta: of the Chinese restaurant process that seats classes in super-classes.
        zeta: of the one that seats documents in classes, where labels are missing.
    """

    max_topics: int = 128
    max_superclasses: int = 32
    new_classes: int = 8
    alpha1: Concentration = Gamma()
    alpha2: Concentration = Gamma()
    alpha3: Concentration = Gamma()
    gamma: Concentration = Gamma()
    beta: Concentration = Gamma(1.0, 0.01)
    eta: Concentration = Gamma(1.0, 1.0)
    zeta: Concentration = Gamma(1.0, 1.0)

    def __post_init__(self) -> None:
        checks.at_least(1, max_topics=self.max_topics)
        checks.at_least(0, max_superclasses=self.max_superclasses, new_classes=self.new_classes)
        for name in ("max_topics", "max_superclasses", "new_classes"):
            limits.require(limits.SLOTS, **{name: getattr(self, name)})
        for name in CONCENTRATIONS:
            value = getattr(self, name)
            fixed = isinstance(value, Real) and 0 < float(value) < math.inf
            if not (fixed or isinstance(value, Gamma | Distribution)):
                raise ValueError(f"Expected {name} to be positive or an hdp.Gamma, got {value!r}.")


class Level(NamedTuple):
    """`size` nodes, each with topic weights ~ Dir(concentration x the weights of its parent).

    Attributes:
        name, concentration: the model's sites for the weights and for their concentration.
        link: the site that holds each node's parent, or None if the level above is one node.
        given: the parents that are known, with -1 for the rest; None if none is.
        seating: the concentration of the process that chooses parents, or None if all are given.
    """

    name: str
    size: int
    concentration: str
    link: str | None = None
    given: Int[Array, " size"] | None = None
    seating: str | None = None


def levels(corpus: Corpus, prior: Prior) -> list[Level]:
    """The levels from the root down to the documents."""
    root, documents = Level("root", 1, "gamma"), Level("documents", corpus.documents, "alpha1")
    if corpus.labels is None:
        return [root, documents]
    spare = prior.new_classes if corpus.partly_labelled else 0
    classes = Level("classes", corpus.classes + spare, "alpha2")
    documents = documents._replace(
        link="labels", given=corpus.labels, seating="zeta" if corpus.partly_labelled else None
    )
    if not prior.max_superclasses:
        return [root, classes, documents]
    given = corpus.parents
    classes = classes._replace(
        link="parents",
        given=None if given is None else jnp.pad(given, (0, spare), constant_values=-1),
        seating="eta" if given is None or spare else None,
    )
    return [root, Level("superclasses", prior.max_superclasses, "alpha3"), classes, documents]


def check_sizes(prior: Prior, documents: int, words: int) -> None:
    """Refuse a model one of whose tables would be absurdly large."""
    for name, size in (("documents", documents), ("words", words)):
        limits.require(limits.TOKENS, max_topics=prior.max_topics, **{name: size})


def check_ids(corpus: Corpus, prior: Prior, start: dict[str, Array] | None = None) -> None:
    """Refuse ids that are out of range, which JAX's indexing would clamp without a word."""
    check_sizes(prior, corpus.documents, corpus.vocabulary)
    slots = {level.link: above.size for above, level in pairwise(levels(corpus, prior))}
    ids = [
        ("words", corpus.words, -1, corpus.vocabulary),
        ("labels", corpus.labels, -1, corpus.classes),
    ]
    ids += [("parents", corpus.parents, -1, prior.max_superclasses)]
    ids += [
        (name, values, 0, slots[name]) for name, values in (start or {}).items() if name in slots
    ]
    for name, values, least, count in ids:
        if values is None or checks.traced(values):
            continue
        low, high = np.asarray(values).min(), np.asarray(values).max()
        if low < least or high >= count:
            raise ValueError(f"Expected {name} from {least} to {count - 1}, got {low} to {high}.")


def parents_of(level: Level, sites: dict[str, Array]) -> Int[Array, " size"]:
    """The node of the level above that each node hangs from."""
    return jnp.zeros(level.size, jnp.int32) if level.link is None else sites[level.link]


def base_of(tree: list[Level], depth: int, sites: dict[str, Array]) -> Array:
    """The Dirichlet parameters of every node of ``tree[depth]``."""
    level, topics = tree[depth], len(sites["topics"])
    above = (
        sites[tree[depth - 1].name] if level.name != "root" else jnp.full((1, topics), 1 / topics)
    )
    return sites[level.concentration] * above[parents_of(level, sites)]
