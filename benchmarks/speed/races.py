"""jhdbm beside its peers, and beside its own parts. A peer that is not installed is left out."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import jax
import numpy as np
from sklearn.neural_network import BernoulliRBM

import jhdbm
from benchmarks.speed import operations, timing
from benchmarks.speed.operations import LOWER, UPPER
from benchmarks.speed.timing import KEY, ON_CPU, Job, bits, job, machine, repeated
from jhdbm import Bernoulli, Phase, compound, dbm, hdp, recipes
from jhdbm._numerics import random
from jhdbm.keys import fast_key

#: A name, our job, its multiply-adds, and the jobs to compare it with.
Results = Iterator[tuple[str, Job, float, dict[str, Job]]]
#: `Method.mixed` by the words that name it. The default depends on the hardware.
PRECISIONS = {"default precision": None, "float32": False}


def _rbms_epoch(x: np.ndarray, sweeps: int) -> None:
    import torch
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.training.pcd import fit_batch_pcd

    rbm = BBRBM(0.01 * torch.randn(784, 500), torch.zeros(784), torch.zeros(500))
    chains, optimizer = rbm.init_chains(100), torch.optim.SGD(rbm.parameters(), 0.01, maximize=True)
    for parameter in rbm.parameters():
        parameter.grad = torch.zeros_like(parameter)
    for rows in torch.randperm(len(x)).split(100):
        batch = torch.from_numpy(x)[rows], torch.ones(100)
        chains, _ = fit_batch_pcd(batch, chains, rbm, sweeps, beta=1.0)
        optimizer.step()


def _learnergy_epoch(x: np.ndarray, sweeps: int) -> None:
    import torch
    from learnergy.models.bernoulli import RBM

    data = torch.utils.data.TensorDataset(torch.from_numpy(x), torch.zeros(len(x)))
    RBM(784, 500, sweeps).fit(data, batch_size=100, epochs=1)


def rbm() -> Results:
    """Each call makes a new model, so a lone epoch also bears the checks and the data's copy."""
    x, units = bits(10_000), [Bernoulli(784), Bernoulli(500)]
    for sweeps, epochs in ((1, 1), (1, 5), (10, 1)):
        others = {"rbms": _rbms_epoch, "learnergy": _learnergy_epoch} if epochs == 1 else {}
        peers = {
            name: job(f, x, sweeps) for name, f in others.items() if ON_CPU and find_spec(name)
        }
        if ON_CPU and sweeps == 1:
            peer = BernoulliRBM(500, batch_size=100, n_iter=epochs)
            peers["scikit-learn"] = job(peer.fit, x, per=epochs)
        for precision, mixed in PRECISIONS.items():
            method = dbm.Method(negative=dbm.Persistent(sweeps), mixed=mixed)
            fit = partial(dbm.fit, KEY, x, units, epochs, method=method, progress=False)
            name = f"RBM epoch, 1 of {epochs}, PCD-{sweeps}, {precision}"
            yield name, job(fit, per=epochs), len(x) * (3 + 2 * sweeps) * LOWER, peers


def gibbs() -> Results:
    params, peers = machine(500), {}
    start = dbm.start_chains(KEY, params, 100)
    if find_spec("jaxbm"):
        from jaxbm import RBM_chain

        def chain(key: jax.Array, v: jax.Array, h: jax.Array) -> tuple:
            return RBM_chain(
                key,
                v,
                h,
                *params.weights,
                *params.biases,
                n_samples=None,
                steps=50,
                spin=False,
                in_jit=True,
            )

        peers["jaxbm"] = job(jax.vmap(chain), jax.random.split(KEY, 100), *start, pure=True)
    yield "50 Gibbs sweeps", job(dbm.gibbs, KEY, params, start, 50), 100 * 100 * LOWER, peers


def _products(params: dbm.Params, steps: int) -> Job:
    """The matrix products of `steps` sweeps of 100 chains, and nothing else."""

    def sweep(key: jax.Array, middle: jax.Array, lower: jax.Array, upper: jax.Array) -> jax.Array:
        return middle + middle @ lower.T @ lower - middle @ upper @ upper.T

    return job(repeated(sweep, steps), bits(100, 500), *params.weights, pure=True)


def deep() -> Results:
    params, x, updating, annealing = machine(500, 1000), bits(100), {}, {}
    if find_spec("torch"):
        import torch

        from benchmarks.speed import baseline

        for name, dtype in (("PyTorch", torch.float32), ("PyTorch, bfloat16", torch.bfloat16)):
            peer = baseline.Machine(x, dtype)
            updating[name] = job(baseline.finished(peer.update, 10), per=10)
            annealing[name] = job(baseline.finished(partial(peer.ais, 100), 1))
        if baseline.DEVICE == "cuda":
            replay = baseline.finished(baseline.graphed(baseline.Machine(x).update), 10)
            updating["PyTorch, CUDA graph"] = job(replay, per=10)
    for precision, mixed in PRECISIONS.items():
        method = dbm.Method(dbm.Infer(10, -1.0), dbm.Persistent(5), mixed=mixed)
        ours, products = operations.updates(params, method, x), operations.update_products(10, 5)
        yield f"DBM update, {precision}", ours, 100 * products, updating
    annealing["its products alone"] = _products(params, 100)
    ours = job(partial(dbm.ais, KEY, params, temperatures=101))
    yield "AIS, 100 steps", ours, 100 * 200 * (LOWER + UPPER), annealing


def _tomotopy_sweeps() -> dict[str, Job]:
    import tomotopy

    model = tomotopy.HDPModel(initial_k=50, alpha=1, gamma=1, seed=0)
    model.optim_interval = 0
    for row in timing.documents(2000)[0]:
        model.add_doc(list(map(str, np.repeat(np.arange(1000), row))))
    model.train(50, workers=2)
    name = f"tomotopy, {model.live_k} topics"
    return {
        f"{name}, workers={n}": job(partial(model.train, 16, workers=n), per=16) for n in (1, 2)
    }


def sweep() -> Results:
    """A million tokens on a CPU. It takes more to fill an accelerator."""
    peers = _tomotopy_sweeps() if ON_CPU and find_spec("tomotopy") else {}
    millions = 1 if ON_CPU else 20
    for slots, kernel in (
        (128, hdp.Gibbs()),
        (128, hdp.Gibbs(redivide=0)),
        (256, hdp.Gibbs(redivide=0)),
    ):
        prior = hdp.Prior(slots)
        run = repeated(partial(kernel.step, prior=prior), 16)
        ours = job(run, timing.settled_chain(2000 * millions, prior), pure=True, per=16)
        used = ours.call().topic_words.any(1).sum()
        name = f"HDP sweep, {millions}M tokens, {used} of {slots} topics"
        yield name + ", no topic moves" * (not kernel.redivide), ours, 0, peers


def step() -> Results:
    """On an accelerator, at the paper's CIFAR size."""
    units, words, draws = (500, 500, 100) if ON_CPU else (10_000, 10_000, 1000)
    recipe = replace(
        recipes.paper("binary", hidden=(units,), words=words, draws=draws),
        phases=[Phase("both", 1, compound.Likelihood(), compound.BottomUp())],
        infer=dbm.Infer(5, -1.0),
    )
    x, index = bits(4000), np.arange(100)
    state = jhdbm.init(KEY, x, np.arange(4000) % 80, recipe)

    def whole(key: jax.Array, state: jhdbm.State, v: jax.Array) -> jhdbm.State:
        return jhdbm.train_step(key, state, jhdbm.Batch(v, index, index >= 0), recipe)[0]

    def topics(key: jax.Array, chain: hdp.State, params: dbm.Params, v: jax.Array) -> hdp.State:
        # Adding the chain's zero keeps the compiler from inferring once for all the steps.
        top = recipe.infer(params, v + 0 * chain.sites["alpha1"]).means[-1]
        new = random.categorical(fast_key(key), top, draws)
        return recipe.kernel.step(key, chain, recipe.prior, index, index >= 0, lambda *_: new)

    params, v = state.params, x[:100]
    halves = (
        job(repeated(topics, 20), state.chain, params, v, pure=True),
        operations.updates(params, recipe.method, v, 20),
    )
    parts = job(lambda: [jax.block_until_ready(half.call()) for half in halves], per=20)
    products = 100 * (14 * 784 * units + 34 * units * words)
    ours = job(repeated(whole, 20), state, v, pure=True, per=20)
    yield f"train_step, {units} units, K {words}, M {draws}", ours, products, {"its parts": parts}


def score() -> Results:
    x = bits(10_000, 28, 28)
    model = jhdbm.init(KEY, x[:1000], np.arange(1000) // 10, recipes.characters()).model
    ours, alone = (
        job(jhdbm.score, model, x[:100], np.arange(100), x),
        job(jhdbm.features, model, x),
    )
    yield "score, 10,000 queries by 100 classes", ours, 0, {"the feature pass": alone}


GROUPS = {group.__name__: group for group in (rbm, gibbs, deep, sweep, step, score)}
