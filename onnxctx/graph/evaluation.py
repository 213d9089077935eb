"""Runs the part of a graph that one variable depends on."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onnxctx.errors import GraphError, InputError, require
from onnxctx.graph import files
from onnxctx.graph.assembly import EncodedGraph, write_model
from onnxctx.graph.constants import constant_array
from onnxctx.graph.scope import Scope
from onnxctx.graph.types import UNKNOWN


def evaluate(scope: Scope, variable: str, inputs: Mapping[str, Any]) -> Any:
    if scope.parent is not None:
        raise GraphError("a subgraph cannot run by itself. Evaluate the output of the node that holds it.")
    scope.check_readable(variable, "evaluate")
    scope.type_of(variable)  # checks the nodes that it depends on
    graph = EncodedGraph(scope, prune=True, outputs={variable: UNKNOWN})
    if unknown := [name for name in inputs if name not in scope.inputs]:
        raise InputError(f"{unknown[0]!r} is not an input. The inputs are: {', '.join(map(repr, scope.inputs))}.")
    if missing := [name for name in graph.inputs if name not in inputs and name not in scope.constants]:
        raise InputError(f"{variable!r} depends on the input {missing[0]!r}, which was not given.")
    feeds = {}
    for name in graph.inputs.keys() & inputs.keys():
        dtype = scope.inputs[name].dtype
        try:
            feeds[name] = inputs[name] if dtype is None else constant_array(inputs[name], dtype)
        except GraphError as error:
            raise InputError(f"input {name!r}: {error}") from None
    runtime = require("onnxruntime", "runtime")
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    with tempfile.TemporaryDirectory() as folder:  # only a file can hold a model above 2 GB
        path = Path(folder) / "model.onnx"
        files.write(lambda place: write_model(scope, graph, place), files.scope_size(scope), path)
        try:
            return runtime.InferenceSession(path, options, ["CPUExecutionProvider"]).run(None, feeds)[0]
        except Exception as error:
            raise GraphError(f"onnxruntime cannot evaluate {variable!r}: {error}") from None
