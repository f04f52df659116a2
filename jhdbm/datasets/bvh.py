"""Reading and writing BVH, the format for motion that animation programs share."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from jhdbm import checks
from jhdbm.datasets.motion import Motion
from jhdbm.datasets.skeleton import Joint, Skeleton, continuous, euler
from jhdbm.datasets.sources import File, lines

#: A joint whose position varies by less than this share of its length does not slide.
_STILL = 1e-3
_KINDS = {
    f"{axis}{word}": f"{kind}{axis}"
    for axis in "xyz"
    for word, kind in (("position", "t"), ("rotation", "r"))
}


class _Node(NamedTuple):
    """A joint as the file gives it, with the values of its channels under names such as "rx"."""

    name: str
    parent: int
    offset: list[float]
    channels: dict[str, np.ndarray]

    def place(self, frames: int) -> np.ndarray:
        """A position channel takes the place of the offset."""
        pairs = zip("xyz", self.offset, strict=True)
        return np.column_stack([self.channels.get(f"t{a}", np.full(frames, o)) for a, o in pairs])

    def slides(self, frames: int) -> bool:
        """Whether its position varies by more than rounding."""
        place = self.place(frames)
        return bool(np.ptp(place, axis=0).max() > _STILL * (1 + np.abs(place).max()))

    @property
    def axes(self) -> str:
        return "".join(name[1].upper() for name in self.channels if name[0] == "r")

    def rotation(self, frames: int) -> Rotation:
        angles = [self.channels[f"r{axis.lower()}"] for axis in self.axes]
        if not angles:
            return Rotation.identity(frames)
        return Rotation.from_euler(self.axes, np.column_stack(angles), degrees=True)


def _hierarchy(rows: Iterator[tuple[int, str]]) -> tuple[list[_Node], int, float]:
    """The joints with empty channels, the number of frames, and the seconds between frames."""
    nodes, inside, frames = list[_Node](), [-1], 0
    for number, line in rows:
        try:
            words = line.replace("{", " { ").replace("}", " } ").replace(":", ": ").lower().split()
            match words:
                case ["root" | "joint" | "end" as kind, *_]:
                    if (kind == "root") != (not nodes) or (nodes and inside[-1] < 0):
                        raise ValueError("a file has one ROOT, which holds every joint")
                    name = line.partition("{")[0].strip()[len(kind) :].strip()
                    name = f"{nodes[inside[-1]].name} tip" if kind == "end" else name
                    nodes.append(_Node(name, inside[-1], [0.0] * 3, {}))
                    inside.append(len(nodes) - 1)
                case ["offset", x, y, z, *_]:
                    nodes[-1].offset[:] = checks.numbers([x, y, z], "an offset").tolist()
                case ["channels", count, *names] if int(count) == len(set(names)) == len(names):
                    nodes[-1].channels.update(
                        dict.fromkeys([_KINDS[n] for n in names], np.zeros(0))
                    )
                case ["frames:", count]:
                    frames = int(count)
                case ["frame", "time:", seconds] if inside == [-1] and 0 < float(seconds) < np.inf:
                    return nodes, frames, float(seconds)
                case _ if words not in (["hierarchy"], ["motion"], ["{"], ["}"]):
                    raise ValueError("that is out of place")
            del inside[max(len(inside) - words.count("}"), 1) :]
        except (LookupError, ValueError) as error:
            raise ValueError(f"line {number} is {line[:60]!r} ({error})") from error
    raise ValueError("it has no Frame Time")


def _filled(path: File) -> tuple[list[_Node], int, float]:
    rows = (row for row in lines(path) if not row[1].startswith("#"))
    try:
        nodes, frames, seconds = _hierarchy(rows)
        table = [line for _, line in rows]
        shape = frames, sum(len(node.channels) for node in nodes)
        values = np.loadtxt(table, ndmin=2) if table else np.zeros((0, 0))
        if values.shape != shape:
            raise ValueError(f"it states {shape} frames and channels, and holds {values.shape}")
        columns = iter(checks.numbers(values, "its frames").T)
    except ValueError as error:
        raise ValueError(f"Expected {path} to be a BVH file, but: {error}") from error
    for node in nodes:
        node.channels.update({name: next(columns) for name in node.channels})
    return nodes, frames, seconds


def _is_dummy(root: _Node, rest: list[_Node], frames: int) -> bool:
    """Whether the root only marks a place, and its one child is the body."""
    if [node.parent for node in rest].count(0) != 1 or "ty" not in rest[0].channels:
        return False
    at_origin = not any(values.any() for values in root.channels.values())
    return at_origin or rest[0].slides(frames)


def read_file(path: File) -> Motion:
    """`read_bvh` for a file that may be in an archive."""
    (root, *nodes), frames, seconds = _filled(path)
    position, orientation = root.place(frames), root.rotation(frames)
    while _is_dummy(root, nodes, frames):
        root, *nodes = (node._replace(parent=node.parent - 1) for node in nodes)
        position = position + orientation.apply(root.place(frames))
        orientation = orientation * root.rotation(frames)

    joints, names, columns = [Joint(root.name, -1)], list[str](), list[np.ndarray]()
    for node in nodes:
        place, slides = node.place(frames), node.slides(frames)
        channels = [channel for channel in node.channels if slides or channel[0] == "r"]
        kept = {channel: column for column, channel in enumerate(channels, len(names))}
        moved = {"xyz".index(c[1]): i for c, i in kept.items() if c[0] == "t"}
        offset = tuple(0.0 if axis in moved else float(place[0, axis]) for axis in range(3))
        turns = tuple(i for c, i in kept.items() if c[0] == "r")
        directions = tuple((i, tuple(np.eye(3)[axis])) for axis, i in moved.items())
        joints.append(Joint(node.name, node.parent, offset, node.axes, turns, directions))
        names += [f"{node.name} {channel}" for channel in kept]
        columns += [node.channels[channel] for channel in kept]

    # Files round the frame time, as in 0.008333 for 120 frames a second.
    rate = round(1 / seconds) if abs(round(1 / seconds) * seconds - 1) < 1e-4 else 1 / seconds
    angles = continuous(np.reshape(columns, (-1, frames)).T, tuple(joints))
    return Motion(position, orientation, angles, tuple(names), float(rate), tuple(joints))


def read_bvh(path: str | os.PathLike) -> Motion:
    """A BVH recording.

    A dummy root, whose only child carries the body about, is merged into that child.
    Other joints' position channels are kept only if they vary.
    """
    return read_file(Path(path))


def _described(motion: Motion, skeleton: Skeleton, place: int, columns: list) -> Iterator[str]:
    """The lines for one joint and those that hang from it. Their values are added to `columns`."""
    joint = skeleton[place]
    children = [index for index, each in enumerate(skeleton) if each.parent == place]
    tip = place > 0 and not (children or joint.axes or joint.slides)
    yield "End Site" if tip else f"{'JOINT' if place else 'ROOT'} {joint.name}"
    yield "{"
    rest = joint.place(motion.angles[:1])[0]
    yield "\tOFFSET " + " ".join(f"{value:.6f}" for value in rest)
    if not tip:
        names = []
        if joint.slides or not place:
            names += [f"{axis}position" for axis in "XYZ"]
            columns.append(joint.place(motion.angles) if place else motion.position)
        if len(axes := joint.axes) == 3 and axes.isupper():
            columns.append(motion.angles[:, joint.turns])
        else:
            rotation = joint.rotation(motion.angles) if place else motion.orientation
            columns.append(euler(rotation, axes := "ZXY"))
        names += [f"{axis}rotation" for axis in axes]
        yield f"\tCHANNELS {len(names)} {' '.join(names)}"
    for child in children:
        yield from (f"\t{line}" for line in _described(motion, skeleton, child, columns))
    yield "}"


def write_bvh(path: str | os.PathLike, motion: Motion) -> None:
    """Write a recording as BVH, whichever format it came from. Its joints keep their positions."""
    checks.numbers(motion.joint_positions(), "the joints' positions")
    columns: list[np.ndarray] = []
    header = [
        "HIERARCHY",
        *_described(motion, motion.skeleton, 0, columns),
        "MOTION",
        f"Frames: {len(motion.position)}",
        f"Frame Time: {1 / motion.frames_per_second:.10f}",
    ]
    options: dict = {"header": "\n".join(header), "comments": "", "encoding": "utf-8"}
    np.savetxt(path, np.hstack(columns), "%.6f", **options)
