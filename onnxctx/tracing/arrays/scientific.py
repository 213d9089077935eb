"""Functions of scipy's that are not ufuncs."""

from __future__ import annotations

from functools import partial

from onnxctx.tracing.arrays.array import on_values
from onnxctx.tracing.engine.replacements import REPLACEMENTS

for _name in ("scipy.special.softmax", "scipy.special.log_softmax", "scipy.special.logsumexp"):
    REPLACEMENTS[_name] = partial(on_values, _name)
