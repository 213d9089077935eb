"""Finds the first step whose export differs from the step itself, given the same input."""

from __future__ import annotations

import contextlib
import importlib
from typing import Any

import numpy as np

from onnxctx.export.conversion import Conversion
from onnxctx.export.frame import Frame
from onnxctx.export.oracle import Oracle
from onnxctx.export.state import Call
from onnxctx.graph.types import STRING, Array
from onnxctx.runner.session import Runner
from onnxctx.verification.comparison import as_matrix, distance, magnitude


def first_step_that_differs(conversion: Conversion, row: Any, tolerance: float) -> tuple[str, str] | None:
    """The step's path and both of its values. Calls are in the order they finished, so children come first."""
    calls = [
        call for call in conversion.export.calls if call.x.ctx.parent is None and hasattr(call.estimator, call.method)
    ]
    with contextlib.suppress(Exception):  # this only adds detail to an error that is raised anyway
        values = _Values(conversion, calls, row)
        for call in calls:
            with contextlib.suppress(Exception):
                given = row if call.x is conversion.export.calls[-1].x else values.as_given(call.x)
                want = as_matrix(Oracle(call.estimator, [call.method]).answer(given)[call.method])
                got = values.of(call.result)
                if got.shape != want.shape:
                    return call.path, f"This step's {call.method} has {got.shape[1]} columns, not {want.shape[1]}. "
                excess = (distance(got, want) - tolerance * magnitude(want).max(initial=0))[0]
                if (excess > 0).any():
                    ours, theirs = (side[0].tolist()[int(excess.argmax())] for side in (got, want))
                    return call.path, f"It starts in this step's {call.method}, with {ours!r} for {theirs!r}. "
    return None


class _Values:
    """Every step's input and result for one row, from a model that returns them all."""

    def __init__(self, conversion: Conversion, calls: list[Call], row: Any) -> None:
        ctx, self._names = conversion.export.ctx, {}
        self._spellings = conversion.export.spellings
        for item in (part for call in calls for part in (call.x, call.result)):
            with contextlib.suppress(Exception):
                self._names[id(item)] = [value.name for value in self._parts(item)]
        for name in {name for names in self._names.values() for name in names}:
            with contextlib.suppress(Exception):
                ctx.retrieve_type(name).shape is not None and ctx.add_output_variable(name)
        model = ctx.make_model(prune=True)
        for key, text in conversion.interface.to_metadata().items():
            model.metadata_props.add(key=key, value=text)
        self._arrays = Runner(model, threads=1).run(row)

    @staticmethod
    def _parts(item: Any) -> list[Any]:
        if not isinstance(item, Frame):
            return item if isinstance(item, list) else [item]
        return (
            [column.dense() for column in item.columns()] if item.is_table or item.dtype == STRING else [item.dense()]
        )

    def _columns(self, item: Any, gap: Any) -> list[Array]:
        arrays = [as_matrix(self._arrays[name]) for name in self._names[id(item)]]
        return [np.where(a == self._spellings.gap(), gap, a) if a.dtype == STRING else a for a in arrays]

    def of(self, item: Any, gap: Any = None) -> Array:
        return np.concatenate(self._columns(item, gap), axis=1)

    def as_given(self, x: Frame) -> Any:
        """The frame in the container that the step would have been handed."""
        if not x.is_table:
            matrix = self.of(x, np.nan)
            return (
                importlib.import_module("scipy.sparse").csr_matrix(matrix)
                if x.sparse
                else matrix[:, 0]
                if x.flat
                else matrix
            )
        library, columns = importlib.import_module(x.container), {}
        for name, column, values in zip(x.names or (), x.columns(), self._columns(x, np.nan), strict=True):
            columns[name] = values[:, 0].astype(column.time_dtype or values.dtype)
            if column.categories is not None and x.container == "pandas":
                columns[name] = library.Categorical(columns[name], categories=column.categories)
        return library.DataFrame(columns)[next(iter(columns))] if x.flat else library.DataFrame(columns)
