"""Checks for people who write an exporter or a ``save_as_onnx``."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import ModelProto, checker

from onnxctx import tables
from onnxctx.errors import OnnxCtxError, VerificationError
from onnxctx.export.conversion import convert, default_methods
from onnxctx.export.oracle import Oracle, raises
from onnxctx.export.registry import METHODS
from onnxctx.graph.inference import ONNX_ERRORS
from onnxctx.graph.types import Array
from onnxctx.runner.session import Runner
from onnxctx.verification.checking import verify_export
from onnxctx.verification.comparison import shape_of
from onnxctx.verification.report import Report

__all__ = ["check_exporter"]


def check_exporter(estimator: Any, X: Any, **context_options: Any) -> dict[str, Report]:
    """Check every method of a fitted estimator in both precisions: on ``X``, one row, no rows and rows with NaN.

    A failure is an AssertionError. Rows or precisions that the estimator itself rejects are left out.

    >>> from sklearn.preprocessing import StandardScaler
    >>> X = np.array([[1.0], [3.0]])
    >>> list(check_exporter(StandardScaler().fit(X), X))
    ['as given', 'float32']
    """
    methods = [name for name in METHODS if hasattr(estimator, name)] or default_methods(estimator)
    reports = {}
    for label, rows in _samples(estimator, methods, tables.as_rows(X)):
        try:
            conversion = convert(estimator, rows, methods, context_options)
            checker.check_model(conversion.model, full_check=True)
            reports[label] = verify_export(conversion, estimator)
            _check_no_rows(conversion.model, rows)
        except (OnnxCtxError, *ONNX_ERRORS) as error:
            raise AssertionError(f"with the sample {label}: {error}") from error
    return reports


def _samples(estimator: Any, methods: list[str], rows: Any) -> Iterator[tuple[str, Any]]:
    yield "as given", rows
    for old, new in ((np.float64, np.float32), (np.float32, np.float64)):
        changed = _in_precision(rows, old, new)
        if changed is not None and not raises(Oracle(estimator, {name: name for name in methods}).answer, changed):
            yield np.dtype(new).name, changed


def _in_precision(rows: Any, old: type, new: type) -> Any:
    """The rows with ``new`` in place of ``old``, or None if they hold none of it."""
    seen = set()

    def converted(values: Array) -> Array:
        seen.add(values.dtype.type)
        return values.astype(new) if values.dtype == old else values

    changed = tables.with_numbers(rows, converted)
    return changed if old in seen and tables.container_of(rows) != "records" else None


def _check_no_rows(model: ModelProto, rows: Any) -> None:
    runner = Runner(model, threads=1)
    if runner.interface.whole_batch:  # a mean or a maximum over no rows has no value
        return
    try:
        none, one = (runner.run(tables.take_rows(rows, slice(count))) for count in (0, 1))
    except OnnxCtxError as error:
        raise VerificationError(f"the model fails on no rows: {error}") from None
    for method, answer in none.items():
        pairs = zip(answer, one[method], strict=True) if isinstance(answer, list) else [(answer, one[method])]
        if any(empty.shape != (0, *single.shape[1:]) for empty, single in pairs):
            raise VerificationError(f"on no rows, {method} has shape {shape_of(answer)}.")
