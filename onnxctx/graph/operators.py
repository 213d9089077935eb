"""Operator schemas, opset versions and the IR version that they need."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import Any, Literal, TypeAlias, get_args

from onnx import AttributeProto, NodeProto, TensorProto, defs, helper

from onnxctx.errors import GraphError

Target: TypeAlias = Literal["onnxruntime", "portable"]

TARGETS: tuple[Target, ...] = get_args(Target)
ML = "ai.onnx.ml"
DEFAULT_OPSETS = {"": 21, ML: 5}
PORTABLE_OPSET = 18  # the newest that tract is tested against
OLDEST_OPSET = 9

# The inputs whose values decide the shape of an operator's output.
_SHAPE_INPUTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("BlackmanWindow", "ConstantOfShape", "HammingWindow", "HannWindow"), (0,)),
    **dict.fromkeys(("AffineGrid", "CenterCropPad", "Expand", "OneHot", "Reshape", "Split", "Squeeze"), (1,)),
    **dict.fromkeys(("Tile", "TopK", "Unsqueeze", "Upsample"), (1,)),
    **{"Col2Im": (1, 2), "DFT": (1, 2), "MelWeightMatrix": (0, 1), "Pad": (1, 3), "Range": (0, 1, 2)},
    **{"Resize": (1, 2, 3), "STFT": (1, 3), "Slice": (1, 2, 3, 4)},
}
# onnxruntime registers these in the default domain from opset 1. onnx has no schema for them, or has one only later.
_RUNTIME_OPERATORS = {
    *("Affine", "Crop", "DynamicSlice", "GRUUnit", "GivenTensorFill", "ImageScaler", "LayerNormalization"),
    *("MeanVarianceNormalization", "MemcpyFromHost", "MemcpyToHost", "ParametricSoftplus", "Scale", "ScaledTanh"),
    *("SimplifiedLayerNormalization", "ThresholdedRelu", "DisentangledAttention_TRT", "EfficientNMS_TRT"),
    *("MultilevelCropAndResize_TRT", "PyramidROIAlign_TRT"),
}
# The first element type that each IR version added; later types have higher codes.
_IR_OF_ELEMENTS = ((25, 13), (24, 12), (23, 11), (TensorProto.UINT4, 10), (TensorProto.FLOAT8E4M3FN, 9))


class Operator:
    """An operator at one opset version. Those of custom domains have no schema."""

    def __init__(self, op_type: str, domain: str, schema: defs.OpSchema | None) -> None:
        self.op_type, self.domain, self.schema = op_type, domain, schema
        self.full_name = domain, op_type
        self.output_prefix = f"{op_type.lower()}_"  # of the variables that are named after it
        attributes: dict[str, Any] = schema.attributes if schema else {}
        self.attribute_kinds: dict[str, int] = {name: a.type.value for name, a in attributes.items()}
        self.inputs = list(schema.inputs) if schema else []
        self.fewest_outputs = max(schema.min_output, 1) if schema else 1
        self.shape_inputs = shape_inputs(op_type) if schema else ()
        self.may_have_body = schema is None or AttributeProto.GRAPH in self.attribute_kinds.values()
        # The NodeProto's fields that name the operator, as wire.py writes them.
        self.encoded = str(NodeProto(op_type=op_type, domain=domain or None).SerializeToString(), "latin-1")

    def __reduce__(self) -> tuple[Any, ...]:
        return _operator, (self.op_type, self.domain, self.schema.since_version if self.schema else 1)


def shape_inputs(op_type: str) -> tuple[int, ...]:
    """The positions of the inputs whose values decide the shape of the operator's output."""
    return (1,) if op_type.startswith("Reduce") else _SHAPE_INPUTS.get(op_type, ())


def is_runtime_operator(op_type: str, domain: str, opsets: Mapping[str, int]) -> bool:
    """Whether onnxruntime has this operator in the default domain, although onnx does not."""
    return op_type in _RUNTIME_OPERATORS and not canonical_domain(domain) and not defs.has(op_type, opsets[""], "")


def is_standard_domain(domain: str) -> bool:
    return canonical_domain(domain) in _version_ranges()


def canonical_domain(domain: str) -> str:
    if not isinstance(domain, str):
        raise GraphError(f"a domain is a str such as 'ai.onnx.ml', not {domain!r}.")
    return "" if domain == "ai.onnx" else domain


@cache
def _version_ranges() -> dict[str, tuple[int, int]]:
    return dict(defs.C.schema_version_map())


def read_opsets(opset: int | Mapping[str, int] | None, target: Target = "onnxruntime") -> dict[str, int]:
    """The version of each domain: the one that the caller asked for, or else the usual one for the target."""
    if not isinstance(target, str) or target not in TARGETS:
        raise GraphError(f"target must be {' or '.join(map(repr, TARGETS))}, not {target!r}.")
    usual = DEFAULT_OPSETS | ({"": PORTABLE_OPSET} if target == "portable" else {})
    return usual if opset is None else usual | asked_opsets(opset)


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
