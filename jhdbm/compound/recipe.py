"""A recipe: the structure of a model and of its training, with every piece replaceable."""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np
from flax import linen

from jhdbm import checks, dbm, encoders, hdp, loop
from jhdbm.compound.predictive import Predictor
from jhdbm.dbm.learning import Optimizer
from jhdbm.dbm.negative import Negative
from jhdbm.dbm.penalties import Penalty
from jhdbm.frontends import FrontEnd


@dataclass(frozen=True)
class Phase:
    """A stretch of training, defined by which pieces are at work.

    Attributes:
        name: shown in progress bars.
        epochs: passes over the data.
        objective: what is learned by gradient (see `jhdbm.compound.objectives` and `episodes`).
        words: where the HDP's words come from (see `jhdbm.compound.words`), or None to hold the
            HDP fixed.
        rate: this phase's multiple of the learning rate. It falls over the second half.
        min_steps: small data gets more epochs, until the phase has this many steps.
        opening: ``(key, chain, prior) -> chain``, applied to the HDP at the phase's first step.
    """

    name: str
    epochs: int
    objective: Callable | None = None
    words: Callable | None = None
    rate: float = 1.0
    min_steps: int = 0
    opening: Callable | None = None

    def __post_init__(self) -> None:
        checks.at_least(1, epochs=self.epochs)


@dataclass(frozen=True)
class Recipe:
    """Settings and pure functions, and no arrays: it is hashable, and static under `jit`.

    Make a variant with `dataclasses.replace`. `infer`, `negative`, `optimizer`, `penalty`,
    `centre`, `trust`, `balance` and `mixed` are those of `jhdbm.dbm.Method`.

    Attributes:
        front_end: turns raw inputs into the visible layer.
        visible: makes the visible layer from its width; a unit class will do.
        hidden: the hidden layers. The last is a `Multinomial`, whose draws are the HDP's words.
        phases: what to train, in order.
        encoder: a Linen module that reads the words from the visible layer; see
            `jhdbm.encoders`. With None the DBM reads them, by `read`.
        recognition: makes a Flax network from the hidden widths, such as `dbm.Upward`, to improve
            mean field's first guess. Every objective but `Greedy` trains it.
        read: like `infer`, for the expected words that `score` uses. The default is one pass
            upwards, because feedback draws the top layer towards prototypes.
        predictor: where the settings of the HDP's predictive start.
        encoder_optimizer: from a multiple of the usual rate to the encoder's Optax optimiser.
        prior: the HDP's capacities and concentrations.
        kernel: the HDP's sampler.
        batch_size: rows in each of `fit`'s steps, and the number of persistent chains.
        siblings: `fit`'s batches hold rows of one class this many at a time, for `Episodes`.
    """

    front_end: FrontEnd
    visible: Callable[[int], dbm.Unit]
    hidden: tuple[dbm.Unit, ...]
    phases: tuple[Phase, ...]
    encoder: linen.Module | None = None
    recognition: Callable[[tuple[int, ...]], linen.Module] | None = None
    read: Callable[..., dbm.MeanField] = dbm.Infer(iterations=0)
    predictor: Predictor = Predictor()
    encoder_optimizer: Callable = encoders.muon
    prior: hdp.Prior = hdp.Prior()
    kernel: hdp.Kernel = hdp.Gibbs()
    infer: Callable[..., dbm.MeanField] = dbm.Infer()
    negative: Negative = dbm.Persistent(5)
    optimizer: Optimizer = dbm.adam
    penalty: Penalty | None = None
    centre: bool = True
    trust: float | None = dbm.Method.trust
    balance: float = dbm.Method.balance
    mixed: bool | None = None
    batch_size: int = 100
    siblings: int = 4

    def __post_init__(self) -> None:
        checks.at_least(
            1, batch_size=self.batch_size, siblings=self.siblings, phases=len(self.phases)
        )
        for name in ("hidden", "phases"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        try:
            hash(self)
        except TypeError as error:
            raise TypeError(
                "Expected every piece of a recipe to be hashable. Use tuples for lists, as in "
                f"linen.Sequential((a, b)), and frozen dataclasses for classes. {error}"
            ) from None
        if not self.hidden or not isinstance(self.hidden[-1], dbm.Multinomial):
            raise ValueError(
                f"Expected the hidden layers to end in a Multinomial, got {self.hidden}. "
                "For a DBM with no HDP on top, use dbm.fit."
            )

    @property
    def method(self) -> dbm.Method:
        """The pieces that train the DBM."""
        return dbm.Method(**{field.name: getattr(self, field.name) for field in fields(dbm.Method)})

    @property
    def network(self) -> linen.Module | None:
        """The encoder with its softmax over words."""
        return None if self.encoder is None else encoders.Words(self.encoder, self.hidden[-1].size)

    def boundaries(self, rows: int) -> np.ndarray:
        """The step at which each phase starts on this many rows, and then the total."""
        steps = loop.steps_per_epoch(rows, self.batch_size)
        epochs = [max(phase.epochs, -(-phase.min_steps // steps)) for phase in self.phases]
        return steps * np.cumsum([0, *epochs])
