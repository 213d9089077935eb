"""What a model file holds, for ``onnxctx inspect``."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from onnx import ModelProto

from onnxctx.cli.constants import scalars_of
from onnxctx.cli.runtimes import oldest_runtime
from onnxctx.graph import files, walking
from onnxctx.graph.names import step_of
from onnxctx.graph.opsets import opsets_of
from onnxctx.graph.types import type_from_proto
from onnxctx.portable.requirements import first_obstacle
from onnxctx.runner.interface import Interface
from onnxctx.runner.runtime import data_files

_MOST_LABELS = 20
_MOST_CONSTANTS = 40


def size_on_disk(path: Path, model: ModelProto | None = None) -> int:
    """The bytes of the file and of its external data."""
    locations = data_files(model or files.open_model(path, load_data=False))
    return path.stat().st_size + sum((path.resolve().parent / location).stat().st_size for location in locations)


def facts_of(path: Path) -> dict[str, Any]:
    model = files.open_model(path, load_data=False)
    interface = Interface.of(model)
    steps = Counter(step_of(node.name) for node in walking.all_nodes(model.graph.node))
    obstacle = first_obstacle(model)
    return {
        "producer": f"{model.producer_name} {model.producer_version}".strip(),
        "bytes": size_on_disk(path, model),
        "ir_version": model.ir_version,
        "opsets": {domain or "ai.onnx": version for domain, version in opsets_of(model).items()},
        "oldest_onnxruntime": oldest_runtime(model),
        "portable": obstacle is None,
        "not_portable_because": obstacle and asdict(obstacle),
        "inputs": {info.name: str(type_from_proto(info.type)) for info in model.graph.input},
        "outputs": {info.name: str(type_from_proto(info.type)) for info in model.graph.output},
        "labels": interface.classes,
        "missing_string": interface.missing_string if interface.layout else None,
        "constants": scalars_of(model.graph),
        "nodes_by_step": dict(steps),
    }


def lines_of(facts: dict[str, Any]) -> Iterator[str]:
    opsets = ", ".join(f"{domain} {version}" for domain, version in facts["opsets"].items())
    yield f"Producer: {facts['producer'] or 'not stated'}"
    yield f"Size: {facts['bytes']:,} bytes"
    yield f"Opsets: {opsets} (IR version {facts['ir_version']})"
    yield f"Oldest onnxruntime: {facts['oldest_onnxruntime'] or 'none known to have its opsets and operators'}"
    obstacle = facts["not_portable_because"]
    yield f"Portable: no ({': '.join(filter(None, obstacle.values()))})" if obstacle else "Portable: yes"
    if labels := facts["labels"]:
        more = f" and {len(labels) - _MOST_LABELS} more" if len(labels) > _MOST_LABELS else ""
        yield f"Labels: {labels[:_MOST_LABELS]}{more}"
    if facts["missing_string"] and any(kind.startswith("string") for kind in facts["inputs"].values()):
        yield f"Missing text is written: {facts['missing_string']!r}"
    yield from _section("Inputs", facts["inputs"])
    yield from _section("Outputs", facts["outputs"])
    if constants := list(facts["constants"].items()):
        yield from _section("Scalar constants", {name: repr(value) for name, value in constants[:_MOST_CONSTANTS]})
        if len(constants) > _MOST_CONSTANTS:
            yield f"  and {len(constants) - _MOST_CONSTANTS} more, which --json lists"
    yield from _section("Nodes by step", {name or "(no step)": count for name, count in facts["nodes_by_step"].items()})


def _section(heading: str, rows: dict[str, Any]) -> Iterator[str]:
    yield f"{heading}:"
    width = max(map(len, rows), default=0)
    yield from (f"  {name:<{width}}  {value}" for name, value in rows.items())
