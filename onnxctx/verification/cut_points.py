"""Finds the fixed numbers that a graph compares the sample's own columns with, so that probes can try them."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from onnxctx.array.folding import MOVES
from onnxctx.export.state import Export

_COMPARISONS = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}


def cut_points(export: Export) -> list[tuple[int, float]]:
    """Each column's position with a number that it meets. Zero is left out, since it is always tried."""
    ctx, found = export.ctx, dict[tuple[int, float], None]()
    # The sample's column in each cell of a variable, for a batch of one row.
    cells: dict[str, Any] = {name: columns[None] for name, columns in export.hints.input_columns.items()}
    for node in ctx.nodes():
        if cells.keys().isdisjoint(node.inputs) or node.op_type not in (*MOVES, *_COMPARISONS, "Cast"):
            continue
        if not all(name in cells or (name and ctx.is_constant(name)) for name in node.inputs):
            continue
        operands = [cells[name] if name in cells else ctx.get_initializer(name) for name in node.inputs]
        moved = node.inputs if node.op_type == "Concat" else node.inputs[:1]
        if node.op_type in _COMPARISONS:
            columns, numbers = operands if node.inputs[0] in cells else operands[::-1]
            if not cells.keys() >= set(node.inputs) and numbers.dtype.kind in "fiu":
                pairs = zip(*(own.ravel().tolist() for own in np.broadcast_arrays(columns, numbers)), strict=True)
                found |= dict.fromkeys(pair for pair in pairs if pair[1])
        elif cells.keys() & node.inputs == set(moved):
            with contextlib.suppress(IndexError, ValueError):  # The node needs more than one row.
                move = MOVES.get(node.op_type)
                cells[node.outputs[0]] = move(*operands, **node.attributes) if move else operands[0]
    return list(found)
