"""`hdp.fit`: the HDP on its own, for any count data."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jhdbm import checkpoints, checks, limits, tables
from jhdbm._numerics.compiling import Program
from jhdbm._numerics.shapes import padded
from jhdbm.checkpoints import Progress
from jhdbm.hdp import padding, topic_moves
from jhdbm.hdp.corpus import Corpus, from_counts
from jhdbm.hdp.kernels import Gibbs, Kernel
from jhdbm.hdp.prior import Prior, check_ids
from jhdbm.hdp.result import Fit
from jhdbm.hdp.state import State
from jhdbm.hdp.summary import warn_if_full
from jhdbm.keys import split
from jhdbm.storage import pieces

#: The most draws of the tree to choose a typical one from. The choice compares every pair.
_TREES = 100


@partial(Program, static_argnames="kernel")
def _sweep(key: PRNGKeyArray, sweep: int, state: State, prior: Prior, kernel: Kernel) -> State:
    return kernel.step(jax.random.fold_in(key, sweep), state, prior)


@Program
def _merge(key: PRNGKeyArray, sweep: int, state: State, prior: Prior) -> State:
    return topic_moves.merge_duplicates(jax.random.fold_in(key, sweep), state, prior)


def _require_same_run(resume: Any, new: Fit, corpus: Corpus) -> None:
    if not isinstance(resume, Fit):
        raise TypeError(f"Expected resume to be an hdp.Fit, got {type(resume).__name__}.")

    def described(fit: Fit, corpus: Corpus) -> dict:
        return {
            "counts, labels or parents": [
                (leaf.shape, leaf.tobytes()) for leaf in jax.device_get(jax.tree.leaves(corpus))
            ],
            "classes": fit.classes,
            "prior": pieces.encode(fit.prior),
            "kernel": fit.state.extra is None,
        }

    old, given = described(resume, resume.state.corpus), described(new, corpus)
    if changed := [name for name in old if old[name] != given[name]]:
        raise ValueError(
            f"Expected the {changed[0]} of the earlier run, got others. Repeat the first call, or "
            "begin a new run with start=."
        )


def fit(
    key: PRNGKeyArray,
    counts: Any,
    labels: Any = None,
    sweeps: int = 200,
    max_topics: int | None = None,
    *,
    labelled: Any = None,
    parents: Sequence | None = None,
    prior: Prior = Prior(),
    kernel: Kernel = Gibbs(),
    start: dict[str, Array] | None = None,
    checkpoint: str | os.PathLike | None = None,
    resume: Fit | None = None,
    callback: Callable[[int, Fit], bool | None] | None = None,
    progress: bool = True,
) -> Fit:
    """Run one chain on dense or SciPy sparse ``[documents, words]`` counts.

    Args:
        key: the source of randomness.
        counts: whole numbers. Documents may have any length, zero included.
        labels: each document's class. Without them the model is the flat topic model.
        sweeps: the length of the chain.
        max_topics: the topic slots, in place of the prior's 128. A warning says if all are used.
        labelled: false for documents whose label is missing.
        parents: each class's super-class, in `numpy.unique` order of the labels. Learned if None.
        prior: capacities and concentrations.
        kernel: `Gibbs` or `NUTS`.
        start: values of sites to start from, by name.
        checkpoint: a folder in which the fit so far is saved, now and then and at the end.
        resume: the result of a call on the same data, such as ``jhdbm.load(checkpoint)``, to go on
            until there have been `sweeps` in all. With the same arguments, that is exact.
        callback: called after each sweep with its number and the fit. Return true to stop.
        progress: whether to show a progress bar.

    Raises:
        KeyboardInterrupt: with the fit after the last whole sweep as its `state`.
    """
    checks.at_least(1, sweeps=sweeps)
    limits.require(limits.STEPS, sweeps=sweeps)
    checkpoints.claim(checkpoint, resume)
    if isinstance(resume, Fit):
        counts = tables.by_name(counts, resume.columns, "counts")
    prior = prior if max_topics is None else replace(prior, max_topics=max_topics)
    corpus, classes = from_counts(counts), ()
    if np.asarray(corpus.words).max() < 0:
        raise ValueError("Expected at least one token, but every count is zero.")
    if labels is not None:
        corpus, classes = corpus.labelled(labels, labelled, parents)
    elif labelled is not None or parents is not None:
        raise ValueError("Got labelled or parents without labels. Give each document's label too.")
    if (
        corpus.parents is not None
        and (needed := int(np.asarray(corpus.parents).max()) + 1) >= prior.max_superclasses
    ):
        prior = replace(prior, max_superclasses=needed + 1)

    check_ids(corpus, prior, start)
    start_key, merge_key, key = split(key, 3)
    roomy = padding.pad(corpus) if type(kernel) is Gibbs else corpus
    sites: dict = {name: np.asarray(value) for name, value in (start or {}).items()}
    if np.shape(sites.get("labels", ())) == (corpus.documents,):
        sites["labels"] = padded(sites["labels"], roomy.documents)
    state = kernel.start(start_key, roomy, prior, sites)
    first = Fit(state, prior, classes, columns=tables.column_names(counts))
    if resume is not None:
        _require_same_run(resume, first, corpus)
        first, state = resume, padding.resized(resume.state, roomy)
    # Topics need some sweeps to take shape first, and the chain needs some to settle afterwards.
    merges = range(max(sweeps // 4, 50), 3 * sweeps // 4, 3) if isinstance(kernel, Gibbs) else ()

    def result(state: State, trees: tuple, done: int) -> Fit:
        return replace(
            first, state=padding.resized(state, corpus), trees=trees, sweeps=done, draw=False
        )

    def report(fit: Fit) -> bool | None:
        return callback is not None and callback(fit.sweeps - 1, replace(fit, draw=True))

    def run(state: State, trees: tuple) -> Iterator[Progress]:
        merge, sweep_once = _merge.suiting(state), _sweep.suiting(state)
        for sweep in range(first.sweeps, sweeps):
            if sweep in merges:
                state = merge(merge_key, sweep, state, prior)
            state = jax.block_until_ready(sweep_once(key, sweep, state, prior, kernel))
            if "parents" in state.sites:
                tree = {name: np.asarray(state.sites[name]) for name in ("parents", "superclasses")}
                trees = (*trees, tree)[-min(-(-sweeps // 4), _TREES) :]
            so_far = partial(result, state, trees, sweep + 1)
            yield Progress(so_far, sweep + 1, "HDP", stop=callback and report)

    begun = Progress(partial(result, state, first.trees, first.sweeps), first.sweeps, "HDP")
    found = checkpoints.follow(
        begun, run(state, first.trees), checkpoint, total=sweeps, unit="sweep", progress=progress
    )
    warn_if_full(found.tree)
    return found
