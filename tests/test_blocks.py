"""Work that is cut into blocks gives what it gives whole."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jhdbm import dbm, hdp
from jhdbm._numerics import blocks, random
from tests.dbm.oracle import Oracle

ORACLE = Oracle("deep")
PARAMS, V = ORACLE.params, jnp.asarray(ORACLE.draw(23)[0], float)


def bound(params, v):
    return dbm.free_energy(params, v).sum()


def sweep():
    counts = np.random.default_rng(0).poisson(3, (23, 6))
    kernel, prior, key = hdp.Gibbs(redivide=1), hdp.Prior(4), jax.random.key(0)
    state = kernel.start(key, hdp.from_counts(counts), prior)
    return jax.jit(lambda state: kernel.step(key, state, prior).assignments)(state)


CASES = {
    "rows": lambda: dbm.mean_field(PARAMS, V),
    "two axes": lambda: dbm.mean_field(PARAMS, V[:, None], top=2 * jnp.eye(3)),
    "known": lambda: dbm.mean_field(PARAMS, V[0], known=V > 0),
    "gradient": lambda: jax.grad(bound, (0, 1))(PARAMS, V),
    "histogram": lambda: random.histogram(jnp.arange(230).reshape(23, 2, 5) % 7 - 1, 6),
    "sweep": sweep,
}


def assert_close(found, expected):
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-4), found, expected)


@pytest.mark.parametrize("case", CASES)
def test_blocks_change_nothing(case, monkeypatch):
    jax.clear_caches()
    whole = CASES[case]()
    jax.clear_caches()
    monkeypatch.setattr(blocks, "_CACHED", 100)
    assert_close(CASES[case](), whole)


def test_vmapped_rows_are_worked_in_blocks(monkeypatch):
    whole, gradient = dbm.mean_field(PARAMS, V), jax.grad(bound)(PARAMS, V)
    jax.clear_caches()
    monkeypatch.setattr(blocks, "_CACHED", 100)
    vmapped = jax.jit(jax.vmap(dbm.mean_field, (None, 0)))
    assert_close(vmapped(PARAMS, V), whole)
    assert "concatenate" in vmapped.lower(PARAMS, V).as_text()  # The last block is filled up.
    total = jax.grad(lambda params: jax.vmap(bound, (None, 0))(params, V).sum())
    assert_close(total(PARAMS), gradient)


def test_one_row_with_missing_sites_is_differentiable():
    def filled(params, v):
        return dbm.mean_field(params, v, known=v > 0, tolerance=0).visible.sum()

    assert_close(jax.grad(filled)(PARAMS, V[0]), jax.grad(filled)(PARAMS, V[:1]))


def test_models_can_be_vmapped_too():
    def means(scale, v):
        return dbm.mean_field(jax.tree.map(lambda leaf: scale * leaf, PARAMS), v).means

    scales = jnp.array([0.5, 2.0])
    for found in (
        jax.vmap(jax.vmap(means, (None, 0)), (0, None))(scales, V),
        jax.vmap(jax.vmap(means, (0, None)), (None, 0), 1)(scales, V),
    ):
        assert_close(tuple(layer[1] for layer in found), means(2.0, V))
