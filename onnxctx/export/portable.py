"""``target="portable"``: the outputs and the model that OpenVINO, tract and quantisers can take."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, shape_inference

from onnxctx.array import Value, op
from onnxctx.array.checks import Failure
from onnxctx.array.integers import LARGEST_PORTABLE_INTEGER
from onnxctx.export.inputs import BATCH, Sample
from onnxctx.export.outputs import add_outputs
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.types import STRING
from onnxctx.portable.lowering import lower


def label_positions(outputs: Mapping[str, Any], classes: Any) -> dict[str, Value]:
    """For each output of labels that a portable model cannot hold, such as text, their positions among the classes."""
    found = {}
    for name, labels in outputs.items() if isinstance(classes, np.ndarray) else ():
        node = labels.node if isinstance(labels, Value) else None
        if node and node.op_type == "Gather" and labels.ctx.is_constant(node.inputs[0]):
            table, known = labels.ctx.get_initializer(node.inputs[0]), classes.tolist()
            are_small = (label == int(label) and abs(label) <= LARGEST_PORTABLE_INTEGER for label in known)
            fits = table.dtype != STRING and all(are_small)
            if not fits and table.ndim == 1 and set(known).issuperset(table.tolist()):
                positions = np.array([known.index(label) for label in table.tolist()])
                found[name] = op.Gather(positions, Value(labels.ctx, node.inputs[1])).declared(labels.shape)
    return found


def portable_copy(
    model: ModelProto, ctx: OnnxContext, sample: Sample, failures: Sequence[Failure] = ()
) -> tuple[ModelProto, list[str]]:
    """The portable form of a model that ``ctx`` made, and its outputs' names. Rows with ``failures`` do not count."""
    target, size = OnnxContext(**{"name": model.graph.name, **sample.options.context}), sample.options.batch_size
    for entry in model.metadata_props:
        target.set_metadata(entry.key, entry.value)
    values = lower(model, ctx, target, sizes={BATCH: size} if size else {}, finite=set(_finite(failures)))
    variables = add_outputs(target, {str(position): value for position, value in enumerate(values)}, sample.inputs)
    return target.make_model(prune=True), list(variables.values())


def _finite(failures: Sequence[Failure]) -> Iterator[str]:
    """The variables that ``require_finite`` tests, which it does with ``IsNaN(x - x)``, and what they are made from."""
    for flags, _, _ in failures:
        test = flags.node
        node = flags.ctx.get_producer(test.inputs[0]) if test and test.op_type == "IsNaN" else None
        # NaN in an operand of these would have reached the test.
        while node and node.op_type in ("Add", "Cast", "Div", "Mul", "Sub"):
            yield node.inputs[0]
            node = flags.ctx.get_producer(node.inputs[0])


def widest_row(model: ModelProto, batch_size: int | None) -> int:
    """The most numbers that any of the model's variables holds for one row."""
    infos = shape_inference.infer_shapes(model).graph.value_info
    shapes = ([dim.dim_value for dim in info.type.tensor_type.shape.dim] for info in infos)
    sizes = (math.prod(filter(None, shape)) for shape in shapes if batch_size or not all(shape))
    return max(sizes, default=0) // (batch_size or 1)
