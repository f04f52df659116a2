"""What all three `fit`s do around their training: progress, checkpoints and interrupts."""

import math
import os
import time
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

import jax
from tqdm.auto import tqdm

from jhdbm import storage
from jhdbm.loop import Diverged
from jhdbm.storage import pieces

#: Saves take at most about a twentieth of a run, but are never more than ten minutes apart.
_WORK_PER_SAVE, _LONGEST_GAP = 20, 600


class Progress(NamedTuple):
    """A point from which a run can be resumed.

    Attributes:
        result: makes what `resume=` takes. It is called only when that is needed.
        done, stage, note: what the progress bar shows.
        stop: given the result, calls the user's callback. True ends the run.
    """

    result: Callable[[], Any]
    done: int
    stage: str
    note: str = ""
    stop: Callable[[Any], bool | None] | None = None


def claim(checkpoint: str | os.PathLike | None, resume: object) -> None:
    """Refuse a folder that cannot be written, or whose save a new run would replace."""
    if checkpoint is None:
        return
    if resume is None and storage.exists(checkpoint):
        raise FileExistsError(
            f"{checkpoint} already holds a save. Continue it with resume=jhdbm.load(checkpoint), "
            "or name another folder."
        )
    storage.write(checkpoint, storage.Contents({}, {}), rehearsal=True)


def follow(
    start: Progress,
    run: Iterable[Progress],
    checkpoint: str | os.PathLike | None,
    *,
    total: int,
    unit: str,
    progress: bool,
    pack: Callable[[Any], storage.Contents] = pieces.pack,
) -> Any:
    """Take a run to its end, and return the last result. Any error holds that as its `state`."""
    latest = saved = cache(start.result)
    due = -math.inf

    def save() -> None:
        nonlocal saved, due
        if checkpoint is not None and saved is not latest:
            started = time.monotonic()
            storage.write(checkpoint, pack(latest()))
            saved, now = latest, time.monotonic()
            due = now + min(_WORK_PER_SAVE * (now - started), _LONGEST_GAP)

    if checkpoint is not None:
        storage.write(checkpoint, pack(latest()), rehearsal=True)
    try:
        with tqdm(
            None, start.stage, total, initial=start.done, unit=unit, disable=not progress
        ) as bar:
            done = start.done
            for point in run:
                latest = cache(point.result)
                bar.set_description(point.stage, refresh=False)
                bar.set_postfix_str(point.note, refresh=False)
                bar.update(point.done - done)
                done = point.done
                # Hosts must save together, and their clocks would not agree on when.
                if time.monotonic() > due or jax.process_count() > 1:
                    save()
                if point.stop is not None and point.stop(latest()):
                    break
        save()
    except (Exception, KeyboardInterrupt) as error:
        if not isinstance(error, Diverged):
            error.state = latest()  # type: ignore[union-attr]
            error.add_note("To continue, repeat the call with resume=sys.last_value.state.")
        try:
            save()
        except OSError:
            error.add_note(f"That state could not be saved into {checkpoint}.")
        raise
    return latest()
