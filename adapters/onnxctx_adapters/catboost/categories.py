"""A CatBoost model keeps only the hashes of its categories, so their names come from the sample."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from onnxctx import Frame, InputError, Value
from onnxctx.extend import Array, ColumnTypeError, is_missing, require_all, sample_values
from onnxctx_adapters.catboost.dump import hashes_of

# No hash of 32 bits is this, so it is in none of the model's tables.
_UNSEEN = 1 << 40


@dataclass(frozen=True, eq=False)
class Category:
    """A column, the values that the sample has in it, and their hashes."""

    column: Frame
    values: list[Any]
    hashes: Array

    def hashed(self) -> Value:
        return self.column.encode(self.values, self.hashes, _UNSEEN)

    def one_hot(self, learned: list[int]) -> Frame:
        """A column for each of these hashes."""
        if not np.isin(learned, self.hashes).all():
            refuse_sample([self])
        place = {key: position for position, key in enumerate(learned)}
        codes = [place.get(key, len(learned)) for key in self.hashes.tolist()]
        code = self.column.encode(self.values, codes, len(learned))
        return Frame.one_hot(code, len(learned) + 1, np.arange(len(learned)), np.float32)


def refuse_sample(categories: list[Category]) -> NoReturn:
    where = " or ".join(category.column.describe() for category in categories)
    raise InputError(
        f"it learned categories of {where} that the sample lacks, and CatBoost keeps only their hashes. "
        "Pass a fuller sample, such as the training data."
    )


def from_sample(columns: Mapping[int, Frame]) -> dict[int, Category]:
    """What these columns hold for the sample's rows, after any earlier steps, and what their dtypes list."""
    for column in columns.values():
        if column.is_table and column.dtype.kind == "f" and column.categories is None:
            raise ColumnTypeError.of(column.source, "integers", f"{column.describe()} holds floats, not categories")
    categories = {}
    for (key, column), held in zip(columns.items(), sample_values(list(columns.values())), strict=True):
        if column.dtype.kind == "O" and column.source >= 0 and None in held:
            raise ColumnTypeError.of(column.source, "names", f"CatBoost allows no gaps in {column.describe()}")
        _require_category(column)
        listed = [] if column.categories is None else column.categories.tolist()
        values = [value for value in dict.fromkeys([*held.tolist(), *listed]) if not is_missing(value)]
        if column.dtype.kind != "O":  # CatBoost takes whole numbers, and hashes their digits
            values = [value for value in values if float(value).is_integer()]
        names = [str(value if column.dtype.kind == "O" else int(value)) for value in values]
        categories[key] = Category(column, values, hashes_of(names))
    return categories


def _require_category(column: Frame) -> None:
    """Fail the run where CatBoost raises: it takes only text and whole numbers as categories."""
    if column.dtype.kind == "O":
        require_all(~column.is_missing().dense(), f"CatBoost takes no missing value in {column.describe()}")
    elif column.dtype.kind == "f":
        require_all(column.dense() % 1 == 0, f"CatBoost takes no missing value or fraction in {column.describe()}")
