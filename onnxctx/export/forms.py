"""Works out which forms of rows, such as sparse ones, ``load`` must refuse because the answer would differ."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from onnxctx import tables
from onnxctx.array.folding import MOVES
from onnxctx.array.screens import is_of_kind
from onnxctx.export.inputs import Sample
from onnxctx.export.state import Export
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.types import DType
from onnxctx.runner.interface import Form

# These operators hand numbers on as they are, or only round them.
_MOVING = {*MOVES, "Cast", "Transpose", "Where"}
# The kinds of missing text that a step tells apart from the one that the graph follows.
_OTHER_GAPS: dict[str, tuple[Form, ...]] = {"nan": ("None",), "None": ("nan", "<NA>"), "<NA>": ("nan", "None")}


def refused_forms(export: Export, sample: Sample, inputs: Collection[str]) -> dict[Form, list[str]]:
    """For each form, the inputs that must not be given rows in it."""

    def names(sources: Iterable[int]) -> set[str]:
        return {export.column_names[source] if export.column_names else "X" for source in sources if source >= 0}

    refused: defaultdict[Form, set[str]] = defaultdict(set)
    rounds_integers = sample.options.input_dtype is not None and not sample.options.portable
    by_precision = _by_precision(export.ctx, sample.parts or inputs, export.for_load.jumps, rounds_integers)
    for form, starts in by_precision.items():
        refused[form] = {name for start in starts for name in sample.parts.get(start, [start])}
    if sample.options.input_dtype is not None:  # the model computes as for the sample, so only lost digits matter
        refused["rounding"] |= refused.pop("precision", set())
        refused["rounded records"] = refused["rounding"] - _held_exactly(sample, sample.options.input_dtype)
    sparse_sample = tables.container_of(sample.rows) == "sparse"
    for form in ("dense", "stored zeros") if sparse_sample else ("sparse",):
        refused[form] |= names(export.for_load.refused_forms["sparse"])
    refused["frames"] |= names(export.for_load.refused_forms["frames"])
    read = tables.column_reader(sample.rows) if tables.is_frame(sample.rows) else None
    for source in export.for_load.refused_forms["categories"]:
        categories = tables.reader_of(read(source)).categories(read(source)) if read else None
        if categories is None or categories.dtype.kind in "iuf":  # text cannot be mistaken for codes
            refused["categories" if categories is None else "codes"] |= names([source])
    for name, dtype in sample.time_dtypes.items():
        refused["durations" if dtype.kind == "M" else "datetimes"].add(name)
    if export.for_load.needs_default_index:
        refused["index"] = set(inputs)
    for source, kind in export.for_load.gap_kinds.items():
        for form in _OTHER_GAPS.get(kind, ()):
            refused[form] |= names([source])
    return in_order(refused, [*inputs, *(name for own in sample.matrix_columns.values() for name in own)])


def in_order(refused: Mapping[Form, Collection[str]], inputs: Collection[str]) -> dict[Form, list[str]]:
    """The forms as the metadata lists them."""
    listed = {form: [name for name in inputs if name in refused[form]] for form in sorted(refused)}
    return {form: names for form, names in listed.items() if names}


def _held_exactly(sample: Sample, dtype: DType) -> set[str]:
    """The columns whose dtype in the sample is no wider than ``dtype``."""
    rows = tables.take_rows(sample.rows, slice(1))
    names = tables.column_labels(rows) if tables.is_frame(rows) else ["X"] if hasattr(rows, "dtype") else []
    read = tables.column_reader(rows) if tables.is_frame(rows) else lambda _: rows
    return {name for place, name in enumerate(names) if np.can_cast(tables.values_of(read(place)).dtype, dtype)}


def _by_precision(
    ctx: OnnxContext, inputs: Collection[str], jumps: list[tuple[str, bool]], rounds_integers: bool
) -> dict[Form, set[str]]:
    """The inputs whose last bits decide on which side of a threshold a row falls.

    Where integers enter as floats, so are those that are looked up or computed with as integers, as an ID is.
    A set of inputs is an integer with one bit for each.
    """
    if not jumps and not rounds_integers:
        return {}
    floats = [name for name in inputs if is_of_kind(ctx, name, "f")]
    as_given = defaultdict(int, {name: 1 << position for position, name in enumerate(floats)})
    computed: defaultdict[str, int] = defaultdict(int)
    found: dict[Form, int] = {"precision": 0, "rounding": 0}
    for node in ctx.nodes():
        moved = worked = 0
        for name in node.reads:
            moved, worked = moved | as_given[name], worked | computed[name]
            if as_given[name] and node.op_type not in (*_MOVING, "Shape") and not is_of_kind(ctx, name, "f"):
                found["rounding"] |= as_given[name]
        for name in node.outputs if moved or worked else ():
            if is_of_kind(ctx, name, "f") and node.op_type != "LabelEncoder":
                as_given[name], computed[name] = (moved, worked) if node.op_type in _MOVING else (0, moved | worked)
            elif rounds_integers and node.op_type in _MOVING and is_of_kind(ctx, name, "iu"):
                as_given[name] = moved
    halves = sum(as_given[name] for name in floats if ctx.retrieve_type(name).dtype == np.float16)
    for name, in_float32 in jumps:
        found["precision"] |= computed[name]
        found["rounding"] |= as_given[name] & halves if in_float32 else as_given[name]
    return {form: {name for i, name in enumerate(floats) if bits >> i & 1} for form, bits in found.items()}
