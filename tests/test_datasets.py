import gzip
import hashlib
import http.server
import io
import tarfile
import threading
import zipfile
from functools import partial

import numpy as np
import pooch
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from jhdbm import datasets
from jhdbm.datasets import binary, walks
from jhdbm.datasets.sources import Source, locate

LOGIN = b"<html>Please log in</html>"


def write_zip(path, members):
    """Members are text, or the row at which a drawing has its one black pixel."""
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            if isinstance(content, int):
                paper, buffer = np.ones((105, 105), bool), io.BytesIO()
                paper[content, 0] = False
                Image.fromarray(paper).save(buffer, "png")
                content = buffer.getvalue()
            archive.writestr(name, content)


def test_omniglot_is_read_from_the_environment(tmp_path, monkeypatch):
    members = {
        "images_background/Latin/character01/0683_02.png": 2,
        "images_background/Greek/character02/0395_20.png": 1,
        "__MACOSX/images_background/Greek/character02/._0395_20.png": "junk",
    }
    write_zip(tmp_path / "omniglot/images_background.zip", members)
    monkeypatch.setenv("JHDBM_DATA", str(tmp_path))
    found = datasets.omniglot()
    assert np.argwhere(found.images).tolist() == [[0, 1, 0], [1, 2, 0]]
    assert found.labels.tolist() == ["Greek/character02", "Latin/character01"]
    assert (found.alphabets.tolist(), found.drawers.tolist()) == (["Greek", "Latin"], [20, 2])


def test_runs_pair_queries_with_examples(tmp_path):
    pairs = "run01/test/a.png run01/training/y.png\r\nrun01/test/b.png run01/training/x.png\r\n"
    rows = {
        "test/a.png": 1,
        "test/b.png": 2,
        "training/x.png": 3,
        "training/y.png": 4,
        "class_labels.txt": pairs,
    }
    write_zip(tmp_path / "all_runs.zip", {f"run01/{name}": row for name, row in rows.items()})
    (run,) = datasets.omniglot_runs(tmp_path)
    assert np.argwhere(run.queries)[:, 1].tolist() == [1, 2]
    assert np.argwhere(run.examples[run.answers])[:, 1].tolist() == [4, 3]


def test_missing_and_damaged_files_say_what_to_fetch(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"omniglot.images_evaluation\.zip.*https://github"):
        datasets.omniglot("evaluation", tmp_path)
    (tmp_path / "images_evaluation.zip").write_text("<html>")
    with pytest.raises(ValueError, match="Fetch it again"):
        datasets.omniglot("evaluation", tmp_path)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The address of a local server for `tmp_path`. Downloads go to its subfolder ``cache``."""
    monkeypatch.delenv("JHDBM_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path / "cache")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for module, name in ((binary, "_DENSITY"), (binary, "_BINARIZED"), (walks, "_SITE")):
            monkeypatch.setattr(module, name, url)
        yield url
        server.shutdown()


def test_downloads_are_verified_cached_and_explained_when_they_fail(tmp_path, site):
    good, bad = (hashlib.md5(content).hexdigest() for content in (b"data", LOGIN))
    source, served = Source("set", f"{site}/a.txt", f"md5:{good}"), tmp_path / "a.txt"
    with pytest.raises(FileNotFoundError, match=r"a\.txt.*put it in .*JHDBM_DATA"):
        locate(source)
    served.write_bytes(LOGIN)
    with pytest.raises(ValueError, match=f"Expected md5 {good}, got {bad}.*log in.*JHDBM_DATA"):
        locate(source)
    served.write_bytes(b"data")
    locate(source).write_bytes(LOGIN)
    assert locate(source).read_bytes() == b"data"
    served.unlink()
    assert locate(source).read_bytes() == b"data"


@pytest.mark.parametrize(
    ("load", "name", "expected"),
    [
        (datasets.binarized_mnist, "binarized_mnist_train.amat", "sha256"),
        (datasets.cmu_walks, "137.asf", "sha256"),
        (partial(datasets.density, "nltcs"), "nltcs/nltcs.train.data", "sha256"),
        (partial(datasets.density, "toy"), "toy/toy.train.data", "rows of 0 and 1"),
    ],
)
def test_a_login_page_is_not_kept(tmp_path, site, load, name, expected):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(LOGIN)
    with pytest.raises(ValueError, match=f"{expected}.*Please log in.*not kept"):
        load()
    assert not list(tmp_path.glob("cache/*/*"))


def test_a_set_with_no_checksum_replaces_junk_in_the_cache(tmp_path, site):
    (tmp_path / "toy").mkdir()
    (tmp_path / "cache/density").mkdir(parents=True)
    for split, junk in (("train", LOGIN), ("valid", b""), ("test", b"\xff\xfe")):
        (tmp_path / f"toy/toy.{split}.data").write_text("0,1\n")
        (tmp_path / f"cache/density/toy.{split}.data").write_bytes(junk)
    assert_array_equal(datasets.density("toy"), [[[0, 1]]] * 3)


@pytest.mark.parametrize("text", ["0,1\n1,1\n", "\ufeff0,1\r\n\r\n1, 1", "# a,b\n0,1\n \t\n1,1\n "])
def test_density_sets_are_read_plain_or_gzipped(tmp_path, text):
    for split in ("train", "valid"):
        (tmp_path / f"toy.{split}.data").write_bytes(text.encode())
    (tmp_path / "density").mkdir()
    (tmp_path / "density/toy.test.data.gz").write_bytes(gzip.compress(text.encode()))
    assert_array_equal(datasets.density("toy", tmp_path), [[[0, 1], [1, 1]]] * 3)


@pytest.mark.parametrize(
    "text", ["0;1\n", "0,2\n", "0,256", "0,0.5", "1,1\n#N/A,0", "0,1\n1\n", " \n"]
)
def test_other_tables_are_refused(tmp_path, text):
    (tmp_path / "toy.train.data").write_text(text)
    with pytest.raises(ValueError, match="rows of 0 and 1"):
        datasets.density("toy", tmp_path)


def test_splits_must_have_the_same_columns(tmp_path):
    for split, text in (("train", "0,1"), ("valid", "0,1"), ("test", "0,1,1")):
        (tmp_path / f"toy.{split}.data").write_text(text)
    with pytest.raises(ValueError, match=r"same number of columns.*test\.data': 3"):
        datasets.density("toy", tmp_path)


def test_both_forms_of_mnist(tmp_path):
    for split in ("train", "valid", "test"):
        (tmp_path / f"binarized_mnist_{split}.amat").write_text("0 1 1 \n")
    assert datasets.binarized_mnist(tmp_path).valid.tolist() == [[0, 1, 1]]
    for name, shape in (("images-idx3", [2, 1, 3]), ("labels-idx1", [2])):
        header = np.array([0x800 + len(shape), *shape], ">u4").tobytes()
        (tmp_path / f"t10k-{name}-ubyte.gz").write_bytes(
            gzip.compress(header + bytes(range(np.prod(shape))))
        )
    images, labels = datasets.mnist("test", tmp_path)
    assert (images.tolist(), labels.tolist()) == ([[[0, 1, 2]], [[3, 4, 5]]], [0, 1])


def test_ldac_plain_gzipped_and_in_the_ap_archive(tmp_path):
    text, expected = "2 0:1 2:3\r\n0\n1  1:2 \n\n \n", [[1, 0, 3], [0, 0, 0], [0, 2, 0]]
    (tmp_path / "vocab.txt").write_text("a\nb\nc\n")
    (tmp_path / "ap.dat").write_text(text)
    (tmp_path / "other.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    assert datasets.read_ldac(tmp_path / "other.gz").toarray().tolist() == expected
    unpacked = datasets.ap(tmp_path)
    with tarfile.open(tmp_path / "ap.tgz", "w:gz") as archive:
        for name in ("ap.dat", "vocab.txt"):
            archive.add(tmp_path / name, f"ap/{name}")
    for counts, vocabulary in (unpacked, datasets.ap(tmp_path)):
        assert (counts.toarray().tolist(), vocabulary) == (expected, ["a", "b", "c"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2 0:1", "line 1"),
        ("0\n1 0:1.5", "line 2"),
        ("1 0:-1", "line 1"),
        ("1 3:1", "below 3"),
        ("", "empty"),
        ("1 0:1\n \n\n1 1:1", "line 2 .* blank"),
        ("\n1 0:1", "line 1 .* blank"),
    ],
)
def test_bad_ldac_is_explained(tmp_path, text, message):
    (tmp_path / "docs").write_text(text)
    with pytest.raises(ValueError, match=message):
        datasets.read_ldac(tmp_path / "docs", words=3)


@pytest.mark.parametrize("content", [b"1 0:1\n", gzip.compress(b"1 0:1\n")[:-9]])
def test_damaged_gzip_is_explained(tmp_path, content):
    (tmp_path / "docs.gz").write_bytes(content)
    with pytest.raises(ValueError, match=r"docs\.gz.*damaged"):
        datasets.read_ldac(tmp_path / "docs.gz")
