"""The part of narwhals that libraries use to choose columns of any kind of data frame."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from onnxctx.tracing.arrays.array import TracedArray, to_array
from onnxctx.tracing.engine.exceptions import genuine
from onnxctx.tracing.engine.replacements import REPLACEMENTS
from onnxctx.tracing.engine.symbolic import Traced, refuse


class Wrapped(Traced):
    noun = "narwhals frame"

    def __init__(self, module: str, native: Any) -> None:
        self._module, self._native = module, native

    def imitates(self) -> type:
        found: type = sys.modules[self._module].DataFrame
        return found

    @property
    def columns(self) -> list[Any]:
        return list(self._native.columns)

    @property
    def shape(self) -> Any:
        return self._native.shape

    def to_native(self) -> Any:
        return self._native

    def to_numpy(self) -> Any:
        return to_array(self._native)

    _array = to_numpy

    def select(self, *exprs: Any) -> Wrapped:
        return Wrapped(self._module, self._native[_names(exprs)])

    def drop(self, *columns: Any) -> Wrapped:
        dropped = self.select(*columns).columns
        return self.select([name for name in self.columns if name not in dropped])


def _names(arguments: tuple[Any, ...]) -> list[str]:
    names = [name for item in arguments for name in (item if isinstance(item, list | tuple) else [item])]
    if not all(isinstance(name, str) for name in names):
        refuse("choosing the columns of a narwhals frame by anything but their names")
    return names


def _from_native(
    module: str, native: Any, /, *, strict: bool = True, pass_through: bool = False, eager_only: bool = False
) -> Any:
    if isinstance(native, Wrapped) or (isinstance(native, TracedArray) and (pass_through or not strict)):
        return native
    if isinstance(native, TracedArray):
        raise genuine(TypeError("narwhals takes a data frame, and is given an array"))
    if not native.frame().is_table or native.frame().flat:
        refuse(f"narwhals on a {native.noun}")
    return Wrapped(module, native)


for _module in ("narwhals", "narwhals.stable.v1", "narwhals.stable.v2"):
    REPLACEMENTS[f"{_module}.from_native"] = partial(_from_native, _module)
    REPLACEMENTS[f"{_module}.to_native"] = lambda wrapped, /: wrapped.to_native()
