import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import Ridge

import onnxctx
from onnxctx.cli.commands import commands

CONSTANTS = {
    "rate": np.array(0.5, np.float32),
    "id": np.array([[7]]),
    "strict": np.array(False),
    "a=b": np.array(["x"], object),
    "weights": np.array([[1.0, 2.0], [3.0, 4.0]]),
}


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    """It answers with its constants."""
    monkeypatch.chdir(tmp_path)
    ctx = onnxctx.OnnxContext()
    for name, value in CONSTANTS.items():
        output = ctx.add_intermediate_variable(f"{name} now")
        ctx.create_node("Identity", [ctx.add_initializer(value, name)], [output])
        ctx.add_output_variable(output)
    ctx.save("m.onnx")


def invoke(*words, code=0):
    result = CliRunner().invoke(commands, [*words, "--json"])
    assert result.exit_code == code, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("rate", "0.1", 0.1),
        ("rate", "2", 2),
        ("rate", "-inf", -np.inf),
        ("id", "9007199254740993", [[2**53 + 1]]),
        ("id", "[[3]]", [[3]]),
        ("strict", "True", True),
        ("a=b", "007=[é]", ["007=[é]"]),
        ("weights", "[[0, 1], [2, 3.5]]", [[0, 1], [2, 3.5]]),
    ],
)
def test_one_constant_changes_and_keeps_its_type(name, text, value):
    invoke("set", "m.onnx", f"{name}={text}", "-o", "new.onnx")
    wanted = CONSTANTS | {name: np.array(value, CONSTANTS[name].dtype)}
    for got, own in zip(onnxruntime.InferenceSession("new.onnx").run(None, {}), wanted.values(), strict=True):
        np.testing.assert_array_equal(got, own, strict=True)


def test_a_whole_number_with_a_point_keeps_its_digits():
    assert invoke("set", "m.onnx", f"id={2**53 + 1}.0", "-o", "m.onnx")["constants"] == {"id": 2**53 + 1}


def test_inspect_lists_the_scalars_that_set_changed_in_place():
    assert invoke("set", "m.onnx", "rate=0.1", "id=8", "-o", "m.onnx")["constants"] == {"rate": 0.1, "id": 8}
    assert invoke("inspect", "m.onnx")["constants"] == {"rate": 0.1, "id": 8, "strict": False, "a=b": "x"}


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("rate", "name=value"),
        ("rat=1", "no constant 'rat'"),
        ("rate now=1", "no constant 'rate now'"),
        ("rate=0,5", "is no value for 'rate'"),
        ("rate=null", "'rate'"),
        ("rate=1e60", "'rate'"),
        ("rate=1e999", "too large for 'rate'"),
        ("id=1.5", "'id'"),
        ("strict=2", "'strict'"),
        ("weights=1", "'weights'"),
        ("weights=[[1], [2, 3]]", "'weights'"),
    ],
)
def test_a_value_that_does_not_fit_writes_nothing(assignment, message):
    before = Path("m.onnx").read_bytes()
    assert message in invoke("set", "m.onnx", "id=8", assignment, "-o", "m.onnx", code=2)["message"]
    assert Path("m.onnx").read_bytes() == before


def test_an_exported_model_keeps_its_metadata():
    X = pd.DataFrame({"size": [30.0, 45.0, 75.0, 120.0]})
    estimator = Ridge().fit(X, [4.0, 5.0, 7.0, 8.0])
    onnxctx.save(onnxctx.to_onnx(estimator, X), "m.onnx")
    listed = invoke("inspect", "m.onnx")["constants"]
    changes = [f"{name}={value / 2}" for name, value in listed.items() if value == estimator.intercept_]
    invoke("set", "m.onnx", *changes, "-o", "new.onnx")
    estimator.intercept_ /= 2
    np.testing.assert_allclose(onnxctx.load("new.onnx").predict(X), estimator.predict(X), atol=1e-12)
    assert onnx.load("new.onnx").metadata_props == onnx.load("m.onnx").metadata_props
