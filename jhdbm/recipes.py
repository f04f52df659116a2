"""Ready-made recipes. They use public pieces only, so any of them can be copied and edited."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jhdbm import dbm, encoders, frontends, hdp
from jhdbm.augment import Jitter, Turns
from jhdbm.compound import (
    BottomUp,
    Classify,
    Conditional,
    Encoded,
    Episodes,
    Greedy,
    Joint,
    Likelihood,
    Phase,
    Predictor,
    Recipe,
)


def _scaled(phases: Sequence[Phase], effort: float) -> tuple[Phase, ...]:
    if not 0 < effort < math.inf:
        raise ValueError(f"Expected effort to be above 0, got {effort}.")
    return tuple(
        replace(p, epochs=max(round(effort * p.epochs), 1), min_steps=round(effort * p.min_steps))
        for p in phases
    )


def _greedy(layers: int, epochs: int) -> list[Phase]:
    return [Phase(f"layer {i + 1}", epochs, Greedy(i), min_steps=400) for i in range(layers)]


def _topics_then_tree(words: Callable, epochs: int) -> list[Phase]:
    return [
        Phase("topics", epochs, words=words, min_steps=200),
        Phase("tree", epochs, words=words, min_steps=200, opening=hdp.cluster_classes),
    ]


def compound(
    front_end: frontends.FrontEnd,
    visible: Callable[[int], dbm.Unit],
    encoder: Any,
    reading: Sequence[Phase] = (),
    jitter: Sequence[Callable] = (),
    *,
    hidden: Sequence[int] = (),
    words: int = 256,
    draws: int = 100,
    topics: int = 64,
    superclasses: int = 32,
    epochs: int = 10,
    effort: float = 1.0,
) -> Recipe:
    """Learn to read words, fit the HDP to them, tune its predictive, and learn to generate.

    Args:
        front_end, visible, encoder: as in `Recipe`.
        reading: the phases that train the encoder.
        jitter: augmentation that keeps the class, for the episodes that tune the predictive.
        hidden: the sizes of the binary layers. They need a `reading` phase with `rebuild`, or they
            learn to ignore the words.
        words, draws: K and M of the multinomial layer above them.
        topics, superclasses: the HDP's slots. With no super-classes the tree is flat.
        epochs: of the DBM's training given the words.
        effort: scales the length of every phase.
    """
    phases = (
        *reading,
        *_topics_then_tree(Encoded(), 15),
        Phase("episodes", 1, Episodes(tuple(jitter), reader=0.0), min_steps=500),
        Phase("generation", epochs, Conditional(), rate=0.25, min_steps=600),
    )
    return Recipe(
        front_end,
        visible,
        (*map(dbm.Bernoulli, hidden), dbm.Multinomial(words, draws)),
        _scaled(phases, effort),
        encoder,
        prior=hdp.Prior(topics, superclasses),
        trust=None,  # Every chain starts afresh from a case, so none can fall behind.
    )


def characters(size: int = 28, width: int = 32, **sizes: Any) -> Recipe:
    """For drawings ``[n, height, width]`` of any size, clean or scanned.

    They are normalised to `size` pixels square, and read by a `ConvNet` of this `width`. The other
    keywords are those of `compound`.
    """
    jitter = Jitter(shear=0.1)
    episodes = Episodes((Turns(), jitter), rebuild=0.004, enough=500, tree=False)
    reading = Phase("reading", 24, episodes, min_steps=400)
    sizes = {"hidden": (500,), "draws": 200, "topics": 128, **sizes}
    front_end, encoder = frontends.Glyphs(size), encoders.ConvNet(width)
    return compound(front_end, dbm.Bernoulli, encoder, [reading], **sizes)


def natural_images(size: int = 32, width: int = 32, **sizes: Any) -> Recipe:
    """For 8-bit RGB photographs ``[n, height, width, 3]``. The keywords are as for `characters`."""
    jitter = Jitter(shift=0.05, mirror=True)
    reading = Phase("reading", 10, Classify((jitter,), rebuild=1e-4, enough=80), min_steps=400)
    front_end, encoder = frontends.Photos(size), encoders.ConvNet(width, pooled=True)
    sizes = {"hidden": (256,), "epochs": 2, **sizes}
    return compound(front_end, dbm.Gaussian, encoder, [reading], [jitter], **sizes)


def motion(**sizes: Any) -> Recipe:
    """For windows ``[n, frames, channels]`` of joint angles. Keywords are those of `compound`."""
    sizes = {"words": 512, "topics": 32, "superclasses": 16, **sizes}
    return compound(frontends.Windows(), dbm.standard_normal, encoders.Average(), **sizes)


def vectors(**sizes: Any) -> Recipe:
    """For rows ``[n, features]`` of any scale, such as another network's embeddings.

    The keywords are those of `compound`.
    """
    front_end, sizes = frontends.Whiten(within=True, shrinkage=1.0), {"words": 512, **sizes}
    return compound(front_end, dbm.standard_normal, encoders.Fourier(), **sizes)


_PAPER_INPUTS: dict[str, tuple[frontends.FrontEnd, Callable[[int], dbm.Unit]]] = {
    "characters": (frontends.Glyphs(), dbm.Bernoulli),
    "natural_images": (frontends.Patches(), dbm.Gaussian),
    "motion": (frontends.Standardise(floor=0.01), dbm.standard_normal),
    "vectors": (frontends.Standardise(), dbm.standard_normal),
    "binary": (frontends.Identity(), dbm.Bernoulli),
}


def paper(
    inputs: str = "characters",
    *,
    hidden: Sequence[int] = (500,),
    words: int = 500,
    draws: int = 100,
    topics: int = 128,
    superclasses: int = 32,
    tuned: bool = True,
    effort: float = 1.0,
) -> Recipe:
    """The method of Salakhutdinov, Tenenbaum and Torralba: no encoder, and no episodes.

    The DBM is pretrained and trained without labels, and the HDP is fitted to its top layer.
    A class is scored by all M words under the shared topics.

    Args:
        inputs: ``"characters"``, ``"natural_images"``, ``"motion"``, ``"vectors"``, or ``"binary"``
            for rows of values from 0 to 1.
        hidden: the binary layers: one in the paper's experiments, two in its reference model.
        tuned: whether to fine-tune the DBM and the HDP together, for the "Tuned HDP-DBM".
        words, draws, topics, superclasses, effort: as for `compound`.
    """
    if inputs not in _PAPER_INPUTS:
        raise ValueError(f"Expected inputs to be one of {list(_PAPER_INPUTS)}, got {inputs!r}.")
    phases = [
        *_greedy(len(hidden) + 1, 10),
        Phase("machine", 2, Likelihood(), rate=0.05, min_steps=100),
        *_topics_then_tree(BottomUp(), 8),
    ]
    if tuned:
        phases.append(Phase("fine-tuning", 6, Conditional(), Joint(), rate=0.1, min_steps=200))
    return Recipe(
        *_PAPER_INPUTS[inputs],
        (*map(dbm.Bernoulli, hidden), dbm.Multinomial(words, draws)),
        _scaled(phases, effort),
        predictor=Predictor(evidence=draws, novelty=0.0, kinship=0.0),
        prior=hdp.Prior(topics, superclasses),
        trust=None,
        siblings=1,
    )


def choose(x: np.ndarray) -> tuple[str, Recipe]:
    """The preset that suits the data, and the call that makes it."""
    if x.ndim == 2:
        return "vectors()", vectors()
    if x.ndim == 4 and x.shape[-1] == 3:
        return "natural_images()", natural_images()
    # Drawings are mostly blank paper. Other arrays of three axes could be sequences or photographs.
    if x.ndim == 3 and x.min() == 0 and np.count_nonzero(x) < 0.6 * x.size:
        return "characters()", characters()
    raise ValueError(
        f"Cannot choose a recipe for data of shape {x.shape} with values from {float(x.min()):g} "
        f"to {float(x.max()):g}. Pass recipes.characters() for drawings and scans, "
        "recipes.motion() for windows of a sequence, or recipes.vectors() with flat rows."
    )
