"""Gives a model's outputs their public names, without Identity nodes where a renaming serves."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from onnx import ModelProto

from onnxctx.graph import walking
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.names import Names


def add_outputs(ctx: OnnxContext, variables: Mapping[str, str], inputs: Collection[str]) -> dict[str, str]:
    """Make each variable an output of its own. Returns the variables to rename, by the name each should have."""
    added: dict[str, str] = {}
    for name, variable in variables.items():
        if variable in inputs or variable in added.values() or ctx.is_constant(variable):
            (variable,) = ctx.create_typed_node("Identity", [variable], 1, None, None, {})
        added[name] = ctx.add_output_variable(variable)
    return added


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
