"""One convolutional DBM reads by its own mean field, draws, and fills in."""

import functools
from dataclasses import replace

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

import jhdbm
from jhdbm import dbm, evaluate, plot, recipes

KEY, SIDE = jax.random.key(0), 16


def scribbles(classes, each):
    """A class is a line through five points, which each drawing moves a little."""
    rng, steps = np.random.default_rng(classes), np.linspace(0, 1, 24)[:, None, None, None, None]
    corners = rng.uniform(3, 17, (classes, 1, 5, 2)) + rng.normal(0, 0.9, (classes, each, 5, 2))
    points = (1 - steps) * corners[:, :, :-1] + steps * corners[:, :, 1:]
    points = (
        np.moveaxis(points, 0, 2).reshape(classes * each, -1, 2).round().clip(0, 19).astype(int)
    )
    images = np.zeros((classes * each, 20, 20), np.float32)
    images[np.arange(len(images))[:, None], points[..., 0], points[..., 1]] = 1
    return images, np.arange(classes).repeat(each)


X, LABELS = scribbles(100, 8)
NEW, NEW_LABELS = scribbles(20, 8)


@pytest.fixture(autouse=True, scope="module")
def optimised():
    """Here running takes longer than compiling."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@functools.cache
def model():
    sizes = {"words": 64, "draws": 200, "topics": 16, "superclasses": 8, "effort": 0.1}
    recipe = recipes.characters_dbm(SIDE, (16, 16, 32), **sizes)
    phases = replace(recipe.phases[0], min_steps=500), *recipe.phases[1:]
    return jhdbm.fit(KEY, X, LABELS, replace(recipe, phases=phases, batch_size=48), progress=False)


def nearest(drawn):
    """An independent critic: the new class whose mean glyph is the most alike."""
    glyphs = np.reshape(jhdbm.visible(model(), NEW), (len(NEW), -1))
    scorer = evaluate.cosine(lambda rows: np.reshape(rows, (len(rows), -1)) - glyphs.mean(0))
    return scorer(glyphs, NEW_LABELS, np.asarray(drawn)).argmax(1)


def test_the_features_are_the_fixed_point_of_the_models_own_energy():
    params, v = model().params, jhdbm.visible(model(), NEW).reshape(len(NEW), -1)
    assert model().recipe.encoder is None
    assert params.depth == 4
    settled = dbm.mean_field(params, v)
    assert np.mean(settled.residual <= 1e-4) > 0.95
    assert_allclose(jhdbm.features(model(), NEW), settled.means[-1], rtol=5e-3, atol=5e-3)
    one_pass = dbm.mean_field(params, v, iterations=0).means[-1]
    assert np.abs(one_pass - settled.means[-1]).max() > 0.1


def test_it_learns_new_classes_better_than_cosine_on_its_input():
    other = np.arange(160)[:, None] % 8 != np.arange(8)
    ours, control = (
        # Each drawing is a query in seven tasks, whose examples have another place in their class.
        np.mean((scores.reshape(160, 20, 8).argmax(1) != NEW_LABELS[:, None])[other])
        for scores in (
            np.asarray(jhdbm.score(model(), NEW, np.arange(160), NEW)),
            evaluate.cosine(functools.partial(jhdbm.visible, model()))(NEW, np.arange(160), NEW),
        )
    )
    assert ours < control


def test_it_draws_varied_members_of_a_class_that_it_has_not_seen():
    drawn = np.array([jhdbm.generate(KEY, model(), NEW[[8 * c]], 8) for c in range(20)])
    assert np.mean(nearest(drawn.reshape(-1, SIDE, SIDE)) == NEW_LABELS) > 0.5  # Chance is 0.05.
    assert drawn.std(1).mean() > 0.02


def test_complete_keeps_what_is_known_and_draws_the_rest_as_the_class_has_it():
    known = np.broadcast_to(np.arange(20) < 10, (20, 20))
    x, gap = np.where(known, NEW, np.nan), np.s_[:, :, 10:]

    def likeness(offset):
        rows = [slice(8 * c, 8 * c + 8) for c in range(10)]
        filled = np.vstack([
            jhdbm.complete(KEY, model(), x[each][4:], known, examples=NEW[rows[c - offset]][:4])
            for c, each in enumerate(rows)
        ])  # fmt: skip
        truth = NEW.reshape(20, 8, 20, 20)[:10, 4:].reshape(-1, 20, 20)
        assert_array_equal(filled[:, :, :10], truth[:, :, :10])
        blurred = (gaussian_filter(each[gap], (0, 1, 1)).ravel() for each in (filled, truth))
        return np.corrcoef(*blurred)[0, 1]

    assert likeness(0) > likeness(1) + 0.05
    for given in ({"label": 3}, {}):
        assert np.isfinite(jhdbm.complete(KEY, model(), x[:4], known, **given)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"known": np.ones((7, 7), bool)}, "shape of x"),
        ({"known": np.full((20, 20), 0.5)}, "true or false"),
        ({"label": 1000}, "model.classes"),
        ({"label": 1, "examples": NEW[:1]}, "either"),
        ({"x": np.full((1, 20, 20), np.nan)}, "finite"),
        ({"x": 220 - 180 * NEW[:1]}, "scan"),
    ],
)
def test_complete_refuses_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        jhdbm.complete(KEY, model(), **{"x": NEW[:1], "known": np.ones((20, 20), bool), **change})


def test_it_is_saved_whole_and_every_layer_has_a_picture(tmp_path):
    for item in (model(), model().params):
        jhdbm.save(tmp_path, item)
        assert jax.tree.all(jax.tree.map(np.array_equal, jhdbm.load(tmp_path), item))
    axes = plot.layers(Figure(), model(), side=2)
    sides = [ax.images[0].get_array().shape[0] // 2 - 2 for ax in axes]
    assert sides[:2] == [6, 10]  # The receptive fields of a unit in the first two layers.
    assert sides[3] == SIDE


def test_photographs_are_read_by_mean_field_too():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(27), 8)
    colours = 40 + 85 * np.array(np.unravel_index(labels, (3, 3, 3))).T
    x = (colours[:, None, None] + rng.integers(-30, 30, (216, 10, 12, 3))).astype(np.uint8)
    new, sizes = np.isin(labels, [2, 6, 18]), {"words": 32, "topics": 8, "effort": 0.3}
    recipe = recipes.natural_images_dbm(8, (8, 8, 8), **sizes)
    recipe = replace(recipe, phases=recipe.phases[:2], batch_size=32)
    fitted = jhdbm.fit(KEY, x[~new], labels[~new], recipe, progress=False)
    tasks = evaluate.episodes(0, x[new], labels[new], count=10, ways=3)
    assert evaluate.one_shot_error(functools.partial(jhdbm.score, fitted), tasks).mean < 0.1
    known = np.broadcast_to(np.arange(12) < 6, (10, 12))
    # So few steps train the guess, and not yet the chains.
    red = jhdbm.complete(KEY, fitted, x[labels == 19], known, label=19, sweeps=0)
    assert red.shape == (8, 10, 12, 3)
    assert red[:, :, 6:].mean((0, 1, 2)).argmax() == 0
