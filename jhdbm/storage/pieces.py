"""Python values as JSON, with their arrays set apart.

A built-in piece is its name and its settings. No code is stored, and none is imported by name:
a piece of the user's own has to be given again.
"""

from collections import namedtuple
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import fields, is_dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jhdbm import parallel
from jhdbm.storage.archive import Contents

#: Classes and functions by their names in the saved format. `jhdbm.saving` lists them.
BUILT_IN: dict[str, Any] = {}

Arrays = dict[str, np.ndarray]


class CustomPiece(ValueError):
    """The data names a piece that is neither built in nor given."""


def name_of(piece: Any) -> str:
    """The name of a class or a function, or else of the piece's class."""
    return getattr(piece, "__qualname__", type(piece).__qualname__)


def is_key(array: Any) -> bool:
    """Whether it holds typed random keys, which NumPy cannot store as they are."""
    return jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)


def to_host(array: Any) -> np.ndarray:
    """An array as NumPy can store it. Types that it lacks, such as bfloat16, fit into float32."""
    found = parallel.gathered(array)
    return found.astype(np.float32) if found.dtype.kind == "V" else found


def _encode_array(value: Any, arrays: Arrays) -> dict:
    typed = is_key(value)
    arrays[name := f"array-{len(arrays)}"] = to_host(jax.random.key_data(value) if typed else value)
    if typed:
        return {"key": name, "generator": str(jax.random.key_impl(value))}
    return (
        {"numpy": name}
        if isinstance(value, np.ndarray)
        else {"jax": name, "type": value.dtype.name}
    )


def encode(value: Any, arrays: Arrays | None = None) -> Any:
    """`value` as JSON data, with its arrays put into `arrays`.

    Without those, as for a recipe, a piece of the user's own is only named.
    """

    def settings(custom: bool) -> dict:
        given = [f for f in fields(value) if f.init and f.repr]
        given = [f for f in given if not (custom and getattr(value, f.name) is f.default)]
        return {f.name: encode(getattr(value, f.name), arrays) for f in given}

    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if type(value) in (list, tuple):
        return {type(value).__name__: [encode(item, arrays) for item in value]}
    if type(value) is dict:
        return {"dict": [[encode(key), encode(item, arrays)] for key, item in value.items()]}
    for name, piece in BUILT_IN.items():
        if value is piece:
            return {"piece": name}
        if type(value) is piece and isinstance(value, tuple):
            return {"piece": name, "settings": _encode_fields(value, arrays)}
        if type(value) is piece:
            wide = {"float64": True} if getattr(value, "needs_float64", False) else {}
            return {"piece": name, "settings": settings(False), **wide}
    if arrays is None or isinstance(value, type):
        return {"custom": name_of(value)}
    if isinstance(value, np.ndarray | jax.Array):
        return _encode_array(value, arrays)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return {"record": name_of(value), "settings": _encode_fields(value, arrays)}
    if is_dataclass(value):
        return {"custom": name_of(value), "settings": settings(True)}
    leaves = [leaf for leaf in jax.tree.leaves(value) if leaf is not value]
    return {"custom": name_of(value), "leaves": [encode(leaf, arrays) for leaf in leaves]}


def _encode_fields(record: Any, arrays: Arrays | None) -> dict:
    return {name: encode(item, arrays) for name, item in record._asdict().items()}


def _record(name: str, values: dict) -> tuple:
    """A named tuple, such as an optimiser's state, of the class now defined with these fields."""
    shape = name, tuple(values)
    kinds = [k for k in tuple.__subclasses__() if (name_of(k), getattr(k, "_fields", 0)) == shape]
    kind: Any = kinds[-1] if kinds else namedtuple("Record", values)  # type: ignore[misc]
    return kind._make(values.values())


def decode(data: Any, arrays: Arrays | None = None, given: Mapping[str, Any] | None = None) -> Any:
    """The value that `encode` was given. `given` holds the user's own pieces by `name_of`."""
    stored, own = arrays or {}, given or {}

    def inner(item: Any) -> Any:
        return decode(item, arrays, given)

    def each(settings: dict) -> dict:
        return {name: inner(item) for name, item in settings.items()}

    match data:
        case {"list": items}:
            return list(map(inner, items))
        case {"tuple": items}:
            return tuple(map(inner, items))
        case {"dict": pairs}:
            return {inner(key): inner(item) for key, item in pairs}
        case {"numpy": name}:
            return stored[name]
        case {"jax": name, "type": kind}:
            return jnp.asarray(stored[name], jax.dtypes.canonicalize_dtype(jnp.dtype(kind)))
        case {"key": name, "generator": generator}:
            return jax.random.wrap_key_data(jnp.asarray(stored[name]), impl=generator)
        case {"record": name, "settings": settings}:
            return _record(name, each(settings))
        case {"piece": name, "settings": settings}:
            with jax.enable_x64() if data.get("float64") else nullcontext():
                return BUILT_IN[name](**each(settings))
        case {"piece": name}:
            return BUILT_IN[name]
        case {"custom": name} if name not in own:
            raise CustomPiece(
                f"The save uses {name}, which is not built in. Give a model's recipe again, as in "
                f"load(path, recipe=...), or for any other save the piece: pieces=[{name}]."
            )
        case {"custom": name, "settings": settings}:
            return (own[name] if isinstance(own[name], type) else type(own[name]))(**each(settings))
        case {"custom": name, "leaves": [_, *_] as leaves}:
            return jax.tree.unflatten(jax.tree.structure(own[name]), map(inner, leaves))
        case {"custom": name}:
            return own[name]
    return data


def pack(item: Any) -> Contents:
    """A save of one half: a built-in container, such as `dbm.Fit`, with all that it holds."""
    arrays: Arrays = {}
    return Contents({"kind": "value", "value": encode(item, arrays)}, arrays)
