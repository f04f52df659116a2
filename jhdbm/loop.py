"""The one training loop: shuffled minibatches under `lax.scan`, an epoch at a time."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Int, PRNGKeyArray, PyTree, Shaped

from jhdbm import parallel
from jhdbm.keys import fast_key

#: How much of a memory map is on the device at once.
STREAM_BYTES = 2**27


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


def sample(x: np.ndarray | Array) -> np.ndarray | Array:
    """Rows to start a model's statistics from: evenly spaced, within `STREAM_BYTES`."""
    return x[:: -(-x.nbytes // STREAM_BYTES)]


def attach(interrupt: KeyboardInterrupt, state: Any) -> None:
    """Hand the work done to whoever catches an interrupt, or inspects it in a notebook."""
    interrupt.state = state  # type: ignore[attr-defined]
    interrupt.add_note("To continue, repeat the call with resume=sys.last_value.state.")


class Runs(NamedTuple):
    """Asks for rows with the same label to come `length` at a time, as episodes need."""

    labels: Int[Array, " rows"]
    length: int


@partial(jax.jit, static_argnames=("rows", "batch_size"))
def _shuffle(
    key: PRNGKeyArray, epoch: int, rows: int, batch_size: int, runs: Runs | None = None
) -> Int[Array, "steps size"]:
    row_key, run_key = jax.random.split(jax.random.fold_in(key, epoch))
    order = jnp.argsort(jax.random.bits(row_key, (rows,)))  # Half the time of `permutation`.
    if runs is not None:
        order = order[jnp.argsort(runs.labels[order])]
        places = jax.random.uniform(run_key, (rows,))[jnp.arange(rows) // runs.length]
        order = order[jnp.argsort(places)]
    size = min(batch_size, rows)
    return jnp.pad(order, (0, -rows % size), constant_values=-1).reshape(-1, size)


@partial(jax.jit, static_argnames=("step", "settings", "mesh"))
def _scan(
    key: PRNGKeyArray,
    state: Any,
    x: Array,
    order: tuple[Array, Array],
    step: Callable,
    settings: Hashable,
    mesh: Mesh | None = None,
) -> tuple[Any, Any]:
    """Steps on batches whose rows have the ids ``order[0]`` and the places ``order[1]`` in `x`."""

    def body(state: Any, rows: tuple[Array, Array]) -> tuple[Any, Any]:
        batch = parallel.by_rows(mesh, Batch(x[rows[1]], rows[0], rows[0] >= 0))
        state, info = step(key, state, batch, settings)
        return parallel.shard(mesh, state), info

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
    order_key, step_key = jax.random.split(fast_key(key))

    def body(state: Any, epoch: Array) -> tuple[Any, None]:
        order = _shuffle(order_key, epoch, len(x), batch_size)
        return _scan(step_key, state, x, (order, order), step, settings)[0], None

    return jax.lax.scan(body, state, jnp.arange(epochs))[0]


def _portions(x: Any, order: np.ndarray) -> Iterator[tuple[np.ndarray, tuple]]:
    """A memory map's rows for these batches, a bounded number at a time, as `_scan` takes them."""
    steps = max(STREAM_BYTES // (x[0].nbytes * order.shape[1]), 1)
    for part in np.split(order, range(steps, len(order), steps)):
        yield x[part.ravel()], (part, np.arange(part.size).reshape(part.shape))


def watch(
    key: PRNGKeyArray,
    step: Callable,
    state: Any,
    x: np.ndarray | Array,
    settings: Hashable,
    *,
    steps: int,
    batch_size: int,
    runs: Runs | None = None,
    mesh: Mesh | None = None,
) -> Iterator[tuple[Any, Any]]:
    """Run ``step(key, state, batch, settings) -> (state, info)`` until ``state.step == steps``.

    Yields the state and the stacked infos after each epoch. Batches depend on the key and
    ``state.step`` alone, so a resumed run equals an unbroken one. A memory map is streamed; other
    data is put on the device once.

    Raises:
        Diverged: where ``info.finite`` is false.
    """
    order_key, step_key = jax.random.split(fast_key(key))
    data = None if isinstance(x, np.memmap) else parallel.replicate(mesh, x)
    scan = partial(_scan, step_key, step=step, settings=settings, mesh=mesh)
    state = parallel.shard(mesh, state)
    while (done := int(state.step)) < steps:
        epoch, start = divmod(done, steps_per_epoch(len(x), batch_size))
        order = np.asarray(_shuffle(order_key, epoch, len(x), batch_size, runs))
        order, parts = order[start : start + steps - done], []
        for rows, batches in _portions(x, order) if data is None else [(data, (order, order))]:
            advanced, infos = scan(state, rows, batches)
            parts.append(infos := jax.device_get(infos))
            if not infos.finite.all():
                good = tuple(each[: infos.finite.argmin()] for each in batches)
                raise Diverged(scan(state, rows, good)[0])
            state = advanced
        yield state, jax.tree.map(lambda *each: np.concatenate(each), *parts)
