"""A skeleton, and how a recording's channels move its joints."""

import warnings
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

Vector = tuple[float, ...]
Channels = Float[np.ndarray, "frames channels"]


class Joint(NamedTuple):
    """One joint. A skeleton is a tuple of them, each after its parent, with the root first.

    Attributes:
        parent: its parent's place in the skeleton; -1 for the root.
        offset: where it sits in its parent's axes.
        axes: the axes of its angles, as SciPy writes them: capitals turn with the joint.
        turns: the columns of `Motion.angles` that hold those angles.
        slides: columns that move it, each with the direction in which it does.
        basis: the rotation from the axes of its angles to its own, as a quaternion.
    """

    name: str
    parent: int
    offset: Vector = (0.0, 0.0, 0.0)
    axes: str = ""
    turns: tuple[int, ...] = ()
    slides: tuple[tuple[int, Vector], ...] = ()
    basis: Vector = (0.0, 0.0, 0.0, 1.0)

    def turn(self, angles: Channels) -> Rotation:
        """The rotation that its angles describe at each frame, in their own axes."""
        if not self.axes:
            return Rotation.identity(len(angles))
        return Rotation.from_euler(self.axes, angles[:, self.turns], degrees=True)

    def rotation(self, angles: Channels) -> Rotation:
        """Its rotation against its parent."""
        basis = Rotation.from_quat(self.basis)
        return basis * self.turn(angles) * basis.inv()

    def place(self, angles: Channels) -> Float[np.ndarray, "frames 3"]:
        """Its position in its parent's axes."""
        moves = (np.outer(angles[:, column], direction) for column, direction in self.slides)
        return sum(moves, np.tile(np.asarray(self.offset, float), (len(angles), 1)))


Skeleton = tuple[Joint, ...]


def continuous(angles: Channels, skeleton: Skeleton) -> Channels:
    """The channels, with the jumps of 360 degrees taken out of the angles among them."""
    angles, turns = np.array(angles, float), [c for joint in skeleton for c in joint.turns]
    angles[:, turns] = np.unwrap(angles[:, turns], period=360, axis=0)
    return angles


def euler(rotations: Rotation, axes: str) -> Float[np.ndarray, "frames 3"]:
    """Continuous angles in degrees for a sequence of rotations."""
    with warnings.catch_warnings():  # At gimbal lock many angles are right, and any will do.
        warnings.simplefilter("ignore", UserWarning)
        return np.unwrap(rotations.as_euler(axes, degrees=True), period=360, axis=0)
