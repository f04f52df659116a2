"""Ready-made recipes. They use public pieces only, so any of them can be copied and edited."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jhdbm import dbm, hdp
from jhdbm.compound import BottomUp, Conditional, Greedy, Joint, Phase, Recipe
from jhdbm.frontends import FrontEnd, Glyphs, Identity


def compound(
    front_end: FrontEnd,
    visible: Callable[[int], dbm.Unit],
    *,
    hidden: Sequence[int] = (500, 500),
    words: int = 500,
    draws: int = 200,
    topics: int = 256,
    effort: float = 1.0,
) -> Recipe:
    """Greedy pretraining, the HDP on those fixed features, then joint fine-tuning.

    Args:
        front_end, visible: as in `Recipe`.
        hidden: the sizes of the binary layers.
        words, draws: K and M of the multinomial layer above them.
        topics: the HDP's topic slots.
        effort: scales the length of every phase.
    """

    def phase(name: str, epochs: int, *pieces: Callable | None, rate: float = 1.0) -> Phase:
        objective, sampler = pieces
        return Phase(
            name, max(round(effort * epochs), 1), objective, sampler, rate, round(effort * 400)
        )

    layers = *map(dbm.Bernoulli, hidden), dbm.Multinomial(words, draws)
    phases = (
        *(phase(f"layer {link + 1}", 15, Greedy(link), None) for link in range(len(layers))),
        phase("topics", 15, None, BottomUp()),
        phase("fine-tuning", 30, Conditional(), Joint(), rate=0.5),
    )
    # Every chain here starts afresh from a case, so none can fall behind: no trust region.
    return Recipe(front_end, visible, layers, phases, prior=hdp.Prior(topics), trust=None)


def characters(size: int = 28, **sizes: Any) -> Recipe:
    """For drawings ``[n, height, width]`` of any size, with ink above 0 on paper of 0.

    They are normalised to `size` pixels square. The other keywords are those of `compound`.
    """
    return compound(Glyphs(size), dbm.Bernoulli, **sizes)


def vectors(binary: bool = False, **sizes: Any) -> Recipe:
    """For rows ``[n, features]`` of any scale, or if `binary` of values from 0 to 1.

    The other keywords are those of `compound`.
    """
    return compound(Identity(), dbm.Bernoulli if binary else dbm.Gaussian, **sizes)


def choose(x: np.ndarray) -> tuple[str, Recipe]:
    """The preset that suits the data, and the call that makes it."""
    if x.ndim == 2:
        binary = bool(x.min() >= 0 and x.max() <= 1)
        return f"vectors(binary={binary})", vectors(binary)
    # Drawings are mostly blank paper. Other arrays of three axes could be sequences or photographs.
    if x.ndim == 3 and x.min() == 0 and np.count_nonzero(x) < 0.6 * x.size:
        return "characters()", characters()
    raise ValueError(
        f"Cannot choose a recipe for data of shape {x.shape} with values from {float(x.min()):g} "
        f"to {float(x.max()):g}. Pass recipes.characters() for drawings with ink above 0 on paper "
        "of 0, or recipes.vectors() to treat each input as a flat row."
    )
