"""A model or a training state as JSON and named arrays, and back."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jhdbm import parallel
from jhdbm.compound.model import Model
from jhdbm.compound.recipe import Recipe
from jhdbm.compound.state import State, blank_corpus, fresh
from jhdbm.storage import pieces

FORMAT = 1


def _named(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="-"): leaf for path, leaf in leaves}


def _template(header: dict, recipe: Recipe) -> Model | State:
    """The structure and shapes that the header describes."""
    rows, classes, trained = header["rows"], tuple(header["classes"]), header["trained"]

    def build() -> Model | State:
        corpus = blank_corpus(rows, recipe).replace(
            labels=jnp.zeros(rows, jnp.int32),
            parents=jnp.zeros(trained, jnp.int32) if header["given_parents"] else None,
            classes=trained,
            partly_labelled=header["partly_labelled"],
        )
        v = jnp.zeros((1, *header["visible_shape"]))
        state = fresh(jax.random.key(0), v, corpus, recipe).replace(classes=classes)
        if header["kind"] == "state":
            return state
        model, each = state.model, jnp.zeros(len(classes), int)
        return model.replace(roster=jax.tree.map(lambda leaf: leaf[each], model.roster))

    return jax.eval_shape(build)


def _require_match(template: Model | State, arrays: dict[str, Any]) -> None:
    expected = {name: leaf.shape for name, leaf in _named(template).items()}
    found = {name: array.shape for name, array in arrays.items() if not name.startswith("fitted")}
    for name in sorted(expected.keys() | found.keys()):
        if expected.get(name) != found.get(name):
            raise ValueError(
                f"The recipe gives {name} the shape {expected.get(name)}, but the model has "
                f"{found.get(name)}. Use the recipe that the model was made with."
            )


def take_apart(item: Model | State) -> tuple[dict, dict[str, np.ndarray]]:
    """The header and the arrays. What `put_together` could not rebuild is refused here."""
    if not isinstance(item, Model | State):
        raise TypeError(f"Expected a Model or a State to save, got {type(item).__name__}.")
    if isinstance(item, State):
        corpus = item.chain.corpus
        partly, given, trained = corpus.partly_labelled, corpus.parents is not None, corpus.classes
    else:
        partly, given = "zeta" in item.tree.concentrations, "eta" not in item.tree.concentrations
        trained = item.trained
    leaves, structure = jax.tree.flatten(item.fitted)
    typed = [jax.dtypes.issubdtype(jnp.result_type(leaf), jax.dtypes.prng_key) for leaf in leaves]
    header = {
        "format": FORMAT,
        "kind": "state" if isinstance(item, State) else "model",
        "recipe": pieces.encode(item.recipe),
        "classes": list(item.classes),
        "visible_shape": list(item.visible_shape),
        "rows": item.rows if isinstance(item, State) else 1,
        "trained": trained,
        "partly_labelled": partly,
        "given_parents": given,
        "fitted": pieces.encode(jax.tree.unflatten(structure, range(len(leaves)))),
        "fitted_keys": [
            str(jax.random.key_impl(a)) if k else None for a, k in zip(leaves, typed, strict=True)
        ],
    }
    try:
        pieces.decode(header["fitted"])
    except pieces.CustomPiece:
        raise ValueError(
            f"Expected the front end to fit arrays in dicts, lists or tuples, got {structure}."
        ) from None
    arrays = _named(item.replace(fitted=None))
    for index, leaf in enumerate(leaves):
        arrays[f"fitted-{index}"] = jax.random.key_data(leaf) if typed[index] else leaf
    arrays = {name: parallel.gathered(array) for name, array in arrays.items()}
    _require_match(_template(header, item.recipe), arrays)
    return header, arrays


def put_together(
    header: dict, arrays: dict[str, np.ndarray], recipe: Recipe | None
) -> Model | State:
    """The inverse of `take_apart`."""
    if header["format"] > FORMAT:
        raise ValueError(
            f"Expected format {FORMAT} or older, got {header['format']}. Upgrade jhdbm to open it."
        )
    template = _template(header, recipe or pieces.decode(header["recipe"]))
    _require_match(template, arrays)

    def fitted(index: int) -> jax.Array:
        array, generator = jnp.asarray(arrays[f"fitted-{index}"]), header["fitted_keys"][index]
        return array if generator is None else jax.random.wrap_key_data(array, impl=generator)

    leaves = [jnp.asarray(arrays[name], leaf.dtype) for name, leaf in _named(template).items()]
    item = jax.tree.unflatten(jax.tree.structure(template), leaves)
    return item.replace(fitted=jax.tree.map(fitted, pieces.decode(header["fitted"])))
