"""The temporal preset, on made-up gaits: limit cycles with postures and periods of their own."""

import itertools
from dataclasses import replace

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import jhdbm
from jhdbm import datasets, plot, recipes
from jhdbm.compound.segmentation import smooth
from jhdbm.compound.styles import every_window

KEY = jax.random.key(0)
CHANNELS = 8
PERIODS = {"amble": 44, "hurry": 22, "march": 30, "stomp": 36, "new": 27}


def gait(style, frames=300, start=0):
    """An amble and a hurry differ in nothing but their pace. The last channel is constant."""
    rng = np.random.default_rng(max(list(PERIODS).index(style), 1))
    posture, (shift, overtone) = rng.normal(0, 25, CHANNELS), rng.uniform(0, 7, (2, CHANNELS))
    phase = 2 * np.pi * np.arange(start, start + frames)[:, None] / PERIODS[style]
    swing = rng.uniform(8, 20, CHANNELS) * (
        np.sin(phase + shift) + np.sin(2 * phase + overtone) / 3
    )
    poses = posture + swing + np.random.default_rng(start).normal(0, 0.1, swing.shape)
    return np.where(np.arange(CHANNELS) < CHANNELS - 1, poses, 7.0)


def period(frames):
    power = np.abs(np.fft.rfft(frames - frames.mean(0), 4096, axis=0)) ** 2
    return 4096 / power.sum(1).argmax()


def assert_walks_like(frames, style):
    """A statue has a range of 0, and the styles' periods are at least a tenth apart."""
    real = gait(style)
    assert_allclose(period(frames), PERIODS[style], rtol=0.1)
    assert np.abs(frames.mean(0) - real.mean(0)).max() < 5
    assert 0.7 < frames.std(0).mean() / real.std(0).mean() < 1.3
    assert np.abs(np.diff(frames, 2, axis=0)).mean() < 2 * np.abs(np.diff(real, 2, axis=0)).mean()
    assert_allclose(frames[:, -1], 7, atol=1e-3)


@pytest.fixture(scope="module")
def model():
    styles = list(PERIODS)[:-1]
    x = np.concatenate([datasets.windows(gait(style), 16) for style in styles])
    recipe = recipes.motion(hidden=(64,), words=128, draws=50, topics=8, superclasses=4, effort=0.5)
    return jhdbm.fit(KEY, x, np.repeat(styles, len(x) // 4), recipe, progress=False)


def test_the_words_tell_paces_apart_where_postures_cannot(model):
    for column, style in enumerate(("amble", "hurry")):
        chances = jhdbm.predict_proba(model, datasets.windows(gait(style, 100, 1000), 16))
        assert np.mean(chances.argmax(1) == column) > 0.95


@pytest.mark.parametrize("style", ["amble", "hurry", "stomp"])
def test_a_known_style_goes_on_for_long(model, style):
    assert_walks_like(jhdbm.rollout(KEY, model, frames=3000, label=style)[-300:], style)


@pytest.mark.parametrize("step", [1, 5, 16])
def test_a_new_style_goes_on_from_its_last_frame_and_is_no_loop(model, step):
    example = gait("new", 96)
    examples = datasets.windows(example, 16, step)
    assert_array_equal(every_window(model, examples), datasets.windows(example, 16))
    frames = jhdbm.rollout(KEY, model, examples, 600)
    assert_walks_like(frames[300:], "new")
    assert_allclose(frames, jhdbm.rollout(KEY, model, example, 600), atol=1e-2)
    steps = np.linalg.norm(np.diff(np.vstack([example, frames[:1]]), axis=0), axis=1)
    assert steps[-1] < 1.5 * steps[:-1].max()
    assert np.linalg.norm(frames[:, None] - example, axis=2).min() > 0.5
    assert np.abs(frames - jhdbm.rollout(jax.random.key(1), model, examples, 600)).mean() > 1


def test_windows_from_different_takes_are_not_joined(model):
    assert len(every_window(model, [gait("march", 16), gait("stomp", 16)])) == 2


def test_a_forecast_beats_the_last_frame_and_the_mean(model):
    real = gait("march", 26, 1003)
    forecast = jhdbm.rollout(KEY, model, real[:16], 10, "march", variety=0)
    controls = real[15], gait("march").mean(0)
    error, *others = (np.mean((guess - real[16:]) ** 2) for guess in (forecast, *controls))
    assert error < min(others) / 4


def test_styles_change_smoothly_on_the_way_and_an_added_one_survives_a_save(model, tmp_path):
    jhdbm.save(tmp_path, jhdbm.add_class(model, datasets.windows(gait("new", 96), 16), "new"))
    labels = np.repeat(["march", "new"], 400)
    frames = jhdbm.rollout(KEY, jhdbm.load(tmp_path), frames=800, label=labels)
    assert_walks_like(frames[100:400], "march")
    assert_walks_like(frames[500:], "new")
    steps = np.linalg.norm(np.diff(frames, axis=0), axis=1)
    assert steps[390:450].max() < 1.5 * max(steps[100:390].max(), steps[500:].max())


@pytest.mark.parametrize("label", ["stomp", None])
def test_missing_joints_follow_the_others(model, label):
    real, known = gait("stomp", 200, 1000), np.arange(CHANNELS) >= 2
    filled = jhdbm.complete(KEY, model, np.where(known, real, np.nan)[None], known, label)[0]
    assert_array_equal(filled[:, known], real[:, known])
    assert np.mean((filled - real)[:, ~known] ** 2) < real[:, ~known].var(0).mean() / 3


def test_a_spliced_recording_is_labelled_and_a_strange_style_is_none_of_these(model):
    takes = [gait(style, 200, 1000) for style in ("amble", "hurry", "new", "march", "stomp")]
    takes[-1] = 60 - takes[-1]
    added = jhdbm.add_class(model, datasets.windows(gait("new", 96), 16), "new")
    chances = jhdbm.segment(added, np.vstack(takes))
    assert chances.shape == (1000, 6)
    assert np.mean(chances.argmax(1) == np.repeat([0, 1, 4, 2, 5], 200)) > 0.95
    assert np.count_nonzero(np.diff(chances.argmax(1))) <= 6


def test_smoothing_equals_a_sum_over_all_paths():
    likelihoods = softmax(np.random.default_rng(0).normal(size=(5, 3)), 1)
    transitions, expected = 0.75 * np.eye(3) + 0.25 / 3, np.zeros((5, 3))
    for path in itertools.product(range(3), repeat=5):
        weight = likelihoods[range(5), path].prod() * transitions[path[:-1], path[1:]].prod()
        expected[range(5), path] += weight
    assert_allclose(smooth(likelihoods, 4.0), expected / expected.sum(1, keepdims=True))


def test_a_temporal_model_generates_windows_and_is_drawn(model):
    examples = datasets.windows(gait("new", 60), 16)
    assert jhdbm.generate(KEY, model, examples, 3).shape == (3, 16, CHANNELS)
    for draw in (plot.tree, plot.topics, plot.filters):
        assert draw(Figure().subplots(), model).images


@pytest.mark.parametrize("length", [1, 4])
def test_short_windows_missing_labels_and_a_class_that_never_moves_stay_finite(length):
    takes = gait("march", 40), gait("stomp", 40), np.ones((40, CHANNELS))
    x = np.concatenate([datasets.windows(take, length) for take in takes])
    labels, labelled = np.repeat(range(3), len(x) // 3), np.arange(len(x)) % 5 > 0
    recipe = recipes.motion(hidden=(), words=8, draws=4, topics=2, superclasses=0, effort=0.01)
    model = jhdbm.fit(KEY, x, labels, recipe, labelled=labelled, progress=False)
    assert np.isfinite(jhdbm.rollout(KEY, model, takes[0][:length], 20)).all()
    assert_allclose(jhdbm.rollout(KEY, model, frames=20, label=2), 1, atol=0.2)
    assert jhdbm.segment(model, takes[0]).shape == (40, 4)


def test_bad_requests_are_explained(model):
    static, frames = model.replace(styles=None), gait("new", 40)
    for call, message in (
        (lambda: jhdbm.rollout(KEY, model), "examples of a new style, or label="),
        (lambda: jhdbm.rollout(KEY, model, label="skip"), "model.classes"),
        (lambda: jhdbm.rollout(KEY, model, frames=3, label=["march"] * 2), "each of 3 frames"),
        (lambda: jhdbm.rollout(KEY, model, frames[:9]), "at least 16 frames"),
        (lambda: jhdbm.rollout(KEY, model, frames[:, :5]), "as in training"),
        (lambda: jhdbm.rollout(KEY, model, frames, 10**10), "at most"),
        (lambda: jhdbm.rollout(KEY, static, frames), "temporal model"),
        (lambda: jhdbm.segment(model, frames[:9]), "at least 16 frames"),
        (lambda: jhdbm.segment(model, frames[None]), "not windows"),
        (lambda: replace(model.recipe, encoder=None), "an encoder"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
