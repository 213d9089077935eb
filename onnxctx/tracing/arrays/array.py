"""The stand-in for a numpy array. Value does the arithmetic; this adds assignment, views and the row count."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from onnxctx.array import Value, op
from onnxctx.array.kernels import cast
from onnxctx.array.shapes import sizes_of
from onnxctx.array.ufuncs import as_operand
from onnxctx.export.blocks.base import Block
from onnxctx.export.blocks.dense import Dense
from onnxctx.export.frame import Frame
from onnxctx.export.inputs import BATCH
from onnxctx.export.spellings import GAP
from onnxctx.export.state import Export
from onnxctx.graph.types import STRING, DType
from onnxctx.tables import is_missing
from onnxctx.text.editing import sliced
from onnxctx.tracing.arrays.indexing import (
    as_value,
    assigned,
    chosen_columns,
    frame_shape,
    indexed,
    reverses_rows,
    size_before_rows,
    spread,
    within,
)
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.symbolic import (
    Traced,
    holds_traced,
    pandas,
    refuse,
    unwrapped,
    varies,
)
from onnxctx.tracing.values.casting import converted
from onnxctx.tracing.values.columns import INT64, OBJECT, Column
from onnxctx.tracing.values.counts import BatchNumber, RowCount, Tally, sizes
from onnxctx.tracing.values.lists import loop_over

_METHODS = (
    *("all", "any", "argmax", "argmin", "argsort", "clip", "cumprod", "cumsum", "dot", "max", "mean", "min", "prod"),
    *("repeat", "round", "squeeze", "std", "sum", "swapaxes", "take", "var"),
)
_SHARED = "Call .copy() first, so that the two do not share memory."


def wrapped(result: Any) -> Any:
    """The stand-in for a Value or a list of them."""
    if isinstance(result, list | tuple):
        return type(result)(map(wrapped, result))
    return result if not isinstance(result, Value) else TracedArray(result) if result.ndim else BatchNumber(result)


def to_array(item: Any) -> Any:
    """What ``np.asarray`` makes of a stand-in, or of nested lists that hold some."""
    if isinstance(item, TracedArray | BatchNumber):
        return item
    if isinstance(item, Traced):
        return item._array() if hasattr(type(item), "_array") else TracedArray(item.frame().as_array(sparse=False))
    return np.stack([to_array(part) for part in item]) if holds_traced(item) else item


class TracedArray(Traced):
    """A mutable array. A view reads and writes through its base, as numpy's do."""

    noun = "numpy array"
    real_class = "numpy:ndarray"
    mutable = True
    widens: Value | None = None  # as for a Column: it holds integers, unless one of these flags is set
    on_write: Callable[[], None] | None = None  # tells a table that shares its memory
    stale = False  # something that may share its memory has been changed
    version = 0
    contiguous = False  # whether it is known to be laid out row by row
    # The real dtype, where the graph's does not tell it: objects, text of a fixed width, or pandas' own text dtype.
    real_dtype: Any = None

    def __init__(self, state: Frame | Value) -> None:
        self._own = state
        self._columns: dict[int, Block] = {}  # assigned, and not yet joined to the others

    @staticmethod
    def of(column: Column) -> TracedArray:
        array = TracedArray(replace(column.x.as_array(), flat=True))
        array.widens = column.widens if column.dtype.kind in "iu" else None
        return array

    def _get(self) -> Frame | Value:
        """A Frame for as long as possible, since that can hold text beside numbers and keeps blocks sparse."""
        if self.stale:
            refuse("reading an array after a change to something that may share its memory", _SHARED)
        if self._columns:
            x, start, blocks = Frame.of(self._own), 0, []
            for position in [*sorted(self._columns), x.width]:
                blocks += [*x.select(slice(start, position)).blocks, *filter(None, [self._columns.get(position)])]
                start = position + 1
            self._own, self._columns = Frame(tuple(blocks), x.like), {}
        return self._own

    def _set(self, value: Frame | Value) -> None:
        self._own, self._columns = value, {}
        self._written()

    def _written(self) -> None:
        self.version += 1
        if self.on_write:
            self.on_write()

    def _peek(self) -> Frame | Value:
        """Something of the same shape and dtype."""
        return self._own if self._columns else self._get()

    def _part(self, key: Any) -> Frame | Value:
        """``self[key]``. Whole columns are read without joining them, so a loop over the columns stays linear."""
        positions = self._column_positions(key) if self._columns else None
        if positions is None:
            return indexed(self._get(), key)
        x = Frame.of(self._own)
        blocks = [self._columns.get(p) or x.select([p]).blocks[0] for p in positions.ravel().tolist()]
        return Frame(tuple(blocks), x.like, flat=positions.ndim == 0)

    def _column_positions(self, key: Any) -> Any:
        state = self._peek()
        is_table = not state.flat if isinstance(state, Frame) else state.ndim == 2 and state.shape[0] == BATCH
        return chosen_columns(key, state.width) if is_table and isinstance(self.shape[1], int) else None

    def frame(self) -> Frame:
        state = self._get()
        if isinstance(state, Value) and not (state.ndim in (1, 2) and not isinstance(state.shape[0], int)):
            refuse(f"a result of shape {state.shape}, without one row for each input row,")
        return Frame.of(state)

    def as_column(self) -> Column:
        """A vector as a column."""
        x = replace(self.frame(), flat=True)
        if self.widens is not None:
            return Column(x, INT64, widens=self.widens)
        return Column(x, x.time_dtype or x.dtype)

    @property
    def _times(self) -> DType | None:
        state = self._peek()
        blocks = state.blocks if isinstance(state, Frame) else ()
        return next((block.time_dtype for block in blocks if isinstance(block, Dense) and block.time_dtype), None)

    @property
    def _inherited_dtype(self) -> Any:
        """The real dtype of the values that are taken from this array. Numbers beside text are objects."""
        return OBJECT if self.real_dtype is None and self._peek().dtype == STRING else self.real_dtype

    @property
    def value(self) -> Value:
        if self._times:
            refuse("this operation on an array of datetimes", "Do it on the pandas column.")
        return as_value(self._get())

    @property
    def dtype(self) -> DType:
        if self.widens is not None and not paths.decide_any(self.widens):
            return INT64
        return self._times or self._peek().dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        state = self._peek()
        if isinstance(state, Frame):
            return frame_shape(state)
        pairs = zip(state.shape, sizes_of(state), strict=True)
        return tuple(
            RowCount(n) if dim == BATCH else n if isinstance(n, int) else BatchNumber(n, False) for dim, n in pairs
        )

    @property
    def ndim(self) -> int:
        state = self._peek()
        return (1 if state.flat else 2) if isinstance(state, Frame) else state.ndim

    @property
    def size(self) -> Any:
        return self.shape[0] if self.ndim == 1 else math.prod(self.shape)

    @property
    def T(self) -> TracedArray:
        return self.transpose()

    def transpose(self, *axes: Any) -> TracedArray:
        order = (axes[0] if len(axes) == 1 else axes) or range(self.ndim)[::-1]
        back = np.argsort(np.arange(self.ndim)[list(order)])
        return View(
            self,
            lambda: self.value.transpose(list(order)),
            lambda part: self._set(as_value(part).transpose(list(back))),
        )

    def reshape(self, *shape: Any, order: str = "C") -> TracedArray:
        wanted = sizes(shape[0] if len(shape) == 1 else shape)
        if order != "C":
            refuse("reshape in another order than C's")
        before, after = self.value.shape, self.value.reshape(wanted).shape
        if varies(self.value):
            rows_stay = BATCH in before and BATCH in after and size_before_rows(before) == size_before_rows(after)
            Export.of(self.value.ctx).whole_batch |= not rows_stay
        if self.contiguous or [n for n in before if n != 1] == [n for n in after if n != 1]:
            return View(
                self,
                lambda: self.value.reshape(wanted),
                lambda part: self._set(as_value(part).reshape(sizes_of(self.value))),
            )
        return ViewOrCopy(self, self.value.reshape(wanted))

    def ravel(self) -> TracedArray:
        flat = self.reshape(-1)
        return ViewOrCopy(self, flat.value) if isinstance(self, View) else flat

    def flatten(self) -> TracedArray:
        return self.reshape(-1).copy()

    def copy(self, order: str = "C") -> TracedArray:
        copied = self._sibling(self._get())
        copied.contiguous = order == "C"
        return copied

    def astype(self, dtype: Any, copy: bool = True) -> TracedArray:
        state, target = self._get(), np.dtype(dtype)
        if dtype is str and _stays_missing_as_str(self.real_dtype):
            return self.copy("K")
        if self.widens is None and (self._times or self._inherited_dtype or state.dtype) == target:
            return self.copy("K") if copy else self
        if target == OBJECT and not self._times:
            return self.copy("K").holding(OBJECT)
        if target.kind in "fiub" and state.dtype.kind in "fiub" and not self._times:
            return TracedArray(state.astype(target))
        parts = [_converted(TracedArray.as_column(self._sibling(part)), target) for part in self.frame().columns()]
        array = TracedArray(replace(Frame.concat([part.x for part in parts]), flat=self.ndim == 1))
        return _cut_to(target, array).holding(target) if target.kind == "U" and target.itemsize else array

    def holding(self, real_dtype: Any) -> TracedArray:
        """Note the real dtype of an array that has just been made."""
        self.real_dtype = real_dtype
        return self

    def _sibling(self, state: Frame | Value) -> TracedArray:
        """An array of values that were taken from this one."""
        array = TracedArray(state)
        array.widens = self.widens
        return array.holding(self._inherited_dtype)

    def fill(self, value: Any) -> None:
        self[...] = value

    def __bool__(self) -> bool:
        if varies(self.value):
            refuse("the truth of an array with several rows", "Use .any() or .all().")
        return paths.decide_any(self.value.astype(bool).reshape(()), sys._getframe(1))

    def __iter__(self) -> Iterator[Any]:
        count = self.shape[0]
        return iter([self[i] for i in range(count)]) if isinstance(count, int) else loop_over(self)

    def _in_place(self, name: str, other: Any) -> Any:
        result = self._operate(name, other, False)
        if self.widens is None and not np.can_cast(to_array(result).dtype, self.dtype, "same_kind"):
            refuse(f"putting {to_array(result).dtype} values into an array of {self.dtype} in place")
        return store_in(self, result)

    def __getitem__(self, key: Any) -> Any:
        items = _index_items(key)
        if items and isinstance(items[0], RowNumbers) and len(items) == 2 and isinstance(items[1], Traced):
            index = within(to_array(items[1]).value, self.shape[1])
            return self._sibling(np.take_along_axis(self.value, index[:, None], 1)[:, 0])
        if items and is_mask(items[0]):
            whole = self[(slice(None), *items[1:])] if items[1:] else self
            return Selection(whole.value, to_array(items[0]).value)
        if holds_traced(key):
            Export.of(self.value.ctx).whole_batch = True
        key = unwrapped(key)
        picked = self._part(key)
        if isinstance(picked, Value) and varies(self.value):
            Export.of(picked.ctx).whole_batch |= picked.shape.count(BATCH) != 1 or reverses_rows(key, self.value)
        if isinstance(picked, Value) and not picked.ndim:
            return BatchNumber(picked)
        if all(item is None or item is Ellipsis or isinstance(item, slice | int | np.integer) for item in items):
            return View(self, lambda: self._part(key), lambda part: self.__setitem__(key, TracedArray(part)))
        return self._sibling(picked)

    def __setitem__(self, key: Any, new: Any) -> None:
        items = _index_items(key)
        if isinstance(new, Traced) and not isinstance(new, BatchNumber):
            new = to_array(new)
        if self.real_dtype is not None and self.real_dtype.kind == "U":
            new = _cut_to(self.real_dtype, new)
        if items and isinstance(items[0], RowNumbers) and len(items) == 2 and isinstance(items[1], Traced):
            chosen = within(to_array(items[1]).value, self.shape[1])[:, None] == np.arange(self.shape[1])
            values = self._operand(new, self.value)
            self._set(np.where(chosen, values[:, None] if values.ndim else values, self.value))
        elif items and is_mask(items[0]):
            rest = (slice(None), *items[1:]) if items[1:] else ...
            self[rest] = TracedArray(self._masked(self[rest].value, to_array(items[0]).value, new))
        elif not self._set_columns(unwrapped(key), new):
            self._set(assigned(self.value, unwrapped(key), self._operand(new, self.value)))

    def _operand(self, new: Any, old: Value) -> Any:
        """What is assigned, in the dtype of the values that it replaces."""
        if not holds_traced(new) and np.ndim(new) == 0 and is_missing(new):
            if old.dtype.kind in "iu":
                refuse("assigning a missing value to an array of integers")
            new = GAP if old.dtype == STRING else np.nan
        return cast(as_operand(unwrapped(to_array(new))), old.dtype)

    def _set_columns(self, key: Any, new: Any) -> bool:
        """Assign to whole columns, if that is what the key chooses."""
        positions = None if isinstance(self, View) else self._column_positions(key)
        if positions is None or len(set(positions.ravel().tolist())) == self.shape[1] > 1:
            return False
        if self._peek().dtype == STRING and isinstance(new, TracedArray) and new.ndim == positions.ndim + 1:
            x = new.frame()  # objects take values of any kind
        else:
            old = as_value(self._part(key))
            x = Frame.of(spread(self._operand(new, old), old))
        for position, column in zip(positions.ravel().tolist(), x.columns(), strict=True):
            self._columns[position] = column.blocks[0]
        self._written()
        return True

    def _masked(self, old: Value, mask: Value, new: Any) -> Value:
        """``old`` after ``old[mask] = new``."""
        if isinstance(new, Selection) and new.lazy and new.mask.name == mask.name:
            new = cast(new.whole, old.dtype)
        else:
            new = self._operand(new, old)
            if isinstance(new, Value) and mask.ndim == 1 and new.ndim == old.ndim and new.shape[0] != BATCH:
                rows = op.NonZero(mask).declared([1, None]).T  # `new` was worked out from the rows under the mask
                return op.ScatterND(old, rows, new)
            if np.ndim(new) > old.ndim - mask.ndim:
                refuse("assigning an array under a mask that it was not selected with")
        return np.where(mask[(..., *[None] * (old.ndim - mask.ndim))], new, old)


def _stays_missing_as_str(dtype: Any) -> bool:
    """From version 3 on, ``astype(str)`` does not spell out the missing values of pandas' own arrays of text."""
    is_pandas = dtype is not None and not isinstance(dtype, np.dtype)
    return is_pandas and is_missing(pandas().array([None], dtype).astype(str)[0])


def _cut_to(dtype: DType, texts: Any) -> Any:
    """numpy cuts off whatever does not fit into an array of text with a fixed width."""
    if not isinstance(texts, Traced):
        return np.asarray(texts).astype(dtype).astype(object)
    if isinstance(texts, Selection) and texts.lazy:
        whole = np.where(texts.mask.reshape(-1, *[1] * (texts.whole.ndim - 1)), _spelled(TracedArray(texts.whole)), "")
        return Selection(_cut_to(dtype, TracedArray(whole)).value, texts.mask)
    values, width = _spelled(to_array(texts)), dtype.itemsize // np.dtype("U1").itemsize
    paths.reject(values == GAP, "a missing value is put into an array of text with a fixed width")
    columns = [sliced(column.dense(), None, width, None) for column in Frame.of(values).columns()]
    return TracedArray(replace(Frame.of(np.concatenate(columns, axis=1)), flat=values.ndim == 1))


def _spelled(array: TracedArray) -> Value:
    return array.value if array.value.dtype == STRING else array.astype(str).value


def _method(name: str) -> Callable[..., Any]:
    def method(self: TracedArray, *args: Any, **options: Any) -> Any:
        return getattr(np, name)(self, *args, **options)

    method.__name__ = name
    return method


for _name in _METHODS:
    setattr(TracedArray, _name, _method(_name))


class View(TracedArray):
    def __init__(self, base: TracedArray, read: Callable[[], Any], write: Callable[[Any], None]) -> None:
        self._base, self._read, self._write, self._columns = base, read, write, {}
        self.widens, self.real_dtype = base.widens, base._inherited_dtype

    def _get(self) -> Any:
        return self._read()

    def _set(self, value: Frame | Value) -> None:
        self._write(value)

    @property
    def version(self) -> int:  # type: ignore[override]
        return self._base.version


class ViewOrCopy(TracedArray):
    """What numpy gives as a view or as a copy, by how the input lies in memory. Only one of the two may change."""

    def __init__(self, base: TracedArray, state: Frame | Value) -> None:
        super().__init__(state)
        self._base, self._seen, self.widens = base, base.version, base.widens
        self.real_dtype = base._inherited_dtype

    def _get(self) -> Frame | Value:
        self.stale |= self._base.version != self._seen
        return super()._get()

    def _written(self) -> None:
        super()._written()
        base = self._base
        while isinstance(base, View | ViewOrCopy):
            base.stale, base = True, base._base
        base.stale = True
        if base.on_write:
            base.on_write()


class Selection(TracedArray):
    """``X[mask]``. It stays the whole array and its mask while it can, so that ``X[m] = f(X[m])`` is one Where."""

    def __init__(self, whole: Value, mask: Value) -> None:
        self.whole, self.mask, self.lazy, self._columns = whole, mask, True, {}

    def _get(self) -> Frame | Value:
        if not self.lazy:
            return super()._get()
        Export.of(self.mask.ctx).whole_batch = True
        return self.whole[self.mask] if self.mask.ndim == 1 else self.whole.ravel()[self.mask.ravel()]

    def _set(self, value: Frame | Value) -> None:
        self._own, self.lazy = value, False

    def _length(self) -> Any:
        return Tally(self.mask, "count") if self.lazy else super()._length()

    def _in_place(self, name: str, other: Any) -> Any:
        return self._operate(name, other, False)

    def astype(self, dtype: Any, copy: bool = True) -> TracedArray:
        numbers = np.dtype(dtype).kind in "fiub" and self.lazy and self.whole.dtype != STRING
        return Selection(self.whole.astype(dtype), self.mask) if numbers else super().astype(dtype, copy)

    def pairs_with(self, other: Any) -> bool:
        if isinstance(other, Selection):
            return other.lazy and other.mask.name == self.mask.name and other.whole.ndim == self.whole.ndim
        return not isinstance(other, Traced) and np.ndim(other) <= self.whole.ndim - self.mask.ndim


class RowNumbers(TracedArray):
    """``np.arange(len(X))``, which people use to pick one item from each row."""

    def _get(self) -> Frame | Value:
        Export.of(self._own.ctx).whole_batch = True
        return super()._get()


class Positions(Traced):
    """``np.where(mask)[0]``. As an index it chooses what the mask chooses."""

    noun = "vector of the positions of rows"
    real_class = "numpy:ndarray"

    def __init__(self, mask: TracedArray) -> None:
        self._mask = mask

    @property
    def size(self) -> Tally:
        return Tally(self._mask.value, "count")

    @property
    def shape(self) -> tuple[Tally]:
        return (self.size,)


def _index_items(key: Any) -> tuple[Any, ...]:
    first, *rest = (key or (...,)) if isinstance(key, tuple) else (key,)
    return (first._mask if isinstance(first, Positions) else first, *rest)


def is_mask(item: Any) -> bool:
    return isinstance(item, Traced) and not isinstance(item, RowNumbers) and to_array(item).dtype == bool


def _converted(column: Column, target: DType) -> Column:
    if column.kind == "number" and target.kind in "fiub":
        return Column.of(column.matrix.astype(target))
    return converted(column, target)


def store_in(target: Any, result: Any) -> TracedArray:
    if not isinstance(target, TracedArray):
        refuse("writing the rows into a fixed array or a table", "Assign the result instead.")
    target[...] = result
    return target
