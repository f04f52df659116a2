"""Word counts in the LDA-C format, and the Associated Press corpus (Blei, Ng and Jordan, 2003)."""

import fileinput
import os
import re
import tarfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from scipy import sparse

from jhdbm.datasets.sources import Folder, Source, locate

_AP = Source(
    "ap",
    "https://github.com/blei-lab/lda-c/raw/0c46575e89092683010db077f713f8aa3b3594a2/example/ap.tgz",
    "md5:fba553d8361b93f4c9fc07e64ce2bc9c",
)
_LINE = re.compile(r"\s*\d{1,9}(\s+\d{1,9}:\d{1,9})*\s*", re.ASCII)


def _parse(lines: Iterable[str], name: object, words: int | None) -> sparse.csr_array:
    pairs: list[np.ndarray] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        if number > len(pairs) + 1:
            raise ValueError(
                f"Expected a document on line {len(pairs) + 1} of {name}, got a blank line. Write "
                "0 there for an empty document, or delete the line."
            )
        fields = (
            np.array(line.replace(":", " ").split(), np.int32) if _LINE.fullmatch(line) else None
        )
        if fields is None or len(fields) != 2 * fields[0] + 1:
            raise ValueError(
                f"Expected line {number} of {name} to be a number N and then N word:count pairs "
                f"of whole numbers, got {line.strip()[:60]!r}."
            )
        pairs.append(fields[1:].reshape(-1, 2))
    if not pairs:
        raise ValueError(f"Expected {name} to hold one document on each line, but it is empty.")
    ids, counts = np.concatenate(pairs).T
    needed = int(ids.max(initial=0)) + 1
    if words is not None and needed > words:
        raise ValueError(
            f"Expected word ids below {words} in {name}, got {needed - 1}. They start at 0."
        )
    starts = np.cumsum([0, *map(len, pairs)])
    return sparse.csr_array((counts.copy(), ids.copy(), starts), (len(pairs), words or needed))


def read_ldac(path: str | os.PathLike, words: int | None = None) -> sparse.csr_array:
    """``[documents, words]`` counts from a plain or gzipped file of lines like ``2 7:1 30:4``.

    Without `words`, the vocabulary ends at the largest id in the file.
    """
    with fileinput.hook_compressed(
        os.fspath(path), "r", encoding="utf-8-sig", errors="replace"
    ) as lines:
        try:
            return _parse(lines, path, words)
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError(f"Could not read {path} ({error}). Is it damaged?") from error


def ap(folder: Folder = None) -> tuple[sparse.csr_array, list[str]]:
    """The counts of 2,246 news stories, and their vocabulary: from ap.tgz or its contents."""
    path = locate(_AP, folder, unpacked="ap.dat")
    if path.name != _AP.name:
        vocabulary = Path(path).with_name("vocab.txt").read_text("utf-8-sig").split()
        return read_ldac(path, len(vocabulary)), vocabulary
    try:
        with tarfile.open(path) as archive:
            files = {Path(member.name).name: archive.extractfile(member) for member in archive}
            text = {name: file.read().decode("latin-1") for name, file in files.items() if file}
        vocabulary = text["vocab.txt"].split()
        return _parse(text["ap.dat"].splitlines(), path, len(vocabulary)), vocabulary
    except (tarfile.TarError, zlib.error, EOFError, KeyError) as error:
        raise ValueError(
            f"{path} is not the AP archive ({error}). Fetch it from {_AP.url}."
        ) from error
