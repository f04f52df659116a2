"""The precision of matrix products. Accelerators default to TF32 or bfloat16."""

from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

import jax

P = ParamSpec("P")
R = TypeVar("R")


def full_precision(function: Callable[P, R]) -> Callable[P, R]:
    """Run `function` with its matrix products at the highest precision."""

    @wraps(function)
    def precise(*args: P.args, **kwargs: P.kwargs) -> R:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return precise


@cache
def cpu_has_bfloat16() -> bool:
    """Whether JAX runs on a CPU with AVX-512 BF16 instructions, as far as Linux says."""
    info = Path("/proc/cpuinfo")
    return jax.default_backend() == "cpu" and info.is_file() and "avx512_bf16" in info.read_text()
