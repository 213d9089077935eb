"""Reads a sample file as the rows that the estimator takes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from onnxctx.cli.csv_types import with_fitted_types
from onnxctx.cli.estimators import fitted_columns
from onnxctx.errors import InputError, OnnxCtxError, require

_SHOWN = 12


def _csv(path: Path) -> Any:
    """All text, with the header read as a row so that repeated names stay as they are."""
    cells = require("pandas", "cli").read_csv(path, header=None, dtype=str, na_filter=False, encoding="utf-8-sig")
    cells = cells[(cells != "").any(axis=1)]  # spreadsheets save rows that were once used
    return cells.iloc[1:].set_axis(cells.iloc[0].tolist(), axis=1)


_READERS: dict[str, Callable[[Path], Any]] = {
    ".csv": _csv,
    ".parquet": lambda path: require("pandas", "cli").read_parquet(path),
    ".npy": partial(np.load, allow_pickle=False),
}


def read_sample(path: Path, estimator: Any, chosen: list[str]) -> Any:
    suffix = path.suffix.lower()
    if suffix not in _READERS:
        raise InputError(f"{path} is not a sample. Use a file whose name ends in {', '.join(_READERS)}.")
    try:
        data = _READERS[suffix](path)
    except (OnnxCtxError, FileNotFoundError, PermissionError):
        raise
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".') from None
    except Exception as error:
        advice = "with commas between fields, and the column names in its first line" if suffix == ".csv" else "again"
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"{path} cannot be read ({cause}). Save it {advice}.") from None
    if suffix == ".npy":
        if chosen:
            raise InputError(f"{path} has no column names. Leave --column out.")
        return data
    if not len(data):
        raise InputError(f"{path} has no rows. Add some like the training data.")
    names, count = fitted_columns(estimator)
    table = _picked(path, data, chosen or names, count)
    in_form = partial(_in_form, named=names is not None, count=count)
    return with_fitted_types(path, table, estimator, in_form) if suffix == ".csv" else in_form(table)


def _picked(path: Path, data: Any, wanted: list[str] | None, count: int | None) -> Any:
    labels = list(map(str, data.columns))
    shown = f"{labels[:_SHOWN]}{'…' if len(labels) > _SHOWN else ''}"
    if wanted is None:
        wanted = [label for label in labels if label]
        if count is not None and count != len(wanted):
            raise InputError(
                f"the model takes {count} columns and does not know their names, and {path} has {shown}. "
                f"{_separator_advice(labels) or 'Name the ones that it takes, in order, with --column.'}"
            )
    known = {label.replace(" ", "_"): label for label in labels} | {label: label for label in labels}  # as LightGBM
    if missing := [name for name in wanted if name not in known]:
        advice = _separator_advice(labels) or "Its first row must name them, spelled as at fitting."
        raise InputError(f"{path} lacks the columns {missing[:_SHOWN]}; it has {shown}. {advice}")
    table = data.set_axis(labels, axis=1)[[known[name] for name in wanted]]
    if table.columns.has_duplicates:
        repeated = list(table.columns[table.columns.duplicated()].unique())
        raise InputError(f"{path} has the columns {repeated} more than once. Keep one of each.")
    return table.reset_index(drop=True)


def _separator_advice(labels: list[str]) -> str:
    mark = next((mark for mark in ";\t|" if len(labels) == 1 and mark in labels[0]), None)
    return f"Its fields seem to be separated by {mark!r}. Save it with commas." if mark else ""


def _in_form(table: Any, named: bool, count: int | None) -> Any:
    """An estimator without names was fitted on an array or, like a text pipeline, on a single column."""
    if named or (count is None and table.shape[1] > 1):
        return table
    return table.iloc[:, 0] if count is None else table.to_numpy()
