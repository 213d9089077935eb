"""numpy's versions of the operators that move elements or compute sizes, for operands that are known at export."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from onnxctx.graph.types import Array


def _slice(x: Array, starts: Array, ends: Array, axes: Any = None, steps: Any = None) -> Array:
    key = [slice(None)] * x.ndim
    for k, axis in enumerate(range(len(starts)) if axes is None else axes):
        key[axis] = slice(starts[k], ends[k], None if steps is None else steps[k])
    return x[tuple(key)]


def _reshape(x: Array, shape: Array, allowzero: int = 0) -> Array:
    return x.reshape([size if size or allowzero else x.shape[axis] for axis, size in enumerate(shape)])


# Each takes the operator's inputs in order, and its attributes by name.
MOVES: dict[str, Callable[..., Any]] = {
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Gather": lambda x, indices, axis=0: np.take(x, indices, axis),
    "Identity": lambda x: x,
    "Reshape": _reshape,
    "Slice": _slice,
    "Squeeze": lambda x, axes=None: np.squeeze(x, None if axes is None else tuple(axes)),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
}
INTEGER_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": lambda a, b: (a - np.fmod(a, b)) // b,
    "Max": lambda *operands: np.max(np.broadcast_arrays(*operands), axis=0),
    "Min": lambda *operands: np.min(np.broadcast_arrays(*operands), axis=0),
}
