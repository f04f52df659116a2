"""Finding a data file: in a folder that the user names, or downloaded into their cache."""

import os
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import pooch

Folder = str | os.PathLike | None
File = Path | zipfile.Path


def lines(path: File) -> Iterator[tuple[int, str]]:
    """The lines of a text file that are not blank, stripped and with their numbers."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError(f"Expected {path} to be UTF-8 text, got UTF-16 or binary. Save it again.")
    return ((n, line.strip()) for n, line in enumerate(text.splitlines(), 1) if line.strip())


class Source(NamedTuple):
    """A published file, kept as ``<folder>/<collection>/<the last part of the URL>``.

    `check` is its checksum, as in ``"sha256:..."``. Where none is known, it is a reader that raises
    ValueError on a file of another kind.
    """

    collection: str
    url: str
    check: str | Callable[[Path], object]

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def fault(self, path: Path) -> str | None:
        """How the file at `path` differs from this one, if it does."""
        if callable(self.check):
            try:
                self.check(path)
            except ValueError as error:
                return str(error)
            return None
        algorithm, _, expected = self.check.partition(":")
        found = pooch.file_hash(str(path), algorithm)
        return None if found == expected else f"Expected {algorithm} {expected}, got {found}."


def _download(source: Source, path: Path) -> None:
    """Only a file that passes the check reaches `path`."""
    remedy = (
        f"Fetch it another way and put it in {path.parent}, or in DIR/{source.collection} with "
        "JHDBM_DATA set to DIR."
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            fresh = Path(scratch, source.name)
            pooch.HTTPDownloader(progressbar=True)(source.url, str(fresh), None)
            if fault := source.fault(fresh):
                content = fresh.read_bytes()
                raise ValueError(
                    f"{source.url} did not give the published file. {fault} What came was "
                    f"{len(content):,} bytes starting {content[:40]!r}, and was not kept. Try "
                    f"again if your network asks for a login. {remedy}"
                )
            fresh.replace(path)
    except OSError as error:
        raise FileNotFoundError(
            f"Could not download {source.url} ({type(error).__name__}). {remedy}"
        ) from error


def locate(source: Source, folder: Folder = None, unpacked: str | None = None) -> Path:
    """The path of a file, of its gzipped copy, or for an archive of its member `unpacked`.

    It is looked for in `folder`, or else in ``$JHDBM_DATA``. With neither, it is downloaded into
    the cache, unless the copy there passes its check.
    """
    if folder := folder or os.environ.get("JHDBM_DATA"):
        root = Path(folder).expanduser()
        expected = root / source.collection / source.name
        names = [f"{name}{end}" for name in (source.name, unpacked) if name for end in ("", ".gz")]
        for path in (place / name for place in (expected.parent, root) for name in names):
            if path.is_file():
                return path
        raise FileNotFoundError(f"Expected the file {expected}. Fetch it from {source.url}.")
    path = Path(pooch.os_cache("jhdbm"), source.collection, source.name)
    if not path.is_file() or source.fault(path):
        _download(source, path)
    return path
