"""What pyright and mypy say about users' code. A line that ends in "# wrong" must be reported, and no other."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

ROOT = Path(__file__).parents[2]
PROGRAM = """
import numpy as np
from numpy.typing import NDArray
from onnxctx import OnnxContext, Value, op


def standardize(data: NDArray[np.float32]) -> NDArray[np.float32]:
    return data - np.float32(1)


ctx = OnnxContext()
x = Value(ctx, ctx.add_input_variable("x", np.float32, ["N", 4]))
y = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
y = np.log1p(abs(y))
y = np.where((x == 0) | ~(x != 1) & (x >= -1), 2 * y, y**2)
best = np.take_along_axis(x, np.argmax(x, axis=1, keepdims=True), 1)
table = np.concatenate([standardize(x), best, x[:, :2], x @ np.ones((4, 1), np.float32)], axis=1)
names = [(x == 1).name, (x * np.ones(4)).name, x.T.name, x.reshape(-1, 2, 2).name, x.astype(int).sum().name]
shares = op.Softmax(np.clip(table, 0, 1), axis=1)
shares = np.sqrt(shares)
left, right = op.Split(x, axis=1, num_outputs=2)
values, positions = op.TopK(left, [1], largest=False)
total = op.ReduceSum(op.Cast(positions, to=np.float32), axes=[1], keepdims=0, name="total")
scaled = op.Scaler(op.LeakyRelu(right, alpha=1), scale=np.ones(2), offset=[0.0, 1])
words = op["Custom"](x, domain="mine", anything=1)
ctx.add_output_variable(total.name)
if not names:
    op.Sofmax(x)  # wrong
    op.Softmax(x, axsi=1)  # wrong
    op.Softmax(x, axis="last")  # wrong
    op.Concat(x, x)  # wrong
    op.Relu(x, x)  # wrong
    op.Relu(x).nmae  # wrong
    x.summ()  # wrong
"""
WRONG = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}


def check(tmp_path, *command, program=PROGRAM):
    (tmp_path / "program.py").write_text(program)
    arguments = [sys.executable, "-m", *command, tmp_path / "program.py"]
    return subprocess.run(arguments, capture_output=True, text=True, cwd=ROOT).stdout


def test_the_program_runs():
    exec(PROGRAM, {})


def test_mypy(tmp_path):
    report = check(
        tmp_path, "mypy", "--config-file=", "--cache-dir=.mypy_cache/plain", "--strict", "--follow-imports=silent"
    )
    assert set(map(int, re.findall(r"program\.py:(\d+): error", report))) == WRONG, report


def test_pyright(tmp_path):
    report = json.loads(check(tmp_path, "pyright", "--outputjson", "--pythonpath", sys.executable))
    errors = [found for found in report["generalDiagnostics"] if found["severity"] == "error"]
    assert {error["range"]["start"]["line"] + 1 for error in errors} == WRONG, errors


def test_with_the_plugin_numpy_code_returns_a_value(tmp_path):
    program = """import numpy as np
from onnxctx import Frame, Value
def right(x: Frame) -> Value:
    return np.where(x.dense() > 0, np.concatenate([np.exp(x.dense()), np.ones((1, 1))]), 0)
def wrong(x: Frame) -> Value:
    return np.ones(x.width)
"""
    report = check(tmp_path, "mypy", "--follow-imports=silent", program=program)
    assert re.findall(r"program\.py:(\d+): error", report) == ["6"], report


def test_the_stub_is_current():
    generator = runpy.run_path(ROOT / "docs" / "stub.py")
    stored = generator["STUB"].read_text()
    if f"up to opset {onnx.defs.onnx_opset_version()}." not in stored:
        pytest.skip("the stub was generated from another release of onnx")
    assert stored == generator["stub"]()
