"""Checks and holds the options of ``to_onnx`` that decide a model's inputs, its outputs and its target."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from onnxctx.errors import GraphError, InputError
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.metadata import PREFIX
from onnxctx.graph.operators import PORTABLE_OPSET, read_opsets
from onnxctx.graph.types import DType

_OLDEST_PORTABLE_OPSET = 13
_CHOICES = {"layout": ("columns", "matrix"), "on_invalid": ("raise", "flag")}


@dataclass(frozen=True)
class ExportOptions:
    layout: str = "columns"
    input_dtype: DType | None = None
    batch_size: int | None = None
    on_invalid: str = "raise"
    context: Mapping[str, Any] = field(default_factory=dict)  # The options that are passed on to OnnxContext.
    is_rounding_asked_for: bool = True  # False if the portable target set input_dtype, and the user did not.

    @property
    def portable(self) -> bool:
        return bool(self.context.get("target") == "portable")

    @property
    def without_flags(self) -> str:
        """The advice for an error that says that this model cannot flag its rejected rows."""
        return 'Leave out target="portable".' if self.portable else 'Leave out on_invalid="flag".'

    @staticmethod
    def of(given: Mapping[str, Any]) -> ExportOptions:
        """Check the keyword arguments that a user gave, and fill in the defaults."""
        own = [
            option.name for option in fields(ExportOptions) if option.name not in ("context", "is_rounding_asked_for")
        ]
        of_the_context = list(inspect.signature(OnnxContext).parameters)
        for name in (name for name in given if name not in own and name not in of_the_context):
            known = ["methods", "verify", *own, *of_the_context]
            advice = _nearest(name, known) or f"The options are: {', '.join(known)}."
            raise InputError(f"there is no option {name!r}. {advice}")
        values = {name: given[name] for name in own if given.get(name) is not None}
        for name, choices in _CHOICES.items():
            if not isinstance(value := values.get(name, choices[0]), str) or value not in choices:
                raise InputError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")
        if "input_dtype" in values:
            values["input_dtype"] = _float_dtype(values["input_dtype"])
        if "batch_size" in values:
            size = values["batch_size"]
            if isinstance(size, bool) or not isinstance(size, int | np.integer) or not 1 <= size < 2**31:
                raise InputError(f"batch_size must be a whole number of 1 or more, or None for any, not {size!r}.")
            values["batch_size"] = int(size)
        if reserved := [key for key in given.get("metadata") or () if str(key).startswith(PREFIX)]:
            raise GraphError(f"the metadata keys {reserved} are onnxctx's own. Use another prefix.")
        options = ExportOptions(**values, context={name: given[name] for name in of_the_context if name in given})
        return _for_portable_target(options) if options.portable else options


def _for_portable_target(options: ExportOptions) -> ExportOptions:
    """A portable model takes float32. It also flags rejected rows, since its runtimes have no way to fail a run."""
    if options.input_dtype is not None and options.input_dtype != np.float32:
        raise InputError(f"a portable model takes float32, not {options.input_dtype}. Leave out input_dtype.")
    opset = read_opsets(options.context.get("opset"), "portable")[""]
    if not _OLDEST_PORTABLE_OPSET <= opset <= PORTABLE_OPSET:
        raise InputError(f"a portable model has opset {_OLDEST_PORTABLE_OPSET} to {PORTABLE_OPSET}, not {opset}.")
    asked = options.input_dtype is not None
    return replace(options, input_dtype=np.dtype(np.float32), on_invalid="flag", is_rounding_asked_for=asked)


def _nearest(name: str, known: list[str]) -> str:
    """Suggest the option that a misspelt name may mean, or that skl2onnx calls by this name."""
    theirs = {"target_opset": "opset", "initial_types": "input_dtype", "dtype": "input_dtype", "outputs": "methods"}
    matches = [theirs[name]] if name in theirs else difflib.get_close_matches(name, known, 1)
    return f"Did you mean {matches[0]!r}?" if matches else ""


def _float_dtype(given: Any) -> DType:
    for dtype in map(np.dtype, (np.float32, np.float64, np.float16)):
        if given in (dtype.name, dtype.type) or (isinstance(given, np.dtype) and given == dtype):
            return dtype
    if given is float:
        return np.dtype(np.float64)
    raise InputError(f"input_dtype must be np.float32, np.float64 or np.float16, not {given!r}.")
