"""The stand-ins for a polars DataFrame and Series."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from onnxctx.export.frame import Frame
from onnxctx.tracing.arrays.array import frame_shape, to_array
from onnxctx.tracing.engine.symbolic import Traced, refuse


class Handed(Traced):
    noun = "polars frame"

    def __init__(self, x: Frame) -> None:
        self._x = x

    def frame(self) -> Frame:
        return self._x

    def imitates(self) -> type:
        found: type = getattr(sys.modules["polars"], "Series" if self._x.flat else "DataFrame")
        return found

    @property
    def shape(self) -> tuple[Any, ...]:
        return frame_shape(self._x)

    def to_numpy(self) -> Any:
        return to_array(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if len(inputs) > 1 or self._x.flat:  # polars' own operators have other rules
            refuse(f"{ufunc.__name__} on a {self.noun}")
        return getattr(ufunc, method)(to_array(self), **options)


def stand_in_for(x: Frame) -> Traced:
    return Handed(x)
