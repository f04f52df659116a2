"""A recording of motion, the poses that models learn from, and the way back from them."""

from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from jhdbm import checks, limits
from jhdbm.datasets.skeleton import Skeleton, continuous, euler

Vectors = Float[np.ndarray, "frames 3"]


def vertical_axis(up: str) -> Float[np.ndarray, " 3"]:
    """The unit vector along the axis named `up`."""
    if up not in ("x", "y", "z"):
        raise ValueError(f"Expected up to be 'x', 'y' or 'z', got {up!r}.")
    return np.eye(3)["xyz".index(up)]


def _swings(tilts: Vectors) -> Rotation:
    """For each unit vector but the first, the least rotation that takes it to the one before."""
    cosines = np.sum(tilts[1:] * tilts[:-1], 1)
    quaternions = np.column_stack([np.cross(tilts[1:], tilts[:-1]), 1 + cosines + 1e-12])
    return Rotation.from_quat(quaternions)


def _from_two_axes(columns: Float[np.ndarray, "frames 6"]) -> Rotation:
    """The rotations nearest to those that take the x and y axes to these vectors."""
    x, y = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in np.hsplit(columns, 2))
    left, _, right = np.linalg.svd(np.stack([x, y, np.cross(x, y)], -1))
    return Rotation.from_matrix(left @ right)


class Motion(NamedTuple):
    """A recording: where the root is, how it is turned, and the other joints' channels.

    `angles` are named by `channels`. They are in degrees, apart from any that move a joint, which
    are in the file's unit of length.
    """

    position: Float[np.ndarray, "frames 3"]
    orientation: Rotation
    angles: Float[np.ndarray, "frames channels"]
    channels: tuple[str, ...]
    frames_per_second: float
    skeleton: Skeleton = ()

    def cut(self, start: int | None = None, stop: int | None = None, step: int = 1) -> "Motion":
        """The frames ``[start:stop:step]``, with the frame rate that goes with them."""
        checks.at_least(1, step=step)
        rows = slice(start, stop, step)
        if not len(position := self.position[rows]):
            raise ValueError(f"Expected some of the {len(self.position)} frames, got {rows}.")
        return self._replace(
            position=position,
            orientation=self.orientation[rows],
            angles=self.angles[rows],
            frames_per_second=self.frames_per_second / step,
        )

    def joint_positions(self) -> Float[np.ndarray, "frames joints 3"]:
        """Where each joint of `skeleton` is, the tips of the limbs included."""
        if not self.skeleton:
            raise ValueError("Expected a Motion with a skeleton, as read_bvh and read_amc give.")
        places, turns = [self.position], [self.orientation]
        for joint in self.skeleton[1:]:
            places.append(
                places[joint.parent] + turns[joint.parent].apply(joint.place(self.angles))
            )
            turns.append(turns[joint.parent] * joint.rotation(self.angles))
        return np.stack(places, 1)

    def _balls(self) -> tuple[list, list[int]]:
        """The joints with three angles, and the columns of `angles` that are not theirs."""
        balls = [joint for joint in self.skeleton if len(joint.turns) == 3]
        theirs = {column for joint in balls for column in joint.turns}
        return balls, [column for column in range(len(self.channels)) if column not in theirs]

    def _travel(self, vertical: np.ndarray, tilts: Vectors) -> Float[np.ndarray, "frames 4"]:
        """The velocity over the floor in the root's axes, and the degrees turned in a second."""
        if len(tilts) == 1:
            return np.zeros((1, 4))
        steps, after = np.diff(self.position, axis=0) * (1 - vertical), self.orientation[1:]
        turns = after * (self.orientation[:-1] * _swings(tilts)).inv()
        rates = np.column_stack(
            [after.apply(steps, inverse=True), turns.as_rotvec(degrees=True) @ vertical]
        )
        return self.frames_per_second * np.vstack([rates[:1], rates])

    def poses(self, up: str = "y", *, travel: bool = False) -> Float[np.ndarray, "frames pose"]:
        """Each frame without its place on the floor and its heading.

        The columns are the root's height, the direction `up` as the root sees it, and `angles`.

        With `travel`, the root's velocity over the floor and its rate of turning follow those first
        four, so that `with_poses` can put the path back. A joint with three angles is then given by
        two of its axes (Zhou et al., 2019), which never jump as angles do near gimbal lock.
        """
        vertical = vertical_axis(up)
        tilts = self.orientation.apply(vertical, inverse=True)
        columns = [self.position @ vertical, np.degrees(tilts)]  # On the angles' scale.
        if not travel:
            return np.column_stack([*columns, self.angles]).astype(np.float32)
        balls, others = self._balls()
        columns += [self._travel(vertical, tilts), self.angles[:, others]]
        for joint in balls:
            columns += [np.degrees(joint.turn(self.angles).apply(axis)) for axis in np.eye(3)[:2]]
        return np.column_stack(columns).astype(np.float32)

    def with_poses(self, poses: Any, up: str = "y", *, after: bool = False) -> "Motion":
        """This skeleton moving through other `poses`, such as those of `jhdbm.rollout`.

        It starts at this recording's first place and heading or, with `after`, goes on from its
        last. Poses without travel move on the spot.
        """
        poses, (balls, others) = checks.numbers(poses, "poses").astype(float), self._balls()
        widths = 4 + len(self.channels), 8 + len(others) + 6 * len(balls)
        if poses.ndim != 2 or poses.shape[1] not in widths:
            raise ValueError(
                f"Expected poses of shape [frames, {widths[0]}], or [frames, {widths[1]}] with "
                f"travel, got {poses.shape}. Use a recording with the skeleton that they came from."
            )
        travel, angles = np.zeros((len(poses), 4)), poses[:, 4:]
        if poses.shape[1] == widths[1]:
            travel, angles = poses[:, 4:8], np.zeros((len(poses), len(self.channels)))
            angles[:, others], rest = np.hsplit(poses[:, 8:], [len(others)])
            for joint, axes in zip(balls, np.hsplit(rest, max(len(balls), 1)), strict=False):
                angles[:, joint.turns] = euler(_from_two_axes(axes), joint.axes)
        travel = travel / self.frames_per_second
        travel[0] *= after

        vertical, origin = vertical_axis(up), self.orientation[-1 if after else 0]
        tilts = np.vstack([origin.apply(vertical, inverse=True), poses[:, 1:4]])
        swings = _swings(tilts / np.linalg.norm(tilts, axis=1, keepdims=True)).as_matrix()
        unturned = np.array(list(accumulate(swings, np.matmul, initial=origin.as_matrix()))[1:])
        headings = Rotation.from_rotvec(np.outer(travel[:, 3].cumsum(), vertical), degrees=True)
        orientation = headings * Rotation.from_matrix(unturned)
        path = self.position[-1 if after else 0] + orientation.apply(travel[:, :3]).cumsum(0)
        return self._replace(
            position=path * (1 - vertical) + poses[:, :1] * vertical,
            orientation=orientation,
            angles=continuous(angles, self.skeleton),
        )


def windows(
    frames: Float[np.ndarray, "frames channels"], length: int = 10, step: int = 1
) -> Float[np.ndarray, "n length channels"]:
    """Overlapping stretches of a sequence. Split it before, or test windows share its frames."""
    checks.at_least(1, length=length, step=step)
    if len(frames) < length:
        raise ValueError(f"Expected at least {length} frames, got {len(frames)}.")
    starts = np.arange(0, len(frames) - length + 1, step)
    limits.require(limits.ENTRIES, windows=len(starts), frames=length, channels=np.size(frames[0]))
    return np.asarray(frames)[starts[:, None] + range(length)]
