"""The API reference, which `make docs` generates."""

import runpy
from pathlib import Path

import onnxctx

GENERATOR = runpy.run_path(Path(__file__).parents[1] / "docs" / "reference.py")


def test_every_public_name_has_a_section():
    page = GENERATOR["page"]()
    assert [name for name in onnxctx.__all__ if f"\n## `{name}" not in page] == ["__version__"]
    assert "### `OnnxContext.get_variable_name(column)`\n\nThe variable that" in page
    assert ":meth:" not in page


def test_the_reference_is_current():
    assert GENERATOR["PAGE"].read_text() == GENERATOR["page"](), "Run `make docs`."
