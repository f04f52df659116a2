"""Recipes as JSON. A built-in piece is its name and its settings; any other is only named."""

from dataclasses import fields
from typing import Any

import numpy as np
import optax

from jhdbm import augment, dbm, encoders, frontends, hdp
from jhdbm.compound import episodes, objectives, words
from jhdbm.compound.predictive import Predictor
from jhdbm.compound.recipe import Phase, Recipe

# These names and their fields are part of the saved format.
_BUILT_IN: dict[str, Any] = {
    **{
        piece.__name__: piece
        for piece in (
            *(Recipe, Phase, Predictor, augment.Jitter, augment.Turns),
            *(frontends.Identity, frontends.Glyphs, frontends.Photos, frontends.Patches),
            *(frontends.Standardise, frontends.Whiten, frontends.Windows),
            *(encoders.Average, encoders.ConvNet, encoders.muon),
            *(dbm.Bernoulli, dbm.Categorical, dbm.Gaussian, dbm.Multinomial, dbm.Spin),
            *(dbm.Infer, dbm.Contrastive, dbm.Persistent, dbm.Tempered, dbm.Sparsity, dbm.adam),
            *(dbm.Shrinkage, dbm.Upward, dbm.standard_normal),
            *(hdp.Prior, hdp.Gamma, hdp.Gibbs, hdp.NUTS, hdp.model, hdp.cluster_classes),
            *(objectives.Greedy, objectives.Likelihood, objectives.Conditional),
            *(objectives.Together, episodes.Classify, episodes.Episodes),
            *(words.BottomUp, words.Encoded, words.Joint),
        )
    },
    **{f"optax.{name}": getattr(optax, name) for name in ("adam", "adamw", "rmsprop", "sgd")},
}


def encode(value: Any) -> Any:
    """`value` as JSON data."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if type(value) in (list, tuple):
        return {type(value).__name__: [encode(item) for item in value]}
    if type(value) is dict:
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    for name, piece in _BUILT_IN.items():
        if value is piece:
            return {"piece": name}
        if type(value) is piece:
            settings = {f.name: encode(getattr(value, f.name)) for f in fields(value) if f.repr}
            return {"piece": name, "settings": settings}
    return {"custom": getattr(value, "__qualname__", type(value).__qualname__)}


class CustomPiece(ValueError):
    """The data names a piece that is not built in."""


def decode(data: Any) -> Any:
    """The value that `encode` was given."""
    match data:
        case {"list": items}:
            return [decode(item) for item in items]
        case {"tuple": items}:
            return tuple(decode(item) for item in items)
        case {"dict": pairs}:
            return {decode(key): decode(item) for key, item in pairs}
        case {"piece": name, "settings": settings}:
            return _BUILT_IN[name](**{key: decode(item) for key, item in settings.items()})
        case {"piece": name}:
            return _BUILT_IN[name]
        case {"custom": name}:
            raise CustomPiece(
                f"The saved recipe uses {name}, which is not built in. "
                "Give the recipe again: load(path, recipe=...)."
            )
    return data
