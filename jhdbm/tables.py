"""The columns of users' tables: their names, and their units and origins."""

from typing import Any

import numpy as np
from jaxtyping import Float

Columns = tuple[str, ...] | None


def column_names(x: Any) -> Columns:
    """The names of a data frame's columns; None for an array."""
    return tuple(map(str, x.columns)) if hasattr(x, "columns") else None


def by_name(x: Any, columns: Columns, name: str) -> Any:
    """A data frame with its columns in the order of training. An array is taken as it is."""
    found = column_names(x)
    if columns is None or found is None or found == columns:
        return x
    originals = dict(zip(found, x.columns, strict=True))
    missing = [column for column in columns if column not in originals]
    if missing and columns == tuple(map(str, range(len(columns)))):
        return x  # The training columns were only numbered.
    if missing or len(originals) < len(found) or len(set(columns)) < len(columns):
        cause = f"it lacks {missing[:5]}" if missing else "some names occur twice"
        raise ValueError(
            f"Expected {name} to have the {len(columns)} columns of training, but {cause}. Rename "
            "them, or pass an array with the columns in the order of training."
        )
    return x[[originals[column] for column in columns]]


def take(x: Any, rows: np.ndarray) -> Any:
    """Some rows of an array or a list, or of a data frame with its names."""
    return x.iloc[rows] if hasattr(x, "iloc") else np.asarray(x)[rows]


def moments(
    rows: np.ndarray,
) -> tuple[Float[np.ndarray, " columns"], Float[np.ndarray, " columns"]]:
    """Each column's mean and deviation, in float64. One that varies by rounding alone has 0."""
    first = rows[0].astype(float)
    offsets = rows - first
    # Dividing by the largest offset keeps the squares of very large and small units finite.
    reach = np.abs(offsets).max(0)
    varies = reach > 4 * np.spacing(np.abs(first))
    offsets /= np.where(varies, reach, np.inf)
    return first + reach * offsets.mean(0), reach * offsets.std(0)


def exceed_float32(mean: np.ndarray, deviation: np.ndarray) -> bool:
    """Whether float32 would blur some column by over 1% of its deviation, or lose its square."""
    extreme = (np.abs(mean) > 2**16 * deviation) | (deviation < 1e-18) | (deviation > 1e18)
    return bool(np.any(extreme & (deviation > 0) | (np.abs(mean) > 1e18)))
