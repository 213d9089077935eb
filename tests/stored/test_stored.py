"""Files that a release wrote still open. Each has its estimator's answers beside it. Never regenerate them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import onnxctx

FOLDER = Path(__file__).with_name("format-1")
ROWS = {
    "table": pd.DataFrame(
        {
            "town": ["nan", None, "Köln"],
            "size m²": [np.nan, 30.0, 80.0],
            "sold": pd.to_datetime(["2030-01-05", "2031-06-30", "2029-11-02"]).astype("datetime64[s]"),
        }
    ),
    "objects": np.array([["a", 1.5], ["b", -2.0], ["a", 0.25]], dtype=object),
    "records": [{"city": "Lyon", "rooms": 3}, {"city": "Köln", "tags": ["lift", "garden"]}, {"rooms": 1}],
    "texts": ["Un café crème", "the night ferry", ""],
    "centred": pd.DataFrame({"a": [1.0, 2.0, 6.0]}),
}


@pytest.mark.parametrize("reopened", [False, True])
@pytest.mark.parametrize("name", ROWS)
def test_format_1(name, reopened):
    path, answers = FOLDER / f"{name}.onnx", json.loads((FOLDER / "answers.json").read_text())[name]
    model = onnxctx.load(onnxctx.OnnxContext.from_model(path).make_model() if reopened else path, batch_rows=2)
    assert list(model.methods) == list(answers)
    for method, want in answers.items():
        got = getattr(model, method)(ROWS[name])
        if isinstance(want, dict):
            pd.testing.assert_frame_equal(got, pd.DataFrame(want))
        elif got.dtype == object:
            assert got.tolist() == want
        else:
            np.testing.assert_allclose(got, want, rtol=1e-9)


HOMES = pd.DataFrame({"town": ["None", np.nan, "Oslo"], "size": [np.nan, 30.0, 80.5], "rooms": [1, 2, 3]})


@pytest.mark.parametrize("name", ["columns", "matrices", "text", "portable"])
def test_format_2(name):
    folder = FOLDER.with_name("format-2")
    wanted = json.loads((folder / "answers.json").read_text())[name]
    answers = onnxctx.load(folder / f"{name}.onnx").run(HOMES)
    assert list(answers) == list(wanted)
    for method, want in wanted.items():
        pd.testing.assert_frame_equal(pd.DataFrame(answers[method]), pd.DataFrame(want), check_dtype=False, rtol=1e-9)
