"""Motion capture: the ASF/AMC and BVH formats, and ten walking styles from the CMU database."""

import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from jhdbm import checks
from jhdbm.datasets.sources import Folder, Source, locate

_SITE = "http://mocap.cs.cmu.edu/subjects/137"
_WALKS = {
    **{"cat": 4, "chicken": 8, "dinosaur": 12, "drunk": 16, "gangly": 20},
    **{"graceful": 24, "normal": 29, "old man": 33, "sexy": 38, "strong": 42},
}
_SHA256 = {
    "137.asf": "01c47f541b92d94621575a5e093b6949bef4444be7402e05babac5f09d92f260",
    "137_04.amc": "60a27e5644c356ac44a195c50031a4637275b5fb7d1d1ec124a4652014d4e33a",
    "137_08.amc": "f6a4951df4595de5a352ac29391e3ee95ef7cfc05e55f0eaa3dcddc6a49c88f6",
    "137_12.amc": "e94c461ed75fb656595c1918f22a3c5b80e4c9c81590464324a7e566820e5613",
    "137_16.amc": "39a6cd60955062d5955a6f4dca9e9695f1e83c8b7d99c5e11033d44739be4624",
    "137_20.amc": "dfd7258f05ea300efb242ebab3419b7380e6c5c13753c207383d7d5a06194d8d",
    "137_24.amc": "2a5580456727ace906b064153b462ae0b4d13e3a4210cc3d7dda9238910fc78e",
    "137_29.amc": "f73f9a595e468e7e73a67ee47487415471df7d2e355f7adfae283d4ed47663ed",
    "137_33.amc": "8b6fb6508fe8343fc0ef9cad393f0148a0c23431b1b88f01c3ee687c206db38f",
    "137_38.amc": "55d636a7c757d363c5c8f9a9f1a2158184edac4928341c018ddd9492933de1f7",
    "137_42.amc": "756f9bfb05f140c51ccbb40858280968e397e863b47f17b5dd5a8d675567645a",
}


class Motion(NamedTuple):
    """A recording. `angles` are the joints' channels in degrees, named by `channels`."""

    position: Float[np.ndarray, "frames 3"]
    orientation: Rotation
    angles: Float[np.ndarray, "frames channels"]
    channels: tuple[str, ...]
    frames_per_second: float

    def poses(self, up: str = "y") -> Float[np.ndarray, "frames pose"]:
        """Each frame without its place on the floor and its heading.

        The columns are the root's height, the direction `up` as the root sees it, and `angles`.
        """
        if up not in ("x", "y", "z"):
            raise ValueError(f"Expected up to be 'x', 'y' or 'z', got {up!r}.")
        vertical = np.eye(3)["xyz".index(up)]
        tilt = np.degrees(self.orientation.apply(vertical, inverse=True))  # On the angles' scale.
        return np.column_stack([self.position @ vertical, tilt, self.angles]).astype(np.float32)


def windows(
    frames: Float[np.ndarray, "frames channels"], length: int = 10, step: int = 1
) -> Float[np.ndarray, "n length channels"]:
    """Overlapping stretches of a sequence. Split it before, or test windows share its frames."""
    checks.at_least(1, length=length, step=step)
    if len(frames) < length:
        raise ValueError(f"Expected at least {length} frames, got {len(frames)}.")
    return np.asarray(frames)[np.arange(0, len(frames) - length + 1, step)[:, None] + range(length)]


def _lines(path: Path | zipfile.Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the words of each line that holds more than a comment."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError(f"Expected {path} to be UTF-8 text, got UTF-16 or binary. Save it again.")
    for number, line in enumerate(text.splitlines(), 1):
        if words := line.partition("#")[0].lower().replace(",", " ").split():
            yield number, words


def _skeleton(path: Path | zipfile.Path) -> tuple[dict[str, list[str]], str, bool]:
    """Each bone's channels, the root's order of rotations, and whether angles are in radians."""
    bones: dict[str, list[str]] = {}
    bone, axes, radians = "", "xyz", False
    for _, words in _lines(path):
        match words:
            case [":root"]:
                bone = "root"
            case ["name", name]:
                bone = name
            case ["order" | "dof", *channels]:
                bones[bone] = channels
            case ["axis", order] if re.fullmatch("[xyz]{3}", order):
                axes = order
            case ["angle", unit]:
                radians = unit.startswith("rad")
    if sorted(bones.get("root", ())) != ["rx", "ry", "rz", "tx", "ty", "tz"]:
        raise ValueError(f"Expected {path} to be an ASF skeleton whose :root has six channels.")
    return bones, axes, radians


def _acclaim(path: Path | zipfile.Path, skeleton: Path | zipfile.Path, rate: float) -> Motion:
    bones, axes, radians = _skeleton(skeleton)
    frames, values = 0, {bone: list[float]() for bone in bones}
    for number, (first, *rest) in _lines(path):
        if first.startswith(":"):
            radians = {":radians": True, ":degrees": False}.get(first, radians)
        elif first.isdecimal() and not rest:
            frames += 1
        else:
            try:
                values[first] += map(float, rest)
                if not frames or not len(values[first]) == frames * len(rest) == frames * len(
                    bones[first]
                ):
                    raise ValueError
            except (KeyError, ValueError):
                raise ValueError(
                    f"Expected line {number} of {path} to be a frame number, or a bone of "
                    f"{skeleton} with a number for each channel, once in every frame. Got "
                    f"{' '.join([first, *rest])[:60]!r}."
                ) from None
    if short := [bone for bone in bones if len(values[bone]) < max(frames, 1) * len(bones[bone])]:
        raise ValueError(f"The last frame of {path} lacks {short}. Is the file cut short?")
    columns = {
        f"{bone} {channel}": checks.numbers(values[bone][i :: len(channels)], str(path))
        for bone, channels in bones.items()
        for i, channel in enumerate(channels)
    }
    position = np.column_stack([columns.pop(f"root t{axis}") for axis in "xyz"])
    turns = np.column_stack([columns.pop(f"root r{axis}") for axis in axes])
    angles = np.reshape(list(columns.values()), (-1, frames)).T
    orientation = Rotation.from_euler(axes, turns, degrees=not radians)
    return Motion(
        position, orientation, np.degrees(angles) if radians else angles, tuple(columns), rate
    )


def read_amc(
    path: str | os.PathLike, skeleton: str | os.PathLike, frames_per_second: float = 120.0
) -> Motion:
    """An AMC recording, with its ASF skeleton. The format does not state a frame rate."""
    return _acclaim(Path(path), Path(skeleton), frames_per_second)


def read_bvh(path: str | os.PathLike) -> Motion:
    """A BVH recording, in which the root has six channels and each other joint three angles."""
    import pybvh  # Slow to import.

    try:
        with tempfile.TemporaryDirectory() as folder:  # pybvh refuses names that end in .BVH.
            copy = shutil.copyfile(path, Path(folder, "motion.bvh"))
            bvh = pybvh.read_bvh_file(copy, world_up="+y")
    except (ValueError, LookupError) as error:
        raise ValueError(f"Expected {path} to be a BVH file in UTF-8, but: {error}") from error
    (_, *joints), (root_order, *orders) = bvh.joint_names, bvh.euler_orders
    angles = np.degrees(checks.numbers(bvh.joint_angles, str(path)))
    return Motion(
        checks.numbers(bvh.root_pos, str(path)).copy(),
        Rotation.from_euler(root_order.upper(), angles[:, 0], degrees=True),
        angles[:, 1:].reshape(len(angles), -1),
        tuple(f"{j} r{a}" for j, order in zip(joints, orders, strict=True) for a in order.lower()),
        bvh.fps,
    )


def cmu_walks(folder: Folder = None) -> dict[str, Motion]:
    """Subject 137 of mocap.cs.cmu.edu, walking once in each of ten styles."""

    def find(name: str) -> Path | zipfile.Path:
        source = Source("cmu-mocap", f"{_SITE}/{name}", f"sha256:{_SHA256[name]}")
        path = locate(source, folder, "137.zip")
        return zipfile.Path(path, name) if path.suffix == ".zip" else path

    skeleton = find("137.asf")
    return {
        style: _acclaim(find(f"137_{trial:02}.amc"), skeleton, 120.0)
        for style, trial in _WALKS.items()
    }
