"""Inference for documents that the model has not seen, with the topics fixed."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jhdbm import checks, limits
from jhdbm._numerics import random
from jhdbm.hdp import predictive
from jhdbm.hdp.conjugate import normalised
from jhdbm.hdp.corpus import Corpus, checked_counts, from_counts
from jhdbm.hdp.fold_in import SWEEPS, sampled_topics
from jhdbm.hdp.summary import Summary


def _corpus(counts: Any, vocabulary: int) -> Corpus:
    corpus = from_counts(counts)
    if corpus.vocabulary != vocabulary:
        raise ValueError(
            f"Expected counts of the model's {vocabulary} words, got {corpus.vocabulary} columns. "
            "Count the new documents with the vocabulary of the training ones."
        )
    return corpus


def proportions(
    key: PRNGKeyArray,
    topics: Float[ArrayLike, "topics words"],
    base: Float[ArrayLike, " topics"],
    counts: Any,
    sweeps: int = SWEEPS,
) -> Float[Array, "documents topics"]:
    """Each document's mean topic weights under the prior Dir(base). An empty one gets its mean."""
    checks.at_least(1, sweeps=sweeps)
    topics, base = jnp.asarray(topics, float), jnp.asarray(base, float)
    corpus = _corpus(counts, topics.shape[1])
    limits.require(limits.TOKENS, documents=corpus.documents, topics=len(topics))
    if not (base.shape == topics.shape[:1] and topics.min() >= 0 and base.min() >= 0) or (
        jnp.abs(topics.sum(1) - 1).max() > 0.01
    ):
        raise ValueError(
            f"Expected topics whose rows sum to 1, and a weight of 0 or more for each in base. Got "
            f"shapes {topics.shape} and {base.shape}, and sums up to {topics.sum(1).max():g}."
        )
    return normalised(base + sampled_topics(key, corpus, topics, base, sweeps)[0])


def perplexity(
    key: PRNGKeyArray,
    topics: Float[ArrayLike, "topics words"],
    base: Float[ArrayLike, " topics"],
    counts: Any,
) -> float:
    """The perplexity of a random half of each document's tokens, given the other half.

    It takes plain arrays, so that it can judge any library's topics. The key decides the halves.
    """
    split_key, key = jax.random.split(key)
    whole = checked_counts(counts)
    rng = np.random.default_rng(np.asarray(jax.random.key_data(split_key)))
    held = whole.copy()
    for row in map(slice, whole.indptr[:-1], whole.indptr[1:]):
        held.data[row] = rng.multivariate_hypergeometric(
            whole.data[row], whole.data[row].sum() // 2
        )
    if not held.sum():
        raise ValueError(
            "Expected a document with at least two tokens, so that one can be held out."
        )
    theta, by_word = np.asarray(proportions(key, topics, base, whole - held)), np.asarray(topics).T
    rows = map(slice, held.indptr[:-1], held.indptr[1:])
    log_likelihood = sum(
        float(held.data[row] @ np.log(by_word[held.indices[row]] @ weights))
        for row, weights in zip(rows, theta, strict=True)
    )
    return float(np.exp(-log_likelihood / held.sum()))


def _log_likelihoods(
    key: PRNGKeyArray, corpus: Corpus, topics: Array, bases: Float[Array, "places topics"]
) -> Float[Array, "documents places"]:
    """Each document's log probability when its weights are Dir(base), for each base.

    The tokens are predicted one at a time in a random order, and each is then shared among the
    topics as evidence for the next.
    """
    words, by_word = corpus.words.ravel(), topics.T
    owners = jnp.repeat(corpus.by_row(jnp.arange(corpus.documents)), corpus.words.shape[1])
    order = jnp.lexsort((jax.random.uniform(key, words.shape), owners))

    def read(carry: tuple[Array, Array], token: tuple[Array, ...]) -> tuple[tuple, None]:
        (weights, totals), (word, owner, first) = carry, token
        weights = jnp.where(first, bases, weights)
        joint, real = weights * by_word[word], word >= 0
        log_p = jnp.log(jnp.maximum(joint.sum(1), random.FLOOR) / weights.sum(1))
        return (weights + real * normalised(joint), totals.at[owner].add(real * log_p)), None

    tokens = words[order], owners, jnp.diff(owners, prepend=-1) > 0
    return jax.lax.scan(read, (bases, jnp.zeros((corpus.documents, len(bases)))), tokens)[0][1]


@jax.jit
def _seat(key: PRNGKeyArray, corpus: Corpus, tree: Summary, zeta: float) -> Array:
    nodes, alpha1 = tree.levels["classes"], tree.concentrations["alpha1"]
    log_parent, new = predictive.unseen_class(tree)
    log_prior = jnp.concatenate([jnp.log(nodes.children), jnp.log(zeta) + log_parent])
    weights = jnp.concatenate([nodes.weights, normalised(new)])
    bases = predictive.child_base(alpha1, weights, jnp.concatenate([nodes.mass, new.sum(-1)]))
    return jax.nn.softmax(log_prior + _log_likelihoods(key, corpus, tree.topics, bases))


def seat(
    key: PRNGKeyArray, tree: Summary, zeta: float, counts: Any
) -> Float[Array, "documents places"]:
    """The nested restaurant's posterior for each class slot, then a new class by parent."""
    return _seat(key, _corpus(counts, tree.topics.shape[1]), tree, zeta)
