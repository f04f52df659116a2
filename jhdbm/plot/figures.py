"""Recordings of motion as stick figures, still or moving."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from jhdbm.datasets.motion import Motion, vertical_axis

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.axes import Axes
    from matplotlib.figure import FigureBase

#: The camera looks down by this many radians, so that the floor shows.
_PITCH = 0.25
#: Marks on the floor in each direction from the figure, and their spacing as a share of its height.
_MARKS, _SPACING = 3, 0.25


def _camera(path: np.ndarray, up: str) -> np.ndarray:
    """Its right and up as columns. It stands to one side of the main direction of travel."""
    vertical = vertical_axis(up)
    floor = np.delete(np.eye(3), vertical.argmax(), 0)
    along = (
        np.linalg.svd((path - path.mean(0)) @ floor.T, full_matrices=len(path) < 2)[2][0] @ floor
    )
    along *= 1 if (path[-1] - path[0]) @ along >= 0 else -1
    right = 0.87 * along + 0.5 * np.cross(vertical, along)
    return np.column_stack(
        [right, np.cos(_PITCH) * vertical + np.sin(_PITCH) * np.cross(vertical, right)]
    )


def _stage(ax: Axes, motion: Motion, up: str, height: float) -> Callable[[int], None]:
    """Set up the axes, and return the function that shows a frame. The view follows the root."""
    from matplotlib.collections import LineCollection

    joints, level = motion.joint_positions(), 1 - vertical_axis(up)
    camera, ground = _camera(motion.position, up), np.quantile((joints @ (1 - level)).min(1), 0.1)
    pairs = [(joint.parent, place) for place, joint in enumerate(motion.skeleton)][1:]
    steps = np.arange(-_MARKS, _MARKS + 1)
    grid = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2) @ np.eye(3)[level > 0]
    (marks,) = ax.plot([], [], ".", color="0.7", markersize=3)
    bones = LineCollection([], linewidths=2.5, capstyle="round")
    ax.add_collection(bones)
    ax.set(xlim=(-0.6 * height, 0.6 * height), ylim=(-0.25 * height, 1.2 * height), aspect="equal")
    ax.set_axis_off()

    def show(frame: int) -> None:
        under, spacing = motion.position[frame] * level, _SPACING * height
        bones.set_segments(list(((joints[frame] - under - ground * (1 - level)) @ camera)[pairs,]))
        marks.set_data(((spacing * grid - under % spacing) @ camera).T)

    return show


def _height(motion: Motion, up: str) -> float:
    """The greatest extent of its joints upwards, or half of that in any direction."""
    extents = np.ptp(motion.joint_positions(), axis=1).max(0)
    return float(max(extents @ vertical_axis(up), extents.max() / 2)) or 1.0


def stick_figure(ax: Axes, motion: Motion, frame: int = 0, up: str = "y") -> Axes:
    """One frame of a recording."""
    _stage(ax, motion, up, _height(motion, up))(frame)
    return ax


def animate(
    figure: FigureBase, motions: Mapping[str, Motion], up: str = "y", rate: float = 20.0
) -> FuncAnimation:
    """Recordings side by side under their titles, in real time and at one scale.

    Shorter ones start again until the longest ends. Call the result's ``save("walk.gif")``, or
    ``to_jshtml()`` in a notebook. `rate` is its frames a second.
    """
    from matplotlib.animation import FuncAnimation

    height, shows = max(_height(motion, up) for motion in motions.values()), []
    axes = figure.subplots(1, len(motions), squeeze=False)[0]
    for ax, (title, motion) in zip(axes, motions.items(), strict=True):
        shows.append(_stage(ax, motion, up, height))
        ax.set_title(str(title), parse_math=False)

    def advance(seconds: float) -> list:
        for show, motion in zip(shows, motions.values(), strict=True):
            show(int(seconds * motion.frames_per_second) % len(motion.position))
        return []

    duration = max(len(motion.position) / motion.frames_per_second for motion in motions.values())
    times = np.arange(0, duration, 1 / rate)
    return FuncAnimation(figure.figure, advance, times, interval=1000 / rate)  # type: ignore[arg-type]
