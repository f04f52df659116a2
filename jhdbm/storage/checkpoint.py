"""The folder on disk. Each save is written whole before the one before it is removed."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from jhdbm.compound.model import Model
from jhdbm.compound.recipe import Recipe
from jhdbm.compound.state import State
from jhdbm.storage import layout

_PREFIX = "jhdbm"


def _manager(path: str | os.PathLike, **options: Any) -> Any:
    import orbax.checkpoint as ocp  # Slow to import.

    settings = ocp.CheckpointManagerOptions(
        step_prefix=_PREFIX, enable_async_checkpointing=False, **options
    )
    return ocp.CheckpointManager(Path(path).expanduser().resolve(), options=settings)


def exists(path: str | os.PathLike) -> bool:
    """Whether a finished save is at `path`."""
    saves = Path(path).expanduser().glob(f"{_PREFIX}_*")
    return any(save.name.removeprefix(f"{_PREFIX}_").isdigit() for save in saves)


def save(path: str | os.PathLike, model: Model | State) -> None:
    """Write a model, or a training state to resume from, into the folder `path`.

    It replaces an earlier save there, which stays loadable until the new one is complete.
    """
    from orbax.checkpoint import args

    header, arrays = layout.take_apart(model)
    with _manager(path, max_to_keep=1) as manager:
        manager.save(
            (manager.latest_step() or 0) + 1,
            args=args.Composite(header=args.JsonSave(header), arrays=args.PyTreeSave(arrays)),
        )


def load(path: str | os.PathLike, recipe: Recipe | None = None) -> Any:
    """Read the `Model` or `State` that `save` wrote. Give `recipe` if it had custom pieces."""
    from orbax.checkpoint import args

    if not exists(path):
        raise FileNotFoundError(f"Expected a folder written by jhdbm.save, found none at {path}.")
    try:
        with _manager(path, create=False) as manager:
            wanted = args.Composite(header=args.JsonRestore(), arrays=args.PyTreeRestore())
            saved = manager.restore(manager.latest_step(), args=wanted)
    except Exception as error:  # Orbax and TensorStore raise many kinds, Exception itself included.
        raise ValueError(
            f"The save at {path} is damaged; restore it from a copy. {error}"
        ) from error
    arrays = {name: np.asarray(array) for name, array in saved.arrays.items()}
    return layout.put_together(saved.header, arrays, recipe)
