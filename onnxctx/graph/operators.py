"""Operator schemas, opset versions and the IR version that they need."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import Any

from onnx import TensorProto, defs, helper

from onnxctx.errors import GraphError

ML = "ai.onnx.ml"
DEFAULT_OPSETS = {"": 21, ML: 5}
OLDEST_OPSET = 9

# Operators whose output shape depends on the value of a constant input.
_READ_VALUES = (
    *("AffineGrid", "BlackmanWindow", "CenterCropPad", "Col2Im", "ConstantOfShape", "DFT", "Expand", "HammingWindow"),
    *("HannWindow", "MelWeightMatrix", "OneHot", "Pad", "Range", "Reduce", "Reshape", "Resize", "STFT", "Slice"),
    *("Split", "Squeeze", "Tile", "TopK", "Unsqueeze", "Upsample"),
)
# The first element type that each IR version added; later types have higher codes.
_IR_OF_ELEMENTS = ((25, 13), (24, 12), (23, 11), (TensorProto.UINT4, 10), (TensorProto.FLOAT8E4M3FN, 9))


class Operator:
    """An operator at one opset version. Those of custom domains have no schema."""

    __slots__ = ("attribute_kinds", "domain", "fewest_outputs", "inputs", "op_type", "reads_values", "schema")

    def __init__(self, op_type: str, domain: str, schema: defs.OpSchema | None) -> None:
        self.op_type, self.domain, self.schema = op_type, domain, schema
        attributes: dict[str, Any] = schema.attributes if schema else {}
        self.attribute_kinds: dict[str, int] = {name: a.type.value for name, a in attributes.items()}
        self.inputs = list(schema.inputs) if schema else []
        self.fewest_outputs = max(schema.min_output, 1) if schema else 1
        self.reads_values = schema is not None and op_type.startswith(_READ_VALUES)


def canonical_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


@cache
def _version_ranges() -> dict[str, tuple[int, int]]:
    return dict(defs.C.schema_version_map())


def read_opsets(opset: int | Mapping[str, int]) -> dict[str, int]:
    """The version of each domain, from what the caller asked for."""
    return DEFAULT_OPSETS | asked_opsets(opset)


def asked_opsets(opset: int | Mapping[str, int]) -> dict[str, int]:
    """The versions that an ``opset`` argument names. A number is that of the default domain."""
    opsets = {}
    for name, version in opset.items() if isinstance(opset, Mapping) else [("", opset)]:
        domain = canonical_domain(name)
        oldest, newest = OLDEST_OPSET if domain == "" else 1, _version_ranges().get(domain, (1, 2**31))[1]
        if type(version) is not int or not oldest <= version <= newest:
            raise GraphError(f"opset {version!r} of {domain or 'ai.onnx'} is not available. Use {oldest} to {newest}.")
        opsets[domain] = version
    return opsets


def find_operator(op_type: str, domain: str | None, opsets: Mapping[str, int]) -> Operator:
    """The operator that ``op_type`` means under these opsets. The domain defaults to the one that defines it."""
    if domain is None:
        domain = next((d for d in ("", *_version_ranges()) if defs.has(op_type, d)), "")
    domain = canonical_domain(domain)
    return _operator(op_type, domain, opsets.get(domain, 1))


@lru_cache(maxsize=2048)
def _operator(op_type: str, domain: str, version: int) -> Operator:
    if domain not in _version_ranges():
        return Operator(op_type, domain, None)
    if defs.has(op_type, version, domain) and not (schema := defs.get_schema(op_type, version, domain)).deprecated:
        return Operator(op_type, domain, schema)
    history = [s for s in defs.get_all_schemas_with_history() if s.domain == domain]
    versions = [s.since_version for s in history if s.name == op_type and not s.deprecated]
    if not versions:
        close = difflib.get_close_matches(op_type, {s.name for s in history}, 1)
        advice = f"Did you mean {close[0]}?" if close else "For a custom operator, pass its domain."
        raise GraphError(f"{domain or 'ai.onnx'} has no operator {op_type!r}. {advice}")
    if later := [v for v in versions if v > version]:
        raise GraphError(opset_too_low(op_type, domain, min(later), version))
    last = defs.get_schema(op_type, version, domain).since_version - 1
    raise GraphError(f"{op_type} was withdrawn after opset {last} of {domain or 'ai.onnx'}. {_ask_for(domain, last)}")


def opset_too_low(who: str, domain: str, minimum: int, version: int) -> str:
    needs = f"{who} needs opset {minimum} of {domain or 'ai.onnx'}"
    return f"{needs}, and this model uses {version}. {_ask_for(domain, minimum)}"


def _ask_for(domain: str, version: int) -> str:
    return f'Pass opset={{"{domain}": {version}}}.' if domain else f"Pass opset={version}."


def lowest_ir_version(opsets: Mapping[str, int], element_types: Iterable[int] = ()) -> int:
    """The oldest IR version with these opsets and element types. Version 4 freed constants from being inputs."""
    newest = max(element_types, default=0)
    for_elements = next((ir for first, ir in _IR_OF_ELEMENTS if newest >= first), 4)
    return max([for_elements, *(helper.OP_SET_ID_VERSION_MAP.get((d or "ai.onnx", v), 4) for d, v in opsets.items())])
