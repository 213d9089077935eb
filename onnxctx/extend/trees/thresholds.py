"""Moves a threshold between precisions without moving any value across it."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxctx.graph.types import Array

_BEYOND_FLOAT32 = 2.0**128


def restated(threshold: Array, reads: Any, dtype: Any) -> Array:
    """The largest ``x`` of ``dtype`` for which ``reads(x) <= threshold``."""
    if reads == dtype == np.float64:
        return threshold.astype(np.float64)
    with np.errstate(over="ignore"):
        narrow = threshold.astype(np.float32)
        narrow = np.nextafter(narrow, np.float32(-np.inf), out=narrow, where=narrow > threshold)
        if dtype == np.float32:
            return narrow
        ends = (narrow, np.nextafter(narrow, np.float32(np.inf)))
        low, high = (np.clip(end.astype(np.float64), -_BEYOND_FLOAT32, _BEYOND_FLOAT32) for end in ends)
        middle = np.where(narrow == np.inf, np.inf, (low + high) / 2)
        return np.nextafter(middle, -np.inf, out=middle, where=middle.astype(np.float32) > narrow)


def mirrored(threshold: Array) -> Array:
    """The ``t`` for which ``-x <= t`` exactly if ``x > threshold``. For infinity that is NaN, which no x passes."""
    with np.errstate(over="ignore"):
        return np.where(threshold == np.inf, np.nan, -np.nextafter(threshold, np.inf))
