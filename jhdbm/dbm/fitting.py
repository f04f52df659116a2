"""`dbm.fit`: a whole run of training, from the user's data."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from jhdbm import checkpoints, checks, limits, loop
from jhdbm._numerics.shapes import in_chunks
from jhdbm.checkpoints import Progress
from jhdbm.dbm import inputs, stack, tracking, training
from jhdbm.dbm.conditioning import condition
from jhdbm.dbm.learning import Method, default_rate
from jhdbm.dbm.metrics import reconstruction_error
from jhdbm.dbm.negative import Contrastive, Persistent
from jhdbm.dbm.params import Params
from jhdbm.dbm.tracking import Record
from jhdbm.dbm.training import Pretraining, Run
from jhdbm.dbm.trajectory import Trajectory
from jhdbm.dbm.units import Unit
from jhdbm.keys import split

#: The rows on which `fit` measures the error.
_PROBES = 100
#: The default method where it has a reservoir, and its multiple of `default_rate`.
_DEFAULT, _BOLDNESS = Method(trust=0.5), 6.0


class Fit(NamedTuple):
    """The result of `fit`: the model, its history, and the run to resume.

    The history is the reconstruction error of the same 100 training rows after each epoch. That
    can improve while the model gets worse, so see `record`, where there is one.
    """

    params: Params
    history: Float[np.ndarray, " epochs"]
    run: Run | Pretraining
    record: Record | None = None

    def __repr__(self) -> str:
        error = f", reconstruction error {self.history[-1]:.4g}" if len(self.history) else ""
        return f"dbm.Fit({self.params.layout}, {len(self.history)} epochs{error})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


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
    if learner.anchor is None or first.learner.anchor is None:  # The negative phase has changed.
        learner = learner._replace(anchor=first.learner.anchor)
    return first._replace(learner=learner, step=earlier.step)


def fit(
    key: PRNGKeyArray,
    x: Any,
    units: Sequence[Unit] | Params,
    epochs: int = 10,
    batch_size: int = 100,
    gibbs_steps: int | None = None,
    *,
    method: Method | None = None,
    learning_rate: float | None = None,
    pretrain_epochs: int = 0,
    sample_weights: Any = None,
    validation: Any = None,
    context: Any = None,
    callback: Callable[[Fit], bool | None] | None = None,
    checkpoint: str | os.PathLike | None = None,
    resume: Fit | Run | None = None,
    mesh: jax.sharding.Mesh | None = None,
    progress: bool = True,
) -> Fit:
    """Train a Boltzmann machine by maximum likelihood.

    By default the negative phase is `Trajectory`, and the likelihood is estimated now and then. If
    the last model is clearly worse than an earlier one, that one is returned. A model that training
    has harmed comes with an `Unhealthy` warning.

    Args:
        key: the source of randomness.
        x: the data, ``[rows, visible]``. A NumPy memory map is streamed to the device.
        units: the layers, visible first; or parameters to start from, such as those of `init`.
        epochs: passes over the data. The rate falls over the second half of them.
        batch_size: rows in each update, and the number of persistent chains.
        gibbs_steps: asks for plain persistent chains with this many sweeps, in place of `method`.
        method: the negative phase, the optimiser and so on.
        learning_rate: the optimiser's starting rate; `default_rate` if left out, or six times
            that for a small model and the default method.
        pretrain_epochs: passes of `pretrain` for each layer beforehand.
        sample_weights: how much each row counts.
        validation: held-out rows, by which the best of the models along the way is chosen.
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
    if method is not None and gibbs_steps not in (None, 1):
        raise ValueError("Got both method and gibbs_steps. Set the steps in method.negative alone.")
    if not isinstance(resume, Fit | Run | None):
        raise TypeError(f"Expected resume to be a dbm.Fit, got {type(resume).__name__}.")
    checkpoints.claim(checkpoint, resume)
    init_key, pretrain_key, chain_key, loop_key = split(key, 4)
    x = checks.numbers(x, "x")
    weights, fingerprint = inputs.checked_weights(sample_weights, len(x)), checks.fingerprint(x)
    params, data, rescaling = inputs.prepared(init_key, x, units)
    joined, probes = data, inputs.spread(weights, _PROBES)
    if context is not None:
        params, context = inputs.contextual(params, context, len(x))
        joined, fingerprint = np.hstack([data, context]), fingerprint ^ checks.fingerprint(context)
    elif params.context is not None:
        raise ValueError("Expected context=, since the model has weights for one.")
    limits.require(limits.ENTRIES, batch_size=batch_size, units=max(u.width for u in params.units))
    per_epoch = loop.steps_per_epoch(len(x), batch_size)
    limits.require(limits.STEPS, epochs=max(epochs, pretrain_epochs), batches=per_epoch)
    if method is None and gibbs_steps is not None:
        method = Method(negative=Persistent(gibbs_steps))
    bold = method is None and context is None and Trajectory().suits(params)
    method = method or (_DEFAULT if bold else Method())
    judged = inputs.judged(x, weights, validation, params, method)

    def start(params: Params, method: Method, epochs: int) -> Run:
        rate = learning_rate
        if rate is None and method is _DEFAULT:
            rate = _BOLDNESS * default_rate(params)
        run = training.start(chain_key, params, method, weights, epochs, batch_size, rate)
        return run._replace(fingerprint=jnp.asarray(fingerprint))

    def model(run: Run | Pretraining) -> Params:
        found = run.model if isinstance(run, Pretraining) else run.learner.params
        return rescaling.inverse.params(found, True) if rescaling else found

    def result(run: Run | Pretraining, history: np.ndarray, record: Record | None = None) -> Fit:
        kept = record.best if record and record.worsened else None
        return Fit(kept or model(run), history, run, record)

    def recorded(record: Record | None, run: Run, epoch: int) -> Record | None:
        if judged is None:
            return None
        record = record and record.resumed
        if (due := record is None or record.due(epoch, per_epoch)) or epoch == epochs:
            estimates = tracking.estimate(jax.random.fold_in(chain_key, epoch), model(run), *judged)
            record = (record or Record()).extended(epoch, model(run), estimates, not due)
        if (anchor := run.learner.anchor) is None or not epoch:
            return record
        return record._replace(acceptance=np.append(record.acceptance, anchor.acceptance))

    def train(
        run: Run | Pretraining, history: np.ndarray, record: Record | None
    ) -> Iterator[Progress]:
        if isinstance(run, Pretraining):
            rows = partial(loop.Loop, batch_size=batch_size, mesh=mesh)
            begin = partial(start, method=greedy, epochs=pretrain_epochs)
            for stage in _pretrain(pretrain_key, run, data, greedy, begin, rows):
                yield Progress(
                    partial(result, stage, history), 0, f"layer {len(stage.finished) + 1}"
                )
            run = start(stage.model, method, epochs)
        record = record or recorded(None, run, len(history))
        batches = loop.Loop(loop_key, joined, batch_size, mesh=mesh)
        for advanced, _ in batches.watch(training.step, run, method, epochs * per_epoch):
            given = model(advanced)
            given = given if context is None else condition(given, context[probes])
            history = np.append(history, np.asarray(reconstruction_error(given, x[probes])).mean())
            record, note = recorded(record, advanced, len(history)), f"error={history[-1]:.3g}"
            yield Progress(
                partial(result, advanced, history, record), len(history), "DBM", note, callback
            )

    greedy = replace(Method() if bold else method, negative=Contrastive(), penalty=None)
    run: Run | Pretraining = (fresh := start(params, method, epochs))
    if (earlier := resume.run if isinstance(resume, Fit) else resume) is not None:
        _require_same_run(earlier, fresh)
        run = earlier if isinstance(earlier, Pretraining) else _continued(fresh, earlier)
    elif pretrain_epochs:
        run = Pretraining(params, (), start(stack.split(params)[0], greedy, pretrain_epochs))
    history, record = np.zeros(0), None
    if isinstance(resume, Fit):
        history, record = resume.history, resume.record
    first = Progress(partial(result, run, history, record), len(history), "DBM")
    options: dict = {"total": epochs, "unit": "epoch", "progress": progress}
    found = checkpoints.follow(first, train(run, history, record), checkpoint, **options)
    if found.record is not None:
        found.record.warn(validation is not None)
    return found
