"""`fit`: a thin loop over `train_step`."""

import os
import time
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray
from tqdm.auto import tqdm

from jhdbm import checks, hdp, loop, recipes, storage
from jhdbm.compound.model import Model
from jhdbm.compound.recipe import Recipe
from jhdbm.compound.state import State, init
from jhdbm.compound.step import Info, train_step

_SECONDS_BETWEEN_SAVES = 60


def _require_same_run(resume: Any, fresh: State) -> None:
    if not isinstance(resume, State):
        raise TypeError(f"Expected resume to be a State, got {type(resume).__name__}.")
    old, new = (
        (jax.tree.structure(state), np.asarray(state.chain.corpus.labels).tolist())
        for state in (resume, fresh)
    )
    if old != new:
        raise ValueError(
            f"The state to resume ({resume.rows} rows) was made from other inputs, labels or "
            f"another recipe than these ({fresh.rows} rows). Repeat the first call's arguments."
        )


def fit(
    key: PRNGKeyArray,
    x: Any,
    labels: Any,
    recipe: Recipe | None = None,
    *,
    labelled: Any = None,
    learning_rate: float | None = None,
    checkpoint: str | os.PathLike | None = None,
    resume: State | None = None,
    callback: Callable[[State, Info], bool | None] | None = None,
    progress: bool = True,
) -> Model:
    """Train an HDP-DBM through all of a recipe's phases.

    Args:
        key, x, labels, labelled, learning_rate: as for `init`.
        recipe: if None, chosen by `jhdbm.recipes.choose` and reported.
        checkpoint: a folder in which the state is saved about once a minute, and at the end.
        resume: a state of an earlier call with the same arguments, such as
            ``jhdbm.load(checkpoint)``. The result equals that of an unbroken run.
        callback: called after each epoch with the state and its steps' infos. Return true to stop.
        progress: whether to show a progress bar.

    Raises:
        jhdbm.Diverged: if a step is not finite. The error holds the last good state.
    """
    if checkpoint is not None and resume is None and storage.exists(checkpoint):
        raise FileExistsError(
            f"{checkpoint} already holds a save. Continue it with resume=jhdbm.load(checkpoint), "
            "or name another folder."
        )
    init_key, loop_key = jax.random.split(key)
    x = checks.numbers(x, "x")
    if recipe is None and resume is None:
        name, recipe = recipes.choose(x)
        warnings.warn(f"No recipe was given, so jhdbm.recipes.{name} was chosen.", stacklevel=2)
    recipe = recipe or resume.recipe  # type: ignore[union-attr]
    state = init(init_key, x, labels, recipe, labelled=labelled, learning_rate=learning_rate)
    if resume is not None:
        _require_same_run(resume, state)
        state = (
            resume if learning_rate is None else resume.replace(learning_rate=state.learning_rate)
        )

    steps, saved = int(recipe.boundaries(len(x))[-1]), time.monotonic()
    epochs = loop.watch(
        loop_key, train_step, state, x, recipe, steps=steps, batch_size=recipe.batch_size
    )
    with tqdm(
        None, "compiling", steps, initial=int(state.step), unit="step", disable=not progress
    ) as bar:
        for state, infos in epochs:
            bar.set_description(recipe.phases[infos.phase[-1]].name, refresh=False)
            bar.set_postfix_str(f"{infos.topics[-1]} topics", refresh=False)
            bar.update(len(infos.phase))
            if checkpoint is not None and time.monotonic() - saved > _SECONDS_BETWEEN_SAVES:
                storage.save(checkpoint, state)
                saved = time.monotonic()
            if callback is not None and callback(state, infos):
                break
    if checkpoint is not None:
        storage.save(checkpoint, state)
    model = state.model
    hdp.warn_if_full(model.tree)
    return model
