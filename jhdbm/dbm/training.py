"""A training run as a state and a step, and greedy pretraining as a pure function."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, UInt32

from jhdbm import loop
from jhdbm.dbm import stack
from jhdbm.dbm.learning import Info, Learner, Method, default_rate, learner, rate_schedule, update
from jhdbm.dbm.negative import Contrastive
from jhdbm.dbm.params import Params


class Run(NamedTuple):
    """A training run in progress. The rate falls as `step` reaches `steps`.

    `fingerprint` is a checksum of the data.
    """

    learner: Learner
    step: Int[Array, ""]
    steps: Int[Array, ""]
    rate: Float[Array, ""]
    sample_weights: Float[Array, " rows"]
    fingerprint: UInt32[Array, ""] | None = None


class Pretraining(NamedTuple):
    """Greedy pretraining in progress: the model it began from, its finished RBMs, and the next."""

    params: Params
    finished: tuple[Params, ...]
    run: Run

    @property
    def model(self) -> Params:
        """The DBM that the stack makes so far."""
        rbms = *self.finished, self.run.learner.params
        return stack.join(self.params, (*rbms, *stack.split(self.params)[len(rbms) :]))


def step(key: PRNGKeyArray, run: Run, batch: loop.Batch, method: Method) -> tuple[Run, Info]:
    """One update, at the rate that the run has reached. Any context follows the visible layer."""
    params = run.learner.params
    v, context = jnp.split(batch.x, [params.units[0].width], 1)
    # A lone epoch keeps its rate, so that it equals the first of two.
    several = run.steps > loop.steps_per_epoch(len(run.sample_weights), len(batch.x))
    share = rate_schedule(several * run.step / run.steps)
    if run.learner.anchor is not None:  # A long step near the end leaves no time to mend its harm.
        share **= 2
    state, info = update(
        jax.random.fold_in(key, run.step),
        run.learner,
        v,
        method,
        rate=run.rate * share,
        weights=batch.mask * run.sample_weights[batch.index],
        total=batch.mask.sum(),
        context=None if params.context is None else context,
    )
    # `fit` measures the error once an epoch, which spares each step a matrix product.
    return run._replace(learner=state, step=run.step + 1), info._replace(error=jnp.zeros(()))


@partial(jax.jit, static_argnames=("method", "batch_size"))
def start(
    key: PRNGKeyArray,
    params: Params,
    method: Method,
    sample_weights: Array,
    epochs: int,
    batch_size: int,
    rate: ArrayLike | None,
) -> Run:
    """A run at its first step."""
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
        run = start(keys[0], rbm, method, weights, epochs, batch_size, learning_rate)
        run = loop.run(keys[1], step, run, x, method, epochs=epochs, batch_size=batch_size)
        rbms.append(run.learner.params)
        x = stack.lift(rbms[-1:], x)
    return stack.join(params, rbms)
