import json
import socket
import subprocess
import sys
from pathlib import Path

from numpy.testing import assert_allclose, assert_array_equal

import jhdbm


def test_four_devices_and_two_processes_match_one_device(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    runs = {
        "one": ["1"],
        "four": ["4"],
        "first": ["1", address, "0"],
        "second": ["1", address, "1"],
    }
    script = Path(__file__).with_name("sharded.py")
    processes = [
        subprocess.Popen([sys.executable, script, tmp_path / f"{name}.json", *arguments])
        for name, arguments in runs.items()
    ]
    try:
        assert [process.wait(400) for process in processes] == [0] * 4
    finally:
        for process in processes:
            process.kill()
    one, *others = (json.loads((tmp_path / f"{name}.json").read_text()) for name in runs)
    assert [other["shards"] for other in others] == [[4, 4], [2, 2], [2, 2]]
    for other in others:
        assert_allclose(other["weights"], one["weights"], atol=1e-4)
        assert_allclose(other["history"], one["history"], atol=1e-4)
        assert_array_equal(other["topic_words"], one["topic_words"])
    alone, *split = (jhdbm.load(tmp_path / name).chain for name in ("one", "four", "hosts"))
    for chain in split:
        assert_array_equal(chain.assignments, alone.assignments)
