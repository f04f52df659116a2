"""The migration from format 1, in which all objectives shared one learner and one optimiser."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jhdbm import dbm, frontends
from jhdbm.compound import saving
from jhdbm.compound.model import Model
from jhdbm.compound.objectives import Conditional, Greedy, Likelihood, shift
from jhdbm.compound.recipe import Recipe
from jhdbm.compound.state import State
from jhdbm.compound.supervised import Classify, Supervised
from jhdbm.frontends.linear import with_moments
from jhdbm.storage import Contents, pieces

#: Patterns for the names of today's arrays, and the names that they had. The first match holds.
_MODEL = {
    r"(tree-.*|tuning-.*)": r"predictive-\1",
    "superclass_words": "predictive-kin",
    "posteriors-parent_probs": "roster-homes",
    "posteriors-mean_words": "roster-words",
    r"posteriors-(.*)": r"roster-\1",
}
_STATE = {r"(params-.*)": r"learner-\1", r"(encoder-.*|tuning-.*)": r"student-lore-\1"}
_STUDENT = "student-opt_state-inner_states"
_SUPERVISED = {
    r"opt_states-params-(.*)": r"learner-opt_state-\1",
    r"opt_states-encoder-(.*?)params-(.*)": rf"{_STUDENT}-encoder-inner_state-\1encoder-params-\2",
    r"opt_states-encoder-(.*)": rf"{_STUDENT}-encoder-inner_state-\1",
    r"opt_states-tuning-inner_states-(.*-[mn]u)-(.*)": rf"{_STUDENT}-\1-tuning-\2",
    r"opt_states-tuning-inner_states-(.*)": rf"{_STUDENT}-\1",
}
_CLASSIFY = {
    "own": "student-lore-templates",
    r"opt_states-own-(.*-[mn]u)": rf"{_STUDENT}-templates-inner_state-\1-templates",
    r"opt_states-own-(.*)": rf"{_STUDENT}-templates-inner_state-\1",
}
_UPDATES = {
    Classify: _SUPERVISED | _CLASSIFY,
    Supervised: _SUPERVISED,
    Likelihood: {"(.*)": r"learner-\1"},
    Conditional: {"(.*)": r"learner-opt_state-\1"},
    Greedy: {r"(\d+-opt_state-.*)": r"stack-\1"},
}
#: What a state of format 1 did not record.
_UNKNOWN = {"fingerprint": np.uint32(0), "radius": np.float32(np.inf)}
#: The parts of a recipe in which some preset has changed.
_CHANGED = "front_end visible encoder hidden prior predictor siblings optimizer negative".split()  # noqa: SIM905
#: The floor that each of these front ends had built in.
_FLOORS = {"Standardise": 0.01, "Whiten": 0.5, "Windows": 0.5}


def _upgraded(data: Any) -> Any:
    """A recipe's JSON with today's settings."""
    match data:
        case {"piece": "Together", "settings": {"first": first, "second": second}}:
            return data | {"settings": {"updates": {"tuple": _upgraded([first, second])}}}
        case {"piece": name, "settings": settings} if name in _FLOORS:
            return data | {"settings": settings | {"floor": _FLOORS[name]}}
        case dict():
            return {key: _upgraded(value) for key, value in data.items()}
        case list():
            return list(map(_upgraded, data))
    return data


def _phases(saved: list, given: Recipe) -> tuple:
    """The saved phases. Each that has a piece of the user's own is found in `given` by its name."""
    by_name, phases = {phase.name: phase for phase in given.phases}, []
    for phase in saved:
        try:
            phases.append(pieces.decode(phase))
        except pieces.CustomPiece:
            if (name := phase["settings"]["name"]) not in by_name:
                return given.phases
            phases.append(by_name[name])
    return tuple(phases)


def _recipe(data: dict, given: Recipe | None) -> Recipe:
    """The saved recipe. One that is given may be built on a preset, which has changed since."""
    if given is None:
        return pieces.decode(data)
    found: dict = {"history": None, "phases": _phases(data["settings"]["phases"]["tuple"], given)}
    for name in _CHANGED:
        with suppress(pieces.CustomPiece):
            found[name] = pieces.decode(data["settings"][name])
    return replace(given, **found)


def _renamed(tree: Any, arrays: dict, renames: dict[str, str], needed: bool = True) -> Any:
    """`tree` with the saved arrays. Where they are not `needed`, others keep their values."""
    found = {}
    for name, leaf in saving.named(tree).items():
        matches = ((re.fullmatch(pattern, name), old) for pattern, old in renames.items())
        old = next((match.expand(old) for match, old in matches if match), name if needed else "")
        if (old := old.replace("shot_bias", "handicap")) in arrays or not needed:
            found[name] = arrays.get(old, leaf)
    return saving.filled(tree, found)


def _own(update: Any, first: Any, state: State, arrays: dict) -> Any:
    """An update's own state. One of the user's, which format 1 could not hold, starts afresh."""
    renames = next((names for kind, names in _UPDATES.items() if isinstance(update, kind)), {})
    own = _renamed(first, arrays, renames, needed=False)
    if not isinstance(update, Greedy):
        return own
    stack = []
    for link, (each, plain) in enumerate(zip(own, dbm.stack.split(state.params), strict=True)):
        names = {"((?:biases|offsets)-.*)": rf"stack-{link}-params-\1"}
        stack.append(each._replace(shift=shift(_renamed(plain, arrays, names, False), plain)))
    return tuple(stack)


def unpack(contents: Contents, recipe: Recipe | None) -> Model | State:
    """A model or a training state of format 1, as today's."""
    header, arrays = contents
    recipe = _recipe(_upgraded(header["recipe"]), recipe)
    header = header | {"columns": None, "upgraded": True}
    shapes = saving.template(header, recipe)
    if isinstance(shapes, Model):
        item: Any = _renamed(
            shapes, arrays | {"radii": np.full(len(shapes.classes), np.inf)}, _MODEL
        )
    else:
        item = _renamed(shapes.replace(updates=()), arrays | _UNKNOWN, _STATE)
        firsts = [(u, u.init(jax.random.key(0), item)) for u in recipe.owners.values()]
        item = item.replace(updates=tuple(_own(*pair, item, arrays) for pair in firsts))

    def leaf(index: int) -> Any:
        array: Any = arrays[f"fitted-{index}"]
        generator = header["fitted_keys"][index]
        return array if generator is None else jax.random.wrap_key_data(array, impl=generator)

    fitted = jax.tree.map(leaf, pieces.decode(header["fitted"]))
    if isinstance(recipe.front_end, frontends.Standardise) and {"mean", "scale"} <= set(fitted):
        fitted |= with_moments(fitted["mean"], fitted["scale"])
    return item.replace(fitted=jax.tree.map(jnp.asarray, fitted))
