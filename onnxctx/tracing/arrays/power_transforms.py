"""scipy's Box-Cox and Yeo-Johnson transforms, with a power that was learned at fitting."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from onnxctx.tracing.arrays.array import to_array
from onnxctx.tracing.engine.replacements import replaces
from onnxctx.tracing.engine.symbolic import holds_traced, refuse


def _fixed(power: Any, name: str) -> Any:
    if power is None or holds_traced(power):
        refuse(f"{name} with a power that comes from the batch", "Learn lmbda in fit.")
    return power


@replaces("scipy.stats.boxcox")
def _box_cox(x: Any, lmbda: Any = None) -> Any:
    return sys.modules["scipy.special"].boxcox(to_array(x), _fixed(lmbda, "boxcox"))


@replaces("scipy.stats.yeojohnson")
def _yeo_johnson(x: Any, lmbda: Any = None) -> Any:
    x, power = to_array(x), _fixed(lmbda, "yeojohnson")
    x = x if x.dtype.kind == "f" else x.astype(np.float64)
    logarithm, dtype = np.log1p(abs(x)), np.result_type(x.dtype, power)

    def grown(power: Any) -> Any:
        return logarithm if abs(power) < np.finfo(dtype).eps else np.expm1(power * logarithm) / power

    return np.where(x >= 0, grown(power), -grown(2 - power)).astype(dtype)
