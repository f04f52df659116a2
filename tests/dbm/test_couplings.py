import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jhdbm import Bernoulli, dbm

KEY = jax.random.key(0)


@pytest.mark.parametrize(("image", "window", "stride"), [((3, 3, 1), 2, 1), ((5, 4, 2), 2, 2)])
def test_a_convolution_is_the_dense_model_with_tied_weights(image, window, stride):
    coupling, rng = dbm.Convolution(image, 2, window, stride), np.random.default_rng(0)
    units = [Bernoulli(int(np.prod(image))), Bernoulli(int(np.prod(coupling.output))), Bernoulli(3)]
    kernel, upper = (
        rng.normal(size=(window, window, image[2], 2)),
        rng.normal(size=(units[1].size, 3)),
    )
    dense = np.zeros((*image, *coupling.output))
    for i, j in np.ndindex(coupling.output[:2]):
        dense[i * stride : i * stride + window, j * stride : j * stride + window, :, i, j] = kernel
    biases = [rng.normal(size=unit.size) for unit in units]
    tied = dbm.from_arrays(units, [kernel, upper], biases, [coupling, dbm.Dense()])
    plain = dbm.from_arrays(units, [dense.reshape(units[0].size, -1), upper], biases)
    layers = dbm.start_chains(KEY, plain, 5)

    def outputs(params):
        return [
            dbm.energy(params, layers),
            dbm.free_energy(params, layers[0]),
            dbm.exact_log_partition(params),
            *dbm.gibbs(KEY, params, layers, 3),
        ]

    for found, expected in zip(outputs(tied), outputs(plain), strict=True):
        assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_padding_pooling_and_scaling_are_the_maps_that_they_describe():
    rng = np.random.default_rng(0)
    image, kernel = rng.normal(size=(5, 4, 2)), rng.normal(size=(2, 2, 2, 3))
    pooled = np.pad(image[:4].reshape(2, 2, 2, 2, 2).mean((1, 3)), [(1, 1), (1, 1), (0, 0)])
    maps = [np.tensordot(pooled[i : i + 2, j : j + 2], kernel, 3) for i, j in np.ndindex(3, 3)]
    coupling = dbm.Scaled(dbm.Convolution((5, 4, 2), 3, 2, pad=1, pool=2), 0.5)
    expected = 0.5 * np.ravel(maps)
    assert coupling.shape(40, 27) == kernel.shape
    weight, below, above = map(jax.numpy.array, (kernel, image.ravel(), np.cos(expected)))
    assert_allclose(coupling.up(weight, below), expected, atol=1e-5)
    assert_allclose(coupling.down(weight, above, 40) @ below, above @ expected, rtol=1e-4)


def test_a_convolutional_model_learns():
    x = np.repeat(np.random.default_rng(0).random((200, 1, 4)) < 0.5, 4, 1).reshape(200, 16)
    coupling = dbm.Convolution((4, 4, 1), filters=2, window=4)
    start = dbm.init(KEY, [Bernoulli(16), Bernoulli(2)], x, couplings=[coupling])
    end = dbm.fit(KEY, x, start, epochs=100, progress=False).params
    before, after = (
        dbm.log_prob_bound(p, x, dbm.exact_log_partition(p)).mean() for p in (start, end)
    )
    assert after > before + 2


def test_mismatched_layers_are_refused():
    with pytest.raises(ValueError, match=r"\(16, 18\), got \(16, 9\)"):
        dbm.init(KEY, [Bernoulli(16), Bernoulli(9)], couplings=[dbm.Convolution((4, 4, 1), 2, 2)])
