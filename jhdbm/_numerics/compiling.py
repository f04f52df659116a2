"""Two ways to wait less for the compiler."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import jax
from jaxtyping import PyTree

from jhdbm import checks

#: A model and its words below this many bytes train for about as long as they take to compile.
_SMALL = 2**24


class Program:
    """A jitted function that for small models gives up some speed to compile sooner.

    JAX 0.10 still has XLA's older code generator for CPUs. It takes a third less time, and its code
    runs about a sixth slower.
    """

    def __init__(self, function: Callable, **options: Any) -> None:
        self.usual = jax.jit(function, **options)
        self.quick = jax.jit(
            function, compiler_options={"xla_cpu_use_fusion_emitters": False}, **options
        )

    def suiting(self, model: PyTree) -> Any:
        """The version for this model. Under another transformation it is the usual one."""
        offered = jax.__version_info__ < (0, 11) and jax.default_backend() == "cpu"
        size = sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(model))
        return self.quick if offered and size < _SMALL and not checks.traced(model) else self.usual


@contextmanager
def in_background(*rehearsals: Callable[[], object]) -> Iterator[Callable[[int], object]]:
    """Call these in turn on another thread, only so that JAX caches what they compile.

    It gives a function that waits for one of them. Their errors are left for the real calls.
    """
    pool = ThreadPoolExecutor(1, "jhdbm")
    futures = [pool.submit(rehearsal) for rehearsal in rehearsals]
    try:
        yield lambda index: wait(futures[index : index + 1])
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
