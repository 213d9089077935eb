"""From an estimator and a sample to a model with its metadata."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from onnx import ModelProto

from onnxctx import tables
from onnxctx.array import Value
from onnxctx.array.checks import Failure, diverted
from onnxctx.array.fusion import fuse_linear_classifiers
from onnxctx.errors import InputError, UnsupportedError
from onnxctx.export import registry
from onnxctx.export.calls import as_answer, call
from onnxctx.export.flagging import SPOILS_ITS_BATCH, VALID, blanked, valid_rows
from onnxctx.export.forms import refused_forms
from onnxctx.export.frame import Frame
from onnxctx.export.inputs import BATCH, Sample, declare_inputs
from onnxctx.export.nesting import check_depth
from onnxctx.export.options import Options
from onnxctx.export.oracle import Oracle, Question
from onnxctx.export.outputs import add_outputs, checked, name_outputs, one_tensor, set_batch_size
from onnxctx.export.portable import label_positions, portable_copy, widest_row
from onnxctx.export.spellings import Spellings
from onnxctx.export.state import Export
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.files import EXPORT_MARK
from onnxctx.graph.types import STRING
from onnxctx.runner.interface import Interface

Methods: TypeAlias = str | Sequence[str] | Mapping[str, Question] | None


@dataclass(frozen=True)
class Conversion:
    """A model, and the state of the export that made it."""

    model: ModelProto
    export: Export
    sample: Sample
    interface: Interface
    answers: dict[str, Any]  # for each output, what the estimator's exporter returned
    values: dict[str, list[str]]  # for each output, the variables that hold it before the checks are tied to it
    failures: list[Failure]  # of the checks behind the output `valid`

    @property
    def flags_limits(self) -> bool:
        """Whether ``valid`` is also false for some rows that the estimator answers."""
        return any(limit for _, _, limit in self.failures)

    @property
    def questions(self) -> Mapping[str, Question]:
        return self.sample.questions


def default_methods(estimator: Any) -> list[str]:
    """The answers that most users want of this kind of estimator."""
    kind = getattr(estimator, "_estimator_type", None)
    with contextlib.suppress(Exception):  # tags are optional outside scikit-learn
        kind = estimator.__sklearn_tags__().estimator_type
    if kind == "classifier" or (kind is None and all(hasattr(estimator, n) for n in ("predict_proba", "classes_"))):
        return ["predict", *[name for name in ("predict_proba", "decision_function") if hasattr(estimator, name)][:1]]
    if kind == "outlier_detector" and hasattr(estimator, "predict"):
        return ["predict", "decision_function"]
    return [name for name in ("predict", "transform", "score_samples") if hasattr(estimator, name)][:1]


def convert(estimator: Any, X: Any, methods: Methods, given: Mapping[str, Any]) -> Conversion:
    """The model of an estimator, unverified. ``given`` are the options of ``to_onnx``."""
    options, questions = Options.of(given), _questions(estimator, methods)
    flags_rows, rows, spellings = options.on_invalid == "flag", as_sample(X), Spellings()
    if flags_rows and VALID in questions:
        raise InputError(f'on_invalid="flag" adds the output {VALID!r}. Give your own another name.')
    while True:
        export = Export(OnnxContext(**{"name": type(estimator).__name__, **options.context}))
        export.spellings, export.ties_checks, export.batch_size = spellings, True, options.batch_size
        sample = Sample(rows, estimator, questions, options)
        with contextlib.ExitStack() as stack:
            failures = stack.enter_context(diverted(export.ctx)) if flags_rows else []
            answers, values = _answers(export, sample)
        if not spellings.stale:
            break
        spellings = Spellings(spellings.literal)
    with export.step(estimator, None):
        texts = [name for name, value in values.items() if _may_hold_gaps(estimator, questions[name], value)]
        positions = _label_positions(sample, values) if options.portable else {}
        outputs = values | positions | {name: spellings.written(values[name]) for name in texts}
        outputs = _flagged(export, sample, outputs, failures) if flags_rows else outputs
        model, names = _finished(export, sample, outputs, failures)
    transformed = next((answers[name] for name, question in questions.items() if question == "transform"), None)
    interface = replace(
        _interface(estimator, export, sample, {name: names[name] for name in questions}, transformed),
        text_outputs=texts,
        position_outputs=list(positions),
        target="portable" if options.portable else "",
        working_cells=widest_row(model, options.batch_size) if options.portable else 0,
        refused_forms=refused_forms(export, sample, [info.name for info in model.graph.input]),
        valid_output=names[VALID] if flags_rows else "",
    )
    interface.write_to(model)
    held = {name: [part.name for part in (own if isinstance(own, list) else [own])] for name, own in values.items()}
    return Conversion(model, export, sample, interface, answers, held, failures)


def _answers(export: Export, sample: Sample) -> tuple[dict[str, Any], dict[str, Any]]:
    """For each output, what its exporter returns, and that as a Value or a list of them."""
    with export.step(sample.estimator, None):
        x = declare_inputs(export, sample)
    export.has_float32_sample = all(block.dtype == np.float32 for block in x.blocks if block.dtype.kind in "fiu")
    answers = {name: _answer(sample.estimator, question, x) for name, question in sample.questions.items()}
    with export.step(sample.estimator, None):
        values = {name: _output(answer) for name, answer in answers.items()}
        if export.has_components:
            values = {name: _in_its_own_shape(sample, name, value) for name, value in values.items()}
    return answers, values


def _label_positions(sample: Sample, values: dict[str, Any]) -> dict[str, Value]:
    classes = getattr(sample.estimator, "classes_", None)
    found = {name: label_positions(value, classes) for name, value in values.items()}
    return {name: positions for name, positions in found.items() if positions is not None}


def _flagged(export: Export, sample: Sample, outputs: dict[str, Any], failures: list[Failure]) -> dict[str, Any]:
    if export.whole_batch:
        raise UnsupportedError(f"{SPOILS_ITS_BATCH} {sample.options.without_flags}")
    valid = valid_rows(failures, list(sample.inputs.values())[-1 if sample.layout == "records" else 0])
    return {name: blanked(value, valid) for name, value in outputs.items()} | {VALID: valid}


def _finished(
    export: Export, sample: Sample, outputs: dict[str, Any], failures: list[Failure]
) -> tuple[ModelProto, dict[str, str]]:
    """The model with these outputs, and the name that each has in it."""
    ctx = export.ctx
    variables = add_outputs(ctx, {name: value.name for name, value in checked(ctx, outputs).items()}, sample.inputs)
    model = ctx.make_model(prune=True)
    for variable in variables.values():  # verification goes on to ask this context for the inner steps' results
        ctx.remove_output_variable(variable)
    if sample.options.portable:
        model, names = portable_copy(model, ctx, sample, failures)
        variables = dict(zip(variables, names, strict=True))
    else:
        fuse_linear_classifiers(model, ctx)
    if sample.options.batch_size:
        set_batch_size(model, sample.options.batch_size)
    model.graph.doc_string = f"{EXPORT_MARK} from {type(sample.estimator).__name__}."
    return model, name_outputs(model, variables, sample.inputs)


def _answer(estimator: Any, question: Question, x: Frame) -> Any:
    if isinstance(question, str):
        return call(estimator, question, x)
    with x.export.step(estimator, None):
        return as_answer("", registry.fallback(estimator, question, x))


def as_sample(X: Any) -> Any:
    """The sample's rows. An Arrow table stands for the data frame that it converts to."""
    rows = tables.as_rows(X)
    return rows.to_pandas() if tables.container_of(rows) == "arrow" else rows


def _questions(estimator: Any, methods: Methods) -> dict[str, Question]:
    """What to ask the estimator for each output."""
    if isinstance(estimator, type):
        raise InputError(f"{estimator.__name__} is a class. Pass a fitted instance of it.")
    with Export(OnnxContext()).step(estimator, None):
        check_depth(estimator)
        methods = default_methods(estimator) if methods is None else [methods] if isinstance(methods, str) else methods
        pairs = list(methods.items()) if isinstance(methods, Mapping) else [(name, name) for name in methods]
        if not pairs:
            raise UnsupportedError(
                "there is no method to export. It needs a predict, transform or score_samples for new rows."
            )
        for name, question in pairs:
            if not isinstance(name, str) or not name or not (isinstance(question, str) or callable(question)):
                raise InputError(
                    f"methods= holds {name!r}. Give names of methods, or a dict from each output's name to the name of "
                    "a method or to a function(estimator, X)."
                )
            if isinstance(question, str) and not hasattr(estimator, question):
                raise UnsupportedError(f"it has no {question} with these settings. Leave that out of methods=.")
    return dict(pairs)


def _may_hold_gaps(estimator: Any, question: Question, value: Any) -> bool:
    """Whether an answer is text other than class labels, which are never missing."""
    is_label = question == "predict" and hasattr(estimator, "classes_")
    return isinstance(value, Value) and value.dtype == STRING and not is_label


def _output(answer: Any) -> Any:
    if isinstance(answer, list | tuple):
        if len({part.dtype for part in answer}) > 1:
            raise UnsupportedError(
                "its answer has parts of different dtypes, which one output cannot hold. Give each part an output, "
                'as in methods={"positions": lambda model, X: model.kneighbors(X)[1]}.'
            )
        return list(answer)
    value: Value = one_tensor(answer) if isinstance(answer, Frame) else answer
    return value.declared([BATCH, *value.shape[1:]]) if value.ndim and not Export.of(value.ctx).whole_batch else value


def _in_its_own_shape(sample: Sample, name: str, value: Any) -> Any:
    """A component's ``[N, 1]`` column may stand for a vector or a matrix. Only the estimator knows which."""
    if isinstance(value, list) or value.ndim != 1:
        return value
    try:
        wanted = Oracle(sample.estimator, sample.questions).answer(tables.take_rows(sample.rows, slice(1)), [name])
    except Exception:  # verification reports it
        return value
    return value[:, None] if np.shape(wanted[name]) == (1, 1) else value


def _interface(
    estimator: Any, export: Export, sample: Sample, methods: dict[str, str], result: Frame | None
) -> Interface:
    classes = getattr(estimator, "classes_", None) if result is None or len(methods) > 1 else None
    fitted_names = export.for_load.fitted_names or getattr(estimator, "feature_names_in_", None)
    names_out = result.names if result else None
    if result is not None and names_out is None:
        with contextlib.suppress(Exception):  # few transformers outside scikit-learn can say
            names_out = copy.copy(estimator).get_feature_names_out()
    return replace(
        sample.interface(export),
        methods=methods,
        classes=None if classes is None else [np.asarray(c).tolist() for c in classes],
        feature_names=export.column_names or (None if fitted_names is None else list(map(str, fitted_names))),
        feature_names_out=None if names_out is None else list(map(str, names_out)),
        output_container=result.container if result and result.is_table and not result.flat else "",
        whole_batch=export.whole_batch,
        listed_categories={
            export.column_names[source]: own.tolist() for source, own in export.for_load.listed_categories.items()
        },
    )
