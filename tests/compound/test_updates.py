"""Updates compose, and no setting is silently ignored."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jhdbm
from jhdbm import Batch, Phase, compound, dbm, hdp, parallel, recipes
from jhdbm.compound import Conditional, Encoded, Episodes, Greedy, Likelihood, Together, from_loss
from tests.compound import tiny
from tests.compound.tiny import KEY, LABELS, X, same
from tests.dbm.oracle import Oracle
from tests.tolerance import assert_mean

ROWS = np.arange(0, 96, 6)
BATCH = Batch(X[ROWS], ROWS, ROWS >= 0)
SMALL = replace(
    recipes.paper("binary", hidden=(6,), words=5, draws=4),
    prior=hdp.Prior(3, 0),
    batch_size=16,
    predictor=compound.Predictor(),
)


def begin(objective, words=None, **settings):
    recipe = replace(SMALL, phases=[Phase("only", 10, objective, words)], **settings)
    return jhdbm.init(KEY, X, LABELS, recipe)


def step(state, count=1):
    for _ in range(count):
        state, _ = jhdbm.train_step(KEY, state, BATCH)
    return state


def distance(first, second):
    return float(optax.tree.norm(optax.tree.sub(first.params.weights, second.params.weights)))


def activity(params, data):
    return 10 * data.mean(data.layers[1].mean(1))


@pytest.mark.parametrize("objective", [Likelihood(), Episodes(tree=False)])
def test_a_penalty_on_inferred_layers_has_its_gradient(objective):
    start = begin(objective, penalty=activity, optimizer=optax.sgd, centre=False)
    free, penalised = (step(start.replace(penalty_weight=jnp.float32(w))) for w in (0, 1))

    def loss(params):
        return 10 * SMALL.infer(params, np.float32(BATCH.x)).means[0].mean()

    expected = start.learning_rate * jax.grad(loss)(start.params).biases[1]
    assert np.abs(expected).min() > 1e-3
    assert_allclose(free.params.biases[1] - penalised.params.biases[1], expected, atol=1e-5)


def test_greedy_keeps_what_another_update_learns():
    def lift(key, model, own, inputs):
        return -model.params.weights[1].sum() - model.params.biases[2].sum()

    other = from_loss(lift, ["params"], optimizer=optax.sgd)
    start = begin(Together(other, Greedy(0)), centre=False)
    end, gain = step(start, 3).params, 3 * start.learning_rate
    assert_allclose(end.weights[1], start.params.weights[1] + gain, atol=1e-6)
    assert np.all(end.biases[2] > start.params.biases[2] + gain / 2)
    assert not same(end.weights[0], start.params.weights[0])


def test_greedy_alone_is_a_stack_of_rbms():
    start = begin(Greedy(0))
    rbms, method = dbm.stack.split(start.params), replace(SMALL.method, negative=dbm.Contrastive())
    learner, state, own = dbm.learner(KEY, rbms[0], method), start, start.own(Greedy(0))
    inputs = compound.Inputs(jnp.float32(BATCH.x), ROWS, ROWS, ROWS >= 0)
    for key in jax.random.split(KEY, 3):
        learner, _ = dbm.update(key, learner, inputs.v, method, rate=0.1)
        state, own, _ = jax.jit(Greedy(0).step)(key, state, own, inputs, 0.1)
    expected = dbm.stack.join(start.params, [learner.params, rbms[1]])
    jax.tree.map(lambda *pair: assert_allclose(*pair, atol=1e-4), state.params, expected)


def test_supervised_leaves_the_offsets_and_keeps_to_the_trust_region():
    free, held = (begin(Episodes(tree=False, rebuild=1.0), trust=t) for t in (None, 1e-4))
    assert same(step(free).params.offsets, free.params.offsets)
    assert 0 < distance(step(held), held) < distance(step(free), free) / 20


@pytest.mark.parametrize("objective", [Likelihood(), Episodes(tree=False)])
def test_a_ready_made_optimiser_follows_the_rate(objective):
    start = begin(objective, optimizer=optax.sgd(0.1))
    moved = [
        distance(step(start.replace(learning_rate=f * start.learning_rate)), start)
        for f in (0, 1, 3)
    ]
    assert moved[0] == 0 < moved[1] == pytest.approx(moved[2] / 3, rel=1e-2)


@dataclass(frozen=True)
class Standing:
    def __call__(self, key, params, chains, data):
        return chains, data


def test_the_default_presets_use_their_negative_phase():
    assert recipes.vectors().phases[-1].objective == Conditional()
    for negative, learns in ((dbm.Persistent(), True), (Standing(), False)):
        start = begin(Conditional(), Encoded(), negative=negative, optimizer=optax.sgd)
        assert (distance(step(start), start) > 1e-5) == learns


def test_any_negative_phase_samples_the_conditional_machine():
    oracle, top = Oracle("deep"), np.array([[1.0, 0, 1]])
    data = dbm.Cases(dbm.mean_field(oracle.params, oracle.visible[:1], top=top).layers, jnp.ones(1))
    negative = dbm.negative.from_cases(dbm.Tempered(40, replicas=2, hottest=0.7), top=True)
    draw = jax.jit(jax.vmap(lambda key: negative(key, oracle.params, (), data)[1].layers))
    layers = [layer[:, 0] for layer in draw(jax.random.split(KEY, 10_000))]
    exact = oracle.probabilities(np.all(oracle.layers[-1] == top, 1)) @ oracle.statistics(
        oracle.layers
    )
    assert_mean(oracle.statistics(layers), exact)


@pytest.mark.parametrize(
    "setting",
    [{"negative": dbm.Tempered()}, {"penalty": activity}, {"kernel": hdp.Gibbs(refreshes=1)}],
)
def test_a_setting_that_no_phase_reads_is_reported(setting):
    with pytest.warns(UserWarning, match=f"{next(iter(setting))} is set"):
        replace(SMALL, phases=[Phase("only", 1, Greedy(0))], **setting).check()


def test_nuts_takes_over_the_clustered_tree():
    prior, kernel = hdp.Prior(3, 4), hdp.NUTS(max_tree_depth=2)
    corpus, _ = hdp.from_counts(20 * np.eye(2, dtype=int)[[0, 0, 1, 1]]).labelled(range(4))
    moved = jax.jit(hdp.cluster_classes)(KEY, kernel.start(KEY, corpus, prior), prior)
    position = jax.jit(kernel.adopt)(moved, prior).extra
    found = jax.jit(kernel._state)(KEY, corpus, prior, position).sites
    assert len(set(moved.sites["parents"].tolist())) == 2
    for name, site in moved.sites.items():
        assert_allclose(found[name], site, rtol=1e-3, atol=1e-5, err_msg=name)


def test_recipes_that_cannot_work_are_refused():
    with pytest.raises(ValueError, match="words before Conditional"):
        begin(Conditional())
    with pytest.raises(ValueError, match="links from 0 to 1"):
        begin(Greedy(2))
    with pytest.raises(TypeError, match="from_loss"):
        begin(lambda key, learners, lesson, method: None)
    with pytest.raises(ValueError, match="trainable"):
        from_loss(activity, ["weights"])
    with pytest.raises(ValueError, match=r"other \['penalty'\]"):
        jhdbm.train_step(KEY, tiny.history()[0], BATCH, replace(tiny.RECIPE, penalty=activity))


def test_the_state_holds_nothing_that_no_phase_uses():
    state = begin(None, Encoded())
    assert not jax.tree.leaves(state.updates)
    assert begin(Greedy(0)).own(Greedy(0))[1].opt_state == ()
    assert begin(Likelihood(), negative=dbm.Contrastive()).own(Likelihood()).chains == ()


class Visits(NamedTuple):
    chains: jax.Array
    counts: jax.Array

    split_by_rows = ("counts",)


@dataclass(frozen=True)
class Count(compound.Update):
    def init(self, key, state):
        return Visits(jax.random.key(1), jnp.zeros(state.rows))

    def step(self, key, state, own, inputs, rate):
        counts = own.counts.at[inputs.index].add(inputs.mask)
        return state, own._replace(counts=counts), {"most": counts.max()}


def test_an_update_keeps_its_state_across_phases_saves_and_reports(tmp_path):
    phases = [Phase("a", 2, Count()), Phase("b", 1, Together(Likelihood(), Count(), Count()))]
    recipe, infos = replace(SMALL, phases=phases), []
    options = {"checkpoint": tmp_path, "callback": lambda _, info: infos.append(info)}
    jhdbm.fit(KEY, X, LABELS, recipe, progress=False, **options)
    state = jhdbm.load(tmp_path, recipe)
    assert_array_equal(state.own(Count()).counts, np.full(len(X), 4))
    assert state.own(Count()).chains == jax.random.key(1)
    assert set(infos[0].diagnostics) == {"Count/most"}
    assert set(infos[-1].diagnostics) == {"Likelihood/error", "Count/most", "Count 2/most"}
    assert_array_equal(infos[-1].error, infos[-1].diagnostics["Likelihood/error"])
    _, info = jhdbm.train_step(KEY, state.replace(step=0 * state.step), BATCH, donate=True)
    assert (info.error, info.diagnostics["Count/most"]) == (0, 5)
    assert info.diagnostics["Likelihood/error"] == 0
    assert state.params.weights[0].is_deleted()


def test_sharding_goes_by_declaration_and_not_by_name():
    placed = parallel.shard(
        parallel.mesh(), {"chains": [jnp.ones(4)], "a": Visits(*jnp.ones((2, 4)))}
    )
    assert [bool(leaf.sharding.spec) for leaf in jax.tree.leaves(placed)] == [False, True, False]


def test_a_loss_that_is_not_finite_stops_fit_before_it_does_harm():
    def loss(key, model, own, inputs):
        return jnp.log(own + 0.025)

    update = from_loss(loss, [], init=lambda *_: jnp.zeros(()))
    with pytest.raises(jhdbm.Diverged) as caught:
        jhdbm.fit(KEY, X, LABELS, replace(SMALL, phases=[Phase("a", 9, update)]), progress=False)
    assert caught.value.state.step == 3
    assert np.isfinite(caught.value.state.own(update).own)


def test_a_held_out_class_is_the_new_class_of_a_model_without_it():
    model, rows = tiny.model(), np.array([0, 50, 100])
    counts, labels = jhdbm.features(model, X[rows]), jnp.asarray(rows // 13)
    predictive, known = model.recipe.predictor.predictive(model), model.posteriors
    found = predictive.words(*predictive.held_out_classes(counts, labels, known))
    for row, label in enumerate(labels):
        slot, rest = (
            known.parent_probs[label].argmax(),
            predictive.tree.parents_without(label[None]),
        )
        level = jax.tree.map(lambda a, b, s=slot: a.at[s].set(b[0]), model.tree.parent_level, rest)
        blind = predictive.replace(
            tree=predictive.tree.replace(levels=model.tree.levels | {"superclasses": level}),
            superclass_words=model.superclass_words.at[slot].add(-known.mean_words[label]),
        )
        expected = blind.words(blind.new_classes(counts[row, None], jnp.zeros(1, int), 1))
        assert_allclose(found[row], expected[0], atol=0.01)  # Episodes make fewer passes of EM.


def test_recall_teaches_the_upward_pass_the_words_that_the_hdp_holds():
    def drawn(key, documents, params, recipe):
        return jnp.broadcast_to(documents.v[:, :1] > 0, documents.words.shape).astype(int)

    state = step(begin(compound.Recall(), drawn), 60)
    assert_array_equal(jhdbm.features(state.model, X[ROWS]).argmax(1), X[ROWS, 0])


def test_a_tally_is_exact_after_one_pass_and_the_next_replaces_it():
    state = begin(compound.Tally(), predictor=compound.Predictor(power=0.5))
    for scale in (1, 5):
        state = state.replace(params=optax.tree.scale(scale, state.params))
        for start in range(0, len(X), 16):
            rows = np.arange(start, start + 16)
            state, _ = jhdbm.train_step(KEY, state, Batch(X[rows % len(X)], rows, rows < len(X)))
        words = np.sqrt(jhdbm.features(state.model, X))
        words /= words.sum(1, keepdims=True)
        assert_allclose(state.mean_words, words.reshape(12, 13, -1).mean(1), rtol=1e-4)
