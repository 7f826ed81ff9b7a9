"""The examples and the code in the manual run."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    exec("\n".join(BLOCK.findall(text)), {})
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()


def test_the_quickstart_recovers_every_column(capsys):
    runpy.run_path(str(ROOT / "docs/examples/quickstart.py"))
    assert capsys.readouterr().out.count("50 of 50") == 3


def test_the_million_column_example_recovers_every_column(capsys):
    runpy.run_path(str(ROOT / "docs/examples/million.py"))
    assert capsys.readouterr().out.count("20 of 20") == 2


def test_the_fourier_example_recovers_its_image(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["fourier_image.py"])
    runpy.run_path(str(ROOT / "docs/examples/fourier_image.py"))
    assert "recovered: error 0.0000" in capsys.readouterr().out


def test_the_tomography_example_finds_a_pure_state_close_to_its_own(capsys):
    runpy.run_path(str(ROOT / "docs/examples/tomography.py"))
    printed = capsys.readouterr().out
    assert "of rank 1," in printed
    assert float(re.search(r"fidelity (\S+)", printed)[1]) > 0.98


@pytest.mark.parametrize("script", ["nonlinear_paper.py", "onebit_paper.py"])
def test_a_reproduction_prints_its_tables_and_writes_its_figures(
    script, tmp_path, capsys, monkeypatch
):
    monkeypatch.syspath_prepend(ROOT / "docs/examples")
    monkeypatch.setattr("sys.argv", [script, "--quick", "--out", str(tmp_path)])
    runpy.run_path(str(ROOT / "docs/examples" / script), run_name="__main__")
    printed = capsys.readouterr().out
    assert len(list(tmp_path.glob("*.png"))) == 4
    assert printed.count("| --- |") > 8
    assert "| nan" not in printed
