"""What a model file holds, for ``onnxctx inspect``."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onnx import ModelProto, NodeProto, TensorProto, shape_inference

from onnxctx.graph import files, walking
from onnxctx.graph.composition import opsets_of
from onnxctx.graph.operators import ML
from onnxctx.graph.types import type_from_proto
from onnxctx.runner.interface import Interface

# Each onnxruntime that raised a limit, with the newest IR version and opset that it loads.
_RUNTIMES = (("1.18", 10, 21), ("1.21", 10, 22), ("1.23", 11, 23), ("1.24", 13, 25), ("1.25", 13, 26), ("1.32", 14, 28))
_FLOAT64_SINCE_1_21 = {"Cos", "ReduceL2", "ReduceProd"}
_MOST_LABELS = 20


def size_on_disk(path: Path, model: ModelProto | None = None) -> int:
    """The bytes of the file and of its external data."""
    tensors = walking.all_tensors(model or files.open_model(path, load_data=False))
    locations = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    return path.stat().st_size + sum((path.resolve().parent / location).stat().st_size for location in locations)


def oldest_runtime(model: ModelProto) -> str | None:
    """The oldest onnxruntime, from 1.18 on, that has the model's opsets and operators; None if no known one has."""
    nodes = list(walking.all_nodes([*model.graph.node, *(node for f in model.functions for node in f.node)]))
    own = {function.domain for function in model.functions}
    opsets = opsets_of(model)
    if opsets.get(ML, 1) > 5 or {node.domain for node in nodes} - {"", "ai.onnx", ML, "com.microsoft", *own}:
        return None
    candidates = _RUNTIMES[1:] if _needs_1_21(model, nodes) else _RUNTIMES
    return next((name for name, ir, opset in candidates if model.ir_version <= ir and opsets.get("", 1) <= opset), None)


def _needs_1_21(model: ModelProto, nodes: list[NodeProto]) -> bool:
    if any(node.op_type == "TreeEnsemble" for node in nodes):
        return True
    doubtful = {node.output[0] for node in nodes if node.op_type in _FLOAT64_SINCE_1_21}
    graphs = walking.all_graphs(shape_inference.infer_shapes(model).graph) if doubtful else []
    types = {info.name: info.type.tensor_type.elem_type for g in graphs for info in (*g.value_info, *g.output)}
    return any(types.get(name) not in (TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64) for name in doubtful)


def facts_of(path: Path) -> dict[str, Any]:
    model = files.open_model(path, load_data=False)
    interface = Interface.from_metadata({entry.key: entry.value for entry in model.metadata_props})
    steps = Counter(node.name.rpartition("/")[0].replace("/", " > ") for node in walking.all_nodes(model.graph.node))
    return {
        "producer": f"{model.producer_name} {model.producer_version}".strip(),
        "bytes": size_on_disk(path, model),
        "ir_version": model.ir_version,
        "opsets": {domain or "ai.onnx": version for domain, version in opsets_of(model).items()},
        "oldest_onnxruntime": oldest_runtime(model),
        "inputs": {info.name: str(type_from_proto(info.type)) for info in model.graph.input},
        "outputs": {info.name: str(type_from_proto(info.type)) for info in model.graph.output},
        "labels": interface.classes,
        "missing_string": interface.missing_string if interface.layout else None,
        "nodes_by_step": dict(steps),
    }


def lines_of(facts: dict[str, Any]) -> Iterator[str]:
    opsets = ", ".join(f"{domain} {version}" for domain, version in facts["opsets"].items())
    yield f"Producer: {facts['producer'] or 'not stated'}"
    yield f"Size: {facts['bytes']:,} bytes"
    yield f"Opsets: {opsets} (IR version {facts['ir_version']})"
    yield f"Oldest onnxruntime: {facts['oldest_onnxruntime'] or 'none known to have its opsets and operators'}"
    if labels := facts["labels"]:
        more = f" and {len(labels) - _MOST_LABELS} more" if len(labels) > _MOST_LABELS else ""
        yield f"Labels: {labels[:_MOST_LABELS]}{more}"
    if facts["missing_string"] and any(kind.startswith("string") for kind in facts["inputs"].values()):
        yield f"Missing text is written: {facts['missing_string']!r}"
    for heading, key in (("Inputs", "inputs"), ("Outputs", "outputs"), ("Nodes by step", "nodes_by_step")):
        yield f"{heading}:"
        rows = {name or "(no step)": value for name, value in facts[key].items()}
        width = max(map(len, rows), default=0)
        yield from (f"  {name:<{width}}  {value}" for name, value in rows.items())
