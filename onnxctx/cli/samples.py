"""Reads a sample file as the rows that the estimator takes."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from onnxctx.cli import csv_files
from onnxctx.cli.csv_types import TrialExport, as_category, with_fitted_types
from onnxctx.cli.estimators import fitted_columns, stores_underscores, unnamed_categories
from onnxctx.cli.given_types import GivenTypes
from onnxctx.cli.headers import positions_of, with_spaces_of
from onnxctx.errors import ColumnTypeError, InputError, OnnxCtxError, require

_SHOWN = 12
_SUFFIXES = (".parquet", ".npy", *csv_files.SUFFIXES)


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


def _read(path: Path, names: list[str] | None, count: int | None) -> Any:
    suffix = path.suffix.lower()
    if suffix in csv_files.SUFFIXES:
        return csv_files.read_csv(path, names, count)
    if suffix not in _SUFFIXES:
        raise InputError(f"{path} is not a sample. Use a file whose name ends in {', '.join(_SUFFIXES)}.")
    try:
        return _parquet(path) if suffix == ".parquet" else np.load(path, allow_pickle=False)
    except (OnnxCtxError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"{path} cannot be read ({cause}). Save it again.") from None


def read_sample(path: Path, estimator: Any, chosen: list[str], trial: TrialExport, given: GivenTypes) -> Any:
    """The ``chosen`` columns, or else the fitted ones. ``trial`` finds out which types the estimator needs."""
    suffix, (names, count) = path.suffix.lower(), fitted_columns(estimator)
    data = _read(path, chosen or names, count)
    if suffix == ".npy":
        if chosen:
            raise InputError(f"{path} has no column names. Leave --column out.")
        return given.applied(path, data)
    if not len(data):
        raise InputError(f"{path} has no rows. Add some like the training data.")
    table = _picked(path, data, chosen or names, count, stores_underscores(estimator))
    for position in unnamed_categories(estimator) if names else ():
        _check_codes(path, table.iloc[:, position])

    def in_form(table: Any) -> Any:
        return given.applied(path, _in_form(table, names is not None, count))

    if suffix in csv_files.SUFFIXES:
        return with_fitted_types(path, table, trial, in_form, given)
    return in_form(_with_fitted_categories(table, trial) if names else table)


def _with_fitted_categories(table: Any, trial: TrialExport) -> Any:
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


def _picked(path: Path, data: Any, wanted: list[str] | None, count: int | None, underscored: bool) -> Any:
    """The wanted columns, under their names from fitting."""
    labels = list(map(str, data.columns))
    shown = f"{labels[:_SHOWN]}{'…' if len(labels) > _SHOWN else ''}"
    if wanted is None:
        wanted = [label for label in labels if label.strip()]
        if count is not None and count != len(wanted):
            raise InputError(
                f"the model takes {count} columns and does not know their names, and {path} has {shown}. "
                "Name the ones that it takes, in order, with --column."
            )
    found = list(zip(wanted, positions_of(wanted, labels), strict=True))
    if missing := [name for name, positions in found if not positions]:
        raise InputError(f"{path} lacks the columns {missing[:_SHOWN]}; it has {shown}. Its header must name them.")
    uses = Counter(position for _, positions in found for position in positions)
    if repeated := [name for name, (position, *others) in found if others or uses[position] > 1]:
        raise InputError(
            f"{path} has the columns {list(dict.fromkeys(repeated))} more than once, or in spellings that do not tell "
            "them apart. Keep one of each, spelled as at fitting."
        )
    names = [with_spaces_of(labels[position], name) if underscored else name for name, (position,) in found]
    return data.iloc[:, [position for _, (position,) in found]].set_axis(names, axis=1).reset_index(drop=True)


def _in_form(table: Any, named: bool, count: int | None) -> Any:
    """An estimator without names was fitted on an array or, like a text pipeline, on a single column."""
    if named or (count is None and table.shape[1] > 1):
        return table
    return table.iloc[:, 0] if count is None else table.to_numpy()
