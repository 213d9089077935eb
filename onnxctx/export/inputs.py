"""Declares a model's inputs from the sample's columns and dtypes, and makes the Frame that the estimator is given."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from onnxctx import tables
from onnxctx.array import Value, op, require_all
from onnxctx.errors import GraphError, InputError, OnnxCtxError, UnsupportedError
from onnxctx.export.blocks.base import Block, Lists, Unreadable
from onnxctx.export.blocks.dense import Dense, Sources
from onnxctx.export.frame import Frame
from onnxctx.export.options import ExportOptions
from onnxctx.export.oracle import Question, rows_given_to
from onnxctx.export.state import Export
from onnxctx.graph.names import checked_name
from onnxctx.graph.types import ELEMENT_TYPES, STRING, Array, DType
from onnxctx.runner.interface import Interface
from onnxctx.runner.records import Field
from onnxctx.tables.objects import LARGEST_EXACT_INTEGER, holds_lists_of_text

BATCH = "N"
_NOT_PORTABLE = (
    'which a portable model cannot take. Turn that into numbers outside the model, or leave out target="portable".'
)


@dataclass
class Sample:
    """The arguments of ``to_onnx``. The fields with defaults are filled in as the inputs are declared."""

    rows: Any
    estimator: Any
    questions: Mapping[str, Question]
    options: ExportOptions
    layout: str = "array"
    inputs: dict[str, Value] = field(default_factory=dict)
    parts: dict[str, list[str]] = field(default_factory=dict)  # The columns in each slice of a matrix input.
    matrix_columns: dict[str, list[str]] = field(default_factory=dict)
    time_dtypes: dict[str, DType] = field(default_factory=dict)  # For the columns of datetimes and of durations.
    datetime_zones: dict[str, str] = field(default_factory=dict)
    numbers_as_text: list[int] = field(default_factory=list)
    record_fields: dict[str, Field] = field(default_factory=dict)

    def column(self, source: int) -> Array:
        """The values of the sample's column at this position."""
        return tables.values_of(tables.column_reader(self.rows)(source))

    def interface(self, export: Export) -> Interface:
        """The part of the metadata that tells a Runner how to feed the inputs that have been declared so far."""
        return Interface(
            layout=self.layout,
            input_dtype="" if self.options.input_dtype is None else self.options.input_dtype.name,
            matrix_columns=self.matrix_columns,
            missing_string=export.spellings.safe,
            feature_names=export.column_names or None,
            datetime_units={name: np.datetime_data(dtype)[0] for name, dtype in self.time_dtypes.items()},
            datetime_zones=self.datetime_zones,
            numbers_as_text=self.numbers_as_text,
            record_fields=self.record_fields,
        )


def sample_of(x: Frame) -> Sample:
    """The sample that the export was given."""
    sample: Sample = x.ctx.attachments[Sample]
    return sample


def sample_at(estimator: Any, method: str, x: Frame, *, most: int | None = None) -> Any:
    """Run the estimator on the sample, or on its first ``most`` rows, and return the input that this step receives.

    Returns None if there is no sample, or if the estimator does not call the step.
    """
    sample: Sample | None = x.ctx.attachments.get(Sample)
    if sample is None:
        return None
    rows = tables.take_rows(sample.rows, slice(most))
    given = rows_given_to(estimator, method, sample.estimator, sample.questions.values(), rows)
    return None if given is None else tables.as_rows(given)


def declare_inputs(export: Export, sample: Sample) -> Frame:
    """Add the inputs to the graph, and return them as the Frame that the estimator is given."""
    export.ctx.attachments[Sample] = sample
    container = tables.container_of(sample.rows)
    if container == "records":
        if sample.options.layout == "matrix":
            raise InputError(
                'layout="matrix" needs a data frame or an array as the sample, since dicts have no fixed columns.'
            )
        sample.layout = "records"  # A list of dicts has no columns until a step asks for them with `record_fields`.
        return Frame((), _input(export, "<records>", bool, []), "records")
    if not tables.is_frame(sample.rows):
        return replace(_array(export, sample), container=container)
    labels, read = tables.column_labels(sample.rows), tables.column_reader(sample.rows)
    sample.layout, export.column_names = sample.options.layout, list(labels)
    columns = [_SampleColumn.of(name, read(position), position, sample.options) for position, name in enumerate(labels)]
    if all(column.problem for column in columns):
        raise columns[0].error(columns[0].problem) if columns else InputError("the sample has no columns.")
    if sample.layout == "matrix":
        blocks = _from_matrices(export, sample, columns)
    else:
        blocks = [_on_its_own(export, sample, column) for column in columns]
    return Frame(tuple(blocks), next(iter(sample.inputs.values())), container, tuple(labels.values()))


@dataclass(frozen=True, eq=False)
class _SampleColumn:
    """One column of the sample. ``data`` is the column in its own container, and ``source`` is its position."""

    name: str
    data: Any
    source: int
    values: Array
    holds_lists: bool
    problem: str  # Why no ONNX input can hold the column. It is empty if one can.

    @staticmethod
    def of(name: str, data: Any, source: int, options: ExportOptions) -> _SampleColumn:
        all_text = getattr(data.dtype, "type", None) is str
        values = tables.values_of(data.unique() if all_text and hasattr(data, "unique") else data)  # fewer objects
        holds_lists = values.dtype == STRING and len(values) > 0 and not all_text and holds_lists_of_text(values)
        held = "" if all_text or holds_lists else _unreadable(values)
        problem = held and f"column {name!r} holds {held}. Make it all numbers, all text, or all datetimes."
        if options.portable and values.dtype.kind not in "fiub":
            problem = f"column {name!r} holds {'times' if values.dtype.kind in 'Mm' else 'text'}, {_NOT_PORTABLE}"
        try:
            checked_name(name)
        except GraphError as error:
            problem = f"column {name!r} cannot name an input: {error} Rename it."
        return _SampleColumn(name, data, source, values, holds_lists, problem)

    @property
    def error(self) -> type[OnnxCtxError]:
        """The class of the error to raise if a step reads a column that has a problem."""
        return UnsupportedError if self.problem.endswith(_NOT_PORTABLE) else InputError

    @property
    def dtype(self) -> DType:
        """The dtype that the graph computes with. Nullable integers count as float64, unless that would round them."""
        is_nullable = self.values.dtype == np.float64 and getattr(self.data.dtype, "kind", "") in ("i", "u")
        is_large = is_nullable and LARGEST_EXACT_INTEGER <= np.abs(self.values).max(initial=0) < 2**63
        return np.dtype(np.int64) if is_large or self.values.dtype.kind in "Mm" else self.values.dtype

    def input_dtype(self, options: ExportOptions) -> DType:
        is_number = self.values.dtype.kind in "fiub"
        return options.input_dtype if is_number and options.input_dtype is not None else self.dtype


def _on_its_own(export: Export, sample: Sample, column: _SampleColumn) -> Block:
    """Declare an input that holds only this column."""
    if column.problem:
        return Unreadable(column.problem, column.error)
    if column.holds_lists:
        export.spellings.learn(column.source, {text for cell in column.values for text in cell})
        return Lists(export.spellings.read(column.source, _input(export, column.name, STRING, [None])), column.source)
    return _block(export, sample, [column], _input(export, column.name, column.input_dtype(sample.options), [1]))


def _from_matrices(export: Export, sample: Sample, columns: list[_SampleColumn]) -> list[Block]:
    """Declare one input for each dtype. Adjacent numeric columns stay one block, so that no node has to split them."""
    by_dtype: defaultdict[DType, list[_SampleColumn]] = defaultdict(list)
    for column in (column for column in columns if not column.problem and not column.holds_lists):
        by_dtype[column.input_dtype(sample.options)].append(column)
    places: dict[_SampleColumn, tuple[Value, int]] = {}
    for dtype, own in by_dtype.items():
        name = "X" if len(by_dtype) == 1 else f"X_{'string' if dtype == STRING else dtype.name}"
        matrix = _input(export, name, dtype, [len(own)])
        sample.matrix_columns[matrix.name] = [column.name for column in own]
        places |= {column: (matrix, position) for position, column in enumerate(own)}

    def run_of(column: _SampleColumn) -> Any:
        plain = column in places and column.values.dtype.kind in "fiub"
        plain = plain and tables.reader_of(column.data).categories(column.data) is None
        return (str(column.data.dtype), column.dtype) if plain else column

    blocks = []
    for run in (list(run) for _, run in itertools.groupby(columns, run_of)):
        if run[0] in places:
            matrix, start = places[run[0]]
            part = matrix if len(run) == matrix.width else matrix[:, start : start + len(run)]
            blocks.append(_block(export, sample, run, part))
        else:
            blocks.append(_on_its_own(export, sample, run[0]))
    return blocks


def _block(export: Export, sample: Sample, columns: list[_SampleColumn], value: Value) -> Block:
    """Make the block for one column, or for adjacent numeric columns of one dtype, which ``value`` holds."""
    first, sources = columns[0], Sources.of([column.source for column in columns])
    data, values, reader = first.data, first.values, tables.reader_of(first.data)
    if sample.layout == "matrix":
        sample.parts[value.name] = [column.name for column in columns]
    value = _as_in_the_sample(value, first.dtype)
    if values.dtype == STRING:
        export.spellings.learn(first.source, set(values.tolist()))
        value = export.spellings.read(first.source, value)
        if kind := reader.fixed_gap_kind(data):
            export.gap_markers[first.source] = kind
    table_dtype = data.dtype if tables.reader_of(sample.rows).has_named_columns else None
    block = Dense(value, sources, categories=reader.categories(data), table_dtype=table_dtype)
    if values.dtype.kind not in "Mm":
        return block
    sample.time_dtypes[first.name] = values.dtype
    if zone := reader.time_zone(data):
        sample.datetime_zones[first.name] = zone
    return replace(block, time_dtype=values.dtype, time_zone=zone)


def _as_in_the_sample(value: Value, dtype: DType) -> Value:
    """Cast an input back to the sample's dtype, where ``input_dtype`` has given it another."""
    if value.dtype == dtype:
        return value
    converted: Value = op.Cast(value, to=dtype)
    if dtype.kind != "f":
        cause = f"a value does not fit {dtype}, which its column has in the sample. Export with float64 there"
        require_all(op.Equal(op.Cast(converted, to=value.dtype), value), cause, limit=True)
    return converted


def _input(export: Export, name: str, dtype: Any, shape: list[Any]) -> Value:
    value = Value(export.ctx, export.ctx.add_input_variable(name, dtype, [BATCH, *shape]))
    export.ctx.attachments[Sample].inputs[value.name] = value
    return value


def _unreadable(values: Array) -> str:
    """The names of the types among these values that ONNX cannot hold, or an empty string if it can hold them all."""
    if values.dtype == STRING:
        return ", ".join(tables.foreign_types(values))
    fits = values.dtype.kind in "Mm" or (values.dtype in ELEMENT_TYPES and values.dtype.kind != "c")
    return "" if fits else str(values.dtype)


def _array(export: Export, sample: Sample) -> Frame:
    """Declare the single input ``X``, for a sample that is a vector, a matrix or a sparse matrix."""
    rows = sample.rows
    if len(rows.shape) == 1:
        names = (rows.name,) if tables.container_of(rows) in ("pandas", "polars") else None
        only = _SampleColumn.of("X", rows, 0, sample.options)
        if only.problem or only.holds_lists:
            raise only.error(only.problem or "the sample is a vector of lists. Pass a list of them, or a data frame.")
        vector = _input(export, "X", only.input_dtype(sample.options), [])
        return Frame((_block(export, sample, [only], vector[:, None]),), vector, names=names, flat=True)
    if len(rows.shape) != 2:
        raise InputError(
            f"the sample has shape {rows.shape}. Estimators take a vector or a matrix, so flatten each row."
        )
    values = tables.values_of(rows[:1] if tables.container_of(rows) == "sparse" else rows)
    if values.dtype.kind in "Mm" or (values.dtype != STRING and _unreadable(values)):
        raise InputError(f"the sample holds {values.dtype}. Use numbers or text, or a data frame for datetimes.")
    if values.dtype != STRING:
        x = _input(export, "X", sample.options.input_dtype or values.dtype, [values.shape[1]])
        return Frame((Dense(_as_in_the_sample(x, values.dtype), Sources.of(np.arange(x.width))),), x)
    if sample.options.portable:
        raise UnsupportedError(f"the sample holds text, {_NOT_PORTABLE}")
    x = _input(export, "X", STRING, [values.shape[1]])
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


def record_fields(x: Frame, fields: Sequence[Field]) -> list[Value]:
    """Declare an input for each field of a list of dicts. Steps that ask for the same field share its input."""
    export, described = x.export, sample_of(x).record_fields
    known = {repr(own): name for name, own in described.items()}
    for own in fields:
        if repr(own) not in known:
            name, holds = str(own.get("key", own["holds"])), own["holds"]
            dtype = (sample_of(x).options.input_dtype or np.float64) if holds in ("number", "weights") else STRING
            width = 1 if holds in ("number", "text") else None
            try:
                name = _input(export, f"{name}.{holds}" if name in described else name, dtype, [width]).name
            except GraphError as error:
                raise InputError(f"the key {name!r} cannot name an input: {error} Rename it.") from None
            known[repr(own)], described[name] = name, own
            export.column_names.append(name)
    inputs = (Value(export.ctx, known[repr(own)]) for own in fields)
    return [value if value.dtype == STRING else _as_in_the_sample(value, np.dtype(np.float64)) for value in inputs]
