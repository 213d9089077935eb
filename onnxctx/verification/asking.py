"""The second step: ask the model and the estimator, either of which may reject the rows."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from onnx import ModelProto

from onnxctx import tables
from onnxctx.errors import GraphError, InputError, VerificationError
from onnxctx.export.flagging import VALID
from onnxctx.export.oracle import Question
from onnxctx.graph import files
from onnxctx.graph.types import STRING
from onnxctx.runner.rejections import Rejection
from onnxctx.runner.session import Runner


class RejectedError(Exception):
    """The model gave no answer."""

    def __init__(self, rejection: Rejection) -> None:
        self.rejection = rejection


class TrialRunner(Runner):
    """A Runner that does not look for the row at fault, which verification does itself."""

    def __init__(self, model: ModelProto | files.PathLike) -> None:
        try:
            super().__init__(model, threads=1, batch_rows=2**31)
            self.exported_batch_size = self.batch_size
            if self.batch_size and self.interface.whole_batch:  # a batch cannot be filled up, so take any size
                super().__init__(_for_any_rows(files.open_model(model)), threads=1, batch_rows=2**31)
        except GraphError as error:
            raise (VerificationError(str(error)) if isinstance(model, ModelProto) else error) from None

    def _failure(self, error: Exception, *_: Any) -> Exception:
        return RejectedError(Rejection.of(error))

    def answer(self, rows: Any) -> dict[str, Any]:
        """The answers, or a RejectedError if any row is rejected."""
        answers = self.answer_or_flag(rows)
        if self.interface.valid_output and not answers.pop(VALID).all():
            raise RejectedError(Rejection("it flags the row as not valid", kind="flag"))
        return answers

    def answer_or_flag(self, rows: Any) -> dict[str, Any]:
        try:
            answers = self.run(rows)
        except InputError as error:  # an input cannot hold a value, as int64 cannot hold a missing one
            raise RejectedError(Rejection(str(error), kind="limit")) from None
        return {name: tables.values_of(a) if getattr(a, "dtype", None) == STRING else a for name, a in answers.items()}


def _for_any_rows(model: ModelProto) -> ModelProto:
    (copy := ModelProto()).CopyFrom(model)
    del copy.graph.value_info[:]
    for info in copy.graph.input:
        info.type.tensor_type.shape.dim[0].dim_param = "N"
    for dim in (dim for info in copy.graph.output for dim in info.type.tensor_type.shape.dim):
        dim.Clear()
    return copy


def questions_for(function: Callable[..., Any], outputs: list[str], X: Any) -> dict[str, Question]:
    """How to get each output's answer from a plain function.

    It returns the first output, several in order, or a dict of them. A dict of inputs is passed as keyword arguments
    if the function takes those.
    """

    def results(function: Callable[..., Any], X: Any) -> Mapping[str, Any]:
        result = function(**X) if _takes_keywords(function, X) else function(X)
        if isinstance(result, Mapping):
            return result
        parts = result if isinstance(result, tuple) or (isinstance(result, list) and len(outputs) > 1) else [result]
        if len(parts) > len(outputs):
            raise VerificationError(f"the function returns {len(parts)} results, and the model only {outputs}.")
        return dict(zip(outputs, parts, strict=False))

    names = list(results(function, X))
    if not names:
        raise VerificationError(f"the function returns no result to compare with the model's outputs {outputs}.")
    if unknown := [name for name in names if name not in outputs]:
        raise VerificationError(f"the function returns {unknown}, and the model's outputs are {outputs}.")
    return {name: partial(lambda name, function, X: results(function, X)[name], name) for name in names}


def _takes_keywords(function: Callable[..., Any], X: Any) -> bool:
    try:
        return isinstance(X, dict) and bool(inspect.signature(function).bind(**X).arguments)
    except (TypeError, ValueError):
        return False
