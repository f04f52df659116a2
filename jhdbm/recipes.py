"""Ready-made recipes. They use public pieces only, so any of them can be copied and edited."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jhdbm import dbm, encoders, frontends, hdp
from jhdbm.augment import Jitter, Noise, Turns
from jhdbm.compound import (
    Bearings,
    Classify,
    Conditional,
    Encoded,
    Episodes,
    Greedy,
    GroupClasses,
    History,
    Joint,
    Likelihood,
    NextFrame,
    Opening,
    OwnWeights,
    Phase,
    Predictor,
    Recall,
    Recipe,
    SeedTopics,
    Settle,
    Tally,
    Together,
)
from jhdbm.dbm.inference import ITERATIONS, TOLERANCE

#: What a convolution's weights are multiplied by, to make up for the sigmoid's gentle slope.
_GAIN = 4.0
#: The mean at which a convolutional DBM's units start.
_ACTIVITY = 0.15
#: Its words' draws for each trial of the layer below. With more, feedback blurs what it reads.
_DRAWS_PER_TRIAL = 6
#: The rule that such a DBM trains with. It then scores best with half this power.
_SHARPER = Predictor(100.0, 5.0, 1.0, 0.5)


def _scaled(phases: Sequence[Phase], effort: float) -> tuple[Phase, ...]:
    if not 0 < effort < math.inf:
        raise ValueError(f"Expected effort to be above 0, got {effort}.")
    return tuple(
        replace(p, epochs=max(round(effort * p.epochs), 1), min_steps=round(effort * p.min_steps))
        for p in phases
    )


def _greedy(layers: int, epochs: int) -> list[Phase]:
    return [Phase(f"layer {i + 1}", epochs, Greedy(i), min_steps=400) for i in range(layers)]


def _topics_then_tree(epochs: int = 6, seeds: Opening | None = SeedTopics()) -> list[Phase]:
    """With the reader fixed, fit the HDP to its words."""
    return [
        Phase("means", 1, Tally()),
        Phase("topics", epochs, words=Encoded(), min_steps=200, opening=seeds),
        Phase("tree", epochs, words=Encoded(), min_steps=200, opening=GroupClasses()),
    ]


def _episodes(jitter: Sequence[Callable] = (), steps: int = 400) -> Phase:
    """Tune the predictive's settings, and nothing that reads."""
    return Phase("episodes", 1, Episodes(tuple(jitter), reader=0.0), min_steps=steps)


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
    predictor: Predictor = Predictor(),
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
        predictor: the scoring rule's first settings.
        effort: scales the length of every phase.
    """
    phases = (
        *reading,
        *_topics_then_tree(seeds=SeedTopics() if reading else None),
        _episodes(jitter),
        Phase("generation", epochs, Conditional(), rate=0.25, min_steps=600),
    )
    return Recipe(
        front_end,
        visible,
        (*map(dbm.Bernoulli, hidden), dbm.Multinomial(words, draws)),
        _scaled(phases, effort),
        encoder,
        predictor=predictor,
        prior=hdp.Prior(topics, superclasses),
        trust=None,  # Every chain starts afresh from a case, so none can fall behind.
    )


def convolutional(
    front_end: frontends.FrontEnd,
    convolutions: Sequence[dbm.Convolution],
    reading: Phase,
    jitter: Sequence[Callable] = (),
    *,
    feedback: float = 1 / 16,
    words: int = 256,
    draws: int = 256,
    topics: int = 64,
    superclasses: int = 32,
    predictor: Predictor = Predictor(400.0, 30.0, 1.0, 0.25),
    effort: float = 1.0,
) -> Recipe:
    """A convolutional DBM that reads by its own mean field, with the HDP on its words.

    Its layers are `dbm.Binomial`, and each has fewer trials than the one below it. That keeps the
    feedback weak enough for mean field to converge in a few passes.

    Args:
        front_end: it must give images with values from 0 to 1.
        convolutions: one for each layer below the words, each on the output of the last.
        reading: the phase that trains the DBM, by `Settle`.
        feedback: the trials of a convolution's units, as a share of those of the one below.
        jitter, words, draws, topics, superclasses, predictor, effort: as for `compound`.
    """
    if not 0 < feedback <= 1:
        raise ValueError(f"Expected feedback above 0 and up to 1, got {feedback}.")
    depths = reversed(range(len(convolutions)))
    trials = [max(round(draws / _DRAWS_PER_TRIAL / feedback**depth), 1) for depth in depths]
    below = 2 * trials[0], *trials
    gains = *(_GAIN * each.pool**0.7 for each in convolutions), _GAIN / 2
    links = zip((*convolutions, dbm.Dense()), gains, below, strict=True)
    sizes = (math.prod(each.output) for each in convolutions)
    return Recipe(
        front_end,
        dbm.Levels(below[0]),
        (*map(dbm.Binomial, sizes, trials), dbm.Multinomial(words, draws)),
        _scaled([reading, *_topics_then_tree(), _episodes(jitter, 200)], effort),
        read=dbm.Infer(ITERATIONS, TOLERANCE),
        predictor=predictor,
        prior=hdp.Prior(topics, superclasses),
        optimizer=dbm.muon,
        trust=None,
        couplings=tuple(dbm.Scaled(link, gain / count) for link, gain, count in links),
        activities=(_ACTIVITY,) * len(below),
        downward=True,
        skim=dbm.Infer(iterations=4),
    )


def _three_convolutions(
    size: int, channels: int, filters: Sequence[int], window: int
) -> list[dbm.Convolution]:
    """A strided one, a plain one, and one after pooling. Small images are padded."""
    pad = int(size < 24)
    first = dbm.Convolution((size, size, channels), filters[0], window, 2, pad)
    second = dbm.Convolution(first.output, filters[1], 3, 1, pad)
    return [first, second, dbm.Convolution(second.output, filters[2], 3, 1, pad, pool=2)]


def characters_dbm(size: int = 28, filters: Sequence[int] = (40, 64, 128), **sizes: Any) -> Recipe:
    """For the inputs of `characters`: one DBM of four hidden layers both reads and draws them.

    `filters` are those of its three convolutions. The other keywords are those of `convolutional`.
    """
    task = Episodes((Turns(), Jitter(shear=0.1)), rebuild=0.002, enough=900, tree=False)
    reading = Phase("reading", 24, Settle(task, 0.002, predictor=_SHARPER), min_steps=400)
    layers = _three_convolutions(size, 1, filters, 6)
    return convolutional(frontends.Glyphs(size), layers, reading, **{"topics": 128, **sizes})


def natural_images_dbm(
    size: int = 32, filters: Sequence[int] = (32, 64, 128), **sizes: Any
) -> Recipe:
    """For the inputs of `natural_images`, as `characters_dbm` is for drawings."""
    jitter = Jitter(shift=0.05, mirror=True)
    task, rule = Classify((jitter,), rebuild=2e-4, enough=80), Predictor(250.0, power=0.3)
    reading = Phase("reading", 6, Settle(task, 4e-3, chains=4, predictor=rule), min_steps=400)
    layers = _three_convolutions(size, 3, filters, 4)
    sizes = {"feedback": 1 / 48, "topics": 96, "predictor": Predictor(400.0, power=0.25), **sizes}
    return convolutional(frontends.Intensities(size), layers, reading, [jitter], **sizes)


def characters(size: int = 28, width: int = 32, **sizes: Any) -> Recipe:
    """For drawings ``[n, height, width]`` of any size, clean or scanned.

    They are normalised to `size` pixels square, and read by a `ConvNet` of this `width`. The other
    keywords are those of `compound`.
    """
    jitter = Jitter(shear=0.1)
    episodes = Episodes((Turns(), jitter), rebuild=0.004, enough=500, tree=False)
    reading = Phase("reading", 24, episodes, min_steps=400)
    sizes = {"hidden": (500,), "draws": 200, "topics": 128, **sizes}
    sizes.setdefault("predictor", Predictor(150.0, 20.0, 1.0, 0.4))
    front_end, encoder = frontends.Glyphs(size), encoders.ConvNet(width)
    return compound(front_end, dbm.Bernoulli, encoder, [reading], **sizes)


def natural_images(size: int = 32, width: int = 64, **sizes: Any) -> Recipe:
    """For 8-bit RGB photographs ``[n, height, width, 3]``. The keywords are as for `characters`."""
    jitter = Jitter(shift=0.05, mirror=True)
    reading = Phase("reading", 12, Classify((jitter,), rebuild=5e-5, enough=80), min_steps=400)
    front_end, encoder = frontends.Photos(size), encoders.ConvNet(width, pooled=True)
    sizes = {"hidden": (256,), "topics": 96, "epochs": 1, **sizes}
    sizes.setdefault("predictor", Predictor(250.0, power=0.3))
    return compound(front_end, dbm.Gaussian, encoder, [reading], [jitter], **sizes)


def motion(*, hidden: Sequence[int] = (256,), epochs: int = 20, **sizes: Any) -> Recipe:
    """For windows ``[n, frames, channels]`` of joint angles: a temporal DBM; see `History`.

    Its words describe a window's posture and dynamics. The keywords are those of `compound`.
    """
    sizes = {"words": 512, "topics": 32, "jitter": [Noise(1.8)], **sizes}
    sizes.setdefault("predictor", Predictor(2500.0, 0.6, 0.1, 0.15))
    encoder = encoders.Tail(encoders.Fourier(reach=8.0, spread=1.5))
    static = compound(frontends.Gait(), dbm.Normal(0.6), encoder, hidden=hidden, **sizes)
    dynamics = [
        Phase("bearings", 1, Bearings()),
        Phase("dynamics", epochs, NextFrame(), min_steps=1500),
        Phase("styles", 4, OwnWeights(), min_steps=100),
    ]
    return replace(
        static,
        phases=(*static.phases[:-1], *_scaled(dynamics, sizes.get("effort", 1.0))),
        history=History(),
        negative=dbm.Contrastive(3),
        optimizer=dbm.Momentum(),
    )


def vectors(**sizes: Any) -> Recipe:
    """For rows ``[n, features]`` of any scale, such as another network's embeddings.

    The keywords are those of `compound`.
    """
    front_end = frontends.Whiten(within=True, shrinkage=1.0)
    sizes = {"words": 1024, "draws": 200, "predictor": Predictor(800.0, 0.6, 0.1, 0.15), **sizes}
    return compound(front_end, dbm.standard_normal, encoders.Fourier(spread=1.5), **sizes)


_PAPER_INPUTS: dict[str, tuple[frontends.FrontEnd, Callable[[int], dbm.Unit]]] = {
    "characters": (frontends.Glyphs(), dbm.Bernoulli),
    "natural_images": (frontends.Whitened(frontends.Patches()), dbm.Gaussian),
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
    """The method of Salakhutdinov, Tenenbaum and Torralba, in which no label trains the DBM.

    The DBM is pretrained and trained on the inputs alone, and the HDP is fitted to the words of one
    pass upwards. Fine-tuning teaches the DBM the words that it and the HDP draw together. Unlike
    in the paper, a class has a topic of its own, and episodes tune the predictive's settings.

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
        *_greedy(len(hidden) + 1, 4),
        Phase("machine", 1, Likelihood(), rate=0.05, min_steps=100),
        *_topics_then_tree(4),
    ]
    if tuned:
        tuning = Together(Conditional(steps=1), Recall(share=3.0))
        phases += [
            Phase("fine-tuning", 2, tuning, Joint(), rate=0.03, min_steps=400),
            Phase("means again", 1, Tally(), Encoded(redraw=True)),
            Phase("tree again", 2, words=Encoded(), min_steps=100, opening=GroupClasses()),
        ]
    return Recipe(
        *_PAPER_INPUTS[inputs],
        (*map(dbm.Bernoulli, hidden), dbm.Multinomial(words, draws)),
        _scaled([*phases, _episodes()], effort),
        predictor=Predictor(200.0, power=0.3),
        prior=hdp.Prior(topics, superclasses),
        trust=None,
        siblings=2,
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
