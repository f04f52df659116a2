"""The clock, the floor, and the inputs that the speed benchmarks share."""

import functools
import resource
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jhdbm import Bernoulli, dbm, hdp

KEY = jax.random.key(0)
ON_CPU = jax.default_backend() == "cpu"


class Job(NamedTuple):
    """Work that is ready to time: a `call` that does it `per` times, and its first's time."""

    call: Callable
    per: int
    first_seconds: float
    megabytes: float


def _once(call: Callable) -> float:
    started = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - started


def job(function: Callable, *args: object, pure: bool = False, per: int = 1) -> Job:
    """``function(*args)``, compiled and run once.

    A `pure` function is jitted, and its memory is the compiler's count of arguments, results and
    temporaries. For any other it is the most that the whole process has held so far.
    """
    started, megabytes = time.perf_counter(), None
    if pure:
        args = jax.device_put(args)
        function = jax.jit(function).lower(*args).compile()
        use = function.memory_analysis()
        megabytes = (
            use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes
        ) / 1e6
    _once(call := functools.partial(function, *args))
    megabytes = megabytes or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return Job(call, per, time.perf_counter() - started, megabytes)


def _turn(work: Job, pause: float) -> float:
    time.sleep(pause)
    times = [_once(work.call)]
    while sum(times) < 0.15 and len(times) < 15:
        times.append(_once(work.call))
    return np.median(times) / work.per


def race(jobs: Sequence[Job], rounds: int, pause: float = 0.0) -> np.ndarray:
    """Seconds by job and round. The jobs take turns, so that a slow spell hits all alike.

    The `pause` before each turn lets another library's threads stop spinning.
    """
    return np.transpose([[_turn(work, pause) for work in jobs] for _ in range(rounds)])


@functools.cache
def flops_per_second() -> float:
    """The rate of a large float32 product, which sets every floor."""
    side = 2048 if ON_CPU else 8192
    product = job(jnp.matmul, *jnp.ones((2, side, side)), pure=True)
    return 2 * side**3 / np.median(race([product], 9))


def repeated(step: Callable, count: int) -> Callable:
    """``(state, *args) -> state`` after `count` of ``step(key, state, *args)``, under `scan`."""

    def run(state: object, *args: object) -> object:
        keys = jax.random.split(KEY, count)
        return jax.lax.scan(lambda state, key: (step(key, state, *args), None), state, keys)[0]

    return run


def bits(rows: int, *shape: int) -> np.ndarray:
    return np.float32(np.random.default_rng(0).random((rows, *(shape or [784]))) < 0.15)


def machine(*hidden: int) -> dbm.Params:
    return dbm.init(KEY, list(map(Bernoulli, (784, *hidden))), bits(100))


def documents(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Counts of 500 tokens each over 1,000 words, and the 50 topics that gave them."""
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(1000, 0.05), 50)
    return rng.multinomial(500, rng.dirichlet(np.full(50, 0.1), count) @ topics), topics


def settled_chain(count: int, prior: hdp.Prior) -> hdp.State:
    """A chain started at the true topics of `documents`, so that about 50 are in use."""
    (counts, topics), spare = documents(count), prior.max_topics - 50
    root = np.pad(np.full((1, 50), 1 / 50), [(0, 0), (0, spare)], constant_values=1e-7)
    sites = {"topics": np.pad(topics, [(0, spare), (0, 0)], constant_values=1e-3), "root": root}
    sites |= {"alpha1": 5.0, "gamma": 10.0, "beta": 50.0}
    return hdp.Gibbs().start(KEY, hdp.from_counts(counts), prior, sites)
