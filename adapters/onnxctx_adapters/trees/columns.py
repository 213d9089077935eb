"""What the libraries do to their columns before any tree sees them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from onnxctx import Frame, InputError
from onnxctx.array import Symbolic
from onnxctx.graph.types import Array
from onnxctx_adapters.trees.description import Trees


def check_width(x: Frame, fitted: int) -> None:
    if x.width != fitted:
        raise InputError(
            f"it was fitted on {fitted} columns, and is given {x.width}. Use a sample like its training data."
        )


def with_codes(x: Frame, codes: Mapping[int, Symbolic]) -> Frame:
    """A table with these columns, by position, in place of its own."""
    if not codes:
        return x
    return Frame.concat([codes.get(position, column) for position, column in enumerate(x.columns())], "pandas")


def reading(trees: Trees, x: Frame, splits: Array, change: Callable[[Any], Any]) -> tuple[Trees, Frame]:
    """Have the splits under a mask read ``change(column)``. It becomes a new column, as others may read the old."""
    if not splits.any():
        return trees, x
    columns, place = np.unique(trees.feature[splits], return_inverse=True)
    changed, feature = x.select(columns).astype(trees.reads).map(change), trees.feature.copy()
    feature[splits] = x.width + place
    return replace(trees, feature=feature), Frame.concat([x, changed], x.container)
