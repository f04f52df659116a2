"""The one training loop: shuffled minibatches, many steps to each call of compiled code."""

import itertools
import time
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Int, PRNGKeyArray, PyTree, Shaped

from jhdbm import parallel
from jhdbm._numerics.compiling import Program
from jhdbm._numerics.shapes import bucket, padded
from jhdbm.keys import fast_key

#: How much of a memory map is on the device at once.
STREAM_BYTES = 2**27
#: The most steps in one call. Their number is not part of the compiled program.
_STEPS = 256
#: How long to work between reports, where none is wanted after each epoch.
_SECONDS = 0.25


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


def sample(x: np.ndarray) -> np.ndarray:
    """Rows to start a model's statistics from: evenly spaced, whatever their type."""
    return x[:: -(-4 * x.size // STREAM_BYTES)]


class Runs(NamedTuple):
    """Asks for rows with the same label to come `length` at a time, as episodes need."""

    labels: Int[np.ndarray, " rows"]
    length: int


def shuffle(
    seed: list[int], rows: int, size: int, runs: Runs | None = None
) -> Int[np.ndarray, "steps size"]:
    """One epoch's batches of row ids, padded with -1."""
    generator = np.random.default_rng(seed)
    order = generator.permutation(rows).astype(np.int32)
    if runs is not None and runs.length > 1:
        order = order[np.argsort(runs.labels[order], stable=True)]
        places = generator.random(rows)[np.arange(rows) // runs.length]
        order = order[np.argsort(places, stable=True)]
    return padded(order, rows + -rows % size, -1).reshape(-1, size)


@partial(Program, static_argnames=("step", "settings", "mesh"))
def _steps(
    key: PRNGKeyArray,
    state: Any,
    x: Array,
    order: tuple[Array, Array],
    count: int,
    arguments: tuple,
    step: Callable,
    settings: Hashable,
    mesh: Mesh | None,
) -> tuple[Array, Any, Any]:
    """Up to `count` steps, ending after any that is not finite: their number, state and infos.

    The batches' rows have the ids ``order[0]``, and the places ``order[1]`` in `x`.
    """

    @jax.jit  # So that it is traced once, for its shapes and for the loop.
    def advance(state: Any, turn: Array) -> tuple[Any, Any]:
        ids, places = (each[turn] for each in order)
        batch = parallel.by_rows(mesh, Batch(x[places], ids, ids >= 0))
        state, info = step(fast_key(key), state, batch, settings, *arguments)
        return parallel.shard(mesh, state), info

    def body(carry: tuple) -> tuple:
        turn, state, infos, _ = carry
        state, info = advance(state, turn)
        infos = jax.tree.map(lambda each, one: each.at[turn].set(one), infos, info)
        return turn + 1, state, infos, info.finite

    first = jnp.zeros((), jnp.int32)
    shapes = jax.eval_shape(advance, state, first)[1]
    infos = jax.tree.map(lambda one: jnp.zeros((len(order[0]), *one.shape), one.dtype), shapes)
    start = first, state, infos, jnp.array(True)
    return jax.lax.while_loop(lambda carry: (carry[0] < count) & carry[3], body, start)[:3]


class Loop:
    """Runs ``step(key, state, batch, settings, *arguments) -> (state, info)`` on rows of `x`.

    Batches depend on the key and ``state.step`` alone, so a resumed run equals an unbroken one. A
    memory map is streamed. Other data is put on the device once, padded to a bucket's size.
    `quick` is for steps that take long to compile; see `Program`.
    """

    def __init__(
        self,
        key: PRNGKeyArray,
        x: np.ndarray,
        batch_size: int,
        runs: Runs | None = None,
        mesh: Mesh | None = None,
        quick: bool = False,
    ) -> None:
        self.key, self.x, self.mesh, self.quick, rows = key, x, mesh, quick, len(x)
        size, seed = min(batch_size, bucket(rows)), np.asarray(jax.random.key_data(key)).tolist()
        self.per_epoch = steps_per_epoch(rows, size)
        self.epoch = lru_cache(1)(lambda epoch: shuffle([*seed, epoch], rows, size, runs))
        self.data, self.capacity = None, _STEPS
        if isinstance(x, np.memmap):
            fitting = max(STREAM_BYTES // (x[0].nbytes * size), 1)
            self.capacity = min(_STEPS, fitting, bucket(self.per_epoch))
        else:
            # Large data would take longer to copy than a program takes to compile.
            small = x.nbytes < STREAM_BYTES // 16
            self.data = parallel.replicate(mesh, padded(x, bucket(rows)) if small else x)

    def call(self, state: Any, first: int, count: int, *how: Any) -> tuple[int, Any, Any]:
        """`count` steps from number `first`; `how` is the arguments, the step and the settings."""
        places = (divmod(number, self.per_epoch) for number in range(first, first + max(count, 1)))
        ids = padded(np.array([self.epoch(epoch)[turn] for epoch, turn in places]), self.capacity)
        x, order = self.data, (ids, ids)
        if x is None:
            x, order = self.x[ids.ravel()], (ids, np.arange(ids.size).reshape(ids.shape))
        steps = _steps.suiting(state) if self.quick else _steps.usual
        return steps(self.key, parallel.shard(self.mesh, state), x, order, count, *how, self.mesh)

    def watch(
        self,
        step: Callable,
        state: Any,
        settings: Hashable,
        steps: int,
        *arguments: Any,
        each_epoch: bool = True,
    ) -> Iterator[tuple[Any, Any]]:
        """Go on until ``state.step == steps``, yielding the state and the infos since the last.

        Without `each_epoch`, short epochs are reported several at a time.

        Raises:
            Diverged: where ``info.finite`` is false.
        """
        done, epochs, how = int(state.step), 1, (arguments, step, settings)
        while done < steps:
            started, parts = time.monotonic(), []
            end = min((done // self.per_epoch + epochs) * self.per_epoch, steps)
            for first, last in itertools.pairwise([*range(done, end, self.capacity), end]):
                taken, advanced, infos = self.call(state, first, last - first, *how)
                taken, infos = jax.device_get((taken, infos))
                if not infos.finite[taken - 1]:
                    raise Diverged(self.call(state, first, int(taken) - 1, *how)[1])
                state, done = advanced, last
                parts.append(jax.tree.map(lambda each, taken=taken: each[:taken], infos))
            if not each_epoch and jax.process_count() == 1:
                epochs *= 2 if time.monotonic() - started < _SECONDS else 1
            yield state, jax.tree.map(lambda *each: np.concatenate(each), *parts)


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
    """The state after whole epochs, as one pure function with no checks, for use under `vmap`."""
    order_key, step_key = jax.random.split(fast_key(key))
    size = min(batch_size, len(x))

    def advance(state: Any, ids: Array) -> tuple[Any, None]:
        return step(step_key, state, Batch(x[ids], ids, ids >= 0), settings)[0], None

    def epoch(state: Any, key: PRNGKeyArray) -> tuple[Any, None]:
        order = jnp.pad(
            jax.random.permutation(key, len(x)), (0, -len(x) % size), constant_values=-1
        )
        return jax.lax.scan(advance, state, order.reshape(-1, size))

    return jax.lax.scan(epoch, state, jax.random.split(order_key, epochs))[0]
