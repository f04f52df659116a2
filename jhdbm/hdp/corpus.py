"""Documents as arrays of word ids, with what is known of their classes."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, Int
from scipy import sparse

from jhdbm import checks, limits

#: The widths that rows may have. They are few, so that similar corpora get the same one.
_WIDTHS = np.unique(np.geomspace(1, 1024, 21).round().astype(int))


class Corpus(struct.PyTreeNode):
    """The data of the model. Throughout, -1 marks padding or a missing value.

    Attributes:
        words: word ids. A long document takes several rows, so that cost follows the tokens.
        owners: the document of each row, or None if row i is document i.
        labels: each document's class, or None for the flat model.
        parents: each class's super-class, or None if they are to be learned.
        documents, vocabulary, classes: how many there are of each.
        partly_labelled: whether some labels are missing.
        padding: how many of the last documents are not real; see `jhdbm.hdp.padding`.
    """

    words: Int[Array, "rows width"]
    documents: int = struct.field(pytree_node=False)
    vocabulary: int = struct.field(pytree_node=False)
    owners: Int[Array, " rows"] | None = None
    labels: Int[Array, " documents"] | None = None
    parents: Int[Array, " classes"] | None = None
    classes: int = struct.field(pytree_node=False, default=0)
    partly_labelled: bool = struct.field(pytree_node=False, default=False)
    padding: Int[Array, ""] | None = None

    split_by_rows = ("words",)

    @property
    def real(self) -> Int[Array, ""] | int:
        """The number of documents, without any padding."""
        return self.documents if self.padding is None else self.documents - self.padding

    def by_row(self, values: Array) -> Array:
        """Per-document values, repeated for each row."""
        return values if self.owners is None else values[self.owners]

    def by_document(self, values: Array) -> Array:
        """Per-row values, summed for each document."""
        if self.owners is None:
            return values
        return jax.ops.segment_sum(values, self.owners, self.documents, indices_are_sorted=True)

    def labelled(
        self, labels: Any, labelled: Any = None, parents: Sequence | None = None
    ) -> tuple[Self, tuple]:
        """This corpus with labels of any kind, and the classes in the order of their ids.

        `labelled` is false where a label is missing. `parents` gives a super-class for each class.
        """
        names, ids = checks.class_ids(labels, self.documents, labelled)
        return self.replace(
            labels=jax.device_put(ids),
            parents=None
            if parents is None
            else jax.device_put(checks.class_ids(parents, len(names))[1]),
            classes=len(names),
            partly_labelled=bool(ids.min() < 0),
        ), names


def checked_counts(counts: Any) -> sparse.csr_array:
    """Dense or sparse ``[documents, words]`` counts, as a sparse matrix of integers."""
    counts = counts if sparse.issparse(counts) else checks.numbers(counts, "counts")
    if counts.ndim != 2 or 0 in counts.shape:
        raise ValueError(f"Expected counts of shape [documents, words], got {counts.shape}.")
    limits.require(limits.TOKENS, documents=counts.shape[0])
    matrix = sparse.csr_array(counts, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    values = matrix.data
    if (bad := ~np.isfinite(values) | (values < 0) | (values != np.floor(values))).any():
        raise ValueError(
            f"Expected counts to be whole numbers >= 0, got {values[bad][0]:g}. "
            "Pass raw counts, not frequencies or TF-IDF weights."
        )
    limits.require(limits.TOKENS, tokens=values.sum())
    return matrix.astype(np.int32)


def _width(lengths: np.ndarray) -> int:
    """The width of row that costs least, where a row costs about as much as 4 more tokens."""
    widths = [*_WIDTHS, *lengths[:1]] if 0 < lengths.min() == lengths.max() <= 1024 else _WIDTHS
    return int(min(widths, key=lambda w: (w + 4) * np.maximum(-(-lengths // w), 1).sum()))


def from_counts(counts: Any, split: bool = True) -> Corpus:
    """An unlabelled corpus from dense or SciPy sparse ``[documents, words]`` counts.

    Minibatches need ``split=False``, which pads every document to the length of the longest.
    """
    matrix = checked_counts(counts)
    documents, vocabulary = matrix.shape
    lengths = matrix.sum(1)
    width = _width(lengths) if split else max(int(lengths.max()), 1)
    limits.require(limits.TOKENS, documents=documents, width=1 if split else width)
    owners = np.repeat(np.arange(documents, dtype=np.int32), np.maximum(-(-lengths // width), 1))
    position = np.arange(len(owners)) - np.searchsorted(owners, owners)
    filled = np.arange(width) < (lengths[owners] - position * width)[:, None]
    words = np.full(filled.shape, -1, np.int32)
    words[filled] = np.repeat(matrix.indices, matrix.data)
    return Corpus(
        jax.device_put(words), documents, vocabulary, jax.device_put(owners) if split else None
    )
