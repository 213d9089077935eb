"""Converts a fitted estimator and a sample of its input to an ONNX model with metadata. Verification comes later."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from onnx import ModelProto

from onnxctx import tables
from onnxctx.array import Value
from onnxctx.array.checks import Failure, diverted
from onnxctx.array.fusion import fuse_linear_classifiers
from onnxctx.array.signed_zeros import keep_signed_zeros
from onnxctx.errors import InputError, UnsupportedError
from onnxctx.export import registry
from onnxctx.export.blocks.dense import Dense
from onnxctx.export.calls import as_answer, call
from onnxctx.export.flagging import VALID, with_valid_output
from onnxctx.export.forms import refused_forms
from onnxctx.export.frame import Frame
from onnxctx.export.inputs import BATCH, Sample, declare_inputs
from onnxctx.export.nesting import check_depth
from onnxctx.export.options import ExportOptions
from onnxctx.export.oracle import Oracle, Question
from onnxctx.export.outputs import add_outputs, name_outputs, one_tensor, parts_of, set_batch_size
from onnxctx.export.portable import label_positions, portable_copy, widest_row
from onnxctx.export.state import Export
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.files import EXPORT_MARK
from onnxctx.graph.types import STRING, Array
from onnxctx.runner.interface import Interface

Methods: TypeAlias = str | Sequence[str] | Mapping[str, Question] | None


@dataclass(frozen=True)
class Conversion:
    """An exported model, together with what verification needs to know about how it was made."""

    model: ModelProto
    export: Export
    sample: Sample
    interface: Interface
    answers: dict[str, Any]  # For each output, what the estimator's exporter returned.
    values: dict[str, list[str]]  # For each output, the variables that hold it before the checks are added.
    failures: list[Failure]  # With on_invalid="flag", the checks that make up the output `valid`.

    def model_of(self, names: list[str]) -> ModelProto:
        """Another model, which returns these variables of the graph. Each is a method of its own name."""
        ctx = self.export.ctx
        model, outputs = _model_returning(ctx, list(map(ctx.add_output_variable, names))), names
        if self.sample.options.portable:
            model, outputs = portable_copy(model, ctx, self.sample, self.failures)
        methods = dict(zip(names, outputs, strict=True))
        replace(self.interface, methods=methods, text_outputs=[], position_outputs=[], valid_output="").write_to(model)
        return model


def default_methods(estimator: Any) -> list[str]:
    """The methods that are exported if the user names none, such as ``predict`` and ``predict_proba``."""
    kind = getattr(estimator, "_estimator_type", None)
    with contextlib.suppress(Exception):  # tags are optional outside scikit-learn
        kind = estimator.__sklearn_tags__().estimator_type
    if kind == "classifier" or (kind is None and all(hasattr(estimator, n) for n in ("predict_proba", "classes_"))):
        return ["predict", *[name for name in ("predict_proba", "decision_function") if hasattr(estimator, name)][:1]]
    if kind == "outlier_detector" and hasattr(estimator, "predict"):
        return ["predict", "decision_function"]
    return [name for name in ("predict", "transform", "score_samples") if hasattr(estimator, name)][:1]


def convert(estimator: Any, X: Any, methods: Methods, given: Mapping[str, Any]) -> Conversion:
    """Export an estimator without verifying the model. ``given`` holds the options of ``to_onnx``."""
    options, questions = ExportOptions.of(given), _questions(estimator, methods)
    flags_rows, rows = options.on_invalid == "flag", as_sample(X)
    if flags_rows and VALID in questions:
        raise InputError(f'on_invalid="flag" adds the output {VALID!r}. Give your own another name.')
    for export in Export.attempts(**{"name": type(estimator).__name__, **options.context}):
        export.batch_size, sample = options.batch_size, Sample(rows, estimator, questions, options)
        export.flags_rows = flags_rows
        with diverted(export.ctx) if flags_rows else contextlib.nullcontext(list[Failure]()) as failures:
            with export.step(estimator):
                x = declare_inputs(export, sample)
            export.hints.input_columns = _numeric_columns(x)
            export.has_float32_sample = all(own.dtype == np.float32 for own in x.blocks if own.dtype.kind in "fiu")
            answers = {name: _answer(estimator, question, x) for name, question in questions.items()}
            with export.step(estimator):
                values = {name: _output(export, sample, name, answer) for name, answer in answers.items()}
    with export.step(estimator):
        texts = [name for name, value in values.items() if _may_be_missing(estimator, questions[name], value)]
        positions = label_positions(values, getattr(estimator, "classes_", None)) if options.portable else {}
        outputs = values | positions | {name: export.spellings.written(values[name]) for name in texts}
        outputs = with_valid_output(export, sample, outputs, failures) if flags_rows else outputs
        model, names = _finished(export.ctx, sample, outputs, failures)
    interface = _interface(export, sample, answers, model, names)
    interface = replace(interface, text_outputs=texts, position_outputs=list(positions))
    interface.write_to(model)
    held = {name: [part.name for part in parts_of(value)] for name, value in values.items()}
    return Conversion(model, export, sample, interface, answers, held, failures)


def _model_returning(ctx: OnnxContext, outputs: Iterable[str]) -> ModelProto:
    """Make the model, and then take its outputs off the context, so that verification can ask for others."""
    model = ctx.make_model(prune=True)
    for variable in outputs:
        ctx.remove_output_variable(variable)
    return model


def _finished(
    ctx: OnnxContext, sample: Sample, outputs: dict[str, Any], failures: list[Failure]
) -> tuple[ModelProto, dict[str, str]]:
    """Make the model that returns these outputs. Also returns their names, which differ where an input has one."""
    variables = add_outputs(ctx, outputs, sample.inputs)
    model = _model_returning(ctx, variables.values())
    if sample.options.portable:
        model, names = portable_copy(model, ctx, sample, failures)
        variables = dict(zip(variables, names, strict=True))
    else:
        if Export.of(ctx).has_traced_code:
            keep_signed_zeros(model, ctx)
        fuse_linear_classifiers(model, ctx)
    if sample.options.batch_size:
        set_batch_size(model, sample.options.batch_size)
    model.graph.doc_string = f"{EXPORT_MARK} from {type(sample.estimator).__name__}."
    return model, name_outputs(model, variables, sample.inputs)


def _numeric_columns(x: Frame) -> dict[str, Array]:
    numbers = (block for block in x.blocks if isinstance(block, Dense) and block.dtype.kind in "fiu")
    return {block.value.name: block.sources.columns for block in numbers if not block.time_dtype}


def _answer(estimator: Any, question: Question, x: Frame) -> Any:
    if isinstance(question, str):
        return call(estimator, question, x)
    with x.export.step(estimator):
        return as_answer("", registry.fallback(estimator, question, x))


def as_sample(X: Any) -> Any:
    """``X`` in a container whose rows can be picked. An Arrow table is converted to a pandas data frame."""
    rows = tables.as_rows(X)
    return rows.to_pandas() if tables.container_of(rows) == "arrow" else rows


def _questions(estimator: Any, methods: Methods) -> dict[str, Question]:
    """Check the ``methods`` argument, and return the method or the function that gives each output."""
    if isinstance(estimator, type):
        raise InputError(f"{estimator.__name__} is a class. Pass a fitted instance of it.")
    with Export(OnnxContext()).step(estimator):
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


def _may_be_missing(estimator: Any, question: Question, value: Any) -> bool:
    """Whether an output is text that can hold missing values. Class labels are never missing."""
    is_label = question == "predict" and hasattr(estimator, "classes_")
    return isinstance(value, Value) and value.dtype == STRING and not is_label


def _output(export: Export, sample: Sample, name: str, answer: Any) -> Any:
    """Turn what an exporter returned into the Value, or the list of Values, that the model will return."""
    if isinstance(answer, list | tuple):
        if len({part.dtype for part in answer}) > 1:
            raise UnsupportedError(
                "its answer has parts of different dtypes, which one output cannot hold. Give each part an output, "
                'as in methods={"positions": lambda model, X: model.kneighbors(X)[1]}.'
            )
        return list(answer)
    value: Value = one_tensor(answer) if isinstance(answer, Frame) else answer
    if value.ndim and not export.whole_batch:
        value.declared([BATCH, *value.shape[1:]])
    if not export.has_components or value.ndim != 1:
        return value
    try:  # A component's column of shape [N, 1] may stand for a vector or a matrix, so ask the estimator which.
        wanted = Oracle(sample.estimator, sample.questions).answer(tables.take_rows(sample.rows, slice(1)), [name])
    except Exception:  # verification reports it
        return value
    return value[:, None] if np.shape(wanted[name]) == (1, 1) else value


def _interface(
    export: Export, sample: Sample, answers: dict[str, Any], model: ModelProto, names: dict[str, str]
) -> Interface:
    """The metadata that ``load`` reads. ``names`` gives each output's name in the model."""
    estimator, options = sample.estimator, sample.options
    result = next((answers[name] for name, question in sample.questions.items() if question == "transform"), None)
    classes = getattr(estimator, "classes_", None) if result is None or len(answers) > 1 else None
    listed = export.for_load.listed_categories
    return replace(
        sample.interface(export),
        methods={name: names[name] for name in answers},
        classes=None if classes is None else [np.asarray(c).tolist() for c in classes],
        feature_names=export.column_names or export.for_load.fitted_names or names_in(estimator),
        feature_names_out=names_out(estimator, result) if result else None,
        output_container=result.container if result and result.is_table and not result.flat else "",
        whole_batch=export.whole_batch,
        listed_categories={export.column_names[source]: own.tolist() for source, own in listed.items()},
        refused_forms=refused_forms(export, sample, [info.name for info in model.graph.input]),
        target="portable" if options.portable else "",
        working_cells=widest_row(model, options.batch_size) if options.portable else 0,
        valid_output=names[VALID] if options.on_invalid == "flag" else "",
    )


def names_in(estimator: Any) -> list[str] | None:
    """The names of the columns that an estimator was fitted on, if it knows them."""
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else list(map(str, names))


def names_out(transformer: Any, result: Frame) -> list[str] | None:
    """The names of the columns of a transformer's result, if it has any."""
    with contextlib.suppress(Exception):  # Few transformers outside scikit-learn can name them.
        return list(map(str, copy.copy(transformer).get_feature_names_out() if result.names is None else result.names))
    return None
