"""Runs every example. A page's blocks run in order, and a text block is what the block before it prints."""

import doctest
import importlib
import os
import pkgutil
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sklearn

import onnxctx

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
MODULES = [module.name for module in pkgutil.walk_packages(onnxctx.__path__, "onnxctx.")]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.S | re.M)


# tests/ecosystem runs the examples that need other libraries.
WITH_EXAMPLES = [page for page in PAGES if BLOCK.search(page.read_text()) and page.name != "libraries.md"]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    namespace = {"__name__": "example"}
    for language, code, expected in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            printed = capsys.readouterr().out
        elif code.startswith("onnxctx "):
            printed = subprocess.check_output(["sh", "-ec", code], text=True)
        else:  # what is quoted from a file must be in that file
            files = [ROOT / "Makefile", *(ROOT / "examples").glob("*/*.*")]
            assert language in ("sh", "text") or any(code in file.read_text() for file in files)
            continue
        assert not expected or doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS), printed


def test_the_docstrings_run():
    known = {"np": np, **vars(onnxctx)}
    results = [doctest.testmod(importlib.import_module(name), extraglobs=known) for name in MODULES]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 30


def test_the_demo_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(ROOT / "examples" / "demo.py")
    assert "1,114 of 1,114 unseen rows get the same label" in capsys.readouterr().out


@pytest.mark.elsewhere
def test_the_minilm_example_runs(tmp_path, monkeypatch, capsys):
    """It downloads the model."""
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(ROOT / "examples" / "minilm.py")
    assert capsys.readouterr().out.count("The model agrees with in_numpy") == 2
    assert example["head"].classes_[example["usual"].argmax(axis=1)].tolist() == ["cooking", "sport", "weather"]
    assert (example["sharper"].max(axis=1) > example["usual"].max(axis=1)).all()


@pytest.mark.skipif(not sklearn.__version__.startswith("1.9."), reason="the table lists the classes of 1.9")
def test_generated_pages_are_current(tmp_path):
    """In a process of its own, where no test has registered an exporter."""
    script = tmp_path / "generate.py"
    script.write_text((ROOT / "docs" / "generate.py").read_text())
    subprocess.run([sys.executable, script], check=True)
    written = {page.name: page.read_text() for page in tmp_path.glob("*.md")}
    assert written == {name: (ROOT / "docs" / name).read_text() for name in ("supported.md", "traced.md")}


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []
