"""Drawings and photographs, read from files and given as arrays."""

import io

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw, features
from scipy import ndimage

import jhdbm
from jhdbm import datasets
from jhdbm.frontends import Glyphs, Patches, Photos, scans

LETTER = np.zeros((20, 20))
LETTER[2:18, 4:6] = LETTER[16:18, 4:15] = 1
RAMP = np.linspace(0, 1, 256).reshape(16, 16)


def drawn(width=3):
    """A character of two strokes and a dot."""
    image = Image.new("L", (60, 60))
    pen = ImageDraw.Draw(image)
    pen.line([(12, 8), (8, 50), (34, 44), (30, 22)], 1, width, "curve")
    pen.line([(42, 24), (52, 50)], 1, width)
    pen.circle((42, 12), width, 1)
    return np.asarray(image, float)


INK = np.pad(drawn(), [(30, 40), (60, 30)])
Y, X = np.meshgrid(*(np.linspace(-1, 1, side) for side in INK.shape), indexing="ij")
PAGE = 220 - 180 * INK


def noisy(x, deviation=3):
    x = x + np.random.default_rng(0).normal(0, deviation, x.shape)
    return x.clip(0, 255).round().astype(np.uint8)


def jpeg(x):
    Image.fromarray(x).save(file := io.BytesIO(), "JPEG", quality=30)
    return np.asarray(Image.open(file))


def specks(share):
    return np.random.default_rng(1).random(INK.shape) < share


def normalise(image):
    return np.asarray(Glyphs()(None, jnp.asarray(image)[None])[0])


def assert_reads_like(image, clean):
    found, expected = np.asarray(Glyphs().transform(None, image[None])[0]), normalise(clean)
    assert np.sum(found * expected) > 0.985 * np.linalg.norm(found) * np.linalg.norm(expected)


@pytest.fixture
def read(tmp_path):
    def saved_and_read(image, name="a.png", size=64, drawings=True, **options):
        image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
        image.save(tmp_path / name, **options)
        return datasets.read_images([tmp_path / name], size, drawings)[0]

    return saved_and_read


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


def test_clean_drawings_are_left_alone():
    rng, digits = np.random.default_rng(0), datasets.digits()[0]
    bits = np.pad(rng.random((500, 6, 6)) < rng.random((500, 1, 1)), [(0, 0), (1, 1), (1, 1)])
    others = np.array([INK, 0 * INK, ndimage.gaussian_filter(INK, 3), INK + specks(0.001)])
    for x in (digits, bits, np.kron(bits, np.ones((5, 5), bool)), others, drawn(12)[None]):
        assert not len(scans.unclean(x))


SCANS = {
    "grey": noisy(PAGE),
    "white": noisy(255 - 255 * INK, 0),
    "pencil": noisy(200 - 25 * INK),
    "noisy": noisy(PAGE, 30),
    "clipped noise": noisy(255 - 200 * INK, 8),
    "shaded": noisy(PAGE * (0.65 + 0.25 * X + 0.1 * Y)),
    "shaded without noise": noisy(PAGE * (0.65 + 0.3 * X), 0),
    "shaded into white": noisy(PAGE + 60 * X),
    "vignette": noisy(PAGE * np.exp(-0.6 * (X**2 + Y**2))),
    "shadow": noisy(PAGE * (1 - 0.45 * ndimage.gaussian_filter(1.0 * (X + Y / 2 > 0.1), 2))),
    "jpeg": jpeg(noisy(PAGE)),
    "specks": noisy(np.where(ndimage.maximum_filter(specks(0.001), 2), 0, PAGE)),
    "salt and pepper": noisy(np.select([specks(0.01), specks(0.02)], [0, 255], PAGE), 0),
    "ruled": noisy(PAGE - 40 * (np.arange(len(PAGE)) % 16 == 0)[:, None]),
    "dark rim": noisy(np.where(X < -0.9, 10, PAGE)),
    "framed": noisy(np.where((abs(X) > 0.95) | (abs(Y) > 0.95), 10, PAGE)),
    "on a table": noisy(np.where((abs(X - Y / 9) > 0.7) | (abs(Y + X / 9) > 0.7), 70, PAGE)),
    "padded": np.where(np.maximum(X, Y) > 0.8, np.uint8(0), noisy(PAGE)),
    "no margin": noisy(PAGE[scans.bounds(INK > 0)]),
}


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("kind", SCANS)
def test_a_scan_reads_like_a_clean_drawing(read, kind, inverted):
    scan = 255 - SCANS[kind] if inverted else SCANS[kind]
    assert_reads_like(scan, INK)
    assert_reads_like(read(scan), INK)


@pytest.mark.parametrize("width", [1, 8, 14])
def test_strokes_may_be_thin_or_thick(width):
    shade = np.linspace(0.6, 1, 60)
    assert_reads_like(noisy((220 - 180 * drawn(width)) * shade), drawn(width))


def test_a_closely_cropped_stroke_is_not_taken_for_a_rim():
    ink = np.zeros((60, 40))
    ink[4:56, :5] = ink[:5, 3:] = ink[-5:, 3:] = 1
    ink[:5, -3:] = ink[-5:, -3:] = 0
    ink[28:32, 10:30] = 1
    assert_reads_like(noisy(220 - 180 * ink), ink)


def test_each_row_is_judged_alone():
    x = np.array([INK, 1 - INK, 2 * INK - 1, 1e9 + INK, SCANS["shaded"], 1e-3 * INK, 0 * INK + 7])
    v = np.asarray(Glyphs().transform(None, x))
    assert np.abs(v[:6] - v[0]).mean((1, 2)).max() < 0.01
    assert not v[6].any()
    assert_array_equal(v[0], Glyphs().transform(None, np.array([INK] * 7))[0])
    assert_array_equal(v[4], Glyphs().transform(None, x[[4] * 7])[0])


def test_a_model_takes_scans():
    recipe = jhdbm.recipes.characters(8, 2, hidden=(), words=8, topics=2, superclasses=0)
    model = jhdbm.init(jax.random.key(0), [PAGE, PAGE[::-1]] * 2, list("abab"), recipe).model
    clean, scan = jhdbm.visible(model, [INK, SCANS["shaded"]])
    assert_allclose(scan, clean, atol=0.1)


BLANKS = {
    "flat": noisy(0 * X + 220, 0),
    "noisy": noisy(0 * X + 220),
    "nearly white": noisy(0 * X + 258),
    "shaded": noisy(180 + 50 * X),
    "shaded without noise": noisy(180 + 10 * X + 5 * Y, 0),
    "vignette": noisy(220 * np.exp(-0.6 * (X**2 + Y**2))),
    "jpeg": jpeg(noisy(180 + 50 * X, 5)),
    "dusty": noisy(220 - 180 * specks(0.002)),
}


@pytest.mark.parametrize("kind", BLANKS)
def test_a_blank_page_stays_blank(read, kind):
    assert not read(BLANKS[kind]).any()
    assert not Glyphs().transform(None, BLANKS[kind][None]).any()


def test_unsuitable_drawings_are_explained(read):
    with pytest.raises(ValueError, match=r"x\[None\]"):
        Glyphs().check(LETTER)
    lost = noisy(128 - 17 * INK, 20)
    with pytest.raises(ValueError, match=r"row 1 .* noise"):
        Glyphs().check(np.array([PAGE, lost]))
    with pytest.raises(ValueError, match=r"a\.png .* noise"):
        read(lost)


def test_a_tiny_drawing_on_a_huge_page_keeps_its_detail(read):
    ink = np.pad(drawn(), [(200, 940), (1400, 340)])
    page = noisy((220 - 180 * ink) * np.exp(-(np.linspace(-0.7, 0.7, 1800) ** 2)))
    assert_reads_like(read(page, "a.bmp", 32), INK)
    assert_reads_like(page, INK)


@pytest.mark.parametrize(
    ("ink", "paper"),
    [
        ((255, 255, 0, 255), (255, 255, 255, 255)),
        ((200, 60, 60, 255), (60, 130, 60, 255)),
        ((0, 0, 200, 255), (0, 0, 0, 255)),
        ((255, 255, 255, 255), (255, 255, 255, 0)),
        ((255, 255, 255, 255), (0, 0, 0, 0)),
        ((0, 0, 0, 255), (0, 0, 0, 0)),
        ((0, 0, 0, 99), (255, 255, 255, 99)),
    ],
)
def test_ink_and_paper_may_be_any_colour(read, ink, paper):
    image = Image.fromarray(np.where(INK[..., None], ink, paper).astype(np.uint8))
    assert_reads_like(read(image), INK)
    assert_reads_like(read(image.quantize()), INK)
    assert np.ptp(read(image, drawings=False), (0, 1)).max() > 90


def test_a_page_may_have_a_transparent_margin(read):
    assert_reads_like(read(np.dstack([noisy(PAGE), noisy(255 * (X < 0.8), 0)])), INK)


@pytest.mark.parametrize(
    ("black", "white", "dtype"),
    [
        (0, 1, "f4"),
        (0, 1.002, "f4"),
        (-1, 1, "f4"),
        (0, 3, "f4"),
        (0, 1e-4, "f4"),
        (0, 255, "f4"),
        (0, 65535, "f4"),
        (0, 255, "u2"),
        (0, 1023, "u2"),
        (0, 4095, "u2"),
        (0, 65535, ">u2"),
        (-1000, 3000, "i4"),
        (-(2**31), 2**31 - 1, "i4"),
    ],
)
def test_every_depth_gives_the_picture(read, black, white, dtype):
    ramp, page = ((black + (white - black) * x).astype(dtype) for x in (RAMP, PAGE / 255))
    assert_allclose(read(ramp, "a.tif", 16, False)[..., 0], 255 * RAMP, atol=1.01)
    assert_reads_like(read(page, "a.tif"), INK)


def test_a_tiff_may_count_from_white_and_have_gaps(read):
    ramp = np.where(RAMP > 0, RAMP, np.nan).astype(np.float32)
    found = read(ramp, "a.tif", 16, False, tiffinfo={262: 0})
    assert_allclose(found[..., 0], 255 * (1 - RAMP), atol=1)


@pytest.mark.parametrize("mode", ["P", "PA", "CMYK", "YCbCr", "LAB"])
def test_every_mode_gives_the_colours(read, mode):
    if mode == "LAB" and not features.check("littlecms2"):
        pytest.skip("Pillow converts LAB with Little CMS")
    image = Image.new("RGB", (8, 8), (204, 102, 51))
    image = image.convert("P").convert(mode) if mode == "PA" else image.convert(mode)
    assert_allclose(read(image, "a.tif", 1, False, compression="tiff_lzw"), [[[204, 102, 51]]], 0.1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@given(
    size=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    grey=st.integers(0, 255),
    mode=st.sampled_from(["L", "LA", "RGB", "RGBA", "CMYK", "I;16"]),
)
def test_any_size_and_mode_keeps_its_grey(folder, size, grey, mode):
    image = Image.new("L", size, grey)
    image = Image.new(mode, size, 257 * grey) if mode == "I;16" else image.convert(mode)
    image.save(folder / "a.tiff")
    assert_array_equal(datasets.read_images([folder / "a.tiff"], 6), np.full((1, 6, 6, 3), grey))
    assert datasets.read_images([folder / "a.tiff"], 6, drawings=True).shape == (1, 6, 6)


@pytest.mark.parametrize("shape", [(1, 2), (2, 2), (1, 3000), (3000, 2), (5, 40)])
def test_a_page_may_have_any_shape(read, shape):
    page = np.full(shape, 220.0)
    page[shape[0] // 2, shape[1] // 2] = 40
    assert read(noisy(page, 0), size=8).max() == 255


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "I;16"])
@pytest.mark.parametrize("kind", ["tif raw", "tif tiff_lzw", "tif packbits", "png", "jpg", "webp"])
def test_every_orientation_comes_upright(read, kind, mode):
    suffix, _, compression = kind.partition(" ")
    if suffix in ("jpg", "webp") and mode not in ("L", "RGB"):
        return
    up = np.kron(np.arange(0, 240, 20, np.uint8).reshape(3, 4), np.ones((8, 8), np.uint8))
    stored = up, up[:, ::-1], up[::-1, ::-1], up[::-1], up.T, up.T[::-1], up.T[::-1, ::-1]
    for orientation, pixels in enumerate((*stored, up.T[:, ::-1]), 1):
        exif = Image.Exif()
        exif[274] = orientation
        image = Image.fromarray(pixels).convert(mode)
        found = read(image, f"a.{suffix}", 24, False, exif=exif, compression=compression)
        assert np.abs(found[..., 0] - up[:, 4:28].astype(float)).mean() < 3


def test_a_folder_as_people_leave_it(tmp_path):
    for name in ("cats/old", "dogs", ".git"):
        (tmp_path / name).mkdir(parents=True)
    for name in (".DS_Store", "cats/notes.txt", "cats/._a.png", "dogs/Thumbs.db", ".git/a.png"):
        (tmp_path / name).write_text("junk")
    Image.new("RGBA", (50, 20)).save(tmp_path / "cats/old/clear.PNG")
    sideways, exif = Image.new("L", (32, 32)), Image.Exif()
    sideways.paste(255, (0, 0, 16, 32))
    exif[274] = 6  # To be turned a quarter clockwise, which brings the white left half to the top.
    sideways.save(tmp_path / "dogs/turned.JPG", exif=exif)
    images, labels, paths = datasets.image_folder(tmp_path, 8)
    assert labels.tolist() == ["cats", "dogs"]
    assert [path.name for path in paths] == ["clear.PNG", "turned.JPG"]
    assert images[0].min() == 255
    assert images[1, :3].min() > 200 > 50 > images[1, 5:].max()
    assert datasets.image_folder(tmp_path, 8, drawings=True).images[1, 5:].min() > 200
    with pytest.raises(ValueError, match="outside any subfolder"):
        datasets.image_folder(tmp_path / "dogs")
    (tmp_path / "dogs/broken.jpg").write_text("<html>")
    with pytest.raises(ValueError, match=r"broken\.jpg"):
        datasets.image_folder(tmp_path)


def test_whatever_pillow_reads_is_read_once_and_no_class_is_lost(tmp_path):
    names = ["bare", "x.jp2", "x.jpe", "x.pbm", "x.pcx", "x.tga"]
    for label, name in zip("abcdef", names, strict=True):
        (tmp_path / label).mkdir()
        Image.new("L", (8, 8)).save(tmp_path / label / name, "PNG" if name == "bare" else None)
    (tmp_path / "a/weights.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    for link, target in (
        ("a/up", ".."),
        ("a/b", "../b"),
        ("b/a", "../a"),
        ("c/z", "z"),
        ("r", "."),
    ):
        (tmp_path / link).symlink_to(target)
    assert [path.name for path in datasets.image_folder(tmp_path).paths] == names
    (tmp_path / "f/x.tga").unlink()
    with pytest.raises(ValueError, match="f, got no images"):
        datasets.image_folder(tmp_path)


def test_absurd_sizes_are_refused_at_once():
    for paths, size in ((["a.png"], 10**30), (["a.png"] * 1000, 4096)):
        with pytest.raises(ValueError, match=r"at most 4096 .* 16 GiB"):
            datasets.read_images(paths, size)
    with pytest.raises(ValueError, match="at most 1,024"):
        Glyphs(10**6)
    with pytest.raises(ValueError, match="at most 1,024"):
        Photos(10**6).check(np.zeros((1, 4, 4, 3)))


@pytest.mark.parametrize("front_end", [Photos(), Patches()])
def test_photographs_on_another_scale_are_refused_row_by_row(front_end):
    photo = np.dstack([RAMP] * 3)
    for wrong in (photo, 1.002 * photo, 2 * photo - 1, 4095 * photo, photo.round()):
        with pytest.raises(ValueError, match=r"0 to 255, got .* in row 1"):
            front_end.check(np.array([255 * photo, wrong]))
    with pytest.raises(ValueError, match="0 to 255"):
        front_end.check(photo[None] > 0.5)
    with pytest.raises(ValueError, match="last"):
        front_end.check(np.ones((1, 3, 4, 4)))
    front_end.check(photo[None].round().astype(np.uint8))
    front_end.check(np.array([0 * photo, (3 * photo).round(), 10 * photo]))
