"""The examples in the manual and the notebooks run."""

import re
from pathlib import Path

import pytest

from jhdbm import cli

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("page", ["README.md", "docs/dbm.md", "docs/hdp.md", "docs/compound.md"])
def test_page_runs(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    exec(code.replace("effort=0.3", "effort=0.02"), {})
    printed = capsys.readouterr().out
    assert printed
    assert "nan" not in printed


def test_notebook_runs(capsys):
    exec((ROOT / "notebooks/one_shot.py").read_text().replace("EFFORT = 1.0", "EFFORT = 0.05"), {})
    assert "% right" in capsys.readouterr().out


def test_the_command_explains_missing_data(tmp_path, capsys):
    with pytest.raises(SystemExit, match="1"):
        cli.main(["demo", "--dataset", "omniglot", "--data", str(tmp_path)])
    assert "all_runs.zip" in capsys.readouterr().err
