"""The columns as XGBoost reads them: checked by name, with categories as their codes from fitting."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import xgboost

from onnxctx import Frame, InputError, UnsupportedError, Value
from onnxctx.extend import ColumnTypeError, require_below
from onnxctx.extend.trees import with_columns
from onnxctx.extend.trees.columns import note_fitted_names, note_reads_codes, numbered, own_categories
from onnxctx.extend.trees.description import starts_of
from onnxctx_adapters.versions import at_least


def numbers(
    learner: dict[str, Any], encodings: list[Any], x: Frame, highest_codes: Callable[[], dict[int, int]]
) -> Frame:
    x.check_width(int(learner["learner_model_param"]["num_feature"]))
    fitted = learner.get("feature_names")
    note_fitted_names(x, fitted)
    note_reads_codes(x, fitted_on_categories=any(len(encoding["values"]) for encoding in encodings))
    if not x.is_table:
        return x
    if fitted and x.names and list(map(_feature_name, x.names)) != fitted:
        raise InputError(f"it was fitted on the columns {fitted}, in that order. Use a sample with the same.")
    codes = {}
    for position, column in enumerate(x.columns()):
        encoding = encodings[position] if encodings and len(encodings[position]["values"]) else None
        if encoding is not None:
            codes[position] = _codes(column, _learned(encoding, column))
        elif column.categories is not None:
            codes[position] = _codes(column, own_categories(column, highest_codes().get(position, -1)))
    return with_columns(x, codes)


def _feature_name(label: Hashable) -> str:
    return " ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def _codes(column: Frame, categories: Any) -> Value:
    """NaN for a gap. An unknown category makes the run fail, as XGBoost means to."""
    # XGBoost 3.2 notices only those that sort last, and scores any other as its neighbour.
    count = len(categories) + 1
    found = column.encode([*categories, np.nan], np.arange(count), count)
    known = require_below(found, count, f"unknown category in {column.describe()}", limit=True)
    return numbered(known, len(categories), np.float32)


def _learned(encoding: dict[str, Any], column: Frame) -> list[Any]:
    if column.categories is None:
        raise ColumnTypeError.of(column.source, "categories", f"{column.describe()} was a category at fitting")
    if "offsets" not in encoding:
        return list(np.asarray(encoding["values"]).tolist())
    stored, offsets = np.asarray(encoding["values"], np.int8).tobytes(), np.asarray(encoding["offsets"]).tolist()
    pieces = [stored[start:end] for start, end in itertools.pairwise(offsets)]
    are_whole = all(piece.decode(errors="ignore").encode() == piece for piece in pieces)
    if stored.isascii() or (are_whole and (column.container == "polars" or at_least(xgboost, 3, 4))):
        return [piece.decode() for piece in pieces]
    # From pandas, XGBoost before 3.4 counts characters and then cuts bytes, so it keeps a garbled and shortened list.
    given = [str(category) for category in column.categories]
    if "".join(given).encode().startswith(stored) and starts_of([len(text) for text in given]).tolist() == offsets:
        if len(set(pieces)) == len(pieces):
            return given
        raise UnsupportedError(
            f"XGBoost stored different categories of {column.describe()} as the same bytes, because they are not "
            "ASCII, and so confuses them. Rename them, and fit again."
        )
    raise ColumnTypeError.of(
        column.source,
        "names",
        f"XGBoost does not store categories outside ASCII intact, so {column.describe()} must list the very same ones",
    )
