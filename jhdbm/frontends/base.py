"""What a front end is, and the two that learn nothing from the data."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from flax import linen
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree, Shaped

from jhdbm import checks, loop, tables
from jhdbm._numerics.precision import full_precision

Labels = Int[np.ndarray, " rows"]


class FrontEnd:
    """A hashable transform of raw inputs. What it learns in `fit` is stored in the model."""

    #: Whether every output suits any visible layer that its training output did, unchecked.
    #: A subclass does not inherit this, since it may give other outputs.
    trusted = False
    #: Whether `restore_like` and then the transform blur a row, so that `complete` does so seldom.
    blurs = False
    #: For windows of a sequence: how many rows of the output follow the frames.
    summary_rows = 0

    def check(self, x: np.ndarray) -> None:
        """Raise `ValueError` unless these inputs suit the transform."""

    def fit(self, key: PRNGKeyArray, x: np.ndarray, labels: Labels) -> PyTree:
        """Arrays learned from training inputs and their class ids (-1 for none).

        `__call__` receives them as `fitted`.
        """
        return None

    def __call__(self, fitted: PyTree, x: Shaped[Array, "rows ..."]) -> Float[Array, "rows ..."]:
        """Transform each row on its own. The result is flattened for the visible layer."""
        raise NotImplementedError

    def transform(self, fitted: PyTree, x: np.ndarray) -> Float[Array, "rows ..."]:
        """`__call__` for checked NumPy inputs. Work that only the host can do belongs here."""
        return compiled(self, fitted, checks.portable(x))

    def restore(self, fitted: PyTree, v: Float[Array, "rows ..."]) -> Float[Array, "rows ..."]:
        """Generated rows in the terms of raw inputs, as far as the transform can be undone."""
        return v

    def restore_like(self, fitted: PyTree, v: Array, x: Array, known: Array) -> Array:
        """`restore`, in the size and place that suit the `known` entries of the raw rows `x`."""
        return self.restore(fitted, v)

    def filler(self, fitted: PyTree, x: np.ndarray, known: np.ndarray) -> np.ndarray:
        """What unknown entries hold at first: by default, the mean of each row's known ones."""
        axes = tuple(range(1, x.ndim))
        return x.sum(axes, keepdims=True) / np.maximum(known.sum(axes, keepdims=True), 1)


@partial(jax.jit, static_argnames="front_end")
@full_precision
def compiled(front_end: FrontEnd, fitted: PyTree, x: Array) -> Array:
    """The front end's `__call__`, jitted and at full precision."""
    return front_end(fitted, x)


@dataclass(frozen=True)
class Identity(FrontEnd):
    """The inputs as they are."""

    def fit(self, key: PRNGKeyArray, x: np.ndarray, labels: Labels) -> None:
        rows = loop.sample(x)
        if tables.exceed_float32(*tables.moments(rows.reshape(len(rows), -1))):
            raise ValueError(
                "Expected columns that float32 can resolve, got one whose origin or unit is too "
                "extreme. Use frontends.Standardise() as the front end."
            )

    def __call__(self, fitted: PyTree, x: Array) -> Array:
        return x.astype(float)


@dataclass(frozen=True, eq=False)
class Network(FrontEnd):
    """A Flax module that stays fixed, such as a pretrained one. Its arrays are stored in the model.

    Attributes:
        module: an NNX module, or a Linen one.
        variables: those of a Linen module; drawn at random if left out.
    """

    module: Any
    variables: PyTree = None

    def fit(self, key: PRNGKeyArray, x: np.ndarray, labels: Labels) -> PyTree:
        if isinstance(self.module, linen.Module):
            return self.variables or self.module.init(key, x[:1].astype(np.float32))
        return jax.tree.leaves(self.module)

    def __call__(self, fitted: PyTree, x: Array) -> Any:
        if isinstance(self.module, linen.Module):
            return self.module.apply(fitted, x.astype(float))
        module = jax.tree.unflatten(jax.tree.structure(self.module), fitted)
        module.eval()
        return module(x.astype(float))
