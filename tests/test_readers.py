"""Readers of users' files, and of CIFAR-100's archive."""

import io
import tarfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from jhdbm import datasets

ASF = """:units
 angle deg
:root
 order TX TY TZ RX RY RZ
 axis XYZ
:bonedata
 begin
  name hip
  axis 0 0 0 XYZ
 end
 begin
  name knee
  dof rx ry rz
 end
"""
BVH = """HIERARCHY
ROOT root
{
 OFFSET 0 0 0
 CHANNELS 6 Xposition Yposition Zposition Zrotation Yrotation Xrotation
 JOINT knee
 {
  OFFSET 0 -1 0
  CHANNELS 3 Xrotation Yrotation Zrotation
  End Site
  {
   OFFSET 0 -1 0
  }
 }
}
MOTION
"""
FRAMES = arrays(float, st.tuples(st.integers(1, 4), st.just(9)), elements=st.floats(-170, 170))
SAVED = st.tuples(st.sampled_from(["\n", "\r\n"]), st.sampled_from(["utf-8", "utf-8-sig"]))


def row(values):
    return " ".join(map(str, values))


def amc(frames):
    parts = (f"{i + 1}\nroot {row(f[:6])}\nknee {row(f[6:])}\n" for i, f in enumerate(frames))
    return "# A comment\n:DEGREES\n" + "".join(parts)


def write(folder, name, text, saved=("\n", "utf-8")):
    (folder / name).write_text(text, newline=saved[0], encoding=saved[1])
    return folder / name


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@given(frames=FRAMES, saved=SAVED)
def test_both_formats_give_one_motion(folder, frames, saved):
    lines = "".join(row(f[[0, 1, 2, 5, 4, 3, 6, 7, 8]]) + "\n" for f in frames)
    text = f"{BVH}Frames: {len(frames)}\nFrame Time: 0.008333\n{lines}"
    first = datasets.read_bvh(write(folder, "a.BVH", text, saved))
    second = datasets.read_amc(
        write(folder, "a.amc", amc(frames), saved), write(folder, "a.asf", ASF, saved)
    )
    assert first[3:5] == second[3:5] == (("knee rx", "knee ry", "knee rz"), 120)
    assert_allclose(first.poses(), second.poses(), atol=1e-4)
    assert_allclose(second.poses()[:, 0], frames[:, 1], atol=1e-4)
    assert_allclose((second.angles - frames[:, 6:] + 180) % 360, 180, atol=1e-4)
    assert np.abs(np.diff(second.angles, axis=0)).max(initial=0) <= 180
    turn = Rotation.from_euler("y", 70, degrees=True)
    elsewhere = first._replace(
        position=turn.apply(first.position) + np.array([5, 0, 9]),
        orientation=turn * first.orientation,
    )
    assert_allclose(elsewhere.poses(), first.poses(), atol=1e-4)


@given(cut=st.integers(0, 60), junk=st.text(max_size=5))
def test_a_damaged_recording_is_read_or_explained(folder, cut, junk):
    text, skeleton = amc(np.ones((2, 9), int)), write(folder, "a.asf", ASF)
    path = write(folder, "a.amc", text[:cut] + junk + text[cut + 3 :])
    try:
        found = datasets.read_amc(path, skeleton).poses().shape[1]
    except ValueError as error:
        found = str(error)
    assert found == 7 or "a.amc" in found


@given(counts=arrays(int, (3, 5), elements=st.integers(0, 3)), saved=SAVED)
def test_counts_survive_the_ldac_format(folder, counts, saved):
    lines = (
        row([np.count_nonzero(c), *(f"{w}:{c[w]}" for w in np.flatnonzero(c))]) for c in counts
    )
    path = write(folder, "a.dat", "\n".join(lines), saved)
    assert_array_equal(datasets.read_ldac(path, 5).toarray(), counts)


def test_cifar_records_are_unpacked(tmp_path):
    planes = np.repeat([10, 20, 30], 1024)
    planes[1] = 99
    files = {
        "test.bin": bytes([1, 2, *planes]),
        "fine_label_names.txt": b"a\nb\nc\n",
        "coarse_label_names.txt": b"x\ny\n",
    }
    with tarfile.open(tmp_path / "cifar-100-binary.tar.gz", "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"cifar-100-binary/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    images, labels, superclasses = datasets.cifar100("test", tmp_path)
    assert (images[0, 0, 1].tolist(), *labels, *superclasses) == ([99, 20, 30], "c", "y")
    with pytest.raises(ValueError, match="Fetch it"):
        datasets.cifar100("train", tmp_path)


def test_windows_overlap_in_order():
    assert datasets.windows(np.arange(5)[:, None], 3, 2)[..., 0].tolist() == [[0, 1, 2], [2, 3, 4]]
