"""The state of a chain: the model's shared sites, and each document's topics and tables."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray, PyTree
from numpyro.distributions import Distribution

from jhdbm._numerics.random import histogram, table_counts
from jhdbm.hdp.conjugate import normalised
from jhdbm.hdp.corpus import Corpus
from jhdbm.hdp.prior import Concentration, Gamma, Prior, base_of, levels, parents_of
from jhdbm.hdp.seating import Slots, tally
from jhdbm.hdp.tokens import draw_topics

Sites = dict[str, Array]


class State(struct.PyTreeNode):
    """One point of a chain.

    Attributes:
        sites: values of the model's sites, by name. Gibbs sums the documents' weights out.
        corpus: the documents as they were last visited.
        assignments: each token's topic; -1 for padding, and before the first visit.
        tables: each document's Chinese-restaurant tables for each topic.
        lengths: the tokens of each document that have a topic.
        topic_words: the running total of tokens by topic and word.
        classes: the running totals of documents and their tables by class (one, if flat).
        due: how many more documents are to be visited before the shared sites are redrawn.
        extra: what a kernel other than Gibbs needs to keep.
    """

    sites: Sites
    corpus: Corpus
    assignments: Int[Array, "rows width"]
    tables: Int[Array, "documents topics"]
    lengths: Int[Array, " documents"]
    topic_words: Int[Array, "topics words"]
    classes: Slots
    due: Int[Array, ""]
    extra: PyTree = None

    split_by_rows = ("assignments", "tables", "lengths")


def count_tokens(totals: Array, assignments: Array, words: Array, sign: Array | int) -> Array:
    """`totals` by topic and word, with `sign` added for each token that has a topic."""
    # One flat index is much quicker to scatter by than two.
    cells = jnp.where(assignments >= 0, assignments * totals.shape[1] + words, -1)
    flat = totals.ravel().at[cells].add(sign, mode="drop", wrap_negative_indices=False)
    return flat.reshape(totals.shape)


def starting_value(setting: Concentration, diffuse: float | None = None) -> Array:
    """A concentration's fixed value or prior mean; for a Gamma prior, at least `diffuse`."""
    if isinstance(setting, Gamma):
        setting = max(setting.shape / setting.rate, diffuse or 0)
    return jnp.asarray(setting.mean if isinstance(setting, Distribution) else setting, float)


def _seed_topics(key: PRNGKeyArray, corpus: Corpus, count: int) -> Array:
    """Each topic as a noisy blend of one document and the whole corpus, so that they differ."""
    order_key, noise_key = jax.random.split(key)
    places = jax.random.uniform(order_key, (corpus.documents,))
    places += jnp.arange(corpus.documents) >= corpus.real
    slots = corpus.by_row(jnp.minimum(jnp.argsort(jnp.argsort(places)), count))
    totals = jnp.zeros((count + 1, corpus.vocabulary), jnp.int32)
    totals = count_tokens(totals, jnp.where(corpus.words >= 0, slots[:, None], -1), corpus.words, 1)
    blend = normalised(totals[:count]) + normalised(totals.sum(0) + 1)
    return normalised(blend * jax.random.exponential(noise_key, blend.shape))


def starting_sites(key: PRNGKeyArray, corpus: Corpus, prior: Prior) -> Sites:
    """Even weights, seeded topics, and one super-class.

    Inferred concentrations start high. Sparse weights would lock in the first random assignment
    of topics, whereas high concentrations fall as the topics take shape.
    """
    topic_key, label_key = jax.random.split(key)
    topics, tree = prior.max_topics, levels(corpus, prior)
    diffuse = {"alpha1": topics / 4, "alpha2": topics, "gamma": topics}
    names = ["beta", *(name for level in tree for name in (level.concentration, level.seating))]
    sites = {n: starting_value(getattr(prior, n), diffuse.get(n)) for n in names if n is not None}
    sites["topics"] = _seed_topics(topic_key, corpus, topics)
    for level in tree[:-1]:
        sites[level.name] = jnp.full((level.size, topics), 1 / topics, float)
    for level in tree:
        if level.link is not None:
            guess = jnp.zeros(level.size, jnp.int32)
            if level.link == "labels":
                guess = jax.random.randint(label_key, guess.shape, 0, corpus.classes, guess.dtype)
            given = guess if level.given is None else level.given
            sites[level.link] = jnp.where(given >= 0, given, guess)
    return sites


def _class_totals(corpus: Corpus, prior: Prior, sites: Sites, tables: Array) -> Slots:
    tree = levels(corpus, prior)
    totals = tally(parents_of(tree[-1], sites), tables, tree[-2].size)
    return totals._replace(sizes=totals.sizes.at[0].add(corpus.real - corpus.documents))


def unvisited(corpus: Corpus, prior: Prior, sites: Sites) -> State:
    """The state with these sites in which no token has a topic yet."""
    tables = jnp.zeros((corpus.documents, prior.max_topics), jnp.int32)
    return State(
        sites=sites,
        corpus=corpus,
        assignments=jnp.full(corpus.words.shape, -1, jnp.int32),
        tables=tables,
        lengths=tables[:, 0],
        topic_words=jnp.zeros((prior.max_topics, corpus.vocabulary), jnp.int32),
        classes=_class_totals(corpus, prior, sites, tables),
        due=jnp.asarray(corpus.real, jnp.int32),
    )


def recount(key: PRNGKeyArray, state: State, prior: Prior, assignments: Array) -> State:
    """The state with these topics for its tokens, fresh tables, and totals to match."""
    corpus, tree = state.corpus, levels(state.corpus, prior)
    counts = corpus.by_document(histogram(assignments, prior.max_topics))
    tables = table_counts(key, counts, base_of(tree, -1, state.sites))
    return state.replace(
        assignments=assignments,
        tables=tables,
        lengths=counts.sum(1, dtype=counts.dtype),
        topic_words=count_tokens(jnp.zeros_like(state.topic_words), assignments, corpus.words, 1),
        classes=_class_totals(corpus, prior, state.sites, tables),
        due=jnp.zeros_like(state.due),
    )


def complete(key: PRNGKeyArray, corpus: Corpus, prior: Prior, sites: Sites) -> State:
    """The state whose topics and tables are drawn given every site, the documents' included."""
    topic_key, key = jax.random.split(key)
    topics = draw_topics(
        topic_key, corpus.by_row(sites["documents"]), sites["topics"], corpus.words
    )
    return recount(key, unvisited(corpus, prior, sites), prior, topics)
