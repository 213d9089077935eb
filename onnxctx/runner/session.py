"""``load`` and the Runner that it returns."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto

from onnxctx import tables
from onnxctx.errors import GraphError, InputError, require
from onnxctx.graph import files
from onnxctx.graph.types import STRING, Array, type_from_proto
from onnxctx.graph.walking import all_nodes, all_tensors
from onnxctx.runner.batching import BATCH_CELLS, BATCH_ROWS, by_characters, joined, row_slices
from onnxctx.runner.feeding import Feeder
from onnxctx.runner.interface import Interface


class Runner:
    """An exported model with the estimator's methods: ``predict``, ``predict_proba``, ``transform`` and so on."""

    _plans_memory = True  # for each batch size, which pays from its second run on

    def __init__(
        self, model_or_path: ModelProto | files.PathLike, *, threads: int | None = None, batch_rows: int | None = None
    ) -> None:
        for option, value in (("threads", threads), ("batch_rows", batch_rows)):
            if value is not None and (type(value) is not int or value < 1):
                raise InputError(f"{option} must be a whole number of 1 or more, not {value!r}.")
        model = files.open_model(model_or_path, load_data=False)
        defaults = {tensor.name for tensor in model.graph.initializer}
        declared = {info.name: type_from_proto(info.type) for info in model.graph.input}
        self.inputs = {name: kind for name, kind in declared.items() if name not in defaults}
        self.parameters = {name: kind for name, kind in declared.items() if name in defaults}
        self.interface = Interface.from_metadata({entry.key: entry.value for entry in model.metadata_props})
        outputs = [info.name for info in model.graph.output]
        named = {output: method for method, output in self.interface.methods.items()}
        self.methods = {named.get(output, output): output for output in outputs}
        self._feeder = Feeder(self.inputs, self.interface)
        self._threads = threads
        self._batch_rows = batch_rows or max(1, min(BATCH_ROWS, BATCH_CELLS // max(self._feeder.width, 1)))
        reads_text = any(kind.dtype == STRING for kind in self.inputs.values())
        self._tokenizes = reads_text and any(node.op_type == "Tokenizer" for node in all_nodes(model.graph.node))
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._source = self._stored(model, model_or_path)
        self._start()

    def _stored(self, model: ModelProto, given: ModelProto | files.PathLike) -> bytes | Path:
        if not isinstance(given, ModelProto):
            external = any(tensor.data_location == TensorProto.EXTERNAL for tensor in all_tensors(model))
            return Path(given).resolve() if external else model.SerializeToString()
        if files.stored_size(model) <= files.INLINE_LIMIT:
            return bytes(model.SerializeToString())
        self._folder = tempfile.TemporaryDirectory()
        files.save(model, path := Path(self._folder.name) / "model.onnx")
        return path

    def _start(self) -> None:
        runtime = require("onnxruntime", "runtime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = self._threads or 0, 4
        options.enable_mem_pattern = self._plans_memory
        try:
            self.session = runtime.InferenceSession(self._source, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise GraphError(f"onnxruntime {runtime.__version__} cannot load the model: {error}") from None
        # onnxruntime's Python wrapper looks for missing inputs in quadratic time: 22 ms a call with 2,000 of them.
        # None is ever missing here, and the runtime itself would say so.
        self.session._validate_input = lambda names: None

    @property
    def classes_(self) -> Any:
        """The class labels, in the order of the probabilities; a list of them where there are several outputs."""
        classes = self.interface.classes
        if not classes:
            raise AttributeError("classes_")
        return [np.array(labels) for labels in classes] if isinstance(classes[0], list) else np.array(classes)

    def run(self, X: Any, methods: Sequence[str] | None = None, **parameters: Any) -> dict[str, Any]:
        """Several answers from one pass over the rows, as arrays. ``parameters`` override inputs that have defaults."""
        methods = list(self.methods if methods is None else methods)
        if unknown := [name for name in methods if name not in self.methods]:
            raise InputError(f"the model has no {unknown}, only {list(self.methods)}. Export it with methods=.")
        if unknown := [name for name in parameters if name not in self.parameters]:
            raise InputError(f"the model has no parameter {unknown}, only {list(self.parameters)}.")
        overrides = {name: np.asarray(value, self.parameters[name].dtype) for name, value in parameters.items()}
        once = partial(self._run_once, [self.methods[name] for name in methods], overrides)
        X = self._feeder.rows(X)
        if self.interface.whole_batch or not all(name in self.interface.methods for name in methods):
            answers = once(self._feeder.feed(X))  # nothing says that rows are answered one by one
        else:
            answers = joined([once(inputs) for inputs in self._batches(X)])
        return dict(zip(methods, answers, strict=True))

    def _batches(self, X: Any) -> Iterator[Mapping[str, Array]]:
        count, records = tables.row_count(X), self._feeder.records
        parts = list(row_slices(count, self._batch_rows, records.lengths(X) if records else None))
        for rows in (tables.take_rows(X, part) for part in parts) if len(parts) > 1 else [X]:
            inputs = self._feeder.feed(rows)
            yield from by_characters(inputs) if self._tokenizes else [inputs]

    def _run_once(self, outputs: list[str], overrides: Mapping[str, Array], inputs: Mapping[str, Array]) -> list[Any]:
        try:
            return list(self.session.run(outputs, {**inputs, **overrides}))
        except Exception as error:
            if check := re.search(r"Name:'([^\n]*)/(check|limit): ([^\n]*?)\.\d*' Status", str(error)):
                failure = InputError(f"{check[3]}.{' The estimator rejects such rows too.' * (check[2] == 'check')}")
                failure.path = check[1].replace("/", " > ")
                raise failure from None
            raise InputError(f"the model failed on these rows: {error}") from None

    def _answer(self, method: str, X: Any, **parameters: Any) -> Any:
        answer = self.run(X, [method], **parameters)[method]
        container, names = self.interface.output_container, self.interface.feature_names_out
        if method != "transform" or container not in ("pandas", "polars"):
            return answer
        library = require(container, "cli")
        if container == "polars":
            return library.DataFrame(answer, schema=names, orient="row")
        return library.DataFrame(answer, columns=names, index=X.index if tables.container_of(X) == "pandas" else None)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        methods = self.__dict__.get("methods", {})
        if method not in methods:
            raise AttributeError(f"the model has no {method!r}, only {list(methods)}. Export it with methods=.")
        return partial(self._answer, method)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.methods]

    def __getstate__(self) -> dict[str, Any]:
        if self._folder is not None:
            raise GraphError("a model above 2 GB is pickled as its path. Save it, and load it from the file.")
        return {name: value for name, value in vars(self).items() if name != "session"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(self._source, Path):
            files.open_model(self._source, load_data=False)
        self._start()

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
