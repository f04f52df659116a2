import itertools
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit

import jhdbm
from jhdbm import Batch, Phase, dbm, hdp, recipes
from jhdbm._numerics import random
from jhdbm.compound import BottomUp, Conditional, Likelihood, words
from jhdbm.compound.start import blank_corpus, fresh
from tests.compound import tiny
from tests.compound.tiny import KEY, LABELS, RECIPE, X, same
from tests.dbm.oracle import Oracle
from tests.tolerance import assert_frequencies

ROWS = np.arange(0, 96, 3)
BATCH = Batch(X[ROWS].astype(np.float32), ROWS, np.ones(32, bool))


def step(state, batch=BATCH, key=KEY):
    return jhdbm.train_step(key, state, batch, RECIPE)


def test_one_compilation_serves_every_phase(compilations):
    states = tiny.history()
    step(states[0])
    before = len(compilations)
    phases = [int(step(step(state)[0])[1].phase) for state in states]
    assert phases == [0, 1, 2, 3, 4, 5, 5]
    assert len(compilations) == before


def test_the_key_decides_the_result():
    state = tiny.history()[5]
    assert same(step(state), step(state))
    assert not same(step(state)[0], step(state, key=jax.random.key(1))[0])


@pytest.mark.parametrize(
    ("phase", "weights", "chain"),
    [(0, [0], False), (2, [2], False), (3, [0, 1, 2], False), (4, [], True), (5, [0, 1, 2], True)],
)
def test_each_phase_changes_its_own_parts(phase, weights, chain):
    before = tiny.history()[phase]
    after, _ = step(before)
    pairs = zip(before.params.weights, after.params.weights, strict=True)
    assert [link for link, pair in enumerate(pairs) if not same(*pair)] == weights
    assert same(before.chain, after.chain) != chain


def test_in_fine_tuning_the_hdp_changes_the_dbm():
    state = tiny.history()[5]
    sites = state.chain.sites | {"topics": state.chain.sites["topics"][:, ::-1]}
    other = state.replace(chain=state.chain.replace(sites=sites))
    assert not same(step(state)[0].params.weights, step(other)[0].params.weights)


@pytest.mark.parametrize("phase", [0, 3, 4, 5])
def test_masked_rows_change_nothing(phase):
    state, mask = step(tiny.history()[phase])[0], np.arange(32) < 20  # Past any opening.
    junk = Batch(np.where(mask[:, None], BATCH.x, np.nan), np.where(mask, ROWS, 0), mask)
    assert same(step(state, junk)[0], step(state, BATCH._replace(mask=mask))[0])
    assert same(
        step(state, junk._replace(mask=mask & False))[0], state.replace(step=state.step + 1)
    )


def test_running_totals_equal_a_recount():
    chain = tiny.history()[-1].chain
    topic_words, class_tables = (
        np.zeros_like(chain.topic_words),
        np.zeros_like(chain.classes.tables),
    )
    np.add.at(topic_words, (chain.assignments, chain.corpus.words), 1)
    np.add.at(class_tables, chain.corpus.labels, chain.tables)
    assert_array_equal(chain.topic_words, topic_words)
    assert_array_equal(chain.classes.tables, class_tables)
    words = np.zeros((12, 16))
    np.add.at(words, (chain.corpus.labels[:, None], chain.corpus.words), 1)
    assert_array_equal(tiny.history()[-1].class_words, words)
    assert topic_words.sum() == 20 * len(X)


def test_scan_and_vmap_over_rates_and_penalties():
    recipe = replace(
        RECIPE,
        phases=[Phase("machine", 5, Likelihood())],
        penalty=dbm.Sparsity(),
        negative=dbm.Tempered(replicas=2),
        recognition=dbm.Upward,
    )

    def run(rate, weight):
        state = jhdbm.init(KEY, X, LABELS, recipe, learning_rate=rate, penalty_weight=weight)
        end, _ = jax.lax.scan(
            lambda s, _: jhdbm.train_step(KEY, s, BATCH, recipe), state, length=20
        )
        before, after = state.params, end.params
        return jnp.abs(after.weights[0] - before.weights[0]).max(), after.offsets[1].mean()

    moved, activity = jax.vmap(run)(jnp.array([0, 0.05, 0.05]), jnp.array([0, 0, 100.0]))
    assert moved[0] == 0 < moved[1]
    assert activity[2] < activity[1] - 0.02


def test_nuts_runs_inside_the_step():
    recipe = replace(
        recipes.paper("vectors", hidden=(), words=4, draws=5),
        phases=[Phase("topics", 1, Conditional(), BottomUp())],
        prior=hdp.Prior(max_topics=2, max_superclasses=2),
        kernel=hdp.NUTS(max_tree_depth=3),
    )
    start = state = jhdbm.init(KEY, X[:4], [0, 0, 1, 1], recipe)
    for _ in range(20):
        state, info = jhdbm.train_step(
            KEY, state, Batch(X[:3], np.arange(3), np.arange(3) < 2), recipe
        )
    assert info.finite
    assert state.chain.lengths.tolist() == [5, 5, 0, 0]
    assert state.chain.sites["alpha1"] != start.chain.sites["alpha1"]
    assert np.isfinite(jhdbm.score(state.model, X[:2], [0, 1], X[:2])).all()


def test_equal_presets_hash_equal():
    assert len({recipes.characters(), recipes.characters(), recipes.characters(20)}) == 2


def test_joint_words_follow_their_enumerated_target():
    oracle = Oracle("deep", strength=1.0)
    params, below, prior = oracle.params, np.float32([1.0, 0.3]), np.array([0.2, 0.5, 0.3])
    rest = oracle.biases[2] + expit(oracle.biases[1]) @ oracle.weights[1]

    def mass(pair):
        on = expit(rest + oracle.weights[2][:, pair].sum(1))
        return prior[pair].prod() * np.prod(on**below * (1 - on) ** (1 - below))

    def sweep(current, keys):
        proposals = random.categorical(keys[0], jnp.tile(prior, (20_000, 1)), 2)
        return words.metropolis(keys[1], params, below, current, proposals), None

    found, _ = jax.lax.scan(sweep, jnp.zeros((20_000, 2), int), jax.random.split(KEY, (100, 2)))
    exact = np.array([mass(list(pair)) for pair in itertools.product(range(3), repeat=2)])
    assert_frequencies(np.bincount(found @ np.array([3, 1]), minlength=9), exact / exact.sum())


@pytest.mark.parametrize(
    "recipe",
    [
        recipes.characters(8, 2, hidden=(4,), words=4, draws=4, topics=4),
        recipes.paper(hidden=(10_000,), words=10_000, draws=1000),
    ],
    ids=["default", "the paper's size"],
)
def test_the_step_lowers_for_cuda_and_tpu(recipe):
    x = np.zeros((100, recipe.front_end.size, recipe.front_end.size), np.float32)
    corpus, _ = blank_corpus(100, recipe).labelled(np.arange(100) // 2)
    state = jax.eval_shape(partial(fresh, recipe=recipe), KEY, x, corpus, None)
    leaves, structure = jax.tree.flatten(state)

    def step(key, leaves, *batch):
        state = jax.tree.unflatten(structure, leaves)
        return jax.tree.leaves(jhdbm.train_step(key, state, Batch(*batch), recipe))

    exported = jax.export.export(jax.jit(step), platforms=("cuda", "tpu"))(
        KEY, leaves, x, np.arange(100), np.ones(100, bool)
    )
    assert "optimization_barrier" not in exported.mlir_module()
    assert ("convolution" in exported.mlir_module()) == (recipe.encoder is not None)
    assert exported.platforms == ("cuda", "tpu")
    assert [a.shape for a in exported.out_avals[: len(leaves)]] == [a.shape for a in leaves]
