"""Your own images: a folder with one subfolder for each class."""

import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped, UInt8
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin
from scipy import ndimage

from jhdbm import checks
from jhdbm.frontends import scans

_MAX_SIZE, _MAX_GIB = 4096, 16
#: Pictures that Pillow may have no reader for. They are tried, so that they are not lost silently.
_OTHER_PICTURES = {".avif", ".heic", ".heif", ".jxl"}
#: Formats that Pillow recognises, but that hold other data or that it has no decoder for.
_NOT_PICTURES = {"BUFR", "GRIB", "HDF5", "IPTC", "MPEG"}
#: What Pillow's many readers raise for a damaged file.
_DAMAGE = (
    *(OSError, SyntaxError, ValueError, EOFError, LookupError, RuntimeError, TypeError),
    *(struct.error, Image.DecompressionBombError),
)


class Images(NamedTuple):
    """Images, the name of each one's subfolder, and its file."""

    images: UInt8[np.ndarray, "n size size *colours"]
    labels: Shaped[np.ndarray, " n"]
    paths: tuple[Path, ...]


def _black_and_white(values: np.ndarray) -> tuple[float, float]:
    """The ends of the scale that deep grey values were most likely written on."""
    low, high = float(values.min()), float(values.max())
    scales: list[tuple[float, float]] = [(0, 2**bits - 1) for bits in (8, 10, 12, 14, 16)]
    slack = 0.0
    if values.dtype.kind == "f":
        slack = 0.05  # Resampling overshoots by a few hundredths.
        if 0 < max(high, -low) < 1 / 16 or 1 + slack < high < 16:  # Nearly black on any scale.
            scales = []
        else:
            scales = [(0, 1), (-1, 1), *scales]
    elif not (values % 257).any():  # Eight bits that were widened to 16, however dark.
        scales = scales[-1:]
    for black, white in scales:
        if high <= white * (1 + slack) and low >= black - slack * min(white, max(high, 1)):
            return black, white
    return (low, high) if low < high else (low - 1, high + 1)


def _decode(path: str | os.PathLike, side: int | None) -> Image.Image:
    """The upright picture as RGB or RGBA, or as F from 0 to 255 if it is a deep grey one."""
    # Given a path, Pillow maps an uncompressed TIFF into memory and scrambles it if it is turned.
    with Path(path).open("rb") as stream, Image.open(stream) as file:
        if side:
            file.draft(None, (side, side))  # A JPEG decodes much faster at a reduced size.
        tags = dict(file.tag_v2) if isinstance(file, TiffImagePlugin.TiffImageFile) else {}
        image = ImageOps.exif_transpose(file)
    signed = tags.get(ExifTags.Base.SampleFormat, (1,))[0] == 2
    if not (image.mode.startswith(("I", "F")) or (image.mode == "L" and signed)):
        return image.convert("RGBA" if image.has_transparency_data else "RGB")
    values = np.asarray(image)  # Pillow's own conversion would clip these to 0..255.
    if tags and values.dtype.kind != "f":  # Pillow ignores the sign of 8 and of 32 bits.
        values = values.view(f"{values.dtype.byteorder}{'i' if signed else 'u'}{values.itemsize}")
    known = np.isfinite(values) & (values != image.info.get("transparency", np.nan))
    wide = values.astype(float if values.dtype.kind == "f" else np.int64)
    black, white = _black_and_white(wide[known]) if known.any() else (0, 1)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:
        black, white = white, black
    grey = np.where(known, 255 * (wide - black) / (white - black), 255).clip(0, 255)
    if known.all():
        return Image.fromarray(grey.astype(np.float32))
    return Image.fromarray(np.dstack([grey.round()] * 3 + [255 * known]).astype(np.uint8))


def _photograph(image: Image.Image, size: int) -> UInt8[np.ndarray, "size size 3"]:
    if image.mode == "F":
        image = image.point(lambda value: value + 0.5).convert("RGB")  # Conversion rounds down.
    if image.mode == "RGBA":
        on_white, on_black = (
            Image.alpha_composite(Image.new("RGBA", image.size, colour), image).convert("RGB")
            for colour in ("white", "black")
        )
        vanishes = np.asarray(on_white).min() > 240 and np.ptp(np.asarray(on_black)) > 127
        image = on_black if vanishes else on_white
    return np.asarray(ImageOps.fit(image, (size, size)))


def _grey(image: Image.Image) -> Shaped[np.ndarray, "height width"]:
    """The one channel in which the ink shows best."""
    pixels = np.asarray(image)
    if image.mode == "F":
        return pixels
    if image.mode == "RGBA" and np.ptp(alpha := pixels[..., 3]):
        opaque = alpha > alpha.max() / 2
        colours = pixels[opaque, :3]
        # Either the opaque part is the ink, or it is a solid page with other colours on it.
        if opaque[scans.bounds(opaque)].mean() < 0.7 or np.ptp(colours, axis=0).max() < 32:
            return alpha
        page = Image.new("RGBA", image.size, tuple(np.median(colours, 0).astype(int)))
        pixels = np.asarray(Image.alpha_composite(page, image))
    red, green, blue = (pixels[..., channel] for channel in range(3))
    # Ink of every colour is dark in the least channel, and light in the greatest.
    least, most = (pick(pick(red, green), blue) for pick in (np.minimum, np.maximum))
    if np.array_equal(least, most):
        return least

    def detail(channel: np.ndarray) -> float:
        small = Image.fromarray(channel).reduce(1 + min(channel.shape) // 256)
        values = np.asarray(small, np.float32)
        return np.square((values - ndimage.uniform_filter(values, max(small.size) // 4)) ** 2).sum()

    return max((least, most, red, green, blue), key=detail)


def _drawing(ink: Float[np.ndarray, "height width"], size: int) -> UInt8[np.ndarray, "size size"]:
    if not ink.any():
        return np.zeros((size, size), np.uint8)
    # Shrinking a page that is mostly margin would leave too few pixels for the drawing.
    if max(ink.shape) > max(size, 1.5 * max(ink[scans.bounds(ink > 0)].shape)):
        ink = ink[scans.bounds(ink > 0, margin=0.1)]
    height, width = (max(round(size * side / max(ink.shape)), 1) for side in ink.shape)
    fitted = np.asarray(Image.fromarray(ink).resize((width, height), Image.Resampling.HAMMING))
    top, left = (size - height) // 2, (size - width) // 2
    result = np.zeros((size, size), np.uint8)
    result[top : top + height, left : left + width] = (255 * fitted / fitted.max()).round()
    return result


def _read(path: str | os.PathLike, size: int, drawing: bool) -> np.ndarray:
    try:
        image = _decode(path, None if drawing else 4 * size)
    except FileNotFoundError:
        raise
    except _DAMAGE as error:
        raise ValueError(
            f"Could not read {path} as an image ({error}). Save it as PNG, or remove it."
        ) from error
    return (
        _drawing(scans.ink(_grey(image), str(path)), size) if drawing else _photograph(image, size)
    )


def read_images(
    paths: Sequence[str | os.PathLike], size: int = 32, drawings: bool = False
) -> UInt8[np.ndarray, "n size size *colours"]:
    """Image files of any size, depth and format that Pillow reads, upright and `size` square.

    Photographs come as RGB, on white where transparent, cropped to their central square. With
    `drawings`, each comes whole, as ink above 0 on paper of 0 whatever its ink and paper were, and
    without any wide margin. `size` may be up to 4096, and the result up to 16 GiB.
    """
    checks.at_least(1, size=size)
    if isinstance(paths, str | os.PathLike) or not len(paths):
        raise ValueError(f"Expected a list of one or more files, got {paths!r}.")
    shape = (len(paths), int(size), int(size), *(() if drawings else (3,)))
    if size > _MAX_SIZE or np.prod(shape) > _MAX_GIB * 2**30:
        raise ValueError(
            f"Expected size to be at most {_MAX_SIZE} and the images to fit in {_MAX_GIB} GiB, got "
            f"shape {shape}. Lower size: the presets read about 32 pixels square."
        )
    images = np.empty(shape, np.uint8)
    for row, path in enumerate(paths):
        images[row] = _read(path, size, drawings)
    return images


def _is_image(path: Path) -> bool:
    """Whether a file is named as a picture, or decodes as one under another name."""
    suffix = path.suffix.lower()
    kind = Image.registered_extensions().get(suffix)
    if suffix in _OTHER_PICTURES or (kind in Image.OPEN and kind not in _NOT_PICTURES):
        return path.is_file() or path.is_symlink()  # A broken link is reported when it is read.
    try:
        return path.is_file() and bool(_decode(path, 1))
    except _DAMAGE:
        return False


def _entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images and the subfolders of a folder, without hidden ones or links back up the tree."""
    entries = [p for p in sorted(folder.iterdir()) if not p.name.startswith((".", "__MACOSX"))]
    here = folder.resolve()
    folders = [p for p in entries if p.is_dir() and not here.is_relative_to(p.resolve())]
    return [p for p in entries if not p.is_dir() and _is_image(p)], folders


def _below(folder: Path, seen: set[Path]) -> Iterator[Path]:
    images, folders = _entries(folder)
    yield from images
    for subfolder in folders:
        if (target := subfolder.resolve()) not in seen:
            seen.add(target)
            yield from _below(subfolder, seen)


def image_folder(folder: str | os.PathLike, size: int = 32, drawings: bool = False) -> Images:
    """Every image below each subfolder, labelled by that subfolder's name; see `read_images`.

    Hidden files and folders, and files that are not images, are passed over. A subfolder with no
    image is an error.
    """
    root = Path(folder).expanduser()
    loose, classes = _entries(root)
    if loose or not classes:
        found = f"{loose[0].name} outside any subfolder" if loose else "no images"
        raise ValueError(
            f"Expected {root} to hold a subfolder of images for each class, got {found}."
        )
    tops = {place.resolve() for place in (root, *classes)}
    paths: list[Path] = []
    for place in classes:
        if not (images := list(_below(place, set(tops)))):
            raise ValueError(
                f"Expected images of a class in {place}, got no images that Pillow reads. Save "
                "them as PNG, or remove the folder."
            )
        paths += images
    labels = np.array([path.relative_to(root).parts[0] for path in paths])
    return Images(read_images(paths, size, drawings), labels, tuple(paths))
