"""``verify``, and the verification that ends an export."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import ModelProto

from onnxctx import tables
from onnxctx.errors import InputError, OnnxCtxError, UnsupportedError, VerificationError
from onnxctx.export.conversion import Conversion, as_sample, convert
from onnxctx.export.flagging import SPOILS_ITS_BATCH
from onnxctx.export.forms import in_order
from onnxctx.export.oracle import Oracle, Question
from onnxctx.graph import files
from onnxctx.runner.interface import Form
from onnxctx.verification import portable, progress
from onnxctx.verification.asking import TrialRunner, questions_for
from onnxctx.verification.dtypes import changing_dtypes
from onnxctx.verification.forms import changing_forms
from onnxctx.verification.plan import MIXED, SAMPLE, Case, Plan
from onnxctx.verification.probes import NEGATIVES, ZEROS
from onnxctx.verification.report import Report
from onnxctx.verification.trial import Trial


def verify(
    model: ModelProto | files.PathLike, estimator: Any, X: Any, *, methods: Mapping[str, Question] | None = None
) -> Report:
    """Check that a model gives an estimator's or a function's answers, or raise VerificationError.

    ``X`` is a sample of rows or, for a function, may be a dict with an array for each input. If the model was exported
    with a dict of ``methods``, pass that again.

    >>> import onnxctx
    >>> from sklearn.preprocessing import StandardScaler
    >>> scaler = StandardScaler().fit([[1.0], [3.0]])
    >>> verify(onnxctx.to_onnx(scaler, [[2.0]]), scaler, [[0.0], [5.0]]).largest_error
    0.0
    """
    runner, name = TrialRunner(model), getattr(estimator, "__name__", type(estimator).__name__)
    with _naming(name), progress.on_a_terminal() as show:
        if callable(estimator) and methods is None and not any(hasattr(estimator, own) for own in runner.methods):
            return _against_a_function(model, runner, estimator, X).report(name)
        rows, questions, conversion = as_sample(X), _questions(runner, estimator, methods), None
        with contextlib.suppress(OnnxCtxError):  # a fresh export only adds hints: thresholds, categories and steps
            conversion = convert(estimator, rows, questions, _options_of(model, runner))
        trial = Trial(model, runner, estimator, questions, conversion)
        _run(trial, rows, show)
        if trial.depends_on_batch and runner.interface.methods and not runner.interface.rewired:
            raise VerificationError(
                "a row's answer depends on the other rows in its batch, and the model is not marked whole_batch, "
                "so load() could split a batch. Export it again, with verification."
            )
        return trial.report(name)


def verify_export(conversion: Conversion, estimator: Any, show: Callable[[str], None] | None = None) -> Report:
    """Verify a new model, and add to its metadata what that shows about batches and forms of rows."""
    name, model = type(estimator).__name__, conversion.model
    with _naming(name), progress.on_a_terminal() as on_a_terminal, portable.as_refusals(conversion):
        trial = Trial(model, TrialRunner(model), estimator, conversion.sample.questions, conversion)
        cases = _run(trial, conversion.sample.rows, show or on_a_terminal)
        interface, runner = conversion.interface, trial.runner
        refused: defaultdict[Form, list[str]] = defaultdict(list, interface.refused_forms)
        oracle = Oracle(estimator, conversion.sample.questions)
        for form, column in changing_forms(oracle, runner, cases, conversion.sample.rows):
            refused[form] = [*refused[form], column]
        whole_batch = interface.whole_batch or trial.depends_on_batch
        if whole_batch and interface.valid_output:
            raise UnsupportedError(f"{SPOILS_ITS_BATCH} {conversion.sample.options.without_flags}")
        inputs = [*runner.inputs, *((interface.feature_names or ()) if interface.matrix_columns else ())]
        if trial.plan and trial.export.for_load.traced_columns:
            rows = trial.plan.varied(trial.accepted).rows
            interface = replace(interface, refused_dtypes=changing_dtypes(oracle, runner, trial.export, rows, inputs))
        replace(interface, whole_batch=whole_batch, refused_forms=in_order(refused, inputs)).write_to(model)
        return trial.report(name)


def _run(trial: Trial, rows: Any, show: Callable[[str], None]) -> dict[str, Case]:
    """Settle every case of the plan. Returns the first case of each kind."""
    if not (count := tables.row_count(rows)):
        raise InputError("the sample has no rows to verify with. Pass some, or verify=False.")
    plan, first = Plan(rows, trial.export, trial.width, trial.input_dtype, trial.portable), dict[str, Case]()
    trial.plan = plan
    for case in itertools.chain(plan.sample(), plan.probes(), plan.repeats(trial.accepted)):
        show(f"Verifying: row {case.origins[0]:,} of {count:,}" if case.label == SAMPLE else f"Verifying: {case.label}")
        if case.label == SAMPLE and trial.promises_unrounded_rows:
            answers = trial.settle_unrounded(case, tables.take_rows(rows, case.origins))
        else:
            answers = trial.settle(case)
        if first.setdefault(case.kind, case) is case and case.kind in (SAMPLE, MIXED) and answers:
            trial.settle_rows_alone(case, answers)
    if trial.runner.interface.valid_output and trial.rejected:
        trial.settle_flags(*plan.among_good_rows(trial.rejected))
    return first


def _against_a_function(model: Any, runner: TrialRunner, function: Callable[..., Any], X: Any) -> Trial:
    """A function states no domain, so it meets only the mildest probes, and may reject those."""
    rows = {name: np.asarray(values) for name, values in X.items()} if isinstance(X, Mapping) else as_sample(X)
    try:
        questions = questions_for(function, list(runner.methods), rows)
    except VerificationError:
        raise
    except Exception as error:
        raise InputError(f"the function itself fails on X, with {type(error).__name__}: {error}") from error
    trial = Trial(model, runner, function, questions, None)
    trial.rejections_count = False
    arrays = rows.values() if isinstance(rows, dict) else [rows]
    count = max(tables.row_count(own) if getattr(own, "shape", True) else 1 for own in arrays)
    trial.settle(Case(SAMPLE, rows, np.arange(count)))
    takes_any_rows = all(kind.shape and not isinstance(kind.shape[0], int) for kind in runner.inputs.values())
    if takes_any_rows and getattr(rows, "ndim", 0) == 2 and all(k.dtype.kind == "f" for k in runner.inputs.values()):  # type: ignore[union-attr]
        for case in Plan(rows, trial.export, trial.width).probes():
            if case.kind in (ZEROS, NEGATIVES):
                trial.settle(case)
    return trial


def _questions(runner: TrialRunner, estimator: Any, methods: Mapping[str, Question] | None) -> dict[str, Question]:
    """How to ask the estimator for each of the model's outputs."""
    given = {**{name: name for name in runner.methods if hasattr(estimator, name)}, **(methods or {})}
    absent = [name for name in runner.interface.methods if name in runner.methods and name not in given]
    questions = {name: given[name] for name in runner.methods if name in given}
    if absent or not questions:
        raise VerificationError(
            f"it has no method for the model's outputs {absent or list(runner.methods)}. "
            "If the model was exported with a dict of methods, pass that as methods=."
        )
    return questions


def _options_of(model: ModelProto | files.PathLike, runner: TrialRunner) -> dict[str, Any]:
    """The options that a model was exported with."""
    imports, interface = files.open_model(model, load_data=False).opset_import, runner.interface
    return {
        "opset": {entry.domain: entry.version for entry in imports if entry.domain in ("", "ai.onnx.ml")},
        "layout": "matrix" if interface.layout == "matrix" else None,
        "input_dtype": interface.input_dtype or None,
        "batch_size": runner.exported_batch_size,
        "target": interface.target or "onnxruntime",
        "on_invalid": "flag" if interface.valid_output else None,
    }


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except OnnxCtxError as error:
        error.path = error.path or name
        raise
