"""Logs exported models to MLflow, so that its ``pyfunc`` scores rows through :func:`onnxctx.load`.

MLflow's own ONNX flavor feeds each column as a vector and flattens each output, which suits neither inputs of shape
``[N, 1]`` nor probabilities.
"""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto

from onnxctx.errors import require
from onnxctx.graph import files
from onnxctx.graph.types import Array
from onnxctx.runner.session import Runner, load
from onnxctx.version import __version__

__all__ = ["log_model", "save_model"]

_FILE = "model.onnx"
_REQUIREMENTS = [f"onnxctx[mlflow]=={__version__}"]
_BY_CLASS = ("predict_proba", "predict_log_proba")


def log_model(model_or_path: ModelProto | files.PathLike, **options: Any) -> Any:
    """Log an exported model, and return MLflow's ``ModelInfo``. The options are ``mlflow.pyfunc.log_model``'s."""
    return _store(require("mlflow.pyfunc", "mlflow").log_model, model_or_path, options)


def save_model(model_or_path: ModelProto | files.PathLike, path: files.PathLike, **options: Any) -> None:
    """Write an exported model as an MLflow model folder. The options are ``mlflow.pyfunc.save_model``'s."""
    _store(require("mlflow.pyfunc", "mlflow").save_model, model_or_path, {"path": path, **options})


def _store(write: Callable[..., Any], model_or_path: ModelProto | files.PathLike, options: dict[str, Any]) -> Any:
    if options.get("pip_requirements") is None and options.get("conda_env") is None:
        options["pip_requirements"] = [*_REQUIREMENTS, *(options.pop("extra_pip_requirements", None) or ())]
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "onnx")).mkdir()
        files.save(files.open_model(model_or_path), folder / _FILE)
        if (example := options.get("input_example")) is not None:
            answers = _load_pyfunc(folder).predict(example)
            options["input_example"] = example = _without_categories(example)
            if options.get("signature") is None:  # MLflow infers one only for its own flavors
                options["signature"] = require("mlflow.models", "mlflow").infer_signature(example, answers)
        return write(loader_module=__name__, data_path=str(folder), **options)


def _without_categories(rows: Any) -> Any:
    """MLflow's signatures reject the category dtype.

    ``AnyType`` would take it, but MLflow 3.14 loses the index of such a column, and so mixes up the rows.
    """
    if not isinstance(rows, require("pandas", "mlflow").DataFrame):
        return rows
    return rows.apply(lambda column: np.asarray(column) if column.dtype == "category" else column)


def _load_pyfunc(folder: files.PathLike) -> _Pyfunc:
    """MLflow calls this to open a model. Stored models name this module, so both must keep their names."""
    return _Pyfunc(load(Path(folder, _FILE)))


class _Pyfunc:
    """Answers with one data frame, which MLflow's server, its batch scoring and its signatures all understand."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def get_raw_model(self) -> Runner:
        return self._runner

    def predict(self, rows: Any, params: Mapping[str, Any] | None = None) -> Any:
        pandas = require("pandas", "mlflow")
        by_column = isinstance(rows, pandas.DataFrame) and self._runner.interface.layout in ("columns", "matrix")
        answers = self._runner.run(self._as_in_json(rows) if by_column else rows, **(params or {}))
        table = pandas.concat(
            [pandas.DataFrame(_flat(answer), columns=self._names(name, answer)) for name, answer in answers.items()],
            axis=1,
        )
        return table.set_axis(rows.index) if isinstance(rows, pandas.DataFrame | pandas.Series) else table

    def _as_in_json(self, frame: Any) -> dict[Any, Any]:
        """MLflow makes frames of JSON, where None is any missing value and a column has no dtype of its own.

        ``load`` reads an array of objects in a dict in just that way.
        """
        interface = self._runner.interface
        untyped = set(interface.refused_forms.get("codes", ())).union(*interface.refused_dtypes.values())
        return {
            label: column.to_numpy(object) if column.dtype.kind == "O" or str(label) in untyped else column
            for label, column in frame.items()
        }

    def _names(self, method: str, answer: Array) -> list[str]:
        """One column is named after its method. Several also get their class, their feature's name or their index."""
        interface = self._runner.interface
        known = (
            interface.classes if method in _BY_CLASS else interface.feature_names_out if method == "transform" else None
        )
        if known and answer.shape[1:] == (len(known),):
            return [f"{method}_{name}" for name in known]
        return ["_".join([method, *map(str, index)]) for index in np.ndindex(answer.shape[1:])]


def _flat(answer: Array) -> Array:
    return answer.reshape(len(answer), math.prod(answer.shape[1:]))
