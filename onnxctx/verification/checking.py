"""``verify``: the sample, one row and the probes, through both the model and the estimator."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
from onnx import ModelProto

from onnxctx import tables
from onnxctx.errors import GraphError, InputError, OnnxCtxError, VerificationError
from onnxctx.export.conversion import Conversion, convert
from onnxctx.export.oracle import Oracle
from onnxctx.graph import files
from onnxctx.graph.types import STRING, Array
from onnxctx.runner.interface import Interface
from onnxctx.runner.session import Runner
from onnxctx.verification import comparison, probes
from onnxctx.verification.comparison import as_matrix, distance
from onnxctx.verification.locating import first_step_that_differs
from onnxctx.verification.report import Check, Report

MOST_ROWS = 1000
_MOST_CELLS = 1 << 24  # of one answer at a time; a hashed row alone has a million
_MOST_TRIES = 16  # calls spent on finding which probes of one kind the estimator accepts

_Groups: TypeAlias = dict[str, list[probes.Probe]]


def verify(model: ModelProto | files.PathLike, estimator: Any, X: Any) -> Report:
    """Check that a model gives the estimator's answers on the sample and on probe rows, or raise VerificationError.

    >>> import onnxctx
    >>> from sklearn.preprocessing import StandardScaler
    >>> scaler = StandardScaler().fit([[1.0], [3.0]])
    >>> verify(onnxctx.to_onnx(scaler, [[2.0]]), scaler, [[0.0], [5.0]]).largest_error
    0.0
    """
    opened, rows, conversion = files.open_model(model, load_data=False), tables.as_rows(X), None
    methods = Interface.from_metadata({entry.key: entry.value for entry in opened.metadata_props}).methods
    with contextlib.suppress(OnnxCtxError):  # a fresh export only adds hints: thresholds, categories and steps
        conversion = convert(estimator, rows, list(methods) or None, {})
    return check(model, estimator, rows, conversion)


def check(model: ModelProto | files.PathLike, estimator: Any, rows: Any, conversion: Conversion | None) -> Report:
    name = type(estimator).__name__
    try:
        if not tables.row_count(rows):
            raise InputError("the sample has no rows to verify with. Pass some, or verify=False.")
        return _Verification(model, estimator, conversion).run(rows)
    except OnnxCtxError as error:
        error.path = error.path or name
        raise


class _TrialRunner(Runner):
    _plans_memory = False  # hardly a batch size is run twice


class _Verification:
    def __init__(self, model: ModelProto | files.PathLike, estimator: Any, conversion: Conversion | None) -> None:
        try:
            self.runner = _TrialRunner(model, threads=1)
        except GraphError as error:
            raise (VerificationError(str(error)) if isinstance(model, ModelProto) else error) from None
        self.estimator, self.conversion = estimator, conversion
        self.export = conversion.export if conversion else None
        self.methods = [name for name in self.runner.methods if hasattr(estimator, name)]
        absent = [
            name for name in self.runner.interface.methods if name in self.runner.methods and name not in self.methods
        ]
        if absent or not self.methods:
            raise VerificationError(f"it has no method for the model's outputs {absent or list(self.runner.methods)}.")
        self.oracle = Oracle(estimator, self.methods)
        self.single = any(kind.dtype in (np.float32, np.float16) for kind in self.runner.inputs.values())
        self.single |= bool(self.export and comparison.rounds_in_float32(self.export.ctx))
        self.tolerance = comparison.TOLERANCE_FLOAT32 if self.single else comparison.TOLERANCE_FLOAT64
        self.scales: dict[str, Callable[[], Array]] = {}  # of the answers to the sample

    def run(self, rows: Any) -> Report:
        shapes = [output.shape for output in self.runner.session.get_outputs()]
        width = max(int(np.prod([n for n in shape or () if isinstance(n, int)])) for shape in shapes)
        most = int(np.clip(_MOST_CELLS // max(width, 1), 8, MOST_ROWS))
        positions = probes.alike_together(rows, probes.spread(tables.row_count(rows), most), self.export)
        sample = tables.take_rows(rows, positions)
        prober = probes.Prober(sample, self.export, list(self.runner.inputs))
        groups = {kind: group[:most] for kind, group in prober.groups() if group}
        # The estimator's calls take most of the time, so it gets all in one, unless a rejection would waste that call.
        hopeful = self.oracle.remembered or _allows_nan(self.estimator)
        gaps = {probes.MISSING_NUMBERS: groups.pop(probes.MISSING_NUMBERS, [])}
        offered = {kind: group for kind, group in (groups | gaps if hopeful else groups).items() if group}
        taken, X, wanted = self._together(prober, offered, most)
        checks = self._sample(sample, positions, wanted and _rows_of(wanted, slice(len(positions))))
        checks += self._kinds(taken, X, wanted) if taken else []
        for kind, group in (gaps | groups).items():
            if group and kind not in taken:
                checks += self._probe(prober, kind, group, rejected=bool(wanted) and kind in offered)
        ordered = sorted(checks, key=lambda check: self.methods.index(check.method))
        return Report(type(self.estimator).__name__, self.tolerance, tuple(ordered))

    def _together(self, prober: probes.Prober, groups: _Groups, most: int) -> tuple[_Groups, Any, dict[str, Any]]:
        """The groups that the estimator takes in one batch after the sample, that batch, and its answers if any.

        It takes them all, or all but the missing numbers, which come last.
        """
        joined = [probe for group in groups.values() for probe in group]
        if 0 < len(joined) <= most and prober.is_dense and not self.runner.interface.whole_batch:
            with contextlib.suppress(Exception):
                offered = prober.build(joined, after_the_sample=True)
                count = len(offered) - len(groups.get(probes.MISSING_NUMBERS, ()))
                X, wanted = self.oracle.answer_all_or_first(offered, count)
                if all(len(as_matrix(own)) == len(X) for own in wanted.values()):
                    return (groups if X is offered else dict(list(groups.items())[:-1])), X, wanted
        return {}, None, {}

    def _sample(self, sample: Any, positions: Array, known: dict[str, Any]) -> list[Check]:
        """``known`` are its answers from a larger batch. If they differ, the estimator is asked about it alone."""

        def against(wanted: dict[str, Any]) -> list[Check]:
            checks = self._compare("sample", sample, wanted, positions)
            checks += self._in_a_large_batch("sample", sample, wanted, positions)
            return checks + self._compare_part("one row", sample, wanted, slice(1), positions)

        with contextlib.suppress(VerificationError):
            if known:
                return against(known)
        try:
            wanted = self.oracle.answer(sample)
        except Exception as error:
            raise InputError(
                f"the estimator itself fails on the sample, with {type(error).__name__}: {error}"
            ) from error
        self.scales.clear()
        return against(wanted)

    def _kinds(self, groups: _Groups, X: Any, wanted: dict[str, Any]) -> list[Check]:
        """The probes that ``X`` ends with: each kind on its own, and then all in a large batch."""
        counts = [len(group) for group in groups.values()]
        bounds = list(itertools.accumulate(counts, initial=tables.row_count(X) - sum(counts)))
        parts = zip(groups, itertools.starmap(slice, itertools.pairwise(bounds)), strict=True)
        checks = [check for kind, own in parts for check in self._compare_part(kind, X, wanted, own, None)]
        if self.export and min(counts) < self.export.batch_rows:
            rows = np.resize(np.arange(bounds[0], bounds[-1]), max(sum(counts), self.export.batch_rows))
            checks += self._compare_part(f"{' and '.join(groups)}, repeated", X, wanted, rows, None)
        return checks

    def _probe(self, prober: probes.Prober, kind: str, group: list[probes.Probe], *, rejected: bool) -> list[Check]:
        """One kind. A bad row fails its whole batch, so then the columns are tried by the steps that they reach."""
        batches = [None if rejected else self._accepted(prober, group)]
        if not batches[0] and len(routes := prober.by_route(group)) > 1:
            batches = [self._accepted(prober, route) for route in routes[:_MOST_TRIES]]
        checks = []
        for compare in (self._compare, self._in_a_large_batch):
            found = [compare(kind, *batch, None) for batch in batches if batch]
            checks += [_total(same) for same in zip(*filter(None, found), strict=True)]
        return checks

    def _accepted(self, prober: probes.Prober, batch: list[probes.Probe]) -> tuple[Any, dict[str, Any]] | None:
        try:
            return (X := prober.build(batch)), self.oracle.answer(X)
        except Exception:
            return None

    def _compare_part(
        self, kind: str, X: Any, wanted: Any, rows: Array | slice, positions: Array | None
    ) -> list[Check]:
        """Some of the rows on their own. The estimator is asked again only if its answers may depend on the batch."""
        part = tables.take_rows(X, rows)
        if not self.runner.interface.whole_batch:
            with contextlib.suppress(VerificationError, IndexError):
                return self._compare(kind, part, _rows_of(wanted, rows), positions)
        try:
            own = self.oracle.answer(part)
        except Exception:  # it may need more rows than these
            return []
        return self._compare(kind, part, own, positions)

    def _in_a_large_batch(self, kind: str, X: Any, wanted: dict[str, Any], positions: Array | None) -> list[Check]:
        """The same rows, repeated until the graph takes the path that it keeps for large batches."""
        count, needed = tables.row_count(X), self.export.batch_rows if self.export else 0
        if count >= needed or self.runner.interface.whole_batch:
            return []
        rows = np.arange(needed) % count
        origins = None if positions is None else positions[rows]
        return self._compare(f"{kind}, repeated", tables.take_rows(X, rows), _rows_of(wanted, rows), origins)

    def _compare(self, kind: str, X: Any, wanted: dict[str, Any], positions: Array | None) -> list[Check]:
        try:
            answers = self.runner.run(X, self.methods)
        except InputError as error:
            raise VerificationError(f"the model fails on rows ({kind}) that the estimator accepts: {error}") from None
        checks = []
        for method in self.methods:
            ours, theirs = comparison.shape_of(answers[method]), comparison.shape_of(wanted[method])
            if ours != theirs and not _drops_a_lone_row_axis(answers[method], wanted[method]):
                raise self._failure(
                    X, np.arange(1), f"{method} has shape {ours} in the model and {theirs} in the estimator."
                )
            got = as_matrix(answers[method])
            checks.append(self._check(method, kind, X, got, as_matrix(wanted[method]).reshape(got.shape), positions))
        return checks

    def _check(self, method: str, kind: str, X: Any, got: Array, want: Array, positions: Array | None) -> Check:
        got = tables.values_of(got) if got.dtype == STRING else got
        if method not in self.scales:
            self.scales[method] = cache(partial(comparison.column_scale, want))
        if got.dtype == want.dtype and np.array_equal(got, want):
            return Check(method, kind, len(got), 0.0, 0)
        tolerance = comparison.TOLERANCE_FLOAT32 if want.dtype in (np.float32, np.float16) else self.tolerance
        is_label = method == "predict" and bool(self.runner.interface.classes)
        scale = self.scales[method]()
        scale = np.maximum(scale if scale.shape == want.shape[1:] else 0, comparison.magnitude(want))
        error, allowed = distance(got, want), (0 if is_label else tolerance) * scale
        differs = wrong = (error > allowed).any(axis=1)
        if differs.any():
            weights = self.export.weights if self.export else []
            if is_label or (method == "predict" and want.dtype.kind != "f"):
                wrong = wrong & ~comparison.tied(self.estimator, X, got, want, tolerance)
            if wrong.any() and len(got) == tables.row_count(X):
                jumpy = bool(self.export and self.export.jumpy_noise)
                noise = comparison.Noise(self.estimator, weights, self.single or want.dtype == np.float32, jumpy)
                wrong = wrong & ~noise.explains(method, X, got, want, allowed, move_rows=probes.THRESHOLDS not in kind)
        if wrong.any():
            row = int(np.argmax(wrong))
            column = int(np.argmax(error[row] - allowed[row]))
            where = f"a probe row ({kind})" if positions is None else f"row {positions[row]} of the sample"
            values = f"the model gives {got[row].tolist()[column]!r} and the estimator {want[row].tolist()[column]!r}"
            place = f"{method}{f', column {column},' if got.shape[1] > 1 else ''}"
            count = f"{wrong.sum()} of {len(got)} such rows differ"
            raise self._failure(X, np.array([row]), f"{place} differs on {where}: {values} ({count}).")
        error[differs] = 0
        largest = float((error / np.maximum(scale, 1e-300)).max(initial=0))
        return Check(method, kind, len(got), largest, int(differs.sum()))

    def _failure(self, X: Any, row: Array, message: str) -> VerificationError:
        one = tables.take_rows(X, np.minimum(row, tables.row_count(X) - 1))
        culprit = self.conversion and first_step_that_differs(self.conversion, one, self.tolerance)
        path, detail = culprit or ("", "")
        failure = VerificationError(
            f"{message} {detail}The row is {_shown(one)}. Check that the model was exported from this estimator; "
            "if so, give the step a save_as_onnx or an exporter of its own."
        )
        failure.path = path
        return failure


def _allows_nan(estimator: Any) -> bool:
    with contextlib.suppress(Exception):  # tags are optional outside scikit-learn
        return bool(estimator.__sklearn_tags__().input_tags.allow_nan)
    return False


def _rows_of(answers: dict[str, Any], rows: Array | slice) -> dict[str, Any]:
    return {m: [part[rows] for part in a] if isinstance(a, list) else a[rows] for m, a in answers.items()}


def _drops_a_lone_row_axis(got: Any, want: Any) -> bool:
    """Some estimators squeeze their answer for one row."""
    if isinstance(got, list) or isinstance(want, list):
        return False
    return bool(want.ndim < got.ndim and len(got) == 1 and got.size == want.size != 0)


def _total(checks: tuple[Check, ...]) -> Check:
    count, noise = sum(check.count for check in checks), sum(check.within_noise for check in checks)
    return Check(checks[0].method, checks[0].rows, count, max(check.error for check in checks), noise)


def _shown(row: Any) -> str:
    if tables.is_frame(row):
        text = repr({name: row[name].to_list()[0] for name in row.columns})
    else:
        text = repr(row[0] if tables.container_of(row) == "records" else tables.values_of(row).tolist()[0])
    return text if len(text) <= 300 else f"{text[:300]}…"
