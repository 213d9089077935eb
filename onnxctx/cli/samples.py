"""Reads a sample file as the rows that the estimator takes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from onnxctx.cli.csv_types import Trial, as_category, with_fitted_types
from onnxctx.cli.estimators import fitted_columns, unnamed_categories
from onnxctx.cli.given_types import GivenTypes
from onnxctx.errors import ColumnTypeError, InputError, OnnxCtxError, require

_SHOWN = 12


def _csv(path: Path) -> Any:
    """All text, with the header read as a row so that repeated names stay as they are."""
    cells = require("pandas", "cli").read_csv(path, header=None, dtype=str, na_filter=False, encoding="utf-8-sig")
    cells = cells[(cells != "").any(axis=1)]  # spreadsheets save rows that were once used
    return cells.iloc[1:].set_axis(cells.iloc[0].tolist(), axis=1)


def _parquet(path: Path) -> Any:
    """With its categories of numbers, which pandas notes in the file but reads back as plain numbers."""
    table = require("pandas", "cli").read_parquet(path)
    noted = require("pyarrow.parquet", "cli").read_schema(path).pandas_metadata or {"columns": []}
    counts = {c["name"]: c["metadata"]["num_categories"] for c in noted["columns"] if c["pandas_type"] == "categorical"}
    for label in list(table.columns):
        # Where the rows lack a category, the others' codes would shift.
        if str(label) in counts and table[label].dtype != "category" and table[label].nunique() == counts[str(label)]:
            table[label] = as_category(table[label])
    return table


_READERS: dict[str, Callable[[Path], Any]] = {
    ".csv": _csv,
    ".parquet": _parquet,
    ".npy": partial(np.load, allow_pickle=False),
}


def read_sample(path: Path, estimator: Any, chosen: list[str], trial: Trial, given: GivenTypes) -> Any:
    """The ``chosen`` columns, or else the fitted ones. ``trial`` finds out which types the estimator needs."""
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
        return given.applied(path, data)
    if not len(data):
        raise InputError(f"{path} has no rows. Add some like the training data.")
    names, count = fitted_columns(estimator)
    table = _picked(path, data, chosen or names, count)
    for position in unnamed_categories(estimator) if names else ():
        _check_codes(path, table.iloc[:, position])

    def in_form(table: Any) -> Any:
        return given.applied(path, _in_form(table, names is not None, count))

    if suffix == ".csv":
        return with_fitted_types(path, table, trial, in_form, given)
    return in_form(_with_fitted_categories(table, trial) if names else table)


def _with_fitted_categories(table: Any, trial: Trial) -> Any:
    """Only pandas notes in a Parquet file which columns are categories, so the estimator is asked about the others."""
    while True:
        try:
            trial(table)
        except ColumnTypeError as error:
            if error.wanted == "categories" and error.source >= 0 and table.dtypes.iloc[error.source] != "category":
                table.isetitem(error.source, as_category(table.iloc[:, error.source]))
                continue
        except OnnxCtxError:  # no type is at fault, and the command will meet it again
            pass
        return table


def _check_codes(path: Path, column: Any) -> None:
    """A model that keeps no names for a column's categories needs their list, unless the column holds their codes."""
    if column.dtype == "category":
        return
    numbers = sorted(set(require("pandas", "cli").to_numeric(column, errors="coerce").dropna()))
    if not numbers or numbers != list(range(len(numbers))):
        raise InputError(
            f"the model keeps no names for the categories of column {column.name!r}, and {path} does not list them. "
            "Use a Parquet file in which the column has its category dtype from fitting, and each category occurs. "
            "If it was fitted on codes, the column must hold each code from 0 up."
        )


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
