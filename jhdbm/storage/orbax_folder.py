"""Reading format 1: a folder ``jhdbm_N`` that Orbax wrote, with a header and a store of arrays."""

import json
import re
from pathlib import Path

import numpy as np


def find(folder: Path) -> Path | None:
    """The latest save in `folder`. A user's own folder of such a name has neither of its parts."""
    saves = [
        save
        for save in folder.glob("jhdbm_*")
        if re.fullmatch(r"jhdbm_\d+", save.name)
        and ((save / "header/metadata").is_file() or (save / "arrays/_METADATA").is_file())
    ]
    return max(saves, key=lambda save: int(save.name.removeprefix("jhdbm_")), default=None)


def read(folder: Path) -> tuple[dict, dict[str, np.ndarray]]:
    """The header and the arrays. TensorStore reads them, since Orbax takes paths for patterns."""
    import tensorstore  # Slow to import.

    save = find(folder) or folder
    listing = json.loads((save / "arrays/_METADATA").read_bytes())["tree_metadata"]
    base = {"driver": "file", "path": f"{(save / 'arrays').resolve()}/"}

    def array(name: str) -> np.ndarray:
        # By default a chunk that is missing would be read as zeros.
        store = {"driver": "ocdbt", "base": base, "path": name}
        spec = {"driver": "zarr", "kvstore": store, "fill_missing_data_reads": False}
        return tensorstore.open(spec, open=True, read=True).result().read().result()

    names = [entry["key_metadata"][0]["key"] for entry in listing.values()]
    return json.loads((save / "header/metadata").read_bytes()), {n: array(n) for n in names}
