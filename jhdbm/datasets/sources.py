"""Finding a data file: in a folder that the user names, or downloaded into their cache."""

import os
from pathlib import Path
from typing import NamedTuple

import pooch

Folder = str | os.PathLike | None


class Source(NamedTuple):
    """A published file, kept as ``<folder>/<collection>/<the last part of the URL>``."""

    collection: str
    url: str
    checksum: str | None

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def locate(source: Source, folder: Folder = None, unpacked: str | None = None) -> Path:
    """The path of a file, of its gzipped copy, or for an archive of its member `unpacked`.

    It is looked for in `folder`, or else in ``$JHDBM_DATA``. With neither, it is downloaded once
    and its checksum verified.
    """
    if folder := folder or os.environ.get("JHDBM_DATA"):
        root = Path(folder).expanduser()
        expected = root / source.collection / source.name
        names = [f"{name}{end}" for name in (source.name, unpacked) if name for end in ("", ".gz")]
        for path in (place / name for place in (expected.parent, root) for name in names):
            if path.is_file():
                return path
        raise FileNotFoundError(f"Expected the file {expected}. Fetch it from {source.url}.")
    cache = Path(pooch.os_cache("jhdbm")) / source.collection
    try:
        return Path(
            pooch.retrieve(source.url, source.checksum, source.name, cache, progressbar=True)
        )
    except OSError as error:
        raise FileNotFoundError(
            f"Could not download {source.url} ({type(error).__name__}). Fetch it another way and "
            f"put it in {cache}, or in DIR/{source.collection} with JHDBM_DATA set to DIR."
        ) from error
