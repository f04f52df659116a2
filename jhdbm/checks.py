"""Checks made once where values come in from the host. Jitted code checks shapes only."""

import zlib
from numbers import Integral, Real
from typing import Any

import jax
import numpy as np
from scipy import sparse


def numbers(values: Any, name: str) -> np.ndarray:
    """`values` as a finite, non-empty numeric array, without a copy where it already is one."""
    try:
        if sparse.issparse(values):
            raise TypeError("it is sparse, so call its toarray()")
        if np.ma.is_masked(values):
            raise TypeError("some entries are masked, so fill them in")
        array = values if isinstance(values, np.memmap) else np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it holds {array.dtype} values")
        if array.dtype.kind not in "buif" or array.itemsize > 8:
            array = array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"Expected {name} to be a dense rectangular array of real numbers, but: {error}. "
            "Drop or encode columns of text and dates, and give every row the same shape."
        ) from error
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"Expected {name} to hold at least one row, got shape {array.shape}.")
    if array.dtype.kind == "f" and not np.isfinite([array.min(), array.max()]).all():
        raise ValueError(
            f"Expected {name} to be finite, got {np.sum(~np.isfinite(array))} NaN or infinite "
            "values. Fill them in or drop their rows."
        )
    return portable(array)


def portable(array: np.ndarray) -> np.ndarray:
    """`array` in a type that JAX takes whole. It would wrap large integers round to 32 bits."""
    wide = array.dtype.kind in "iu" and array.itemsize > 4 and array.size > 0
    if wide and not -(2**31) <= int(array.min()) <= int(array.max()) < 2**31:
        return array.astype(float)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def fingerprint(x: np.ndarray) -> np.uint32:
    """A checksum of up to 64 evenly spaced rows, by which `resume=` knows its data. Never 0."""
    rows = np.ascontiguousarray(x[:: -(-len(x) // 64)], float)
    return np.uint32(zlib.crc32(rows.data) or 1)


def traced(tree: Any) -> bool:
    """Whether any leaf has no value yet, as under `jit`, `vmap` and `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def at_least(minimum: int, **settings: int) -> None:
    """Require each named setting to be an integer no smaller than `minimum`."""
    for name, value in settings.items():
        if not isinstance(value, Integral) or value < minimum:
            raise ValueError(f"Expected {name} to be an integer >= {minimum}, got {value!r}.")


def class_ids(labels: Any, rows: int, labelled: Any = None) -> tuple[tuple, np.ndarray]:
    """The distinct labels in `numpy.unique` order, and each row's index there (-1 for none)."""
    labels = np.asarray(labels, object if isinstance(labels, list | tuple) else None)
    labelled = np.ones(rows, bool) if labelled is None else np.asarray(labelled)
    if labels.shape != (rows,):
        raise ValueError(f"Expected one label for each of {rows} rows, got shape {labels.shape}.")
    if labelled.shape != (rows,) or labelled.dtype != bool or not labelled.any():
        raise ValueError(
            f"Expected labelled to be {rows} booleans, at least one true, "
            f"got {labelled.dtype} of shape {labelled.shape}."
        )
    given = [x.item() if hasattr(x, "item") else x for x in labels[labelled].tolist()]
    if any(label is None or label != label for label in given):
        raise ValueError("Some labels are None or NaN. Mark those rows false in labelled=.")
    kinds = {str if isinstance(label, str) else isinstance(label, Real) for label in given}
    if kinds not in ({str}, {True}):
        found = sorted({type(label).__name__ for label in given})
        raise ValueError(f"Expected labels to be all numbers or all strings, got {found}. Use str.")
    classes, inverse = np.unique(given, return_inverse=True)
    ids = np.full(rows, -1, np.int32)
    ids[labelled] = inverse
    return tuple(classes.tolist()), ids
