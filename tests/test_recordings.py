"""Skeletons, the files that hold them, and poses that keep their travel."""

import os
from pathlib import Path

import numpy as np
import pybvh
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from PIL import Image
from scipy.spatial.transform import Rotation

from jhdbm import datasets, plot

ASF = """:units
 angle {unit}
:documentation
 name of the actor
 order lunch
 angle rad
:root
 order {order}
 axis xyz
 position 0 1 0
 orientation {orientation}
:bonedata
 begin
  name shin
  direction 0 0 1
  length 3
  axis 0 0 0 XYZ
  dof rx l
  limits (-10 170)
         (0.5 4)
 end
 begin
  name thigh
  direction 1 0 0
  length 2
  axis {quarter} 0 0 XYZ
  dof rx ry rz
 end
:hierarchy
 begin
  root thigh
  thigh shin
 end
"""
SIX = "CHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation Yrotation"
BVH = f"""# A comment
HIERARCHY
ROOT Dummy
{{
 OFFSET 0 0 0
 {SIX}
 JOINT Bip01 Pelvis {{
  OFFSET 0 9 0
  {SIX}
  JOINT Bip01 Spine
  {{
   OFFSET 0 2 0
   {SIX}
   JOINT Bip01 Head
   {{
    OFFSET 0 1 0
    {SIX}
    End Site
    {{
     OFFSET 0 1 0
    }}
   }}
  }}
 }}
}}
MOTION
Frames: 2
Frame Time: 0.0333333
0 0 0 0 0 0  5 9 0 0 0 0  0 2 0 90 0 179  0 1 0 0 0 0
0 0 0 0 0 0  6 9 0 0 0 0  0 2.00001 0 90 0 -179  0 1 0 0 0 0
"""


def acclaim(folder, rows, numbers=None, radians=False, order="tx ty tz rx ry rz", facing="0 0 0"):
    """Each row is the root's six channels, the shin's angle and length, and the thigh's angles."""
    units = {"unit": "rad", "quarter": np.pi / 2} if radians else {"unit": "deg", "quarter": 90}
    (folder / "a.asf").write_text(ASF.format(order=order, orientation=facing, **units))
    frames = (
        "{}\nroot {} {} {} {} {} {}\nshin {} {}\nthigh {} {} {}\n".format(number, *row)
        for number, row in zip(numbers or range(1, len(rows) + 1), rows, strict=True)
    )
    (folder / "a.amc").write_text("".join(frames))
    return datasets.read_amc(folder / "a.amc", folder / "a.asf")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("recordings")


@pytest.fixture(scope="module")
def tumble(folder):
    """It turns head over heels, and its thigh passes through gimbal lock."""
    rows = np.random.default_rng(0).normal(2, 6, (90, 11)).cumsum(0)
    rows[:, 7], rows[40, 9] = 3 + rows[:, 7] / 100, 90
    return acclaim(folder, rows)


@pytest.mark.parametrize("radians", [False, True])
def test_a_bones_axes_and_length_place_its_joints(folder, radians):
    # The thigh's own y axis is the world's z, so this lifts it from along x to along y.
    row = [4, 0, 0, 0, 0, 0, 0, 1.5, 0, np.pi / 2 if radians else 90, 0]
    motion = acclaim(folder, [row], radians=radians)
    assert motion.channels == ("shin rx", "shin l", "thigh rx", "thigh ry", "thigh rz")
    assert [joint.name for joint in motion.skeleton] == ["root", "thigh", "shin", "shin tip"]
    expected = [[4, 1, 0], [4, 1, 0], [4, 3, 0], [4, 3, 1.5]]
    assert_allclose(motion.joint_positions()[0], expected, atol=1e-9)


def test_the_roots_order_and_orientation_are_honoured(folder):
    row = [0, 0, 0, 20, 50, 70, 0, 3, 0, 0, 0]
    motion = acclaim(folder, [row], order="tx ty tz rz ry rx", facing="30 0 10")
    turns = [("z", 10), ("x", 30), ("x", 70), ("y", 50), ("z", 20)]
    expected = np.linalg.multi_dot(
        [Rotation.from_euler(*t, degrees=True).as_matrix() for t in turns]
    )
    assert_allclose(motion.orientation.as_matrix()[0], expected, atol=1e-9)


def test_skipped_frames_are_interpolated_the_short_way_round(folder):
    rows = [[0, 0, 0, 0, 170, 0, 170, 3, 0, 0, 0], [4, 0, 0, 0, -170, 0, -170, 3, 0, 0, 0]]
    motion = acclaim(folder, rows, [1, 5])
    assert_allclose(motion.angles[:, 0], [170, 175, 180, 185, 190])
    assert_allclose(motion.position[:, 0], range(5))
    assert_allclose(motion.orientation[2].magnitude(), np.pi)
    with pytest.raises(ValueError, match=r"line 5 of .*a\.amc.*rising"):
        acclaim(folder, rows, [5, 1])
    with pytest.raises(ValueError, match="at most"):
        acclaim(folder, rows, [1, 10**12])


def test_six_channels_on_every_joint_a_dummy_root_and_names_with_spaces(folder):
    (folder / "a.bvh").write_text(BVH)
    motion = datasets.read_bvh(folder / "a.bvh")
    assert motion.channels == tuple(f"Bip01 {j} r{a}" for j in ("Spine", "Head") for a in "zxy")
    assert (motion.angles[:, 2].tolist(), motion.frames_per_second) == ([179, 181], 30)
    expected = [[6, 9, 0], [6, 11, 0], [5, 11, 0], [4, 11, 0]]
    assert_allclose(motion.joint_positions()[1], expected, atol=1e-4)


@given(cut=st.integers(0, len(BVH)), length=st.integers(0, 30), junk=st.text(max_size=4))
def test_a_damaged_bvh_file_is_read_or_explained(folder, cut, length, junk):
    (folder / "b.bvh").write_text(BVH[:cut] + junk + BVH[cut + length :], encoding="utf-8")
    try:
        outcome = np.isfinite(datasets.read_bvh(folder / "b.bvh").joint_positions()).all()
    except ValueError as error:
        outcome = "b.bvh" in str(error)
    assert outcome


def test_a_round_trip_through_bvh_keeps_the_joints_in_place(folder, tumble):
    datasets.write_bvh(folder / "c.bvh", tumble)
    again = datasets.read_bvh(folder / "c.bvh")
    assert again.frames_per_second == 120
    assert_allclose(again.joint_positions(), tumble.joint_positions(), atol=1e-4)


def test_another_library_puts_the_joints_of_a_written_file_in_the_same_places(folder, tumble):
    fixed = tumble.skeleton[-1]._replace(offset=(0, 0, 3.0), slides=())  # pybvh cannot stretch.
    rigid = tumble._replace(skeleton=(*tumble.skeleton[:-1], fixed))
    datasets.write_bvh(folder / "d.bvh", rigid)
    theirs = pybvh.read_bvh_file(folder / "d.bvh", world_up="+y").node_positions()
    assert_allclose(theirs, rigid.joint_positions(), atol=1e-4)


@pytest.mark.parametrize("up", ["y", "z"])
def test_poses_with_travel_can_be_inverted_and_do_not_depend_on_place_or_heading(tumble, up):
    poses, joints = tumble.poses(up, travel=True), tumble.joint_positions()
    assert_allclose(tumble.with_poses(poses, up).joint_positions(), joints, atol=1e-2)
    rest = tumble.cut(0, 30).with_poses(poses[30:], up, after=True)
    assert_allclose(rest.joint_positions(), joints[30:], atol=1e-2)
    turn = Rotation.from_euler(up, 70, degrees=True)
    elsewhere = tumble._replace(
        position=turn.apply(tumble.position) + np.array([5, 0, 0]),
        orientation=turn * tumble.orientation,
    )
    assert_allclose(elsewhere.poses(up, travel=True), poses, atol=1e-3)
    on_the_spot = tumble.with_poses(tumble.poses(up), up)
    assert_allclose(on_the_spot.poses(up), tumble.poses(up), atol=1e-3)
    with pytest.raises(ValueError, match=r"\[frames, 9\], or \[frames, 16\]"):
        tumble.with_poses(poses[:, :-1])


def test_an_animation_runs_in_real_time_and_shows_titles_as_text(folder, tumble):
    figure = Figure(figsize=(3, 2))
    plot.animate(figure, {"$\\nothing$": tumble, "short": tumble.cut(0, 1)}).save(folder / "a.gif")
    with Image.open(folder / "a.gif") as animation:
        assert animation.n_frames == 15  # 90 frames at 120 a second, shown at 20 a second.
    bones = plot.stick_figure(Figure().subplots(), tumble, 5).collections[0].get_segments()
    assert len(bones) == len(tumble.skeleton) - 1


@pytest.mark.skipif(
    not Path(os.environ.get("JHDBM_DATA", "none"), "bandai-namco").is_dir(), reason="needs the data"
)
def test_every_take_of_bandai_namco_has_the_same_channels():
    takes = datasets.bandai_namco()
    assert (len(takes), len({take.channels for take in takes.values()})) == (165, 1)
