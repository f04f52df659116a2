"""What happens when an evaluator is called from Python, and not from inside compiled code."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

from jhdbm import checks, limits, tables
from jhdbm.dbm.params import Params, known_entries

P = ParamSpec("P")
R = TypeVar("R")


def _checked(params: Params, index: int, values: Any, name: str, known: Any = None) -> Any:
    if tables.column_names(values) is not None:
        raise TypeError(
            f"Expected {name} to be an array, got a data frame. A DBM keeps no column names, so "
            "put them in the order of training and call to_numpy()."
        )
    unit, array = params.units[index], np.asarray(values)
    if array.size == 0 or array.shape[-1:] != (unit.width,):
        return values  # The evaluator explains shapes.
    seen = (
        array if known is None else np.where(known_entries(params, known), array, params.resting[0])
    )
    unit.check_means(checks.numbers(seen, name))
    return values if isinstance(values, jax.Array) else checks.portable(array)


def _check_arguments(given: dict[str, Any]) -> None:
    params, known = given["params"], given.get("known")
    for name, index, mask in (("v", 0, known), ("data", 0, None), ("top", -1, None)):
        if given.get(name) is not None:
            given[name] = _checked(params, index, given[name], name, mask)
    if len(layers := list(given.get("layers", ()))) == len(params.units):
        # A chain may start anywhere, so only what it holds fixed has to be valid.
        for index in given.get("clamp", () if "options" in given else range(len(layers))):
            if -len(layers) <= index < len(layers):
                layers[index] = _checked(params, index, layers[index], f"layer {index}")
        if known is not None:
            layers[0] = _checked(params, 0, layers[0], "layer 0", known)
        given["layers"] = layers
    if (sites := given.get("sites")) is not None and not np.isin(
        sites, range(size := params.units[0].size)
    ).all():
        raise ValueError(f"Expected sites from 0 to {size - 1}, got {sites}.")
    width = max(unit.width for unit in params.units)
    for name in given.keys() & {"chains", "count"}:
        limits.require(limits.ENTRIES, **{name: given[name]}, units=width)
    for name in given.keys() & {"temperatures", "steps", "samples"}:
        limits.require(limits.SWEEPS, **{name: given[name]})


def evaluator(function: Callable[P, R]) -> Callable[P, R]:
    """Refuse values outside their units' range and absurd sizes, and use float64 where needed.

    Under `jit`, `vmap` and `grad` there are no values to check.
    """
    signature = inspect.signature(function)
    names = signature.parameters.keys()
    pairs_rows = "temperatures" not in names and bool(names & {"v", "layers", "top"})

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        if not isinstance(params := bound.arguments["params"], Params):
            raise TypeError(f"Expected dbm.Params, got {type(params).__name__}. Pass its .params.")
        if params.context is not None:
            raise ValueError("This model needs a context. Pass dbm.condition(params, context).")
        if params.by_row and not pairs_rows:
            raise ValueError("Expected a model given one context, got several. Use jax.vmap.")
        if checks.traced((args, kwargs)):
            return function(*args, **kwargs)
        with jax.enable_x64() if params.needs_float64 else nullcontext():
            with jax.ensure_compile_time_eval():
                _check_arguments(bound.arguments)
            return function(*bound.args, **bound.kwargs)

    return checked
