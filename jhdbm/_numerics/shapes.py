"""Rounding sizes up to a few buckets, so that data of a new size seldom compiles anything."""

import tempfile
from collections.abc import Callable
from itertools import chain, pairwise

import numpy as np
from jaxtyping import Array, ArrayLike

#: Rows in each call of a row-wise function: few for few inputs, and otherwise enough to hide
#: the cost of a call.
_FEW, _MANY = 50, 250
#: The most values in a call, which matters for large pictures.
_VALUES = 2**23


def bucket(size: int) -> int:
    """A size for training data: at least 64, and otherwise at most a quarter more than `size`.

    Large data, which takes longer to go through than to compile for, gains at most a sixteenth.
    """
    step = 1 << max(size.bit_length() - (3 if size < 8192 else 5), 0)
    return max(-(-size // step) * step, 64)


def coarse_bucket(size: int) -> int:
    """A size for work that is far quicker to do than to compile: 32, 128, 512 and so on."""
    return 32 << 2 * ((max(size - 1, 0) // 32).bit_length() + 1 >> 1)


def padded(array: ArrayLike, rows: int, fill: float = 0) -> np.ndarray:
    """`array` with more rows. It is done on the host, where a new shape costs nothing."""
    array = np.asarray(array)
    return np.concatenate(
        [array, np.full((rows - len(array), *array.shape[1:]), fill, array.dtype)]
    )


def in_chunks(function: Callable[[np.ndarray], Array | np.ndarray], x: np.ndarray) -> np.ndarray:
    """Apply a row-wise function in bounded memory, and to two shapes whatever ``len(x)``.

    The result for a memory map is itself mapped, to a temporary file.
    """
    size = min(_FEW if len(x) < _MANY else _MANY, max(_VALUES // max(x[0].size, 1), 1))
    starts = range(0, len(x), size)
    calls = (function(x[np.minimum(np.arange(i, i + size), len(x) - 1)]) for i in starts)
    # Each result is fetched once the next call is under way, so that the device does not wait.
    for start, (found, _) in zip(starts, pairwise(chain(calls, [None])), strict=True):
        part = np.asarray(found)[: len(x) - start]
        if start == 0:
            result = np.empty(shape := (len(x), *part.shape[1:]), part.dtype)
            if isinstance(x, np.memmap):
                with tempfile.TemporaryFile() as file:
                    result = np.memmap(file, part.dtype, "w+", shape=shape)
        result[start : start + size] = part
    return result
