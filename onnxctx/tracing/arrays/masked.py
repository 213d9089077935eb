"""numpy's masked arrays, as code uses them to leave some values out of a minimum or a maximum."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from onnxctx.tracing.arrays.array import to_array
from onnxctx.tracing.engine.replacements import REPLACEMENTS
from onnxctx.tracing.engine.symbolic import Traced, refuse


class Masked(Traced):
    noun = "masked array"
    real_class = "numpy.ma:MaskedArray"

    def __init__(self, test: np.ufunc, x: Any, value: Any) -> None:
        self._values = to_array(x).copy()
        if not isinstance(self._values, Traced) or self._values.dtype.kind != "f":
            refuse("masking anything but an array of the rows' floats")
        self._mask = test(self._values, value)

    @property
    def ndim(self) -> int:
        return int(self._values.ndim)

    def filled(self, fill_value: Any) -> Any:
        return np.where(self._mask, self._values.dtype.type(fill_value), self._values)

    def argmin(self, axis: int | None = None) -> Any:
        return self.filled(np.inf).argmin(axis)

    def argmax(self, axis: int | None = None) -> Any:
        return self.filled(-np.inf).argmax(axis)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in (np.argmin, np.argmax):
            return getattr(self, function.__name__)(*args[1:], **options)
        return super().__array_function__(function, types, args, options)


for _test in (np.less, np.less_equal, np.greater, np.greater_equal):
    REPLACEMENTS[f"numpy.ma.masked_{_test.__name__}"] = partial(Masked, _test)
