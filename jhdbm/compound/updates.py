"""The one signature that everything in a phase has, and how updates are chained."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

if TYPE_CHECKING:
    from jhdbm.compound.state import State

Diagnostics = dict[str, Array]

#: The fields of a state, and of a model, that gradients can train.
TRAINABLE = "params", "encoder", "tuning"


def masked_mean(values: Array, mask: Array) -> Float[Array, ""]:
    """The average of the values whose mask is true; 0 if none is."""
    return jnp.sum(values, where=mask) / jnp.maximum(mask.sum(), 1)


class Inputs(NamedTuple):
    """A batch as an update sees it.

    Attributes:
        v: the visible layer.
        labels: each row's class, as an index into ``classes``; -1 if it has none or is masked.
        index: each row's place in the training data.
        mask: which rows count. The others hold a copy of one that does.
    """

    v: Float[Array, "batch visible"]
    labels: Int[Array, " batch"]
    index: Int[Array, " batch"]  # type: ignore[assignment]
    mask: Bool[Array, " batch"]

    def mean(self, values: Float[Array, " batch"]) -> Float[Array, ""]:
        """The average over the rows that count."""
        return masked_mean(values, self.mask)


class Update:
    """A hashable step of training, like an Optax transformation but of the whole state.

    A new one defines `step`, and `init` if it keeps anything between steps.
    """

    #: Which of a recipe's optional settings a built-in update reads; None for "any of them".
    uses: ClassVar[frozenset[str] | None] = None
    #: Whether it can learn only once the HDP has words.
    needs_words: ClassVar[bool] = False

    def init(self, key: PRNGKeyArray, state: "State") -> PyTree:
        """Its own first state, such as parameters, an optimiser's moments or chains."""
        return ()

    def step(
        self, key: PRNGKeyArray, state: "State", own: PyTree, inputs: Inputs, rate: Array
    ) -> tuple["State", PyTree, Diagnostics]:
        """The new state, its own new state, and any numbers to report.

        `rate` is the learning rate in force. A report named ``"error"`` can be the step's
        `Info.error`, and a false ``"finite"`` stops `fit`.
        """
        raise NotImplementedError

    @property
    def name(self) -> str:
        """What its reports are filed under."""
        return type(self).__name__

    @property
    def built_in(self) -> bool:
        """Whether `init` and `step` are jhdbm's own, so that what they read is known."""
        return self.uses is not None and all(
            m.__module__.startswith("jhdbm.") for m in (self.init, self.step)
        )

    @property
    def owner(self) -> Hashable:
        """Updates with equal owners share their own state, from one phase to the next too."""
        return self

    @property
    def parts(self) -> tuple["Update", ...]:
        """The updates that it stands for, in order."""
        return (self,)


def merged(reports: list[tuple[str, Diagnostics]]) -> Diagnostics:
    """A chain's reports as ``"name/report"``, and its first ``"error"`` and joint ``"finite"``."""
    found: Diagnostics = {}
    for turn, (name, report) in enumerate(reports):
        repeats = [earlier for earlier, _ in reports[:turn]].count(name)
        name = f"{name} {repeats + 1}" if repeats else name
        found |= {f"{name}/{key}": value for key, value in report.items() if key != "finite"}
        found["finite"] = jnp.logical_and(found.get("finite", True), report.get("finite", True))
        if "error" in report:
            found.setdefault("error", report["error"])
    return found


@dataclass(frozen=True, init=False)
class Together(Update):
    """A chain of updates, applied one after another to each batch."""

    updates: tuple[Update, ...]

    def __init__(self, *chain: Update, updates: tuple[Update, ...] = ()) -> None:
        object.__setattr__(self, "updates", (*chain, *updates))
        if not all(isinstance(update, Update) for update in self.updates):
            raise TypeError(f"Expected updates, got {self.updates}. See compound.from_loss.")

    @property
    def parts(self) -> tuple[Update, ...]:
        return tuple(part for update in self.updates for part in update.parts)

    def init(self, key: PRNGKeyArray, state: "State") -> PyTree:
        return tuple(u.init(jax.random.fold_in(key, i), state) for i, u in enumerate(self.updates))

    def step(
        self, key: PRNGKeyArray, state: "State", own: PyTree, inputs: Inputs, rate: Array
    ) -> tuple["State", PyTree, Diagnostics]:
        own, reports = list(own), []
        for i, update in enumerate(self.updates):
            state, own[i], report = update.step(
                jax.random.fold_in(key, i), state, own[i], inputs, rate
            )
            reports.append((update.name, report))
        return state, tuple(own), merged(reports)
