"""The file on disk, tried with the quickest thing to save."""

import json
import os
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest

import jhdbm
from jhdbm import Bernoulli, dbm
from jhdbm.storage import archive

OLD, NEW = (dbm.init(jax.random.key(seed), [Bernoulli(3), Bernoulli(2)]) for seed in (0, 1))


def holds(path, params):
    return jax.tree.all(jax.tree.map(np.array_equal, jhdbm.load(path), params))


@pytest.mark.parametrize(
    "name", ["hidden=[500]", "[a]/b*/c?", "a b/ü.npz", "%41#{x}", "~x", "./a:/b"]
)
def test_any_legal_path(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for params in (OLD, NEW):
        jhdbm.save(name, params)
        assert holds(name, params)
    assert [path.name for path in (tmp_path / name).iterdir()] == [archive.NAME]


@pytest.mark.parametrize("path", ["gs://bucket/run", Path("s3://bucket/run")])
def test_an_address_is_refused(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="local folder"):
        jhdbm.save(path, OLD)
    assert not list(tmp_path.iterdir())


def test_other_files_are_neither_touched_nor_taken_for_a_save(tmp_path):
    notes = [tmp_path / name / "notes.txt" for name in ("jhdbm_2024", "jhdbm_1", "1")]
    for file in notes:
        file.parent.mkdir()
        file.write_text("mine")
    with pytest.raises(FileNotFoundError, match=r"jhdbm\.save"):
        jhdbm.load(tmp_path)
    for params in (OLD, NEW):
        jhdbm.save(tmp_path, params)
    assert holds(tmp_path, NEW)
    assert [file.read_text() for file in notes] == ["mine"] * 3
    with pytest.raises(OSError, match="name a folder"):
        jhdbm.save(notes[0], OLD)
    assert notes[0].read_text() == "mine"


def test_no_flipped_bit_or_cut_gives_other_values(tmp_path):
    jhdbm.save(tmp_path, OLD)
    file, errors = tmp_path / archive.NAME, []
    whole = file.read_bytes()
    flips = [whole[:i] + bytes([whole[i] ^ 1 << i % 8]) + whole[i + 1 :] for i in range(len(whole))]
    for damaged in [*flips, b"", whole[:100], whole[:-1]]:
        file.write_bytes(damaged)
        try:
            assert holds(tmp_path, OLD)  # Dates and the like are not checked, and do not matter.
        except ValueError as error:
            errors.append(error)
    assert len(errors) > len(whole) / 2
    assert all("damaged" in str(e) and e.__suppress_context__ and not e.__cause__ for e in errors)


@pytest.mark.parametrize("fault", ["full disk", "bad disk"])
def test_a_failed_save_keeps_the_one_before(tmp_path, monkeypatch, fault):
    def fsync(descriptor):
        if fault == "full disk":
            raise OSError("No space left on device")
        os.pwrite(descriptor, b"??", 60)

    jhdbm.save(tmp_path, OLD)
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space" if fault == "full disk" else "read back"):
        jhdbm.save(tmp_path, NEW)
    assert holds(tmp_path, OLD)
    assert len(list(tmp_path.iterdir())) == 1
    monkeypatch.undo()
    jhdbm.save(tmp_path, NEW)
    assert holds(tmp_path, NEW)


def test_a_process_killed_while_saving_leaves_the_save_before(tmp_path):
    jhdbm.save(tmp_path, OLD)
    script = """
import os, sys, jhdbm
params = jhdbm.load(sys.argv[1])
os.fsync = lambda descriptor: os._exit(9)
jhdbm.save(sys.argv[1], params.replace(offsets=None))
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    assert holds(tmp_path, OLD)
    jhdbm.save(tmp_path, NEW)
    assert holds(tmp_path, NEW)


def test_loading_while_others_save(tmp_path):
    def keep_saving(params):
        for _ in range(50):
            jhdbm.save(tmp_path, params)

    jhdbm.save(tmp_path, OLD)
    savers = [threading.Thread(target=keep_saving, args=(params,)) for params in (OLD, NEW)]
    found = set()
    for saver in savers:
        saver.start()
    while not found or any(saver.is_alive() for saver in savers):
        found.add(np.asarray(jhdbm.load(tmp_path).weights[0]).tobytes())
    assert found <= {np.asarray(params.weights[0]).tobytes() for params in (OLD, NEW)}


def test_a_newer_format_and_a_wrong_order_are_explained(tmp_path):
    with zipfile.ZipFile(tmp_path / archive.NAME, "w") as file:
        file.writestr("header.json", json.dumps({"format": 99}))
    with pytest.raises(ValueError, match="Upgrade"):
        jhdbm.load(tmp_path)
    with pytest.raises(TypeError, match=r"save\(path, model\)"):
        jhdbm.save(OLD, tmp_path)
