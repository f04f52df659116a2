"""`fit`: a thin loop over `train_step`."""

import os
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray
from tqdm.auto import tqdm

from jhdbm import checks, frontends, hdp, loop, recipes, storage
from jhdbm.compound.model import Model, transform
from jhdbm.compound.recipe import Recipe
from jhdbm.compound.state import State, labelled_corpus, prepare
from jhdbm.compound.step import Info, train_step

_SECONDS_BETWEEN_SAVES = 60


def _with_unlabelled(x: np.ndarray, labels: Any, labelled: Any, extra: Any) -> tuple:
    """The inputs, labels and mask of labelled rows, with `extra` rows appended."""
    classes, ids = checks.class_ids(labels, len(x), labelled)
    extra = checks.numbers(extra, "unlabelled")
    if extra.shape[1:] != x.shape[1:]:
        raise ValueError(f"Expected unlabelled rows of shape {x.shape[1:]}, got {extra.shape[1:]}.")
    ids = np.pad(ids, (0, len(extra)), constant_values=-1)
    return np.concatenate([x, extra]), np.array(classes)[ids], ids >= 0


def _require_same_run(resume: State, recipe: Recipe, corpus: hdp.Corpus, classes: tuple) -> None:
    def given(corpus: hdp.Corpus) -> list:
        return [np.asarray(each).tolist() for each in (corpus.labels, corpus.parents)]

    earlier = resume.recipe, resume.classes, given(resume.chain.corpus)
    if earlier != (recipe, classes, given(corpus)):
        raise ValueError(
            f"The state to resume ({resume.rows} rows) was made from other inputs, labels, parents "
            f"or recipe than these ({corpus.documents} rows). Repeat the first call."
        )


def fit(
    key: PRNGKeyArray,
    x: Any,
    labels: Any,
    recipe: Recipe | None = None,
    *,
    labelled: Any = None,
    unlabelled: Any = None,
    parents: Mapping | None = None,
    start: Model | None = None,
    learning_rate: float | None = None,
    checkpoint: str | os.PathLike | None = None,
    resume: State | None = None,
    callback: Callable[[State, Info], bool | None] | None = None,
    mesh: jax.sharding.Mesh | None = None,
    progress: bool = True,
) -> Model:
    """Train an HDP-DBM through all of a recipe's phases.

    Args:
        key, labels, labelled, parents, start, learning_rate: as for `init`.
        x: the training inputs. A NumPy memory map is streamed to the device.
        recipe: if None, that of `start`, or else chosen by `jhdbm.recipes.choose` and reported.
        unlabelled: further inputs with no labels.
        checkpoint: a folder in which the state is saved about once a minute, and at the end.
        resume: a state of an earlier call with the same arguments, such as
            ``jhdbm.load(checkpoint)``. The result equals that of an unbroken run.
        callback: called after each epoch with the state and its steps' infos. Return true to stop.
        mesh: devices to share the work among; see `jhdbm.parallel`.
        progress: whether to show a progress bar.

    Raises:
        jhdbm.Diverged: if a step is not finite. The error holds the last good state.
        KeyboardInterrupt: with the last whole epoch as its `state`, saved to any `checkpoint`.
    """
    if checkpoint is not None and resume is None and storage.exists(checkpoint):
        raise FileExistsError(
            f"{checkpoint} already holds a save. Continue it with resume=jhdbm.load(checkpoint), "
            "or name another folder."
        )
    for name, value, kind in (("resume", resume, State), ("start", start, Model)):
        if not isinstance(value, kind | None):
            raise TypeError(f"Expected {name} to be a {kind.__name__}, got {type(value).__name__}.")
    init_key, loop_key = jax.random.split(key)
    x = checks.numbers(x, "x")
    if unlabelled is not None:
        x, labels, labelled = _with_unlabelled(x, labels, labelled, unlabelled)
    if recipe is None and (earlier := resume or start) is not None:
        recipe = earlier.recipe
    if recipe is None:
        name, recipe = recipes.choose(x)
        warnings.warn(f"No recipe was given, so jhdbm.recipes.{name} was chosen.", stacklevel=2)
    recipe.front_end.check(x)
    if resume is None:
        state, v = prepare(init_key, x, labels, recipe, labelled, parents, start)
    else:
        corpus, classes = labelled_corpus(len(x), labels, recipe, labelled, parents)
        _require_same_run(resume, recipe, corpus, classes)
        state, v = resume, transform(recipe, resume.fitted, x)
    if learning_rate is not None:
        state = state.replace(learning_rate=jnp.asarray(learning_rate, float))

    steps, saved, classes = int(recipe.boundaries(len(x))[-1]), time.monotonic(), state.classes
    epochs = loop.watch(
        loop_key,
        train_step,
        state.replace(classes=()),  # The names of the classes would each time compile anew.
        v,
        replace(recipe, front_end=frontends.Identity()),  # It has been applied once and for all.
        steps=steps,
        batch_size=recipe.batch_size,
        runs=loop.Runs(jnp.asarray(state.chain.corpus.labels), recipe.siblings),
        mesh=mesh,
    )
    first = int(state.step)
    bar = tqdm(None, "compiling", steps, initial=first, unit="step", disable=not progress)
    try:
        for advanced, infos in epochs:
            state = advanced.replace(classes=classes)
            bar.set_description(recipe.phases[infos.phase[-1]].name, refresh=False)
            bar.set_postfix_str(f"{infos.topics[-1]} topics", refresh=False)
            bar.update(len(infos.phase))
            # Hosts must save together, and their clocks would not agree on when.
            due = time.monotonic() - saved > _SECONDS_BETWEEN_SAVES or jax.process_count() > 1
            if checkpoint is not None and due:
                storage.save(checkpoint, state)
                saved = time.monotonic()
            if callback is not None and callback(state, infos):
                break
    except loop.Diverged as error:
        error.state = error.state.replace(classes=classes)
        raise
    except KeyboardInterrupt as error:
        loop.attach(error, state)
        raise
    finally:
        bar.close()
        if checkpoint is not None and state.step > first:
            storage.save(checkpoint, state)
    model = state.model
    hdp.warn_if_full(model.tree)
    return model
