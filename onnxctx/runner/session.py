"""``load`` and the Runner that it returns."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import ModelProto

from onnxctx import tables
from onnxctx.errors import GraphError, InputError, require
from onnxctx.graph import files
from onnxctx.graph.constants import constant_array
from onnxctx.graph.types import STRING, Array, type_from_proto
from onnxctx.graph.walking import all_nodes
from onnxctx.runner import batching
from onnxctx.runner.columns import unescaped
from onnxctx.runner.feeding import Feeder
from onnxctx.runner.interface import Interface
from onnxctx.runner.rejections import Rejection, explained
from onnxctx.runner.runtime import Session

_FEW_ROWS = 1024  # a list of records up to this length is one batch
_FEWEST_SHARED_ROWS = 1024  # for each thread; the quickest forms of trees need about so many


class Runner:
    """An exported model with the estimator's methods: ``predict``, ``predict_proba``, ``transform`` and so on."""

    def __init__(
        self, model_or_path: ModelProto | files.PathLike, *, threads: int | None = None, batch_rows: int | None = None
    ) -> None:
        for option, value in (("threads", threads), ("batch_rows", batch_rows)):
            if value is not None and (type(value) is not int or value < 1):
                raise InputError(f"{option} must be a whole number of 1 or more, not {value!r}.")
        model = files.open_model(model_or_path, load_data=False)
        defaults = {tensor.name for tensor in model.graph.initializer}
        self._declared = declared = {info.name: type_from_proto(info.type) for info in model.graph.input}
        self.inputs = {name: kind for name, kind in declared.items() if name not in defaults}
        self.parameters = {name: kind for name, kind in declared.items() if name in defaults}
        self.interface = Interface.of(model)
        self._kinds = {info.name: type_from_proto(info.type) for info in model.graph.output}
        named = {output: method for method, output in self.interface.methods.items()}
        named |= {self.interface.valid_output: "valid"}
        self.methods = {named.get(output, output): output for output in self._kinds}
        self._by_row = frozenset([*self.interface.methods, *["valid"] * bool(self.interface.valid_output)])
        self._feeder = Feeder(self.inputs, self.interface)
        self.width = self._feeder.width  # how many values the inputs hold for one row
        cells = max(self.width, self.interface.working_cells, 1)
        self._batch_rows = batch_rows or max(1, min(batching.BATCH_ROWS, batching.BATCH_CELLS // cells))
        reads_text = any(kind.dtype == STRING for kind in declared.values())
        self._tokenizes = reads_text and any(node.op_type == "Tokenizer" for node in all_nodes(model.graph.node))
        first = next((kind.shape[0] for kind in self.inputs.values() if kind.shape), None)
        self.batch_size = first if self.interface.layout and isinstance(first, int) else None
        self._keeps_batches = self.interface.whole_batch or (self.interface.rewired and self.batch_size != 1)
        self._session = Session(model, model_or_path, threads, reads_text)

    @property
    def session(self) -> Any:
        """The ``InferenceSession`` that runs the model."""
        return self._session.native

    @property
    def classes_(self) -> Any:
        """The class labels, in the order of the probabilities; a list of them where there are several outputs."""
        classes = self.interface.classes
        if not classes:
            raise AttributeError("classes_")
        return [np.array(labels) for labels in classes] if isinstance(classes[0], list) else np.array(classes)

    def run(self, X: Any, methods: Sequence[str] | None = None, **parameters: Any) -> dict[str, Any]:
        """Several answers from one pass over the rows, as arrays. ``parameters`` override inputs that have defaults."""
        methods = list(self.methods if methods is None else [methods] if isinstance(methods, str) else methods)
        if unknown := [name for name in methods if name not in self.methods]:
            raise InputError(f"the model has no {unknown[0]!r}, only {list(self.methods)}. Export it with methods=.")
        return dict(zip(methods, self._run(X, methods, parameters), strict=True))

    def _run(self, X: Any, methods: list[str], parameters: dict[str, Any]) -> list[Any]:
        if self.parameters and (columns := self._parameters_in_rows(X, parameters)):
            return self._taking_as_inputs(columns)._run(X, methods, parameters)
        if self.parameters and isinstance(X, Mapping):  # a dict of inputs may hold parameters too
            parameters = {name: X[name] for name in X if name in self.parameters} | parameters
            X = {name: X[name] for name in X if name not in self.parameters}
        outputs, overrides = [*map(self.methods.__getitem__, methods)], parameters and self._overrides(parameters)
        # Only the metadata can say that rows are answered one by one.
        by_row = not self._keeps_batches and self._by_row.issuperset(methods)
        is_one_batch = type(X) is dict or (type(X) is list and len(X) <= _FEW_ROWS and not self._tokenizes)
        if is_one_batch and (inputs := self._feeder.feed_records(X)) is not None:
            answers = self._answers(outputs, overrides, by_row, inputs)
        else:
            answer = partial(self._answers, outputs, overrides, by_row)
            answers = batching.joined(self._in_batches(answer, self._feeder.rows(X), by_row))
        is_coded = self.interface.text_outputs or self.interface.position_outputs
        return list(map(self._decoded, methods, answers)) if is_coded else answers

    def _decoded(self, method: str, answer: Any) -> Any:
        """An answer with NaN for missing text, and with labels in place of their positions."""
        if method in self.interface.position_outputs:
            return self.classes_.astype(STRING if self.classes_.dtype.kind == "U" else self.classes_.dtype)[answer]
        return unescaped(answer, self.interface.missing_string) if method in self.interface.text_outputs else answer

    def _parameters_in_rows(self, X: Any, keywords: Mapping[str, Any]) -> list[str]:
        """The inputs with defaults for which the rows have a column."""
        features = self.interface.feature_names or []
        if isinstance(X, Mapping):
            labels = [name for name in X if name in features]
        elif tables.container_of(X := tables.as_rows(X)) == "records":
            labels = [name for record in X if isinstance(record, Mapping) for name in record]
        else:
            labels = list(tables.column_labels(X)) if tables.is_frame(X) else features
        columns = [name for name in self.parameters if name in labels and name not in keywords]
        for name in columns:
            if name not in features and isinstance((self.parameters[name].shape or (1,))[0], int):
                raise InputError(
                    f"the rows have a column {name!r}, and the model takes one {name!r} for all rows. "
                    "Pass it as a keyword, or drop the column."
                )
        return columns

    def _taking_as_inputs(self, names: list[str]) -> Runner:
        """A runner on the same session, which reads these parameters from the rows."""
        runner = copy.copy(self)
        runner.inputs = {name: kind for name, kind in self._declared.items() if name in self.inputs or name in names}
        runner.parameters = {name: kind for name, kind in self.parameters.items() if name not in names}
        runner._feeder = Feeder(runner.inputs, self.interface)
        return runner

    def _overrides(self, parameters: Mapping[str, Any]) -> dict[str, Array]:
        if unknown := [name for name in parameters if name not in self.parameters]:
            raise InputError(f"the model has no parameter {unknown}, only {list(self.parameters)}.")
        overrides = {}
        for name, value in parameters.items():
            try:
                overrides[name] = constant_array(value, self.parameters[name].dtype)
            except GraphError as error:
                raise InputError(f"parameter {name!r}: {str(error).partition('. ')[0].rstrip('.')}.") from None
        return overrides

    def _in_batches(self, answer: Callable[..., list[Any]], X: Any, by_row: bool) -> list[list[Any]]:
        """The answers for each batch. Many rows are shared among threads, each of which runs a batch on its own."""
        count = tables.row_count(X) if by_row else 0
        workers = min(self._session.threads, count // _FEWEST_SHARED_ROWS)
        if workers < 2:
            batches = self._batches(X, self._batch_rows) if by_row else [(self._feeder.feed(X), 0)]
            return [answer(inputs, first_row) for inputs, first_row in batches]
        rounds = -(-count // (workers * self._batch_rows))
        batches = self._batches(X, -(-count // (workers * rounds)))
        return batching.on_threads(partial(answer, alone=True), batches, workers)

    def _batches(self, X: Any, rows: int) -> Iterator[tuple[Mapping[str, Array], int]]:
        """The inputs of each batch, with the number of its first row."""
        count, records, first_row = tables.row_count(X), self._feeder.records, 0
        parts = list(batching.row_slices(count, rows, records.lengths(X) if records else None))
        for batch in (tables.take_rows(X, part) for part in parts) if len(parts) > 1 else [X]:
            inputs = self._feeder.feed(batch)
            for part in batching.by_characters(inputs) if self._tokenizes else [inputs]:
                yield part, first_row
                first_row += len(next(iter(part.values()), ()))

    def _answers(
        self,
        outputs: list[str],
        overrides: Mapping[str, Array] | None,
        by_row: bool,
        inputs: Mapping[str, Array],
        first_row: int = 0,
        *,
        alone: bool = False,
    ) -> list[Any]:
        """One batch's answers. ``alone`` runs it on the calling thread only."""

        def once(inputs: Mapping[str, Array]) -> list[Any]:
            return self._session.run(outputs, {**inputs, **overrides} if overrides else inputs, alone)

        if (size := self.batch_size) and not by_row and len(next(iter(inputs.values()))) != size:
            raise InputError(f"a row's answer depends on its batch, so this model takes exactly {size} rows.")
        run = partial(batching.in_fixed_batches, once, size, [self._kinds[name] for name in outputs]) if size else once
        try:
            return run(inputs)
        except Exception as error:
            raise self._failure(error, run, inputs, first_row) from None

    def _failure(self, error: Exception, once: Callable[..., Any], inputs: Mapping[str, Array], row: int) -> Exception:
        """The error to raise for a failed run of ``inputs``, which start at this row."""
        failure = Rejection.of(error)
        found = explained(failure, once, inputs, row, self.interface) if self.interface.layout and inputs else None
        return found or failure.as_error()

    def _answer(self, method: str, /, X: Any, **parameters: Any) -> Any:
        (answer,) = self._run(X, [method], parameters)
        container, names = self.interface.output_container, self.interface.feature_names_out
        if method != "transform" or container not in ("pandas", "polars"):
            return answer
        library = require(container, "cli")
        if container == "polars":
            if answer.dtype == object:  # polars has null for missing text, and takes no NaN among it
                answer = np.where(answer != answer, None, answer)
            return library.DataFrame(answer, schema=names, orient="row")
        return library.DataFrame(answer, columns=names, index=X.index if tables.container_of(X) == "pandas" else None)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        methods = self.__dict__.get("methods", {})
        if method not in methods:
            raise AttributeError(f"the model has no {method!r}, only {list(methods)}. Export it with methods=.")
        return partial(self._answer, method)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.methods]

    def __repr__(self) -> str:
        return f"<Runner: {', '.join(self.methods)}>"


def load(
    model_or_path: ModelProto | files.PathLike, *, threads: int | None = None, batch_rows: int | None = None
) -> Runner:
    """Open an exported model for scoring.

    >>> import onnxctx
    >>> from sklearn.linear_model import LinearRegression
    >>> model = onnxctx.to_onnx(LinearRegression().fit([[0.0], [1.0]], [1, 3]), [[0.5]])
    >>> onnxctx.load(model).predict([[2.0]]).round(6)
    array([5.])
    """
    return Runner(model_or_path, threads=threads, batch_rows=batch_rows)
