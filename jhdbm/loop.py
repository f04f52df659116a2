"""The one training loop: shuffled minibatches under `lax.scan`, an epoch at a time."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray, PyTree, Shaped

from jhdbm.random import fast_key


class Batch(NamedTuple):
    """Rows of the training data. Rows whose `mask` is false change nothing."""

    x: Shaped[Array, "batch ..."]
    index: Int[Array, " batch"]  # type: ignore[assignment]
    mask: Bool[Array, " batch"]


class Diverged(FloatingPointError):
    """Training left the finite numbers. `state` is the last state before it did."""

    def __init__(self, state: Any) -> None:
        super().__init__(
            f"Step {int(state.step)} gave values that are not finite. Lower the learning rate, or "
            "rescale the data. The state before that step is this error's `state`."
        )
        self.state = state


def all_finite(tree: PyTree) -> Bool[Array, ""]:
    """Whether no leaf holds a NaN or an infinity."""
    return jnp.isfinite(sum(leaf.sum() for leaf in jax.tree.leaves(tree)))


def steps_per_epoch(rows: int, batch_size: int) -> int:
    """The last batch of an epoch is padded, so that every row is used."""
    return -(-rows // batch_size)


@partial(jax.jit, static_argnames=("rows", "batch_size"))
def _shuffle(key: PRNGKeyArray, epoch: int, rows: int, batch_size: int) -> Int[Array, "steps size"]:
    order = jax.random.permutation(fast_key(jax.random.fold_in(key, epoch)), rows)
    size = min(batch_size, rows)
    return jnp.pad(order, (0, -rows % size), constant_values=-1).reshape(-1, size)


@partial(jax.jit, static_argnames=("step", "settings"))
def _scan(
    key: PRNGKeyArray, state: Any, x: Array, order: Array, step: Callable, settings: Hashable
) -> tuple[Any, Any]:
    def body(state: Any, index: Array) -> tuple[Any, Any]:
        return step(key, state, Batch(x[index], index, index >= 0), settings)

    return jax.lax.scan(body, state, order)


def run(
    key: PRNGKeyArray,
    step: Callable,
    state: Any,
    x: Array,
    settings: Hashable,
    *,
    epochs: int,
    batch_size: int,
) -> Any:
    """The state after whole epochs of `watch`, as one pure function with no checks."""
    order_key, step_key = jax.random.split(key)

    def body(state: Any, epoch: Array) -> tuple[Any, None]:
        order = _shuffle(order_key, epoch, len(x), batch_size)
        return _scan(step_key, state, x, order, step, settings)[0], None

    return jax.lax.scan(body, state, jnp.arange(epochs))[0]


def watch(
    key: PRNGKeyArray,
    step: Callable,
    state: Any,
    x: np.ndarray,
    settings: Hashable,
    *,
    steps: int,
    batch_size: int,
) -> Iterator[tuple[Any, Any]]:
    """Run ``step(key, state, batch, settings) -> (state, info)`` until ``state.step == steps``.

    Yields the state and the stacked infos after each epoch. Batches depend on the key and
    ``state.step`` alone, so a resumed run equals an unbroken one.

    Raises:
        Diverged: where ``info.finite`` is false.
    """
    order_key, step_key = jax.random.split(key)
    data = jnp.asarray(x)
    while (done := int(state.step)) < steps:
        epoch, start = divmod(done, steps_per_epoch(len(x), batch_size))
        order = _shuffle(order_key, epoch, len(x), batch_size)[start : start + steps - done]
        advanced, infos = _scan(step_key, state, data, order, step, settings)
        infos = jax.device_get(infos)
        if not infos.finite.all():
            good = order[: infos.finite.argmin()]
            raise Diverged(_scan(step_key, state, data, good, step, settings)[0])
        state = advanced
        yield state, infos
