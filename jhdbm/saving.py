"""`save` and `load`, and the names that built-in pieces have in the saved format."""

import os
from collections.abc import Iterable
from typing import Any

import optax

from jhdbm import augment, compound, dbm, encoders, frontends, hdp, storage
from jhdbm.compound import Model, Recipe, State, format_1, saving
from jhdbm.dbm import downward, params, population, recognition, stack, training, trajectory
from jhdbm.hdp import nuts, seating
from jhdbm.storage import pieces as codec

# These names, and the fields of the classes, are part of the format.
codec.BUILT_IN |= {
    f"{prefix}{name}": getattr(module, name)
    for prefix, module, names in (
        ("", augment, "Jitter Noise Turns"),
        ("", compound, "Recipe Phase Predictor Together Sweep BottomUp Encoded Joint"),
        ("", compound, "Greedy Likelihood Conditional Classify Episodes Settle Tally"),
        ("", compound, "GroupClasses Recall SeedTopics History Bearings NextFrame OwnWeights"),
        ("", dbm, "Bernoulli Categorical Gaussian Multinomial Spin standard_normal"),
        ("", dbm, "Dense Convolution Infer Contrastive Persistent Tempered"),
        ("", dbm, "Binomial Levels Normal Scaled Momentum Rectified Sampled Trajectory"),
        ("", frontends, "Gait Intensities Whitened"),
        ("", dbm, "Sparsity Shrinkage Upward adam"),
        ("", encoders, "Average ConvNet Fourier Tail muon"),
        ("", frontends, "Identity Glyphs Photos Patches Standardise Whiten Windows"),
        ("", hdp, "Prior Gamma Gibbs NUTS model cluster_classes"),
        ("dbm.", dbm, "Params Fit Run Learner Record muon"),
        ("dbm.", downward, "Downward"),
        ("dbm.", params, "Context"),
        ("dbm.", population, "Population"),
        ("dbm.", trajectory, "Anchor"),
        ("dbm.", recognition, "Recognition"),
        ("dbm.", stack, "Doubled"),
        ("dbm.", training, "Pretraining"),
        ("hdp.", hdp, "Fit State Corpus"),
        ("hdp.", nuts, "Position"),
        ("hdp.", seating, "Slots"),
        ("optax.", optax, "adam adamw rmsprop sgd"),
    )
    for name in names.split()
}


def save(path: str | os.PathLike, model: Model | State | dbm.Params | dbm.Fit | hdp.Fit) -> None:
    """Write a model, a training state, or either half, into the folder `path`.

    It replaces an earlier save there once the new one has been flushed and read back, and touches
    no other file.
    """
    if isinstance(model, Model | State):
        storage.write(path, saving.pack(model))
    elif isinstance(model, dbm.Params | dbm.Fit | dbm.Run | hdp.Fit):
        storage.write(path, codec.pack(model))
    else:
        raise TypeError(
            "Expected a Model, a State, dbm.Params, a dbm.Fit or an hdp.Fit to save, got "
            f"{type(model).__name__}. The order is save(path, model)."
        )


def load(path: str | os.PathLike, recipe: Recipe | None = None, *, pieces: Iterable = ()) -> Any:
    """Read what `save` wrote, in this or any earlier format.

    Args:
        path: the folder.
        recipe: that of a model or a training state, if it has pieces of your own.
        pieces: for a save of one half, your own classes and functions that it uses, such as a unit.
    """
    header, arrays = contents = storage.read(path)
    if header["kind"] == "value":
        return codec.decode(header["value"], arrays, {codec.name_of(p): p for p in pieces})
    return (format_1 if header["format"] == 1 else saving).unpack(contents, recipe)
