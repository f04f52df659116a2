"""The file on disk: a NumPy archive, which is a ZIP file with a CRC-32 for each array.

A save is written under another name, flushed and read back. One rename then puts it in place, so
that a reader, or a run that was killed, finds either the old save or the new one.
"""

import json
import os
import re
import uuid
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils

from jhdbm.storage import orbax_folder

FORMAT = 2
NAME = "saved.jhdbm.npz"
_HEADER = "header.json"

Location = str | os.PathLike


class Contents(NamedTuple):
    """What a save holds."""

    header: dict
    arrays: dict[str, np.ndarray]


def _folder(path: Location) -> Path:
    if re.match(r"\w{2,}:/", os.fspath(path)):  # `Path` shortens gs://bucket to gs:/bucket.
        raise ValueError(
            f"Expected a local folder, got the address {path}. Use a local folder and copy it, or "
            "mount the remote one."
        )
    return Path(os.path.expanduser(path))  # noqa: PTH111  # `Path`'s raises for a name like "~old".


def exists(path: Location) -> bool:
    """Whether a finished save is at `path`."""
    folder = _folder(path)
    return (folder / NAME).is_file() or orbax_folder.find(folder) is not None


def _unpack(file: Path) -> Contents:
    def array(name: str) -> np.ndarray:
        with archive.open(f"{name}.npy") as member:
            found = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1):  # The checksum is compared at the member's end.
                raise zipfile.BadZipFile(f"{name} is longer than its shape")
        return found

    with zipfile.ZipFile(file) as archive:
        header = json.loads(archive.read(_HEADER))
        names = header["arrays"] if header["format"] <= FORMAT else ()
        return Contents(header, {name: array(name) for name in names})


def _pack(file: Path, contents: Contents) -> None:
    header = {"format": FORMAT, **contents.header, "arrays": list(contents.arrays)}
    with file.open("xb") as stream:
        with zipfile.ZipFile(stream, "w") as archive:
            archive.writestr(_HEADER, json.dumps(header))
            for name, array in contents.arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        stream.flush()
        os.fsync(stream.fileno())


def _replace(folder: Path, contents: Contents, rehearsal: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{NAME}.{uuid.uuid4().hex}.partial"
    try:
        _pack(draft, contents)
        with zipfile.ZipFile(draft) as archive:
            if (member := archive.testzip()) is not None:
                raise OSError(f"{member} was read back changed")
        if not rehearsal:
            draft.replace(folder / NAME)
    finally:
        draft.unlink(missing_ok=True)
    # The rename lasts once the folder is flushed too. Windows and some mounts cannot do that.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write(path: Location, contents: Contents, *, rehearsal: bool = False) -> None:
    """Replace the save in the folder `path`. A `rehearsal` does all but the last rename.

    With several hosts, all make the call and the first one writes.
    """
    folder, failure = _folder(path), ""
    try:
        if jax.process_index() == 0:
            _replace(folder, contents, rehearsal)
    except (OSError, zipfile.BadZipFile) as error:
        failure = str(error)
    if jax.process_count() > 1 and multihost_utils.broadcast_one_to_all(bool(failure)):
        failure = failure or "the first host failed"
    if failure:
        raise OSError(
            f"Could not save into the folder {path} ({failure}). Any earlier save there is whole. "
            "Free some space, or name a folder that you can write to."
        )


def read(path: Location) -> Contents:
    """The save in the folder `path`, in whichever format it was written."""
    folder = _folder(path)
    if not exists(folder):
        raise FileNotFoundError(f"Expected a folder written by jhdbm.save, found none at {path}.")
    try:
        file = folder / NAME
        contents = _unpack(file) if file.is_file() else Contents(*orbax_folder.read(folder))
        version = contents.header["format"]
    except PermissionError:
        raise
    except Exception as error:  # Damage surfaces as a dozen kinds, Exception itself included.
        cause = str(error).partition("\n")[0][:150]
        raise ValueError(
            f"The save at {path} is damaged ({cause}). Restore it from a copy."
        ) from None
    if version > FORMAT:
        raise ValueError(f"Expected format {FORMAT} or older, got {version}. Upgrade jhdbm.")
    return contents
