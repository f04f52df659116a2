"""Acclaim's formats for motion capture: a skeleton in ASF, and its recordings in AMC."""

import os
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation, Slerp

from jhdbm import checks, limits
from jhdbm.datasets.motion import Motion
from jhdbm.datasets.skeleton import Joint, Skeleton, continuous
from jhdbm.datasets.sources import File, lines

#: For each bone of an ASF file, the words after each of its keywords.
Bones = dict[str, dict[str, list[str]]]


def _words(line: str) -> list[str]:
    return re.sub("[,()]", " ", line.partition("#")[0].lower()).split()


def _read_bones(path: File) -> tuple[Bones, bool]:
    """The bones with the root first, and whether angles are in radians."""
    bones: Bones = {"root": {}}
    section, radians, bone = "", False, bones["root"]
    for _, line in lines(path):
        match section, _words(line):
            case _, [first, *_] if first.startswith(":"):
                section, bone = first, bones["root"]
            case ":units", ["angle", unit]:
                radians = unit.startswith("rad")
            case ":bonedata", ["begin"]:
                bone = {}
            case ":bonedata", ["name", name]:
                bones[name] = bone
            case ":root" | ":bonedata", [keyword, *values]:
                bone["dof" if keyword == "order" else keyword] = values
            case ":hierarchy", [parent, *children]:
                for child in children:
                    bones[child]["parent"] = [parent]
    if sorted(bones["root"].get("dof", ())) != ["rx", "ry", "rz", "tx", "ty", "tz"]:
        raise ValueError("its :root has no order of six channels")
    return bones, radians


def _vector(bone: dict, keyword: str) -> np.ndarray:
    return checks.numbers(bone.get(keyword, [0.0] * 3)[:3], keyword).reshape(3)


def _axes(bone: dict) -> str:
    """The axes of a bone's angles. They are fixed ones, taken in the order of its channels."""
    return "".join(channel[1] for channel in bone.get("dof", ()) if channel.startswith("r"))


def _rotation(bone: dict, keyword: str, radians: bool) -> Rotation:
    order = bone.get("axis", ["xyz"])[-1]
    return Rotation.from_euler(order, _vector(bone, keyword), degrees=not radians)


def _skeleton(bones: Bones, channels: list[str], radians: bool) -> Skeleton:
    """A joint at the start of each bone, and one at the tip of each bone that has no other."""
    children, joints = defaultdict(list), [Joint("root", -1)]
    for name in list(bones)[1:]:
        children[bones[name].get("parent", ["root"])[0]].append(name)

    def grow(parent: str) -> None:
        place, direction = len(joints) - 1, _vector(bones[parent], "direction")
        length = float(bones[parent].get("length", ["0"])[0])
        tip = Joint(f"{parent} tip", place, tuple(length * direction))
        if f"{parent} l" in channels:
            stretch = channels.index(f"{parent} l"), tuple(direction)
            tip = Joint(tip.name, place, slides=(stretch,))
        if not children[parent]:
            joints.append(tip)
        for name in children[parent]:
            basis = _rotation(bones[name], "axis", radians)
            own = [(dof, channels.index(f"{name} {dof}")) for dof in bones[name].get("dof", ())]
            moves = dict(zip(("tx", "ty", "tz"), map(tuple, basis.as_matrix().T), strict=True))
            slides = *tip.slides, *((column, moves[dof]) for dof, column in own if dof in moves)
            turns = tuple(column for dof, column in own if dof.startswith("r"))
            axes, quaternion = _axes(bones[name]), tuple(basis.as_quat())
            joints.append(Joint(name, place, tip.offset, axes, turns, slides, quaternion))
            grow(name)

    grow("root")
    if loose := bones.keys() - {joint.name for joint in joints}:
        raise ValueError(f"its :hierarchy does not join {sorted(loose)} to the root")
    return tuple(joints)


def _read_frames(path: File, bones: Bones, radians: bool) -> tuple[list[int], dict, bool]:
    """The frames' numbers, each channel's values, and whether the angles are in radians."""
    widths = {name: len(bone["dof"]) for name, bone in bones.items() if bone.get("dof")}
    numbers, values = list[int](), {name: list[float]() for name in widths}
    for number, line in lines(path):
        try:
            match _words(line):
                case [first, *_] if first.startswith(":"):
                    radians = {":radians": True, ":degrees": False}.get(first, radians)
                case [first] if first.isdecimal():
                    if numbers and int(first) <= numbers[-1]:
                        raise ValueError
                    numbers.append(int(first))
                case [first, *rest]:
                    values[first] += map(float, rest)
                    if len(rest) != widths[first] or len(values[first]) != len(numbers) * len(rest):
                        raise ValueError
        except (KeyError, ValueError):
            raise ValueError(
                f"Expected line {number} of {path} to be a rising frame number, or a bone of the "
                f"skeleton with a number for each channel, once in every frame. Got {line[:60]!r}."
            ) from None
    if short := [n for n, width in widths.items() if len(values[n]) < max(len(numbers), 1) * width]:
        raise ValueError(f"The last frame of {path} lacks {short}. Is the file cut short?")
    columns = {
        f"{name} {dof}": checks.numbers(values[name][i::width], str(path))
        for name, width in widths.items()
        for i, dof in enumerate(bones[name]["dof"])
    }
    return numbers, columns, radians


def _without_gaps(motion: Motion, numbers: list[int], path: File) -> Motion:
    """The frames that the file skips, interpolated."""
    if (count := numbers[-1] - numbers[0] + 1) == len(numbers):
        return motion
    limits.require(
        limits.TOKENS // 8, **{f"the frames of {path}": count}, channels=6 + len(motion.channels)
    )
    times, every = [number - numbers[0] for number in numbers], np.arange(count)
    filled = make_interp_spline(times, np.hstack([motion.position, motion.angles]), k=1)(every)
    orientation = Slerp(times, motion.orientation)(every)
    return motion._replace(position=filled[:, :3], orientation=orientation, angles=filled[:, 3:])


def read_files(path: File, asf: File, frames_per_second: float) -> Motion:
    """`read_amc` for files that may be in an archive."""
    try:
        bones, radians = _read_bones(asf)
        root, *others = bones.values()
        pairs = zip(list(bones)[1:], others, strict=True)
        channels = [f"{name} {dof}" for name, bone in pairs for dof in bone.get("dof", ())]
        skeleton = _skeleton(bones, channels, radians)
        origin, facing = _vector(root, "position"), _rotation(root, "orientation", radians)
    except (LookupError, ValueError, RecursionError) as error:
        raise ValueError(f"Expected {asf} to be an ASF skeleton, but: {error}.") from error
    numbers, columns, radians = _read_frames(path, bones, radians)
    if radians:
        columns |= {n: np.degrees(c) for n, c in columns.items() if n.split()[1].startswith("r")}
    position = np.column_stack([columns[f"root t{axis}"] for axis in "xyz"])
    turns = np.column_stack([columns[f"root r{axis}"] for axis in _axes(root)])
    angles = np.reshape([columns[name] for name in channels], (-1, len(numbers))).T
    motion = Motion(
        origin + position,
        facing * Rotation.from_euler(_axes(root), turns, degrees=True),
        continuous(angles, skeleton),
        tuple(channels),
        frames_per_second,
        skeleton,
    )
    return _without_gaps(motion, numbers, path)


def read_amc(
    path: str | os.PathLike, skeleton: str | os.PathLike, frames_per_second: float = 120.0
) -> Motion:
    """An AMC recording, with its ASF skeleton. The format does not state a frame rate.

    Frames that its numbering skips are interpolated. The skeleton's own position and orientation
    offset those of the root.
    """
    return read_files(Path(path), Path(skeleton), frames_per_second)
