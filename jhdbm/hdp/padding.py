"""Empty documents that fill a corpus up to a bucket's size, so that a new size compiles nothing.

They have no tokens and no tables, and count towards no class, so they change no distribution.
All of this runs on the host.
"""

import jax
import numpy as np

from jhdbm import parallel
from jhdbm._numerics.shapes import bucket, padded
from jhdbm.hdp.corpus import Corpus
from jhdbm.hdp.state import State


def _resized(array: jax.Array, rows: int, fill: int = 0) -> jax.Array:
    return jax.device_put(padded(parallel.gathered(array)[:rows], rows, fill))


def _corpus(corpus: Corpus, documents: int, rows: int, padding: jax.Array | None) -> Corpus:
    owners, labels = corpus.owners, corpus.labels
    return corpus.replace(
        words=_resized(corpus.words, rows, -1),
        owners=None if owners is None else _resized(owners, rows, documents - 1),
        labels=None if labels is None else _resized(labels, documents),
        documents=documents,
        padding=padding,
    )


def pad(corpus: Corpus) -> Corpus:
    """The corpus with empty documents and rows at its end."""
    documents = bucket(corpus.documents)
    padding = jax.device_put(np.int32(documents - corpus.documents))
    return _corpus(corpus, documents, bucket(len(corpus.words)), padding)


def resized(state: State, like: Corpus) -> State:
    """The same chain with as many documents and rows as `like`: padded, or with none."""
    if like.padding is None and state.corpus.padding is None:
        return state
    documents, rows = like.documents, len(like.words)
    sites = dict(state.sites)
    if "labels" in sites:
        sites["labels"] = _resized(sites["labels"], documents)
    return state.replace(
        sites=sites,
        corpus=_corpus(state.corpus, documents, rows, like.padding),
        assignments=_resized(state.assignments, rows, -1),
        tables=_resized(state.tables, documents),
        lengths=_resized(state.lengths, documents),
    )
