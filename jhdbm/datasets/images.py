"""Your own images: a folder with one subfolder for each class."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Shaped, UInt8
from PIL import Image, ImageOps

from jhdbm import checks

_SUFFIXES = {
    ".bmp",
    ".gif",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}
#: Pictures that Pillow may have no reader for. They are tried, so that they are not lost silently.
_SUFFIXES |= {".avif", ".heic", ".heif"}


class Images(NamedTuple):
    """Images, the name of each one's subfolder, and its file."""

    images: UInt8[np.ndarray, "n size size *colours"]
    labels: Shaped[np.ndarray, " n"]
    paths: tuple[Path, ...]


def _read(path: str | os.PathLike, size: int, drawing: bool) -> np.ndarray:
    with Image.open(path) as file:
        file.draft(None, (4 * size, 4 * size))  # A JPEG decodes much faster at a reduced size.
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to white.
        image = Image.fromarray((np.asarray(image) // 257).astype(np.uint8))
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if not drawing:
        return np.asarray(ImageOps.fit(image.convert("RGB"), (size, size)))
    ink = ImageOps.invert(ImageOps.autocontrast(image.convert("L")))
    return np.asarray(ImageOps.pad(ink, (size, size), color=0))


def read_images(
    paths: Sequence[str | os.PathLike], size: int = 32, drawings: bool = False
) -> UInt8[np.ndarray, "n size size *colours"]:
    """Image files of any size and mode, upright, on white where transparent, and `size` square.

    Photographs come as RGB, cropped to their central square. With `drawings`, dark ink on light
    paper comes whole, as ink above 0 on paper of 0, for `recipes.characters`.
    """
    checks.at_least(1, size=size)
    if isinstance(paths, str | os.PathLike) or not len(paths):
        raise ValueError(f"Expected a list of one or more files, got {paths!r}.")
    images = []
    for path in paths:
        try:
            images.append(_read(path, size, drawings))
        except FileNotFoundError:
            raise
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise ValueError(
                f"Could not read {path} as an image ({error}). Save it as PNG, or remove it."
            ) from error
    return np.stack(images)


def image_folder(folder: str | os.PathLike, size: int = 32, drawings: bool = False) -> Images:
    """Every image below each subfolder, labelled by that subfolder's name; see `read_images`.

    Hidden files and folders, and files that are not images, are passed over.
    """
    root = Path(folder).expanduser()

    def images_in(place: Path) -> list[Path]:
        entries = [p for p in sorted(place.iterdir()) if not p.name.startswith((".", "__MACOSX"))]
        files = [p for p in entries if p.suffix.lower() in _SUFFIXES and not p.is_dir()]
        return files + [path for p in entries if p.is_dir() for path in images_in(p)]

    paths = images_in(root)
    if not paths or paths[0].parent == root:
        found = f"{paths[0].name} outside any subfolder" if paths else "no images"
        raise ValueError(
            f"Expected {root} to hold a subfolder of images for each class, got {found}."
        )
    labels = np.array([path.relative_to(root).parts[0] for path in paths])
    return Images(read_images(paths, size, drawings), labels, tuple(paths))
