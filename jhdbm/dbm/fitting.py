"""`dbm.fit`: a whole run of training, from the user's data."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jhdbm import checkpoints, checks, limits, loop, tables
from jhdbm._numerics.shapes import in_chunks
from jhdbm.checkpoints import Progress
from jhdbm.dbm import stack, training
from jhdbm.dbm.conditioning import condition, with_context
from jhdbm.dbm.learning import Method
from jhdbm.dbm.metrics import reconstruction_error
from jhdbm.dbm.negative import Contrastive, Persistent
from jhdbm.dbm.params import Params, check_rows, init, layout
from jhdbm.dbm.rescaling import Rescaling
from jhdbm.dbm.training import Pretraining, Run
from jhdbm.dbm.units import Unit
from jhdbm.keys import split

#: The rows on which `fit` measures the error.
_PROBES = 100


class Fit(NamedTuple):
    """The result of `fit`: the model, its history, and the run to resume.

    The history is the reconstruction error of the same 100 training rows after each epoch.
    """

    params: Params
    history: Float[np.ndarray, " epochs"]
    run: Run | Pretraining

    def __repr__(self) -> str:
        error = f", reconstruction error {self.history[-1]:.4g}" if len(self.history) else ""
        return f"dbm.Fit({self.params.layout}, {len(self.history)} epochs{error})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def _checked_weights(sample_weights: Any, rows: int) -> Array:
    if sample_weights is None:
        return jax.device_put(np.ones(rows))
    weights = checks.numbers(sample_weights, "sample_weights")
    if weights.shape != (rows,) or weights.min() < 0 or weights.max() == 0:
        raise ValueError(
            f"Expected {rows} sample weights, none negative and not all zero, got shape "
            f"{weights.shape} with values from {weights.min()} to {weights.max()}."
        )
    return jax.device_put(weights / weights.mean(dtype=float))


def _spread(weights: Array) -> np.ndarray:
    """`_PROBES` rows, evenly spaced by weight."""
    running = np.cumsum(np.asarray(weights), dtype=float)
    return np.searchsorted(running, running[-1] * (np.arange(_PROBES) + 0.5) / _PROBES)


def _prepared(
    key: PRNGKeyArray, x: np.ndarray, units: Sequence[Unit] | Params
) -> tuple[Params, np.ndarray, Rescaling | None]:
    """The first parameters and the checked rows, both rescaled if float32 needs that."""
    layers = units.units if isinstance(units, Params) else tuple(units)
    layout(layers, getattr(units, "couplings", None))
    visible: Any = layers[0]
    check_rows(visible, x.shape)
    visible.check(x)
    if rescaling := Rescaling.needed(visible, loop.sample(x)):
        x, layers = in_chunks(rescaling.rows, x), (rescaling.layer(visible), *layers[1:])
    if isinstance(units, Params):
        return rescaling.params(units) if rescaling else units, x, rescaling
    return init(key, layers, loop.sample(x)), x, rescaling


def _with_context(params: Params, context: Any, rows: int) -> tuple[Params, np.ndarray]:
    """The model with any context weights that it lacks, and the checked context."""
    context = checks.numbers(context, "context")
    if context.ndim != 2 or len(context) != rows:
        raise ValueError(f"Expected a context of shape [{rows}, columns], got {context.shape}.")
    if tables.exceed_float32(*tables.moments(some := loop.sample(context))):
        raise ValueError("Expected a context that float32 can resolve. Standardise its columns.")
    return with_context(params, some) if params.context is None else params, context


def _pretrain(
    key: PRNGKeyArray,
    stage: Pretraining,
    x: np.ndarray,
    method: Method,
    begin: Callable[[Params], Run],
    batches: Callable[..., loop.Loop],
) -> Iterator[Pretraining]:
    """The rest of greedy pretraining, as it stands at each layer's start and after each epoch."""
    params, finished, run = stage
    for link in range(len(finished), params.depth):
        if link > len(finished):
            finished, run = (*finished, run.learner.params), begin(stack.split(params)[link])
        yield Pretraining(params, finished, run)
        lifted = in_chunks(partial(stack.lift, finished), x) if link else x
        epochs = batches(jax.random.fold_in(key, link), lifted)
        try:
            for run, _ in epochs.watch(training.step, run, method, int(run.steps)):  # noqa: B020
                yield Pretraining(params, finished, run)
        except loop.Diverged as error:
            reached = Pretraining(params, finished, error.state)
            error.state = Fit(reached.model, np.zeros(0), reached)
            raise


def _require_same_run(earlier: Run | Pretraining, first: Run) -> None:
    run = earlier.run if isinstance(earlier, Pretraining) else earlier
    rows, count = len(run.sample_weights), len(first.sample_weights)
    if rows != count or run.fingerprint not in (None, first.fingerprint):
        raise ValueError(
            f"Expected the {rows} rows of the earlier run, got {count} other rows. To go on with "
            "other data, pass the earlier params in place of the units."
        )
    params = earlier.params if isinstance(earlier, Pretraining) else earlier.learner.params
    new = first.learner.params
    old, given = ((p.layout, p.couplings, [u.peak for u in p.units]) for p in (params, new))
    if old != given:
        raise ValueError(
            f"Expected the layers of the earlier run, {params.layout}, got {new.layout}. Repeat "
            "the first call, or leave out resume=."
        )


def _continued(first: Run, earlier: Run) -> Run:
    """The schedule of `first`, from the point that `earlier` has reached."""
    leaves, structure = jax.tree.flatten(first.learner.opt_state)
    kept = jax.tree.leaves(earlier.learner.opt_state)
    if list(map(jnp.shape, kept)) != list(map(jnp.shape, leaves)):
        raise ValueError(
            "Expected the optimiser of the earlier run, got one with another state. Pass the same "
            "method, or pass the earlier params in place of the units."
        )
    learner = earlier.learner._replace(opt_state=jax.tree.unflatten(structure, kept))
    return first._replace(learner=learner, step=earlier.step)


def fit(
    key: PRNGKeyArray,
    x: Any,
    units: Sequence[Unit] | Params,
    epochs: int = 10,
    batch_size: int = 100,
    gibbs_steps: int = 1,
    *,
    method: Method | None = None,
    learning_rate: float | None = None,
    pretrain_epochs: int = 0,
    sample_weights: Any = None,
    context: Any = None,
    callback: Callable[[Fit], bool | None] | None = None,
    checkpoint: str | os.PathLike | None = None,
    resume: Fit | Run | None = None,
    mesh: jax.sharding.Mesh | None = None,
    progress: bool = True,
) -> Fit:
    """Train a Boltzmann machine by maximum likelihood.

    Args:
        key: the source of randomness.
        x: the data, ``[rows, visible]``. A NumPy memory map is streamed to the device.
        units: the layers, visible first; or parameters to start from, such as those of `init`.
        epochs: passes over the data. The rate falls over the second half of them.
        batch_size: rows in each update, and the number of persistent chains.
        gibbs_steps: sweeps of the chains for each update, where no `method` is given.
        method: the negative phase, the optimiser and so on.
        learning_rate: the optimiser's starting rate; `default_rate` if left out.
        pretrain_epochs: passes of `pretrain` for each layer beforehand.
        sample_weights: how much each row counts.
        context: a row for each row of `x`, to learn P(x | context); see `condition`. Chains then
            start from the cases, as in contrastive divergence.
        callback: called after each epoch with the result so far. Return true to stop.
        checkpoint: a folder in which the result so far is saved, now and then and at the end.
        resume: the result of a call on the same data, such as ``jhdbm.load(checkpoint)``, to go on
            until there have been `epochs` in all. With the same arguments, that is exact.
        mesh: devices to share the work among; see `jhdbm.parallel`.
        progress: whether to show a progress bar.

    Raises:
        jhdbm.Diverged: if a step is not finite. The error holds the last good `Run`.
        KeyboardInterrupt: with the result of the last whole epoch as its `state`.
    """
    checks.at_least(1, epochs=epochs, batch_size=batch_size)
    checks.at_least(0, pretrain_epochs=pretrain_epochs)
    if method is not None and gibbs_steps != 1:
        raise ValueError("Got both method and gibbs_steps. Set the steps in method.negative alone.")
    if not isinstance(resume, Fit | Run | None):
        raise TypeError(f"Expected resume to be a dbm.Fit, got {type(resume).__name__}.")
    checkpoints.claim(checkpoint, resume)
    method = method or Method(negative=Persistent(gibbs_steps))
    init_key, pretrain_key, chain_key, loop_key = split(key, 4)
    x = checks.numbers(x, "x")
    weights, fingerprint = _checked_weights(sample_weights, len(x)), checks.fingerprint(x)
    params, data, rescaling = _prepared(init_key, x, units)
    joined, probes = data, _spread(weights)
    if context is not None:
        params, context = _with_context(params, context, len(x))
        joined, fingerprint = np.hstack([data, context]), fingerprint ^ checks.fingerprint(context)
    elif params.context is not None:
        raise ValueError("Expected context=, since the model has weights for one.")
    limits.require(limits.ENTRIES, batch_size=batch_size, units=max(u.width for u in params.units))
    per_epoch = loop.steps_per_epoch(len(x), batch_size)
    limits.require(limits.STEPS, epochs=max(epochs, pretrain_epochs), batches=per_epoch)

    def start(params: Params, method: Method, epochs: int) -> Run:
        run = training.start(chain_key, params, method, weights, epochs, batch_size, learning_rate)
        return run._replace(fingerprint=jnp.asarray(fingerprint))

    def result(run: Run | Pretraining, history: np.ndarray) -> Fit:
        found = run.model if isinstance(run, Pretraining) else run.learner.params
        return Fit(rescaling.inverse.params(found, True) if rescaling else found, history, run)

    def train(run: Run | Pretraining, history: np.ndarray) -> Iterator[Progress]:
        if isinstance(run, Pretraining):
            rows = partial(loop.Loop, batch_size=batch_size, mesh=mesh)
            begin = partial(start, method=greedy, epochs=pretrain_epochs)
            for stage in _pretrain(pretrain_key, run, data, greedy, begin, rows):
                yield Progress(
                    partial(result, stage, history), 0, f"layer {len(stage.finished) + 1}"
                )
            run = start(stage.model, method, epochs)
        batches = loop.Loop(loop_key, joined, batch_size, mesh=mesh)
        for advanced, _ in batches.watch(training.step, run, method, epochs * per_epoch):
            found = result(advanced, history)
            given = found.params if context is None else condition(found.params, context[probes])
            history = np.append(history, np.asarray(reconstruction_error(given, x[probes])).mean())
            note, found = f"error={history[-1]:.3g}", found._replace(history=history)
            yield Progress(lambda found=found: found, len(history), "DBM", note, callback)  # type: ignore[misc]

    greedy = replace(method, negative=Contrastive(), penalty=None)
    run: Run | Pretraining = (fresh := start(params, method, epochs))
    if (earlier := resume.run if isinstance(resume, Fit) else resume) is not None:
        _require_same_run(earlier, fresh)
        run = earlier if isinstance(earlier, Pretraining) else _continued(fresh, earlier)
    elif pretrain_epochs:
        run = Pretraining(params, (), start(stack.split(params)[0], greedy, pretrain_epochs))
    history = resume.history if isinstance(resume, Fit) else np.zeros(0)
    first = Progress(partial(result, run, history), len(history), "DBM")
    return checkpoints.follow(
        first, train(run, history), checkpoint, total=epochs, unit="epoch", progress=progress
    )
