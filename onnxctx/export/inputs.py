"""A model's inputs, from the sample."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from onnxctx import tables
from onnxctx.array import Value, op
from onnxctx.array.rewrites import before_replacing
from onnxctx.errors import GraphError, InputError
from onnxctx.export.blocks.base import Block, Unreadable
from onnxctx.export.blocks.dense import Dense, Sources
from onnxctx.export.blocks.lists import Lists
from onnxctx.export.frame import Frame
from onnxctx.export.oracle import Question, rows_given_to
from onnxctx.export.state import Export
from onnxctx.graph.names import checked_name
from onnxctx.graph.types import ELEMENT_TYPES, STRING, Array
from onnxctx.runner.interface import Interface
from onnxctx.runner.records import Field
from onnxctx.tables.objects import LARGEST_EXACT_INTEGER, holds_lists_of_text

BATCH = "N"


@dataclass
class Sample:
    """The sample, what is asked of the estimator about it, and what its inputs add to the metadata."""

    rows: Any
    estimator: Any
    questions: Mapping[str, Question]
    layout: str = "array"
    datetime_units: dict[str, str] = field(default_factory=dict)
    datetime_zones: dict[str, str] = field(default_factory=dict)
    numbers_as_text: list[int] = field(default_factory=list)
    record_fields: dict[str, Field] = field(default_factory=dict)

    def column(self, source: int) -> Array:
        """The values of the column at a Frame's ``source``."""
        return tables.values_of(tables.column_reader(self.rows)(source))

    def interface(self, export: Export) -> Interface:
        """What a Runner needs to feed rows like these to the inputs declared so far."""
        return Interface(
            layout=self.layout,
            missing_string=export.spellings.safe,
            feature_names=export.column_names or None,
            datetime_units=self.datetime_units,
            datetime_zones=self.datetime_zones,
            numbers_as_text=self.numbers_as_text,
            record_fields=self.record_fields,
        )


def sample_of(x: Frame) -> Sample:
    """The sample that the export was given."""
    sample: Sample = x.ctx.attachments[Sample]
    return sample


def sample_at(estimator: Any, method: str, x: Frame, *, most: int | None = None) -> Any:
    """The real rows that a step is handed for the sample, or for its first ``most`` rows. None if that is unknown."""
    sample: Sample | None = x.ctx.attachments.get(Sample)
    if sample is None:
        return None
    rows = tables.take_rows(sample.rows, slice(most))
    given = rows_given_to(estimator, method, sample.estimator, sample.questions.values(), rows)
    return None if given is None else tables.as_rows(given)


def declare_inputs(export: Export, sample: Sample) -> Frame:
    """Add the inputs, and return them as the Frame that the estimator is given."""
    export.ctx.attachments[Sample] = sample
    container = tables.container_of(sample.rows)
    if container == "records":
        return _records(export, sample)
    if not tables.is_frame(sample.rows):
        return replace(_array(export, sample), container=container)
    sample.layout = "columns"
    labels = tables.column_labels(sample.rows)
    export.column_names = list(labels)
    read = tables.column_reader(sample.rows)
    blocks = [_column(export, sample, name, read(position), position) for position, name in enumerate(labels)]
    return _frame(blocks, container, tuple(labels.values()))


def _frame(blocks: list[Block], container: tables.Container, names: Any) -> Frame:
    like = next((block.value for block in blocks if isinstance(block, Dense | Lists)), None)
    if like is None:
        reason = blocks[0].reason if blocks and isinstance(blocks[0], Unreadable) else "the sample has no columns."
        raise InputError(reason)
    return Frame(tuple(blocks), _as_given(like), container, names)


def _as_given(column: Value) -> Value:
    """The input behind a text column, so that counting the rows does not need the translation of its missing values."""
    replaced = before_replacing(column)
    return replaced[0] if replaced else column


def _input(export: Export, name: str, dtype: Any, shape: list[Any]) -> Value:
    return Value(export.ctx, export.ctx.add_input_variable(name, dtype, [BATCH, *shape]))


def _unreadable(values: Array) -> str:
    """What ONNX cannot hold among these values, if anything."""
    if values.dtype == STRING:
        return ", ".join(tables.foreign_types(values))
    return (
        ""
        if values.dtype.kind in "Mm" or (values.dtype in ELEMENT_TYPES and values.dtype.kind != "c")
        else str(values.dtype)
    )


def _column(export: Export, sample: Sample, name: str, data: Any, source: int, shape: tuple[int, ...] = (1,)) -> Block:
    reader, all_text = tables.reader_of(data), getattr(data.dtype, "type", None) is str
    values = reader.values(data.unique() if all_text and hasattr(data, "unique") else data)  # it makes fewer objects
    try:
        checked_name(name)
    except GraphError as error:
        return Unreadable(f"column {name!r} cannot name an input: {error} Rename it.")
    if shape and values.dtype == STRING and len(values) and not all_text and holds_lists_of_text(values):
        export.spellings.learn(source, {text for cell in values for text in cell})
        return Lists(export.spellings.read(source, _input(export, name, STRING, [None])), source)
    if held := "" if all_text else _unreadable(values):
        return Unreadable(f"column {name!r} holds {held}. Make it all numbers, all text, or all datetimes.")
    time_dtype, time_zone = values.dtype if values.dtype.kind in "Mm" else None, reader.time_zone(data)
    if time_dtype:
        sample.datetime_units[name] = np.datetime_data(time_dtype)[0]
        sample.datetime_zones |= {name: time_zone} if time_zone else {}
    value = _input(export, name, np.int64 if time_dtype or _needs_int64(data, values) else values.dtype, list(shape))
    value = value if shape else value[:, None]
    if values.dtype == STRING:
        export.spellings.learn(source, set(values.tolist()))
        value = export.spellings.read(source, value)
        if kind := reader.fixed_gap_kind(data):
            export.gap_markers[source] = kind
    table_dtype = data.dtype if tables.reader_of(sample.rows).has_named_columns else None
    column = Dense(value, Sources.of([source]), categories=reader.categories(data), table_dtype=table_dtype)
    return replace(column, time_dtype=time_dtype, time_zone=time_zone) if time_dtype else column


def _needs_int64(data: Any, values: Array) -> bool:
    """Whether a column of integers that could be missing holds ones that float64 would round, and no missing one."""
    could_be_missing = values.dtype == np.float64 and getattr(data.dtype, "kind", "") in ("i", "u")
    return could_be_missing and bool(LARGEST_EXACT_INTEGER <= np.abs(values).max(initial=0) < 2**63)


def _array(export: Export, sample: Sample) -> Frame:
    rows = sample.rows
    if len(rows.shape) == 1:
        names = (rows.name,) if tables.container_of(rows) in ("pandas", "polars") else None
        return replace(_frame([_column(export, sample, "X", rows, 0, ())], "array", names), flat=True)
    if len(rows.shape) != 2:
        raise InputError(
            f"the sample has shape {rows.shape}. Estimators take a vector or a matrix, so flatten each row."
        )
    values = tables.values_of(rows[:1] if tables.container_of(rows) == "sparse" else rows)
    if values.dtype.kind in "Mm" or (values.dtype != STRING and _unreadable(values)):
        raise InputError(f"the sample holds {values.dtype}. Use numbers or text, or a data frame for datetimes.")
    x = _input(export, "X", values.dtype, [values.shape[1]])
    if values.dtype != STRING:
        return Frame((Dense(x, Sources.of(np.arange(x.width))),), x)
    blocks: list[Block] = []
    for source in range(x.width):
        column, own = x[:, [source]], tables.values_of(values[:, source])
        if own.dtype != STRING:
            sample.numbers_as_text.append(source)
            blocks.append(Dense(op.Cast(column, to=np.float64), Sources.of([source])))
        elif held := _unreadable(own):
            blocks.append(Unreadable(f"column {source} holds {held} among its text. Make it all numbers or all text."))
        else:
            export.spellings.learn(source, set(own))
            blocks.append(Dense(export.spellings.read(source, column), Sources.of([source])))
    return Frame(tuple(blocks), x)


def _records(export: Export, sample: Sample) -> Frame:
    """A list of dicts has no columns until a step asks for its keys with :func:`record_fields`."""
    sample.layout = "records"
    return Frame((), _input(export, "<records>", bool, []), "records")


def record_fields(x: Frame, fields: Sequence[Field]) -> list[Value]:
    """An input for each of these parts of a list of dicts. Steps that ask for the same part share its input."""
    export, described = x.export, sample_of(x).record_fields
    known = {repr(own): name for name, own in described.items()}
    for own in fields:
        if repr(own) not in known:
            name, holds = str(own.get("key", own["holds"])), own["holds"]
            dtype = np.float64 if holds in ("number", "weights") else STRING
            width = 1 if holds in ("number", "text") else None
            try:
                name = _input(export, f"{name}.{holds}" if name in described else name, dtype, [width]).name
            except GraphError as error:
                raise InputError(f"the key {name!r} cannot name an input: {error} Rename it.") from None
            known[repr(own)], described[name] = name, own
            export.column_names.append(name)
    return [Value(export.ctx, known[repr(own)]) for own in fields]
