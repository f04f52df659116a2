"""Checks made once where values come in from the host. Jitted code checks shapes only."""

from numbers import Integral, Real
from typing import Any

import numpy as np


def numbers(values: Any, name: str) -> np.ndarray:
    """`values` as a finite, non-empty numeric array, without a copy where it already is one."""
    try:
        array = values if isinstance(values, np.memmap) else np.asarray(values)
        if array.dtype.kind not in "buif":
            array = array.astype(np.float32)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Expected {name} to be a dense rectangular array of numbers, but: {error}. "
            "Drop or encode text columns, and give every row the same shape."
        ) from error
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"Expected {name} to hold at least one row, got shape {array.shape}.")
    if not np.isfinite([array.min(), array.max()]).all():
        raise ValueError(
            f"Expected {name} to be finite, got {np.sum(~np.isfinite(array))} NaN or infinite "
            "values. Fill them in or drop their rows."
        )
    return array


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


def unwrapped(array: np.ndarray) -> np.ndarray:
    """Integers that JAX would wrap round to 32 bits, as floats. Other arrays stay as they are."""
    wide = array.dtype.kind in "iu" and array.itemsize > 4 and array.size > 0
    return (
        array.astype(float)
        if wide and not -(2**31) <= array.min() <= array.max() < 2**31
        else array
    )
