import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen
from numpy.testing import assert_allclose

from jhdbm import augment, frontends
from jhdbm._numerics import convolution

KEY = jax.random.key(0)
LETTER = np.zeros((20, 20))
LETTER[2:18, 4:6] = LETTER[16:18, 4:15] = 1


def apply(front_end, x, labels=None):
    labels = np.full(len(x), -1) if labels is None else labels
    fitted = jax.tree.map(jnp.asarray, front_end.fit(KEY, x, labels))
    v = front_end(fitted, jnp.asarray(x))
    return np.asarray(v), np.asarray(front_end.restore(fitted, v))


def test_whitening_within_classes_is_undone_and_keeps_rounding_small():
    rng, labels = np.random.default_rng(0), np.arange(600) % 3
    x = rng.normal(size=(600, 3)) @ rng.normal(size=(3, 3)) + 5 * np.eye(3)[labels]
    v, back = apply(frontends.Whiten(within=True, shrinkage=0), x, labels)
    spread = v - np.array([v[labels == label].mean(0) for label in range(3)])[labels]
    assert_allclose(spread.T @ spread / 600, np.eye(3), atol=0.01)
    assert_allclose(back, x, atol=1e-4)
    windows = np.column_stack([x, 1e-14 * rng.normal(size=600), np.ones(600)]).reshape(-1, 2, 5)
    for front_end in (frontends.Standardise(floor=0.01), frontends.Windows()):
        assert np.abs(apply(front_end, windows, labels[:300])[0][..., 3:]).max() < 1e-6


def test_patch_features_tell_textures_apart_whatever_their_brightness():
    rng, stripes = np.random.default_rng(0), np.tile(60.0 * (np.arange(12) % 4 < 2), (12, 1))
    x = np.array([stripes, stripes.T] * 20)[..., None] + rng.uniform(0, 150, (40, 1, 1, 3))[..., :1]
    x = (x + rng.uniform(0, 10, (40, 12, 12, 3))).astype(np.uint8)
    v, _ = apply(frontends.Patches(12, filters=8, window=4, regions=2), x)
    assert v.shape == (40, 2, 2, 8)
    assert np.abs(v[0::2] - v[0]).mean() < np.abs(v[1::2] - v[0]).mean() / 2


def test_an_nnx_module_is_a_front_end():
    # Flax 0.12.12's NNX does not import beside JAX 0.12.
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    x, module = np.eye(3), nnx.Linear(3, 2, rngs=nnx.Rngs(0))
    assert_allclose(apply(frontends.Network(module), x)[0], module.kernel[...])


def test_a_linen_module_is_a_front_end():
    x = np.eye(3)
    variables = {"params": {"kernel": 2 * np.eye(3), "bias": np.ones(3)}}
    assert_allclose(apply(frontends.Network(linen.Dense(3), variables), x)[0], 2 * x + 1)


def test_turns_treat_a_class_alike_and_reach_all_eight():
    labels = jnp.arange(200) // 2
    turned = np.asarray(augment.Turns()(KEY, jnp.tile(LETTER, (200, 1, 1)), labels))
    assert_allclose(turned[::2], turned[1::2])
    assert len(np.unique(turned, axis=0)) == 8


def test_jitter_moves_and_mirrors_as_asked():
    dots = jnp.zeros((2000, 21, 21)).at[:, 10, 7].set(1)
    moved = augment.Jitter(shift=0.05, stretch=0)(KEY, dots, None)
    columns = moved.sum(1) @ jnp.arange(21.0)
    assert columns.mean() == pytest.approx(7, abs=4 * 1.05 / np.sqrt(2000))
    assert columns.std() == pytest.approx(1.05, abs=4 * 1.05 / np.sqrt(4000))
    mirrored = augment.Jitter(0, 0, mirror=True)(KEY, dots, None)
    assert set(np.asarray(mirrored[:, 10].argmax(1))) == {7, 13}


@pytest.mark.parametrize(
    ("window", "stride", "pad"), [(3, 1, 1), (4, 2, 1), (3, 3, 0), (3, 2, 0), (2, 3, 0)]
)
def test_convolution_gradients_are_those_of_jax(window, stride, pad):
    def plain(x, w):
        layout = "NHWC", "HWIO", "NHWC"
        return jax.lax.conv_general_dilated(
            x, w, [stride] * 2, [(pad, pad)] * 2, None, None, layout
        )

    rng = np.random.default_rng(0)
    arrays = rng.normal(size=(2, 7, 8, 3)), rng.normal(size=(window, window, 3, 4))
    found, expected = (
        jax.jit(jax.grad(lambda x, w, f=f: jnp.sin(f(x, w)).sum(), (0, 1)))(*arrays)
        for f in (lambda x, w: convolution.correlate(x, w, stride, pad), plain)
    )
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-3), found, expected)


@pytest.mark.parametrize("sides", [(1, 1), (4, 4), (7, 9), (16, 16), (9, 14), (2, 65)])
def test_winograd_equals_direct_convolution_with_its_gradients(sides):
    def direct(x, w):
        return convolution._native(x, w, 1, 1, "HWNC")

    rng = np.random.default_rng(0)
    x, w, weights = (
        np.float32(rng.normal(size=s)) for s in ((*sides, 2, 3), (3, 3, 3, 4), (*sides, 2, 4))
    )
    found, expected = (
        jax.jit(lambda x, w, f=f: (f(x, w), jax.vjp(f, x, w)[1](weights)))(x, w)
        for f in (convolution.correlate_3x3, direct)
    )
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-3), found, expected)
