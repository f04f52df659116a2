"""A recipe: the structure of a model and of its training, with every piece replaceable."""

import math
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, fields, replace

import numpy as np
from flax import linen

from jhdbm import checks, dbm, encoders, hdp, limits, loop
from jhdbm.compound.history import History
from jhdbm.compound.scorers import Predictor, Scorer
from jhdbm.compound.updates import Update
from jhdbm.compound.words import Sweep
from jhdbm.dbm.negative import Negative
from jhdbm.dbm.optimizers import Optimizer
from jhdbm.dbm.penalties import Penalty
from jhdbm.frontends import FrontEnd

#: Settings that only some updates read.
_OPTIONAL = "negative", "penalty", "optimizer", "encoder_optimizer", "kernel"


@dataclass(frozen=True)
class Phase:
    """A stretch of training, in which each batch goes through a chain of updates.

    Attributes:
        name: shown in progress bars.
        epochs: passes over the data.
        objective: an `Update`, or several `Together`.
        words: a word sampler, whose `Sweep` comes before the objective.
        rate: this phase's multiple of the learning rate. It falls over the second half.
        min_steps: small data gets more epochs, until the phase has this many steps.
        opening: ``(key, chain, prior) -> chain`` or an `Opening`, applied to the HDP at the
            phase's first step.
    """

    name: str
    epochs: int
    objective: Update | None = None
    words: Callable | Update | None = None
    rate: float = 1.0
    min_steps: int = 0
    opening: Callable | None = None

    def __post_init__(self) -> None:
        checks.at_least(1, epochs=self.epochs)
        if not isinstance(self.objective, Update | None):
            raise TypeError(
                f"Expected the objective to be an Update, got {self.objective!r}. Make one with "
                "compound.from_loss, or subclass compound.Update."
            )
        if not 0 <= self.rate < math.inf:
            raise ValueError(f"Expected a rate of 0 or more, got {self.rate}.")

    @property
    def updates(self) -> tuple[Update, ...]:
        """The chain, in order."""
        sweep = self.words if isinstance(self.words, Update | None) else Sweep(self.words)
        return tuple(part for each in (sweep, self.objective) if each for part in each.parts)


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
        predictor: the scoring rule, a `Scorer`.
        encoder_optimizer: from a multiple of the usual rate to the encoder's Optax optimiser.
        prior: the HDP's capacities and concentrations.
        kernel: the HDP's sampler.
        batch_size: rows in each of `fit`'s steps, and the number of persistent chains.
        siblings: `fit`'s batches hold rows of one class this many at a time, for `Episodes`.
        couplings: how each layer meets the next, such as by `dbm.Convolution`. Dense by default.
        activities: the mean at which each hidden layer's units start; see `dbm.init`.
        downward: whether `dbm.descend` has weights of its own, for `Settle` to train.
        skim: takes the place of `read` in training, where a few passes may do.
        history: makes the DBM temporal. Its visible layer is then one frame of a window, an encoder
            must read the words, and `NextFrame` trains it.
    """

    front_end: FrontEnd
    visible: Callable[[int], dbm.Unit]
    hidden: tuple[dbm.Unit, ...]
    phases: tuple[Phase, ...]
    encoder: linen.Module | None = None
    recognition: Callable[[tuple[int, ...]], linen.Module] | None = None
    read: Callable[..., dbm.MeanField] = dbm.Infer(iterations=0)
    predictor: Scorer = Predictor()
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
    couplings: tuple[dbm.Coupling, ...] | None = None
    activities: tuple[float, ...] | None = None
    downward: bool = False
    skim: Callable[..., dbm.MeanField] | None = None
    history: History | None = None

    def __post_init__(self) -> None:
        checks.at_least(
            1, batch_size=self.batch_size, siblings=self.siblings, phases=len(self.phases)
        )
        for name in ("hidden", "phases", "couplings", "activities"):
            if (pieces := getattr(self, name)) is not None:
                object.__setattr__(self, name, tuple(pieces))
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
        if self.history is not None and self.encoder is None:
            raise ValueError("Expected an encoder, since a DBM with a history sees only one frame.")

    def __deepcopy__(self, memo: dict) -> "Recipe":
        return self  # It cannot change, and scikit-learn requires a copy to be the very same.

    @property
    def updates(self) -> tuple[Update, ...]:
        """The updates of every phase, in order."""
        return tuple(update for phase in self.phases for update in phase.updates)

    @property
    def owners(self) -> dict[Hashable, Update]:
        """One update for each entry of `State.updates`, under its `owner`."""
        return {update.owner: update for update in self.updates}

    @property
    def transparent(self) -> bool:
        """Whether the kernel and the updates are built in, and so can do with padding."""
        return type(self.kernel) is hdp.Gibbs and all(update.built_in for update in self.updates)

    @property
    def structure(self) -> "Recipe":
        """Without the phases' names and lengths, where those cannot affect compiled code."""
        blank = (replace(phase, name="", epochs=1, rate=1.0, min_steps=0) for phase in self.phases)
        return replace(self, phases=tuple(blank)) if self.transparent else self

    def check(self) -> None:
        """Refuse a recipe that cannot learn, and warn of settings that no phase would read."""
        used: set[str] = set()
        for update in self.updates:
            if update.needs_words and "kernel" not in used:
                raise ValueError(
                    f"Expected the HDP to have words before {update.name}, which learns from them. "
                    "Give this phase or an earlier one a sampler, such as words=compound.Encoded()."
                )
            used |= set(_OPTIONAL if update.uses is None else update.uses)
        if self.encoder is None:
            used = used - {"encoder_optimizer"} | {"read"}
        default = {field.name: field.default for field in fields(Recipe)}
        for name in {*_OPTIONAL, "read"} - used:
            if getattr(self, name) != default[name]:
                warnings.warn(
                    f"The recipe's {name} is set, but nothing in it uses that.", stacklevel=4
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
        limits.require(limits.STEPS, epochs=sum(epochs), batches=steps)
        return steps * np.cumsum([0, *epochs])
