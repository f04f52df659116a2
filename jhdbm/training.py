"""`fit`: the steps of `train_step`, in a loop that compiles each phase on its own."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jhdbm import checkpoints, checks, hdp, loop, recipes, tables
from jhdbm._numerics.compiling import Program, in_background
from jhdbm.checkpoints import Progress
from jhdbm.compound import saving
from jhdbm.compound.model import Model, transform
from jhdbm.compound.recipe import Phase, Recipe
from jhdbm.compound.start import labelled_corpus, prepare
from jhdbm.compound.state import State
from jhdbm.compound.step import Info, Schedule, advance, open_phase
from jhdbm.hdp import padding

_open_phase = Program(open_phase, static_argnames="opening")


def _with_unlabelled(x: np.ndarray, labels: Any, labelled: Any, extra: np.ndarray) -> tuple:
    """The inputs, labels and mask of labelled rows, with `extra` rows appended."""
    classes, ids = checks.class_ids(labels, len(x), labelled)
    if extra.shape[1:] != x.shape[1:]:
        raise ValueError(f"Expected unlabelled rows of shape {x.shape[1:]}, got {extra.shape[1:]}.")
    ids = np.pad(ids, (0, len(extra)), constant_values=-1)
    return np.concatenate([x, extra]), np.array(classes)[ids], ids >= 0


def _require_same_run(resume: State, x: np.ndarray, corpus: hdp.Corpus, classes: tuple) -> None:
    def given(corpus: hdp.Corpus) -> list:
        return [np.asarray(each).tolist() for each in (corpus.labels, corpus.parents)]

    same_inputs = int(resume.fingerprint) in (0, checks.fingerprint(x))
    if not same_inputs or (resume.classes, given(resume.chain.corpus)) != (classes, given(corpus)):
        raise ValueError(
            f"The state to resume ({resume.rows} rows) was made from other inputs, labels or "
            f"parents than these ({corpus.documents} rows). Repeat the first call."
        )


def _train(
    key: PRNGKeyArray, state: State, recipe: Recipe, batches: loop.Loop, each_epoch: bool
) -> Iterator[tuple[State, Info]]:
    """The rest of the recipe's phases."""
    spans = pairwise(recipe.boundaries(len(batches.x)).tolist())
    left = [
        (phase, Schedule(index, first, last, float(phase.rate)))
        for index, (phase, (first, last)) in enumerate(zip(recipe.phases, spans, strict=True))
        if last > int(state.step)
    ]

    def rehearse(state: State, phase: Phase, schedule: Schedule) -> None:
        if phase.opening is not None:
            _open_phase.suiting(state).lower(key, state, phase.opening).compile()
        batches.call(state, 0, 0, (schedule,), advance, (phase.updates,))

    later = left[1:] if recipe.transparent and batches.mesh is None else []
    with in_background(*(partial(rehearse, state, *each) for each in later)) as wait_for:
        for turn, (phase, schedule) in enumerate(left):
            wait_for(turn - 1)
            opened, chains = state, (phase.updates,)
            if phase.opening is not None and int(state.step) == schedule.first:
                opened = _open_phase.suiting(state)(key, state, phase.opening)
            for state, infos in batches.watch(
                advance, opened, chains, schedule.last, schedule, each_epoch=each_epoch
            ):
                yield state, infos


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
        checkpoint: a folder in which the state is saved, now and then and at the end.
        resume: a state of an earlier call with the same arguments, such as
            ``jhdbm.load(checkpoint)``. The result equals that of an unbroken run.
        callback: called after each epoch with the state and its steps' infos. Return true to stop.
        mesh: devices to share the work among; see `jhdbm.parallel`.
        progress: whether to show a progress bar.

    Raises:
        jhdbm.Diverged: if a step is not finite. The error holds the last good state.
        KeyboardInterrupt: with the last whole epoch as its `state`, saved to any `checkpoint`.
    """
    for name, value, kind in (("resume", resume, State), ("start", start, Model)):
        if not isinstance(value, kind | None):
            raise TypeError(f"Expected {name} to be a {kind.__name__}, got {type(value).__name__}.")
    checkpoints.claim(checkpoint, resume)
    init_key, loop_key = jax.random.split(key)
    earlier = resume or start
    columns = earlier.columns if earlier and earlier.columns else tables.column_names(x)
    x = checks.numbers(tables.by_name(x, columns, "x"), "x")
    if unlabelled is not None:
        extra = checks.numbers(tables.by_name(unlabelled, columns, "unlabelled"), "unlabelled")
        x, labels, labelled = _with_unlabelled(x, labels, labelled, extra)
    if resume is not None:
        recipe = resume.recipe_for(recipe)
    elif recipe is None and start is not None:
        recipe = start.recipe
    if recipe is None:
        name, recipe = recipes.choose(x)
        warnings.warn(f"No recipe was given, so jhdbm.recipes.{name} was chosen.", stacklevel=2)
    recipe.front_end.check(x)
    total = int(recipe.boundaries(len(x))[-1])
    corpus, classes = labelled_corpus(len(x), labels, recipe, labelled, parents)
    roomy = padding.pad(corpus) if recipe.transparent else corpus
    if resume is None:
        state, v = prepare(init_key, x, roomy, recipe, start)
    else:
        _require_same_run(resume, x, corpus, classes)
        state = resume.replace(chain=padding.resized(resume.chain, roomy))
        v = transform(recipe, resume.fitted, x)
    if learning_rate is not None:
        state = state.replace(learning_rate=jnp.asarray(learning_rate, float))

    # The loop works without names, lengths and the true number of rows, so that it is reused.
    names = {"recipe": recipe, "classes": classes, "columns": columns, "upgraded": state.upgraded}
    bare = state.replace(recipe=recipe.structure, classes=(), columns=None, upgraded=False)

    def whole(state: State) -> State:
        return state.replace(chain=padding.resized(state.chain, corpus), **names)

    def report(infos: Info, state: State) -> bool | None:
        return callback is not None and callback(state, infos)

    def run() -> Iterator[Progress]:
        runs = loop.Runs(np.asarray(corpus.labels), recipe.siblings)
        batches = loop.Loop(loop_key, v, recipe.batch_size, runs, mesh, quick=True)
        try:
            for state, infos in _train(loop_key, bare, recipe, batches, callback is not None):
                stop = partial(report, infos) if callback else None
                shown = recipe.phases[infos.phase[-1]].name, f"{infos.topics[-1]} topics"
                yield Progress(partial(whole, state), int(state.step), *shown, stop)
        except loop.Diverged as error:
            error.state = whole(error.state)
            raise

    first = Progress(partial(whole, bare), int(state.step), "compiling")
    options: dict = {"total": total, "unit": "step", "progress": progress, "pack": saving.pack}
    model = checkpoints.follow(first, run(), checkpoint, **options).model
    hdp.warn_if_full(model.tree)
    return model
