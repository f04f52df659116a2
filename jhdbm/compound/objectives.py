"""Objectives: what the DBM learns in a phase.

Each is called as ``objective(key, learners, lesson, method)`` and returns ``(learners, info)``.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jhdbm import dbm
from jhdbm.compound.model import Model
from jhdbm.compound.student import Student
from jhdbm.dbm.penalties import Penalty


class Learners(NamedTuple):
    """The DBM, the RBMs of its greedy pretraining, and what is learned from labels."""

    joint: dbm.Learner
    stack: tuple[dbm.Learner, ...]
    student: Student


class Lesson(NamedTuple):
    """A batch as an objective sees it.

    Attributes:
        v, mask: the visible layer, and which rows count.
        labels: each row's given class; -1 for none.
        counts: its word counts in the HDP.
        rate: the learning rate in force.
        model: gives the present model.
    """

    v: Float[Array, "batch visible"]
    mask: Bool[Array, " batch"]
    labels: Int[Array, " batch"]
    counts: Float[Array, "batch words"]
    rate: Float[Array, ""]
    model: Callable[[], Model]


def rest(key: PRNGKeyArray, learners: Learners, *_: object) -> tuple[Learners, dbm.Info]:
    """The objective that learns nothing."""
    return learners, dbm.Info(jnp.zeros(()), jnp.array(True))


@dataclass(frozen=True)
class Greedy:
    """Train coupling `link` as an RBM on the layers below it, by `steps` of CD.

    `penalty` applies to that RBM, in place of the recipe's.
    """

    link: int
    steps: int = 1
    penalty: Penalty | None = None

    def __call__(
        self, key: PRNGKeyArray, learners: Learners, lesson: Lesson, method: dbm.Method
    ) -> tuple[Learners, dbm.Info]:
        joint, stack = learners.joint, list(learners.stack)
        v = dbm.stack.lift([rbm.params for rbm in stack[: self.link]], lesson.v)
        method = replace(method, negative=dbm.Contrastive(self.steps), penalty=self.penalty)
        stack[self.link], info = dbm.update(
            key, stack[self.link], v, method, rate=lesson.rate, weights=lesson.mask
        )
        joint = joint._replace(params=dbm.stack.join(joint.params, [rbm.params for rbm in stack]))
        return learners._replace(joint=joint, stack=tuple(stack)), info


@dataclass(frozen=True)
class Likelihood:
    """Maximum likelihood on the DBM alone, with the recipe's negative phase."""

    def __call__(
        self, key: PRNGKeyArray, learners: Learners, lesson: Lesson, method: dbm.Method
    ) -> tuple[Learners, dbm.Info]:
        joint, info = dbm.update(
            key, learners.joint, lesson.v, method, rate=lesson.rate, weights=lesson.mask
        )
        return learners._replace(joint=joint), info


@dataclass(frozen=True)
class Conditional:
    """Maximum likelihood given the HDP's words: the paper's fine-tuning.

    The partition function depends on the words, so each case has its own negative chain, which
    starts from the case and runs `steps` sweeps with the top layer clamped.
    """

    steps: int = 5

    def __call__(
        self, key: PRNGKeyArray, learners: Learners, lesson: Lesson, method: dbm.Method
    ) -> tuple[Learners, dbm.Info]:
        joint, info = dbm.update(
            key,
            learners.joint,
            lesson.v,
            replace(method, negative=dbm.Contrastive(self.steps, clamp=(-1,))),
            rate=lesson.rate,
            weights=lesson.mask & jnp.any(lesson.counts > 0, -1),
            top=lesson.counts,
        )
        return learners._replace(joint=joint), info


@dataclass(frozen=True)
class Together:
    """Two objectives on each batch, one after the other. The error is that of the first."""

    first: Callable
    second: Callable

    def __call__(
        self, key: PRNGKeyArray, learners: Learners, lesson: Lesson, method: dbm.Method
    ) -> tuple[Learners, dbm.Info]:
        first_key, second_key = jax.random.split(key)
        learners, first = self.first(first_key, learners, lesson, method)
        learners, second = self.second(second_key, learners, lesson, method)
        return learners, dbm.Info(first.error, first.finite & second.finite)
