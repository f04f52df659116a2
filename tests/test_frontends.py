import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jhdbm.frontends import Glyphs

LETTER = np.zeros((20, 20))
LETTER[2:18, 4:6] = LETTER[16:18, 4:15] = 1


def normalise(image):
    return np.asarray(Glyphs()(None, jnp.asarray(image)[None])[0])


def test_position_size_and_ink_level_do_not_matter():
    assert_allclose(
        normalise(255 * np.pad(LETTER, [(3, 30), (11, 0)])), normalise(LETTER), atol=1e-4
    )
    assert np.abs(normalise(np.kron(LETTER, np.ones((4, 4)))) - normalise(LETTER)).mean() < 0.01
    assert np.abs(normalise(LETTER.T) - normalise(LETTER)).mean() > 0.1


def test_blanks_dots_and_lines_stay_in_range():
    assert not normalise(np.zeros((5, 5))).any()
    for image in (np.pad([[1.0]], 4), np.pad(np.ones((1, 9)), 4)):
        glyph = normalise(image)
        assert 0 <= glyph.min() < 0.5 < glyph.max() <= 1


@pytest.mark.parametrize(("x", "message"), [(1 - LETTER[None], "Invert"), (LETTER, r"x\[None\]")])
def test_unsuitable_drawings_are_explained(x, message):
    with pytest.raises(ValueError, match=message):
        Glyphs().check(x)
