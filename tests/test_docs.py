"""The examples in the manual and the notebooks run."""

import ast
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import jax
import jupytext
import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

import jhdbm
from docs import reference
from jhdbm import cli

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "page", ["README.md", "docs/dbm.md", "docs/hdp.md", "docs/compound.md", "docs/extending.md"]
)
def test_page_runs(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    exec(code.replace("effort=0.3", "effort=0.02"), {})
    printed = capsys.readouterr().out
    assert printed
    assert "nan" not in printed


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.py")), ids=lambda path: path.stem)
def test_notebook_runs(path, capsys, monkeypatch, tmp_path):
    monkeypatch.delenv("JHDBM_DATA", raising=False)
    cells = jupytext.read(path).cells
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    exec(code.replace("EFFORT = 1.0", "EFFORT = 0.04"), names := {"__name__": "__main__"})
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")
    printed = capsys.readouterr().out
    assert printed
    assert not re.search(r"\bnan\b", printed)
    if path.stem == "5_variants":
        assert (
            max(len(cell.source.splitlines()) for cell in cells if "import " not in cell.source)
            < 25
        )
        check_the_variants(SimpleNamespace(**names), tmp_path)


def check_the_variants(made, folder):
    x, labels = made.bits[made.known], made.labels[made.known]
    assert made.active[1] < made.active[0] - 1

    def accuracy(model):
        return np.mean(np.argmax(jhdbm.predict_proba(model, x, none=0), 1) == labels)

    # All three start from the same untrained encoder, and chance is 1 in 7.
    assert not np.array_equal(*(jax.tree.leaves(m.encoder)[0] for m in (made.probed, made.primed)))
    assert min(map(accuracy, (made.probed, made.primed, made.overlapping))) > 0.6
    assert made.overlapping.tuning["scale"] != 20
    jhdbm.save(folder / "scorer", made.overlapping)
    with pytest.raises(ValueError, match="recipe="):
        jhdbm.load(folder / "scorer")
    assert accuracy(jhdbm.load(folder / "scorer", made.overlapping.recipe)) == accuracy(
        made.overlapping
    )

    fit = partial(jhdbm.fit, made.key, x, labels, made.convolutional.recipe, progress=False)
    fit(checkpoint=folder / "run", callback=lambda state, _: state.step > 20)
    resumed = fit(resume=jhdbm.load(folder / "run"))
    assert resumed.params.weights[0].shape == (4, 4, 1, 16)
    assert jax.tree.all(jax.tree.map(np.array_equal, resumed, made.convolutional))


def test_teaching_a_saved_model_takes_five_lines(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8)
    recipe = jhdbm.recipes.natural_images(4, 2, hidden=(), words=16, topics=2, superclasses=0)
    jhdbm.save("model", jhdbm.init(jax.random.key(0), x, list("aabb"), recipe).model)
    for name in ("otter1", "otter2", "photo"):
        Image.fromarray(x[0]).save(f"{name}.jpg")
    (code,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/data.md").read_text(), re.DOTALL)
    exec(code, {"jhdbm": jhdbm})
    assert capsys.readouterr().out == "otter\n"


def test_the_reference_matches_the_docstrings():
    assert (ROOT / "docs/reference.md").read_text() == reference.page(), "Run: make docs"


def test_the_command_explains_missing_data(tmp_path, capsys):
    with pytest.raises(SystemExit, match="1"):
        cli.main(["demo", "--dataset", "omniglot", "--data", str(tmp_path)])
    assert "all_runs.zip" in capsys.readouterr().err


def test_no_private_name_of_another_library_is_imported():
    for path in (ROOT / "jhdbm").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', '')}.{alias.name}" for alias in node.names]
                assert not [n for n in names if "._" in n and "jhdbm" not in n], path


def test_plots_come_with_the_package_and_matplotlib_only_when_needed():
    script = "import sys, jhdbm; jhdbm.plot.tiles; assert 'matplotlib' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
