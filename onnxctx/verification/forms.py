"""Finds, by asking the estimator, the forms of rows that ``load`` could convert but must refuse."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from onnxctx import tables
from onnxctx.export.oracle import Oracle
from onnxctx.graph.types import STRING, Array
from onnxctx.runner.interface import Form
from onnxctx.verification.asking import RejectedError, TrialRunner
from onnxctx.verification.comparison import rows_far_apart
from onnxctx.verification.plan import MIXED, SAMPLE, Case
from onnxctx.verification.probes import MISSING_TEXT, THRESHOLDS

_MOST_ROWS = 256


def changing_forms(
    oracle: Oracle, runner: TrialRunner, cases: Mapping[str, Case], given: Any
) -> Iterator[tuple[Form, str]]:
    """Each form, with an input, for which the estimator's answers are not those of the converted rows.

    ``given`` is the sample with all its digits, which the cases lack where there is an ``input_dtype``.
    """
    sample = cases[SAMPLE].part(slice(_MOST_ROWS)).rows
    floats = [name for name, kind in runner.inputs.items() if kind.dtype is not None and kind.dtype.kind == "f"]
    for dtype, change in ((np.float64, _in_float32), (np.float32, _in_float64)):
        names = [name for name in floats if runner.inputs[name].dtype == dtype]
        may_convert = names and not runner.interface.input_dtype
        if may_convert and _differs(oracle, runner, tables.with_numbers(sample, change), labels=False):
            yield from (("precision", name) for name in names)
    if THRESHOLDS in cases and not runner.interface.input_dtype:
        yield from _across_thresholds(oracle, runner, cases[THRESHOLDS].rows)
    if runner.interface.input_dtype and _rounding_matters(oracle, tables.take_rows(given, slice(_MOST_ROWS)), sample):
        yield from (("rounding", name) for name in floats)
        yield from (("rounded records", name) for name in floats)
    sparse = sys.modules.get("scipy.sparse")
    rows = cases.get(MIXED, cases[SAMPLE]).part(slice(_MOST_ROWS)).rows
    if tables.container_of(rows) == "sparse" and _differs(oracle, runner, rows.toarray()):
        yield from (("dense", name) for name in runner.inputs)
    elif sparse and type(rows) is np.ndarray and rows.ndim == 2 and rows.dtype.kind in "iubf" and rows.dtype != "f2":
        yield from (("sparse", name) for name in runner.inputs if _differs(oracle, runner, sparse.csr_matrix(rows)))
    if MISSING_TEXT in cases:
        yield from _other_gaps(oracle, runner, cases[MISSING_TEXT])


def _in_float32(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return values.astype(np.float32) if values.dtype == np.float64 else values


def _in_float64(values: Array) -> Array:
    """Numbers that round to these, but for whole ones, which float32 holds exactly."""
    if values.dtype != np.float32:
        return values
    return np.where(values == np.trunc(values), values, values.astype(np.float64) * (1 + 2.0**-26))


def _across_thresholds(oracle: Oracle, runner: TrialRunner, rows: Any) -> Iterator[tuple[Form, str]]:
    """numpy rounds the 0.1 of ``x > 0.1`` to the precision of ``x``, so a row that is on it can change sides."""

    def widened(factor: float) -> Callable[[Array], Array]:
        return lambda values: values.astype(np.float64) * factor if values.dtype == np.float32 else values

    trials: list[tuple[Form, type, Callable[[Array], Array]]] = [
        ("precision", np.float64, _in_float32),
        ("precision", np.float32, widened(1)),
        ("rounding", np.float32, widened(1 + 2.0**-26)),
        ("rounding", np.float32, widened(1 - 2.0**-26)),
    ]
    for form, dtype, change in trials:
        names = [name for name, kind in runner.inputs.items() if kind.dtype is not None and kind.dtype == dtype]
        if names and _differs(oracle, runner, tables.with_numbers(rows, change)):
            yield from ((form, name) for name in names)


def _other_gaps(oracle: Oracle, runner: TrialRunner, case: Case) -> Iterator[tuple[Form, str]]:
    """None where the probes held NaN, and the other way round, in columns of objects, which can hold either."""
    if tables.container_of(case.rows) not in ("pandas", "array"):
        return
    rows, names = case.rows.astype(object) if not tables.is_frame(case.rows) else case.rows, list(runner.inputs)
    if tables.is_frame(rows):
        labels = tables.column_labels(rows)
        names = list(labels)
        matrices = runner.interface.matrix_columns
        kinds = {own: kind.dtype for name, kind in runner.inputs.items() for own in matrices.get(name, [name])}
        texts = [own for name, own in labels.items() if kinds.get(name) == STRING and rows[own].dtype != "category"]
        rows = rows.astype(dict.fromkeys(texts, object))
    for position, probe in enumerate(case.probes):
        other = None if probe.value is not None else np.nan
        row = tables.with_cells(tables.take_rows(rows, [position]), [(probe.columns, other)])
        if _differs(oracle, runner, row, rejections=True):
            own = [names[column] for column in probe.columns] if tables.is_frame(rows) else names
            yield from (("None" if other is None else "nan", name) for name in own)


def _differs(oracle: Oracle, runner: TrialRunner, rows: Any, *, labels: bool = True, rejections: bool = False) -> bool:
    try:
        answers = runner.answer(rows)
    except RejectedError:
        return False
    try:
        wanted = oracle.answer(rows)
    except Exception:  # converting a container or a dtype that the estimator does not take harms nobody
        return rejections
    return bool(rows_far_apart(answers, wanted, labels).any())


def _rounding_matters(oracle: Oracle, given: Any, rounded: Any) -> bool:
    try:
        return bool(rows_far_apart(oracle.answer(rounded), oracle.answer(given), labels=False).any())
    except Exception:  # the estimator rejects one of the two
        return False
