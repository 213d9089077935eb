"""Turns answers into a model's outputs, and gives them their public names."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from onnx import ModelProto

from onnxctx.array import Value, constant, op, require_all
from onnxctx.array.checks import guarded, has_pending_checks, require_none_pending
from onnxctx.export.frame import Frame
from onnxctx.export.inputs import BATCH
from onnxctx.graph import walking
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.names import Names
from onnxctx.tables.objects import LARGEST_EXACT_INTEGER


def one_tensor(x: Frame) -> Value:
    """A transformer's result. A table's integer columns must keep their digits beside its floats."""
    if x.is_table and x.dtype.kind == "f":
        for block in x.blocks:
            if block.dtype.kind in "iu" and block.dtype.itemsize == 8:
                cause = "an integer above 2**53 would lose digits in the output, which is one tensor of floats"
                require_all(np.abs(block.dense().astype(float)) < LARGEST_EXACT_INTEGER, cause, limit=True)
    return x.value()


def parts_of(answer: Value | list[Value]) -> list[Value]:
    return answer if isinstance(answer, list) else [answer]


def add_outputs(ctx: OnnxContext, answers: Mapping[str, Any], inputs: Collection[str]) -> dict[str, str]:
    """Make each answer an output that depends on the run-time checks. A list of Values becomes a sequence.

    Returns the variables to rename, by the name that each should have.
    """
    parts = (part for answer in answers.values() for part in parts_of(answer))
    tensors = {part.name: part for part in parts if ctx.retrieve_shape_or_none(part.name) is not None}
    if not tensors and has_pending_checks(ctx):  # a map cannot depend on the checks, so they are kept on their own
        ctx.keep(guarded(ctx, [constant(ctx, [0])])[0].name)
    tied, added = dict(zip(tensors, guarded(ctx, list(tensors.values())), strict=True)), dict[str, str]()
    require_none_pending(ctx)
    for name, answer in answers.items():
        passed = [tied.get(part.name, part) for part in parts_of(answer)]
        variable = (op.SequenceConstruct(*passed) if isinstance(answer, list) else passed[0]).name
        if variable in inputs or variable in added.values() or ctx.is_constant(variable):
            (variable,) = ctx.create_typed_node("Identity", [variable], 1, None, None, {})
        added[name] = ctx.add_output_variable(variable)
    return added


def set_batch_size(model: ModelProto, size: int) -> None:
    """Fix the number of rows in a model's inputs and outputs."""
    for info in (*model.graph.input, *model.graph.output, *model.graph.value_info):
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_param == BATCH:
                dim.dim_value = size


def name_outputs(model: ModelProto, variables: Mapping[str, str], inputs: Collection[str]) -> dict[str, str]:
    """Rename the outputs, and whatever else has their names. Returns the name that each was given."""
    taken = set(walking.all_names(model.graph))
    names = Names([*taken, *variables])
    public = {}
    for name in variables:
        public[name] = name
        while public[name] in inputs or (public[name] != name and public[name] in variables):
            public[name] += ".output"
    new = {name: names.take(name) for name in public.values() if name in taken and name not in variables.values()}
    walking.rename(model.graph, new | {variables[name]: public[name] for name in variables})
    return public
