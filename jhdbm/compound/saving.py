"""A model or a training state as JSON and named arrays, and back.

The recipe gives the structure, so a piece of the user's own needs no code in the save.
"""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp

from jhdbm.compound.model import Model
from jhdbm.compound.recipe import Recipe
from jhdbm.compound.start import blank_corpus, fresh
from jhdbm.compound.state import State
from jhdbm.storage import Contents, pieces


def named(tree: Any) -> dict[str, Any]:
    """The leaves by their paths, such as ``params-weights-0``."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="-"): leaf for path, leaf in leaves}


def blank(header: dict, recipe: Recipe) -> Model | State:
    """An untrained model or state of the form that the header describes."""
    rows, classes, trained = header["rows"], tuple(header["classes"]), header["trained"]
    corpus = blank_corpus(rows, recipe).replace(
        labels=jnp.zeros(rows, jnp.int32),
        parents=jnp.zeros(trained, jnp.int32) if header["given_parents"] else None,
        classes=trained,
        partly_labelled=header["partly_labelled"],
    )
    state = fresh(jax.random.key(0), jnp.zeros((1, *header["visible_shape"])), corpus, None, recipe)
    columns = header["columns"] and tuple(header["columns"])
    state = state.replace(classes=classes, columns=columns, upgraded=header["upgraded"])
    if header["kind"] == "state":
        return state
    model, each = state.model, jnp.zeros(len(classes), int)
    return model.with_classes(jax.tree.map(lambda leaf: leaf[each], model.by_class))


def filled(template: Any, arrays: Mapping[str, Any]) -> Any:
    """The template's structure with these arrays, which must have its names and shapes."""
    expected = named(template)
    for name in sorted(expected.keys() | arrays.keys()):
        shapes = [None if name not in each else each[name].shape for each in (expected, arrays)]
        if shapes[0] != shapes[1]:
            raise ValueError(
                f"The recipe gives {name} the shape {shapes[0]}, but the model has {shapes[1]}. "
                "Use the recipe that the model was made with."
            )
    leaves = (
        arrays[name] if pieces.is_key(leaf) else jnp.asarray(arrays[name], leaf.dtype)
        for name, leaf in expected.items()
    )
    return jax.tree.unflatten(jax.tree.structure(template), leaves)


@lru_cache(8)  # Checkpoints of one run share it.
def _template(described: str, recipe: Recipe, x64: bool) -> Any:
    return jax.eval_shape(lambda: blank(json.loads(described), recipe))


def template(header: dict, recipe: Recipe) -> Any:
    """The shapes of `blank`."""
    sizes = {name: header[name] for name in header.keys() - {"recipe", "fitted", "keys", "arrays"}}
    return _template(json.dumps(sizes, sort_keys=True), recipe, jax.config.read("jax_enable_x64"))


def pack(item: Model | State) -> Contents:
    """The header and the arrays. What `unpack` could not rebuild is refused here."""
    if isinstance(item, State):
        corpus = item.chain.corpus
        partly, given, trained = corpus.partly_labelled, corpus.parents is not None, corpus.classes
    else:
        partly, given = "zeta" in item.tree.concentrations, "eta" not in item.tree.concentrations
        trained = item.trained
    leaves, apart = named(item.replace(fitted=None)), {}  # type: ignore[var-annotated]
    keys = {name: leaf for name, leaf in leaves.items() if pieces.is_key(leaf)}
    header = {
        "kind": "state" if isinstance(item, State) else "model",
        "recipe": pieces.encode(item.recipe),
        "classes": list(item.classes),
        "visible_shape": list(item.visible_shape),
        "columns": item.columns,
        "rows": item.rows if isinstance(item, State) else 1,
        "trained": trained,
        "partly_labelled": partly,
        "given_parents": given,
        "upgraded": getattr(item, "upgraded", False),
        "fitted": pieces.encode(item.fitted, apart),
        "keys": pieces.encode(keys, apart),
    }
    try:
        pieces.decode(header["fitted"], apart)
    except pieces.CustomPiece:
        raise ValueError(
            "Expected the front end to fit arrays in dicts, lists or tuples, got "
            f"{jax.tree.structure(item.fitted)}."
        ) from None
    filled(template(header, item.recipe), leaves)
    arrays = {name: pieces.to_host(leaf) for name, leaf in leaves.items() if name not in keys}
    return Contents(header, arrays | apart)


def unpack(contents: Contents, recipe: Recipe | None) -> Model | State:
    """The inverse of `pack`."""
    header, arrays = contents
    leaves = {name: array for name, array in arrays.items() if not name.startswith("array-")}
    shapes = template(header, recipe or pieces.decode(header["recipe"]))
    item = filled(shapes, leaves | pieces.decode(header["keys"], arrays))
    return item.replace(fitted=pieces.decode(header["fitted"], arrays))
