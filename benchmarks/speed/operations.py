"""Every public operation, on inputs that grow with `rows`."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import numpy as np
from PIL import Image

import jhdbm
from benchmarks.speed.timing import KEY, Job, bits, job, machine, repeated, settled_chain
from jhdbm import Bernoulli, datasets, dbm, hdp, recipes

#: The multiply-adds of one row through each coupling of the 784-500-1000 machine.
LOWER, UPPER = 784 * 500, 500 * 1000
#: A name, its job, and the multiply-adds of the matrix products that it cannot do without.
Results = Iterator[tuple[str, Job, float]]


def update_products(passes: int, sweeps: int) -> int:
    """For one row of a DBM update: mean field, the chains, and the two phases of the gradient."""
    return LOWER + (1 + 2 * passes) * UPPER + (2 * sweeps + 2) * (LOWER + UPPER)


def updates(params: dbm.Params, method: dbm.Method, x: np.ndarray, count: int = 10) -> Job:
    run = repeated(lambda key, state, x: dbm.update(key, state, x, method)[0], count)
    return job(run, dbm.learner(KEY, params, method, len(x)), x, pure=True, per=count)


def machines(rows: int) -> Results:
    params, x, chains = machine(500, 1000), bits(rows), rows // 10
    # A negative tolerance makes every pass run, even where the means have stopped moving.
    infer, inference = partial(dbm.mean_field, iterations=10, tolerance=-1.0), LOWER + 23 * UPPER
    for name, function, v, products in (
        ("energy", dbm.energy, [x, bits(rows, 500), bits(rows, 1000)], LOWER + UPPER),
        ("free energy, RBM", lambda p, v: dbm.free_energy(dbm.stack.split(p)[0], v), x, LOWER),
        ("mean field, 10 passes", infer, x, inference),
    ):
        yield name, job(function, params, v, pure=True), rows * products
        vmapped = jax.vmap(function, (None, 0))
        yield f"{name}, vmapped", job(vmapped, params, v, pure=True), rows * products
    others = jhdbm.Spin(784), jhdbm.Gaussian(784), jhdbm.Categorical(196, 4)
    for unit in (Bernoulli(784), *others, jhdbm.Multinomial(784, 100)):
        rbm = dbm.init(KEY, [unit, Bernoulli(500)])
        start, gibbs = dbm.start_chains(KEY, rbm, chains), partial(dbm.gibbs, steps=10)
        sweeps = job(gibbs, KEY, rbm, start, pure=True)
        yield f"10 Gibbs sweeps, {type(unit).__name__}", sweeps, 20 * chains * LOWER
    yield (
        "RBM update",
        updates(machine(500), dbm.Method(negative=dbm.Persistent()), x[:chains]),
        5 * chains * LOWER,
    )
    method = dbm.Method(dbm.Infer(10, -1.0), dbm.Persistent(5))
    yield "DBM update", updates(params, method, x[:chains], 3), chains * update_products(10, 5)
    ais = partial(dbm.ais, chains=chains, temperatures=21)
    yield "AIS, 20 steps", job(ais, KEY, params, pure=True), 40 * chains * (LOWER + UPPER)


def topics(rows: int) -> Results:
    prior, kernel = hdp.Prior(), hdp.Gibbs(redivide=0)
    sweep = repeated(lambda key, state: kernel.step(key, state, prior), 2)
    yield "HDP sweep", job(sweep, settled_chain(2 * rows, prior), pure=True, per=2), 0
    small, nuts = hdp.Prior(8), hdp.NUTS(max_tree_depth=4)
    state = nuts.start(KEY, hdp.from_counts(bits(rows // 10, 100)), small)
    yield "NUTS step", job(lambda state: nuts.step(KEY, state, small), state, pure=True), 0


def compound(rows: int) -> Results:
    x, labels = bits(rows, 28, 28), np.arange(rows) // 10
    recipe, index = recipes.characters(effort=0.002), np.arange(min(rows, 100))
    batch = jhdbm.Batch(x[index], index, index >= 0)
    steps = repeated(lambda key, state, batch: jhdbm.train_step(key, state, batch, recipe)[0], 1)
    state = jhdbm.init(KEY, x, labels, recipe)
    yield "train_step, 100 rows", job(steps, state, batch, pure=True), 0
    fit = partial(jhdbm.fit, KEY, x, labels, recipe, progress=False)
    yield "fit, an epoch of each phase", job(fit), 0
    model = state.model
    yield "score", job(jhdbm.score, model, x[:50], np.arange(50), x), 0
    yield "predict_proba", job(jhdbm.predict_proba, model, x), 0
    yield "generate", job(jhdbm.generate, KEY, model, x[:3], rows // 10), 0
    with tempfile.TemporaryDirectory() as folder:
        yield "save a state", job(jhdbm.save, folder, state), 0
        yield "load a state", job(jhdbm.load, folder), 0


def loaders(rows: int) -> Results:
    with tempfile.TemporaryDirectory() as name:
        folder, bones = Path(name), [f"bone{i}" for i in range(20)]
        (folder / "a.dat").write_text(f"100 {' '.join(f'{w}:2' for w in range(100))}\n" * rows)
        yield "read_ldac", job(datasets.read_ldac, folder / "a.dat"), 0
        skeleton = "".join(f"name {bone}\ndof rx ry rz\n" for bone in bones)
        (folder / "a.asf").write_text(f":root\norder tx ty tz rx ry rz\n{skeleton}")
        frame = "root 1 2 3 4 5 6\n" + "".join(f"{bone} 1.5 2.5 3.5\n" for bone in bones)
        (folder / "a.amc").write_text("".join(f"{i}\n{frame}" for i in range(rows)))
        yield "read_amc", job(datasets.read_amc, folder / "a.amc", folder / "a.asf"), 0
        (folder / "a").mkdir()
        for i in range(rows // 10):
            Image.effect_noise((320, 240), 50).convert("RGB").save(folder / f"a/{i}.jpg")
        yield "image_folder", job(datasets.image_folder, folder), 0


GROUPS = {group.__name__: group for group in (machines, topics, compound, loaders)}
