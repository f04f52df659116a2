"""Geweke's joint-distribution test, with many short independent chains.

Each chain starts from an exact draw of the NumPyro model. It then alternates the kernel with fresh
words. If the kernel leaves the model's posterior invariant, the chains still follow the model.
"""

import jax
import jax.numpy as jnp
from numpyro import handlers

from jhdbm import hdp
from jhdbm._numerics import random
from jhdbm.hdp.prior import CONCENTRATIONS
from jhdbm.hdp.state import complete
from jhdbm.keys import fast_key
from tests.tolerance import assert_mean

WORDS = jnp.zeros((6, 4), jnp.int32).at[0, 2:].set(-1)
LABELS = jnp.array([0, 0, 1, 2, 3, 3])
FLAT = hdp.Corpus(WORDS, documents=6, vocabulary=3)
LABELLED = FLAT.replace(labels=LABELS, classes=4)
SETTINGS = {"max_topics": 3, "new_classes": 1} | dict.fromkeys(CONCENTRATIONS, hdp.Gamma(4.0, 2.0))
TREE = hdp.Prior(max_superclasses=3, **SETTINGS)
FORMS = {
    "flat": (FLAT, TREE),
    "classes": (LABELLED, hdp.Prior(max_superclasses=0, **SETTINGS)),
    "given": (LABELLED.replace(parents=jnp.array([0, 0, 1, 1])), TREE),
    "learned": (LABELLED, TREE),
    "partly labelled": (
        LABELLED.replace(labels=jnp.full(6, -1), classes=3, partly_labelled=True),
        TREE,
    ),
}


def forward(key, corpus, prior, model, wanted=lambda site: site["type"] != "plate"):
    """Every site of the model, words included. Some labels that it draws are then revealed."""
    trace = handlers.trace(handlers.seed(model, key)).get_trace(corpus, prior)
    sites = {name: site["value"] for name, site in trace.items() if wanted(site)}
    words = trace["words"]["fn"].sample(jax.random.fold_in(key, 1))
    corpus = corpus.replace(words=jnp.where(corpus.words >= 0, words, -1).astype(jnp.int32))
    if corpus.partly_labelled:
        corpus = corpus.replace(labels=sites["labels"].at[::2].set(-1))
    return sites, corpus


def exact_start(key, kernel, corpus, prior):
    """A state of the kernel that follows the model's joint distribution."""
    model_key, key = jax.random.split(key)
    if isinstance(kernel, hdp.NUTS):
        sites, data = forward(
            model_key,
            corpus,
            prior,
            hdp.non_centred(kernel.model),
            lambda site: site["type"] == "sample" and not site["is_observed"],
        )
        return kernel.start(key, data, prior, sites)
    sites, data = forward(model_key, corpus, prior, kernel.model)
    names = jax.eval_shape(kernel.start, key, corpus, prior).sites
    return complete(key, data, prior, sites).replace(sites={name: sites[name] for name in names})


def statistics(sites, words):
    """Functions of the sites and the words that do not depend on the order of slots."""
    topics, root = sites["topics"], sites["root"][0]
    found = [jnp.log(sites[name]) for name in CONCENTRATIONS if name in sites]
    found += [jnp.sum(topics**2), jnp.sum(root**2), jnp.sum((root @ topics) ** 2)]
    found += [(root @ topics)[words[1, 0]], *(words[1, 0] == words[:, 1])]
    if "classes" in sites:
        classes, labels = sites["classes"], sites["labels"]
        found += [jnp.sum(classes**2), classes[0] @ classes[1], classes[0] @ root]
        found += [(classes[labels[0]] @ topics)[words[0, 0]], labels[0] == labels[1]]
        found += [(labels[0] == labels[2]) * (words[0, 0] == words[2, 0])]
    if "superclasses" in sites:
        parents, homes = sites["parents"], sites["superclasses"][sites["parents"]]
        together = parents[0] == parents[1]
        found += [jnp.sum(homes**2), jnp.sum(homes * classes), jnp.sum(homes @ root), together]
        found += [together * (classes[0] @ classes[1]), jnp.sum(parents[:, None] == parents)]
    return jnp.array(found, float)


def check(kernel, form, *, batch=None, chains=4000, steps=20):
    corpus, prior = FORMS[form]

    def advance(state, key):
        word_key, batch_key, key = jax.random.split(key, 3)

        def rewrite(probabilities, words):
            return jnp.where(words >= 0, random.categorical(word_key, probabilities, 4), -1)

        if batch is None:
            return kernel.step(key, state, prior, rewrite=rewrite), None
        index = jax.random.permutation(batch_key, 6)[: batch + 1]
        return kernel.step(key, state, prior, index, jnp.arange(batch + 1) < batch, rewrite), None

    def chain(key):
        start_key, key = jax.random.split(key)
        first = exact_start(start_key, kernel, corpus, prior)
        last, _ = jax.lax.scan(advance, first, jax.random.split(key, steps))
        return statistics(first.sites, first.corpus.words), statistics(
            last.sites, last.corpus.words
        )

    before, after = jax.jit(lambda keys: jax.lax.map(chain, keys))(
        jax.random.split(fast_key(jax.random.key(0)), chains)
    )
    assert_mean(after - before, 0)
    assert jnp.all(jnp.mean(after[:, 0] != before[:, 0]) > 0.9), "the chains did not move"
