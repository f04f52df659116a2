"""Whole training runs: greedy pretraining, and `fit`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray
from tqdm.auto import tqdm

from jhdbm import checks, loop
from jhdbm.dbm import stack
from jhdbm.dbm.learning import Info, Learner, Method, anneal, default_rate, learner, update
from jhdbm.dbm.metrics import reconstruction_error
from jhdbm.dbm.negative import Contrastive, Persistent
from jhdbm.dbm.params import Params, check_rows, init
from jhdbm.dbm.units import Unit
from jhdbm.keys import fast_key

#: The rows on which `fit` measures the error.
_PROBES = 100


class Run(NamedTuple):
    """A training run in progress. The rate falls as `step` reaches `steps`."""

    learner: Learner
    step: Int[Array, ""]
    steps: Int[Array, ""]
    rate: Float[Array, ""]
    sample_weights: Float[Array, " rows"]


class Fit(NamedTuple):
    """The result of `fit`: the model, its history, and the run to resume.

    The history is the reconstruction error of the same 100 training rows after each epoch.
    """

    params: Params
    history: Float[np.ndarray, " epochs"]
    run: Run

    def __repr__(self) -> str:
        error = f", reconstruction error {self.history[-1]:.4g}" if len(self.history) else ""
        return f"dbm.Fit({self.params.layout}, {len(self.history)} epochs{error})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def _step(key: PRNGKeyArray, run: Run, batch: loop.Batch, method: Method) -> tuple[Run, Info]:
    # A lone epoch keeps its rate, so that it equals the first of two.
    several = run.steps > loop.steps_per_epoch(len(run.sample_weights), len(batch.x))
    state, info = update(
        jax.random.fold_in(key, run.step),
        run.learner,
        batch.x,
        method,
        rate=run.rate * anneal(several * run.step / run.steps),
        weights=batch.mask * run.sample_weights[batch.index],
        total=batch.mask.sum(),
    )
    # `fit` measures the error once an epoch, which spares each step a matrix product.
    return run._replace(learner=state, step=run.step + 1), info._replace(error=jnp.zeros(()))


@partial(jax.jit, static_argnames=("method", "batch_size"))
def _start(
    key: PRNGKeyArray,
    params: Params,
    method: Method,
    sample_weights: Array,
    epochs: int,
    batch_size: int,
    rate: ArrayLike | None,
) -> Run:
    steps = epochs * loop.steps_per_epoch(len(sample_weights), batch_size)
    return Run(
        learner(key, params, method, batch_size),
        jnp.zeros((), jnp.int32),
        jnp.asarray(steps, jnp.int32),
        jnp.asarray(default_rate(params) if rate is None else rate, params.biases[0].dtype),
        sample_weights,
    )


@partial(jax.jit, static_argnames=("method", "epochs", "batch_size"))
def pretrain(
    key: PRNGKeyArray,
    params: Params,
    x: Float[ArrayLike, "rows visible"],
    method: Method = Method(negative=Contrastive()),
    *,
    epochs: int = 10,
    batch_size: int = 100,
    learning_rate: ArrayLike | None = None,
    sample_weights: Float[ArrayLike, " rows"] | None = None,
) -> Params:
    """Train each coupling as an RBM on the means of the one below, and join the stack.

    The end RBMs are asymmetric (see `jhdbm.dbm.stack`), so keep a contrastive negative phase.
    """
    x = params.as_layer(0, x)
    weights = jnp.ones(len(x)) if sample_weights is None else jnp.asarray(sample_weights)
    rbms = []
    for rbm, keys in zip(
        stack.split(params), jax.random.split(key, (params.depth, 2)), strict=True
    ):
        run = _start(keys[0], rbm, method, weights, epochs, batch_size, learning_rate)
        run = loop.run(keys[1], _step, run, x, method, epochs=epochs, batch_size=batch_size)
        rbms.append(run.learner.params)
        x = stack.lift(rbms[-1:], x)
    return stack.join(params, rbms)


def _checked_weights(sample_weights: Any, rows: int) -> Array:
    if sample_weights is None:
        return jnp.ones(rows)
    weights = checks.numbers(sample_weights, "sample_weights")
    if weights.shape != (rows,) or weights.min() < 0 or weights.max() == 0:
        raise ValueError(
            f"Expected {rows} sample weights, none negative and not all zero, got shape "
            f"{weights.shape} with values from {weights.min()} to {weights.max()}."
        )
    return jnp.asarray(weights / weights.mean(), float)


def _spread(weights: Array) -> np.ndarray:
    """`_PROBES` rows, evenly spaced by weight."""
    running = np.cumsum(np.asarray(weights), dtype=float)
    return np.searchsorted(running, running[-1] * (np.arange(_PROBES) + 0.5) / _PROBES)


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
    callback: Callable[[Fit], bool | None] | None = None,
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
        callback: called after each epoch with the result so far. Return true to stop.
        resume: the result of a call on the same data, or the state of a `Diverged`, to continue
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
    method = method or Method(negative=Persistent(gibbs_steps))
    init_key, pretrain_key, chain_key, loop_key = jax.random.split(fast_key(key), 4)
    x = checks.numbers(x, "x")
    data = x if isinstance(x, np.memmap) else jnp.asarray(x)  # One copy serves all that follows.
    params = units if isinstance(units, Params) else init(init_key, units, loop.sample(data))
    check_rows(params.units[0], x.shape)
    params.units[0].check(x)
    weights = _checked_weights(sample_weights, len(x))

    if resume is None and pretrain_epochs:
        params = pretrain(
            pretrain_key,
            params,
            data,
            replace(method, negative=Contrastive(), penalty=None),
            epochs=pretrain_epochs,
            batch_size=batch_size,
            learning_rate=learning_rate,
            sample_weights=weights,
        )
        if not loop.all_finite(params):
            raise FloatingPointError("Pretraining diverged. Lower the learning rate.")
    run = _start(chain_key, params, method, weights, epochs, batch_size, learning_rate)
    if resume is not None:
        earlier = resume.run if isinstance(resume, Fit) else resume
        if len(earlier.sample_weights) != len(x):
            raise ValueError(
                f"Expected the {len(earlier.sample_weights)} rows of the earlier run, got {len(x)}."
            )
        run = run._replace(learner=earlier.learner, step=earlier.step)

    result = Fit(
        run.learner.params, resume.history if isinstance(resume, Fit) else np.zeros(0), run
    )
    watched = loop.watch(
        loop_key,
        _step,
        result.run,
        data,
        method,
        steps=int(result.run.steps),
        batch_size=batch_size,
        mesh=mesh,
    )
    done, probes = len(result.history), x[_spread(weights)]
    with tqdm(watched, "DBM", epochs, initial=done, unit="epoch", disable=not progress) as bar:
        try:
            for run, _ in bar:
                errors = np.asarray(reconstruction_error(run.learner.params, probes))
                result = Fit(run.learner.params, np.append(result.history, errors.mean()), run)
                bar.set_postfix(error=result.history[-1], refresh=False)
                if callback is not None and callback(result):
                    break
        except KeyboardInterrupt as error:
            loop.attach(error, result)
            raise
    return result
