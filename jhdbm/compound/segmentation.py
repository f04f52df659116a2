"""Labelling every frame of a continuous recording."""

from itertools import accumulate
from typing import Any

import numpy as np
from jaxtyping import Float

from jhdbm import checks
from jhdbm.compound.model import Model
from jhdbm.compound.scoring import predict_proba
from jhdbm.compound.styles import sliding

#: No window counts against a class for more than this, so that a glitch cannot force a change.
_DOUBT = 0.02
#: Overlapping windows repeat each other. Those within one length count as this many.
_INDEPENDENT = 2.0
#: A class has odd moments too. It gets this share of "none of these" where it is the nearest.
_ODD = 0.5


def smooth(
    likelihoods: Float[np.ndarray, "frames states"], hold: float
) -> Float[np.ndarray, "frames states"]:
    """The posterior of a Markov chain whose state is drawn afresh every `hold` frames on average.

    This is the forward-backward algorithm. Such a chain needs no matrix of transitions, so the time
    is in proportion to the frames times the states.
    """

    def ahead(prior: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
        joint = prior * likelihood
        return (1 - 1 / hold) * joint / joint.sum() + 1 / (hold * len(joint))

    even = np.ones(likelihoods.shape[1])
    before, after = (
        np.array(list(accumulate(rows[:-1], ahead, initial=even)))
        for rows in (likelihoods, likelihoods[::-1])
    )
    posterior = before * likelihoods * after[::-1]
    return posterior / posterior.sum(1, keepdims=True)


def segment(
    model: Model, frames: Any, *, hold: float = 1000.0, **weights: float
) -> Float[np.ndarray, "frames classes_and_none"]:
    """For each frame, the probability of each of ``model.classes``, and last of "none of these".

    The window around each frame is classified, and the results are smoothed over time.

    Args:
        model: one that was trained on windows, as by `recipes.motion`.
        frames: a recording, ``[frames, channels]``, at least one window long.
        hold: how many frames a class is expected to last. Lower it to allow more changes.
        weights: the prior weights of `predict_proba`, `none` and `added`.
    """
    if not isinstance(model, Model) or len(model.visible_shape) != 2:
        raise ValueError("Expected a Model of windows, such as one of recipes.motion().")
    frames, length = checks.numbers(frames, "frames"), model.window
    if frames.ndim != 2 or len(frames) < length:
        raise ValueError(
            f"Expected a recording of shape [frames, channels] with at least {length} frames, got "
            f"{frames.shape}. Pass the frames themselves, and not windows of them."
        )
    if not 1 <= hold < np.inf:
        raise ValueError(f"Expected hold to be 1 frame or more, got {hold}.")
    chances, nearest = (
        np.asarray(predict_proba(model, sliding(frames, length), **weights | change), float)
        for change in ({}, {"none": 0.0})
    )
    chances += _ODD * chances[:, -1:] * nearest
    posterior = smooth((chances + _DOUBT) ** min(_INDEPENDENT / length, 1), hold)
    return np.pad(posterior, [(length // 2, (length - 1) // 2), (0, 0)], "edge")
