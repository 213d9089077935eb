"""Puts each case to both sides, and raises at the first difference."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from onnx import ModelProto

from onnxctx import tables
from onnxctx.errors import InputError, VerificationError
from onnxctx.export.authors import place_of_exporter
from onnxctx.export.conversion import Conversion
from onnxctx.export.flagging import VALID
from onnxctx.export.oracle import Oracle, Question, raises
from onnxctx.export.spellings import with_none
from onnxctx.export.state import Export
from onnxctx.graph import files
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.types import Array
from onnxctx.verification import comparison, portable, steps
from onnxctx.verification.asking import RejectedError, TrialRunner
from onnxctx.verification.comparison import as_matrix, distance
from onnxctx.verification.noise import Noise, tied
from onnxctx.verification.plan import ALONE, UNROUNDED, Case, Plan
from onnxctx.verification.probes import FAR, Probe, spread
from onnxctx.verification.report import Report, ReportRow
from onnxctx.verification.steps import Step

Answers: TypeAlias = dict[Any, Any]  # By the name of an output, or by a step.

_ROWS_ALONE = 3
_ADVICE = "Check that the model was exported from this estimator. If so, give the step a save_as_onnx or an exporter."


class Trial:
    """One model beside one estimator. An export of that estimator, if there is one, adds what it knows of the steps."""

    def __init__(
        self,
        model: ModelProto | files.PathLike,
        runner: TrialRunner,
        estimator: Any,
        questions: Mapping[str, Question],
        conversion: Conversion | None,
    ) -> None:
        self.runner, self._estimator, self._questions, self._conversion = runner, estimator, questions, conversion
        self.export = conversion.export if conversion else Export(OnnxContext())
        self.input_dtype = np.dtype(runner.interface.input_dtype) if runner.interface.input_dtype else None
        self.portable = runner.interface.target == "portable"
        self.promises_unrounded_rows = conversion is not None and not conversion.sample.options.is_rounding_asked_for
        self._steps: list[Step] = []
        found = steps.inner_steps(conversion) if conversion else []
        if conversion and found and steps.has_same_nodes(opened := files.open_model(model), conversion):
            self._steps, self._step_runner = found, TrialRunner(steps.model_of_steps(opened, conversion, found))
        self._rounded = comparison.rounded_in_float32(self.export.ctx, self.input_dtype is None)
        # Whether `valid` may also be false for rows that the estimator answers.
        self._has_limits = conversion is None or any(limit for _, _, limit in conversion.failures)
        self._parts = comparison.made_from(self.export.ctx, self.export.hints.parts_of_a_sum)
        self._oracle = self._new_oracle()
        self._scales: dict[Hashable, Array] = {}  # of the answers to the sample
        self._checks: dict[tuple[str, str], ReportRow] = {}
        self._tolerances: dict[Hashable, float] = {}
        self.accepted: defaultdict[str, list[Probe]] = defaultdict(list)
        self.rejected: list[Probe] = []  # by the estimator, and flagged by the model
        self.depends_on_batch = False
        self.plan: Plan | None = None  # which the cases come from
        # False if the estimator rejects a good row on its own, since a rejection then says nothing about the row.
        self.rejections_count = True

    def _new_oracle(self, change: Callable[[Array], Array] = lambda array: array, **options: Any) -> Oracle:
        watched = {step: (step.call.estimator, step.call.method, step.select) for step in self._steps}
        return Oracle(self._estimator, self._questions, change, watched, **options)

    @property
    def width(self) -> int:
        """The most numbers that an input, an output or a step holds for one row."""
        shapes = [own.shape for own in (*self.runner.session.get_outputs(), *(step.value for step in self._steps))]
        widths = [math.prod(size for size in (shape or ())[1:] if isinstance(size, int)) for shape in shapes]
        return max(self.runner.width, self.runner.interface.working_cells, sum(widths))

    def report(self, name: str) -> Report:
        order = [*self._questions, "inner steps"]
        checks = sorted(self._checks.values(), key=lambda check: order.index(check.method))
        return Report(name, max(self._tolerances[output] for output in self._questions), tuple(checks))

    def settle(self, case: Case) -> Answers | None:
        """Both sides must give the same answers, or reject the same rows. Returns the estimator's, if it has them."""
        try:
            wanted = self._oracle.answer(case.rows)
        except Exception as error:
            self._settle_rejected(case, error)
            return None
        try:
            answers = self._answers(case.rows)
        except RejectedError as error:
            self._settle_model_failure(case, error)
            return None
        for key in (*self._steps, *self._questions):
            if wanted.get(key) is not None and not (case.kind == FAR and self._is_swamped_far_out(key)):
                self._compare(key, case, answers[key], wanted[key])
        self.accepted[case.kind] += () if case.repeated else case.probes
        return wanted

    def settle_unrounded(self, case: Case, unrounded: Any) -> Answers | None:
        """As :meth:`settle`. The answers must also be the estimator's for the same rows with all their digits."""
        try:
            wanted = self._oracle.answer(unrounded)
        except Exception:
            return self.settle(case)
        try:
            self._oracle.answer(case.rows)
        except Exception as error:
            raise VerificationError(f"it fails on the sample in float32, with {error}. {portable.ADVICE}") from error
        answers = self.settle(case)
        got = self.runner.answer(case.rows)
        for output in self._questions:
            self._compare(output, replace(case, kind=UNROUNDED), got[output], wanted[output])
        return answers

    def settle_rows_alone(self, case: Case, together: Answers) -> None:
        """Try a few of the rows on their own, and note whether the estimator then answers them differently."""
        for row in spread(len(case), _ROWS_ALONE).tolist() if len(case) > 1 else ():
            single = replace(case.part(slice(row, row + 1)), kind=ALONE, repeated=False)
            alone = self.settle(single) or {}
            for output in self._questions if alone and not self.runner.interface.whole_batch else ():
                want, among_others = as_matrix(alone[output]).reshape(1, -1), as_matrix(together[output])[row : row + 1]
                if want.shape != among_others.shape or self._wrong_rows(output, single, among_others, want)[0].any():
                    self.depends_on_batch = True

    def settle_flags(self, case: Case, good: Case) -> None:
        """The good rows of a batch, which are every second one, must get their answers whatever the others hold."""
        answers, wanted = self.runner.answer_or_flag(case.rows), self._oracle.answer(good.rows)
        if not answers[VALID][::2].all():
            raise VerificationError('a bad row makes the model flag good ones. Leave out on_invalid="flag".')
        for output in self._questions:
            own = [part[::2] for part in answers[output]] if isinstance(answers[output], list) else answers[output][::2]
            self._compare(output, good, own, wanted[output])

    def _is_swamped_far_out(self, key: Hashable) -> bool:
        """Whether the estimator's answer for far values is only rounding residue, as it is after cancellation."""
        calls, after = self.export.history.calls, self.export.hints.cancels_after
        return after is not None and not (isinstance(key, Step) and any(key.call is call for call in calls[:after]))

    def _answers(self, rows: Any) -> Answers:
        answers, inner = self.runner.answer(rows), self._step_runner.answer(rows) if self._steps else {}
        return answers | {step: with_none(inner[step.value.name]) for step in self._steps}

    def _settle_rejected(self, case: Case, error: Exception) -> None:
        cause = f"{type(error).__name__}: {error}"
        if case.kind == ALONE:
            self.rejections_count = False
        elif not case.probes:
            raise InputError(f"the estimator itself fails on the sample, with {cause}") from error
        elif self.rejections_count and len(case) > 1:
            for part in case.parts():
                self.settle(part)
        elif self.rejections_count:
            try:
                self.runner.answer(case.rows)
            except RejectedError as rejected:
                if self.runner.interface.valid_output and not rejected.rejection.kind:
                    raise VerificationError(
                        f"the model cannot flag {_shown(case, 0)}, because {rejected.rejection.cause}. "
                        'Leave out on_invalid="flag".'
                    ) from None
                self.rejected += case.probes if rejected.rejection.kind == "flag" else ()
                return self._count(next(iter(self._questions)), case, rejected=1)
            # pandas infers dtypes from the batch, so code may fail on a missing value only where that is all it gets.
            if self.plan and not raises(self._oracle.answer, (company := self.plan.in_company(case)).rows):
                self.settle(company)
                return None
            raise VerificationError(
                f"the model answers {_place(case, 0)} that the estimator rejects with {cause[:300].rstrip('.')}. "
                f"The row is {_shown(case, 0)}. An exporter can reject rows with onnxctx.extend.require_all."
            ) from error

    def _settle_model_failure(self, case: Case, error: RejectedError) -> None:
        """Only a stated limit lets the model reject a row that the estimator answers, and never one of the sample."""
        rejection = error.rejection
        is_limit = rejection.kind == "limit" or (rejection.kind == "flag" and self._has_limits)
        if is_limit and case.probes and len(case) == 1:
            return
        for part in case.parts() if len(case) > 1 else ():
            self.settle(part)
        if not is_limit or not case.probes:
            rows = f"{_place(case, 0)}, {_shown(case, 0)}" if len(case) == 1 else f"a batch of rows ({case.label})"
            if rejection.kind == "flag" and self.portable and self._conversion:
                rejection = portable.reason_for_flag(self._conversion, case.rows) or rejection
            problem = f"the model fails on {rows}, which the estimator accepts: {rejection.cause}"
            raise VerificationError(problem, path=rejection.path)

    def _compare(self, key: Hashable, case: Case, answer: Any, wanted: Any) -> None:
        if isinstance(key, Step):
            answer, wanted = as_matrix(answer), as_matrix(wanted)
            if len(answer) != len(wanted):  # the step is given only some of the rows
                return
        if not comparison.same_shape(answer, wanted):
            ours, theirs = comparison.shape_of(answer), comparison.shape_of(wanted)
            raise self._failure(key, f"has shape {ours} in the model and {theirs} in the estimator.")
        got = as_matrix(answer)
        want = as_matrix(wanted).reshape(got.shape)
        wrong, excused, errors = self._wrong_rows(key, case, got, want)
        if wrong.any():
            row = int(wrong.argmax())
            column, origin = int(errors[row].argmax()), min(row, len(case) - 1)
            raise self._failure(
                key,
                f"differs{f' in column {column}' * (got.shape[1] > 1)} on {_place(case, origin)}: the model gives "
                f"{got[row].tolist()[column]!r} and the estimator {want[row].tolist()[column]!r} "
                f"({wrong.sum()} of {len(got)} such rows differ). The row is {_shown(case, origin)}.",
                case.kind,
            )
        self._count(key, case, len(got), float(errors[np.isfinite(errors)].max(initial=0)), int(excused.sum()))

    def _wrong_rows(self, key: Hashable, case: Case, got: Array, want: Array) -> tuple[Array, Array, Array]:
        """The rows that differ, those that differ only by noise, and each number's relative error."""
        own_tolerance = self._tolerance(key, want)
        tolerance = self._tolerances.setdefault(key, comparison.TOLERANCE_FLOAT32 if self.portable else own_tolerance)
        # An estimator that computes in float64 has no float32 noise that could excuse an error on real rows.
        may_be_noise = not self.portable or bool(case.probes) or own_tolerance == tolerance
        want = portable.within_float32(want) if self.portable else want
        usual = self._scales.setdefault(key, comparison.column_scale(want))
        if self._conversion and self._parts:
            names = [key.value.name] if isinstance(key, Step) else self._conversion.values[str(key)]
            usual = usual if self._parts.isdisjoint(names) else np.full_like(usual, usual.max(initial=0))
        scale = np.maximum(usual if usual.shape == want.shape[1:] else 1e-300, comparison.magnitude(want))
        predicts = isinstance(key, str) and self._questions[key] == "predict"
        is_label = predicts and (want.dtype.kind != "f" or bool(self.runner.interface.classes))
        error, allowed = distance(got, want), (0 if is_label else tolerance) * scale
        differs = wrong = np.asarray((error > allowed).any(axis=1))
        if wrong.any() and is_label:
            wrong = wrong & ~tied(self._estimator, case.rows, got, want, tolerance)
        if wrong.any() and may_be_noise and len(got) == len(case):
            wrong = wrong & ~self._noise(key, tolerance).explains(case, got, want, allowed)
        if wrong.any() and case.probes and (twins := self.export.hints.precise_twins):
            precise = as_matrix(self._new_oracle(substitutes=twins).answer(case.rows)[key]).reshape(got.shape)
            wrong = wrong & (distance(got, precise) > allowed).any(axis=1)
        with np.errstate(over="ignore"):
            return wrong, differs & ~wrong, error / scale

    def _tolerance(self, key: Hashable, want: Array) -> float:
        if self._conversion is None:
            single = any(kind.dtype in (np.float32, np.float16) for kind in self.runner.inputs.values())
        elif isinstance(key, Step):
            single = key.value.name in self._rounded
        else:  # a label has no precision of its own, so its ties are judged by that of any scores
            names = self._conversion.values[str(key)]
            single = not self._rounded.isdisjoint(names) if want.dtype.kind == "f" else bool(self._rounded)
        single = single or want.dtype in (np.float32, np.float16)
        return comparison.TOLERANCE_FLOAT32 if single else comparison.TOLERANCE_FLOAT64

    def _noise(self, key: Hashable, tolerance: float) -> Noise:
        def ask(change: Callable[[Array], Array], rows: Any) -> Any:
            return self._new_oracle(change).answer(rows, [key] if isinstance(key, str) else None)[key]

        hints = self.export.hints
        return Noise(ask, hints.weights, tolerance == comparison.TOLERANCE_FLOAT32, hints.cancels_after is not None)

    def _count(
        self, key: Hashable, case: Case, rows: int = 0, error: float = 0.0, noise: int = 0, rejected: int = 0
    ) -> None:
        place = "inner steps" if isinstance(key, Step) else str(key), case.label
        old = self._checks.get(place) or ReportRow(place[0], place[1], 0, 0.0, 0, 0)
        totals = old.count + rows, max(old.error, error), old.within_noise + noise, old.rejected + rejected
        self._checks[place] = ReportRow(old.method, old.rows, *totals)

    def _failure(self, key: Hashable, problem: str, kind: str = "") -> VerificationError:
        call = key.call if isinstance(key, Step) else self._conversion and steps.last_step(self._conversion, str(key))
        place = call and place_of_exporter(call.estimator, call.method)
        advice = f"Its exporter is at {place}." if place else _ADVICE
        if self.portable:
            advice = portable.ROUNDING_ADVICE if kind == UNROUNDED else portable.ADVICE
        method = key.call.method if isinstance(key, Step) else key
        return VerificationError(f"{method} {problem} {advice}", path=call.path if call else "")


def _place(case: Case, row: int) -> str:
    return f"a probe row ({case.label})" if case.probes else f"row {case.origins[row]} of the sample"


def _shown(case: Case, position: int) -> str:
    """A row as text. In a long one, the columns that a probe changed come first."""
    if isinstance(case.rows, dict):
        return f"number {position}"
    row = tables.take_rows(case.rows, slice(position, position + 1))
    if tables.is_frame(row):
        items = {name: row[name].to_list()[0] for name in row.columns}
    else:
        items = row[0] if tables.container_of(row) == "records" else tables.values_of(row).tolist()[0]
    if len(text := repr(items)) <= 300:
        return text
    if not case.probes:
        return f"{text[:300]}…"
    columns, value = case.probes[position]
    names = [list(items)[column] if tables.is_frame(row) else column for column in columns[:5].tolist()]
    return f"row {case.origins[position]} of the sample with {value!r} in the columns {names}{'…' * (len(columns) > 5)}"
