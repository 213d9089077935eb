"""A CatBoost model keeps only the hashes of its categories, so their names come from the sample."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from onnx import helper

from onnxctx import Frame, InputError, Runner
from onnxctx.array import Value, require_all
from onnxctx.errors import ColumnTypeError
from onnxctx.export.inputs import sample_of
from onnxctx.graph.types import STRING, Array
from onnxctx.tables import is_missing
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
    for (key, column), held in zip(columns.items(), _evaluated(list(columns.values())), strict=True):
        if _has_gaps(column, held):
            raise ColumnTypeError.of(column.source, "names", f"CatBoost allows no gaps in {column.describe()}")
        _require_category(column)
        listed = [] if column.categories is None else column.categories.tolist()
        values = [value for value in dict.fromkeys([*held.ravel().tolist(), *listed]) if not is_missing(value)]
        if column.dtype != STRING:  # CatBoost takes whole numbers, and hashes their digits
            values = [value for value in values if float(value).is_integer()]
        names = [str(value if column.dtype == STRING else int(value)) for value in values]
        categories[key] = Category(column, values, hashes_of(names))
    return categories


def _require_category(column: Frame) -> None:
    """Fail the run where CatBoost raises: it takes only text and whole numbers as categories."""
    if column.dtype == STRING:
        require_all(~column.is_missing().dense(), f"CatBoost takes no missing value in {column.describe()}")
    elif column.dtype.kind == "f":
        require_all(column.dense() % 1 == 0, f"CatBoost takes no missing value or fraction in {column.describe()}")


def _has_gaps(column: Frame, held: Array) -> bool:
    """Whether the sample's own gaps reach this column. A text that only spells one is a category."""
    if column.dtype != STRING or column.source < 0:
        return False
    return any(map(is_missing, sample_of(column).column(column.source)[held[:, 0] == column.export.spellings.gap()]))


def _evaluated(columns: list[Frame]) -> list[Array]:
    """Runs the graph so far on the sample."""
    if not columns:
        return []
    names, x = [column.dense().name for column in columns], columns[0]
    sample, model = sample_of(x), x.ctx.make_model()
    if sample.layout == "records":
        del model.graph.input[0]  # it stands for the list itself, which no node reads and a finished model leaves out
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(names))
    helper.set_model_props(model, sample.interface(x.export).to_metadata())
    arrays = Runner(model, threads=1).run(sample.rows)
    return [arrays[name] for name in names]
