"""Fixed dicts, sets, lists and pandas tables that are looked up by one row's value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from onnxctx.array import Value
from onnxctx.export.spellings import UNKNOWN_SOURCE
from onnxctx.export.state import Export
from onnxctx.tables import is_missing
from onnxctx.tables.objects import object_vector
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.calling import callee
from onnxctx.tracing.engine.exceptions import asking_the_library, genuine
from onnxctx.tracing.engine.replacements import replaces_method
from onnxctx.tracing.engine.symbolic import holds_traced, pandas, refuse
from onnxctx.tracing.values.columns import OBJECT, Column
from onnxctx.tracing.values.lookups import candidates, items_at, lookup_once, positions, refuse_text_among_times
from onnxctx.tracing.values.numbers import Number, number
from onnxctx.tracing.values.scalars import Scalar, scalar

# How a container finds a key: as a dict or a set does, by `==` as a list or an array does, or as a pandas index does.
Matching: TypeAlias = Literal["hash", "==", "index"]
_NARROW_FLOATS = np.float32, np.float16


def position_among(key: Any, keys: Sequence[Any], matching: Matching) -> Value:
    """Where one row's value, or a tuple with such values, is among the keys; or their count if it is not."""
    parts = key if isinstance(key, tuple) else (key,)
    if not all(isinstance(part, Scalar) or not holds_traced(part) for part in parts):
        refuse("looking up anything but single values in a fixed table", "Use map, isin or merge.")
    rows = {
        place: own if isinstance(key, tuple) else (own,)
        for place, own in enumerate(keys)
        if not isinstance(key, tuple) or (isinstance(own, tuple) and len(own) == len(parts))
    }
    code: Any = None
    codes = dict.fromkeys(rows, 0)
    for axis, part in enumerate(parts):
        if not isinstance(part, Scalar):
            codes = {
                place: own for place, own in codes.items() if rows[place][axis] is part or rows[place][axis] == part
            }
            continue
        column, items = _as_compared(part, [row[axis] for row in rows.values()], matching)
        known, item_at = candidates(column, items), dict(zip(rows, items, strict=True))
        places = {value: place for place, value in enumerate(known)}
        found = {place: _place(item_at[place], places, matching == "index") for place in codes}
        codes = {place: codes[place] * (len(known) + 2) + own for place, own in found.items() if own is not None}
        own = positions(column, known)
        if code is None and len(parts) == 1:
            table = np.full(len(known) + 2, len(keys))
            table[list(codes.values())[::-1]] = list(codes)[::-1]
            return items_at(own, table)
        code = own if code is None else code * (len(known) + 2) + own
    return lookup_once(code, np.array(list(codes.values()), np.int64), np.array(list(codes), np.int64), len(keys))


def _as_compared(value: Scalar, keys: list[Any], matching: Matching) -> tuple[Column, list[Any]]:
    """The value and the keys, each converted as numpy and pandas convert it before they compare the two."""
    column = value.column
    if matching == "==" and column.kind == "time":
        return column, [_as_python_time(key, column.dtype == OBJECT) for key in keys]
    if matching == "hash" or not isinstance(value, Number):
        return column, keys
    if value.of_numpy and matching == "==":  # Python's numbers take its precision
        cls = value.cls if value.cls in _NARROW_FLOATS else lambda key: key
        return column, [cls(key) if type(key) in (int, float) else key for key in keys]
    types = {type(key) for key in keys if isinstance(key, int | float | np.number)}
    if types.isdisjoint(_NARROW_FLOATS):
        return column, keys
    if len(types) > 1:
        refuse("looking a number up among numbers of several precisions", "Convert them all to float64.")
    return Column.of(column.matrix.astype(types.pop()), known_sources=column.sources), keys


def _as_python_time(key: Any, beside_dates: bool) -> Any:
    if not isinstance(key, np.datetime64 | np.timedelta64):
        return key
    return key.item() if beside_dates else pandas().Series([key])[0]


def _place(key: Any, places: dict[Any, int], nan_matches: bool) -> int | None:
    if not isinstance(key, Hashable):
        return None
    return (len(places) + 1 if nan_matches else None) if is_missing(key) else places.get(key)


def _group(item: Any) -> Any:
    """Items of one group can stand in one tensor. Any other item takes a path of its own."""
    fits = type(item) in (bool, float, str) or (type(item) is int and abs(item) < 2**63)
    return type(item) if fits or (isinstance(item, np.generic) and item.dtype.kind in "biufU") else id(item)


def pick(items: Sequence[Any], code: Value) -> Any:
    """``items[code]`` for the current row. On this path, the code is not ``len(items)``."""
    groups: defaultdict[Hashable, list[int]] = defaultdict(list)
    for place, item in enumerate(items):
        groups[_group(item)].append(place)
    *others, chosen = groups.values()
    for places in others:
        if paths.decide(items_at(code, np.isin(np.arange(len(items) + 1), places))):
            chosen = places
            break
    first = items[chosen[0]]
    if all(items[place] is first or items[place] == first for place in chosen):
        return first
    table = object_vector([str(first)] * (len(items) + 1)) if isinstance(first, str) else np.full(len(items) + 1, first)
    table[chosen] = [str(items[place]) if isinstance(first, str) else items[place] for place in chosen]
    if isinstance(first, str):
        Export.of(code.ctx).spellings.learn(UNKNOWN_SOURCE, table)
    column = Column.of(items_at(code, table))
    return Number(column, of_numpy=True) if isinstance(first, np.number | np.bool_) else scalar(column)


def _is_absent(code: Value, count: int) -> Any:
    return items_at(code, np.arange(count + 1) == count) if count else np.True_


def _fetched(key: Any, keys: Sequence[Any], items: Sequence[Any], error: Exception, matching: Matching = "hash") -> Any:
    code = position_among(key, keys, matching)
    paths.raise_where(_is_absent(code, len(keys)), error)
    return pick(items, code)


def _or_default(key: Any, keys: Sequence[Any], items: Sequence[Any], default: Any, matching: Matching = "hash") -> Any:
    return pick([*items, default], position_among(key, keys, matching))


# Python's containers


@replaces_method("builtins.dict", "__getitem__")
def _item_of_dict(table: dict[Any, Any], key: Any) -> Any:
    if getattr(table, "default_factory", None) or type(table).__name__ == "Counter":
        default = callee(getattr(table, "default_factory", int))()
        return _or_default(key, list(table), list(table.values()), default)
    if hasattr(table, "__missing__") and not isinstance(table, defaultdict):
        refuse("a mapping with __missing__")
    return _fetched(key, list(table), list(table.values()), KeyError("a value is not among a dict's keys"))


@replaces_method("builtins.dict", "get")
def _get_from_dict(table: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    if not holds_traced(key):
        return table.get(key, default)
    return _or_default(key, list(table), list(table.values()), default)


def _is_member(members: Any, key: Any, matching: Matching = "==") -> Any:
    members = list(members)
    if holds_traced(members):
        return any(key == member for member in members)
    return number(~_is_absent(position_among(key, members, matching), len(members))) if members else False


for _cls in ("builtins.dict", "builtins.set", "builtins.frozenset", "_collections_abc.dict_keys"):
    replaces_method(_cls, "__contains__")(lambda members, key: _is_member(members, key, "hash"))
for _cls in ("builtins.list", "builtins.tuple", "_collections_abc.dict_values"):
    replaces_method(_cls, "__contains__")(_is_member)
replaces_method("numpy.ndarray", "__contains__")(lambda array, key: _is_member(array.flat, key))


@replaces_method("builtins.range", "__contains__")
def _is_in_range(numbers: range, key: Any) -> Any:
    if not isinstance(key, Number) or not numbers:
        return _is_member((), key)
    low, high, value = min(numbers[0], numbers[-1]), max(numbers[0], numbers[-1]), key.matrix
    return number((value >= low) & (value <= high) & ((value - low) % numbers.step == 0))


@replaces_method("builtins.list", "__getitem__")
@replaces_method("builtins.tuple", "__getitem__")
@replaces_method("builtins.str", "__getitem__")
def item_of_sequence(items: Any, key: Any) -> Any:
    if not isinstance(key, Scalar):
        refuse(f"indexing a {type(items).__name__} by anything but one row's value", "Index a numpy array instead.")
    key = key.settled() if isinstance(key, Number) else key
    if not isinstance(key, Number) or not hasattr(key.cls, "__index__"):
        raise genuine((IndexError if isinstance(items, np.ndarray) else TypeError)("indices must be integers"))
    count = len(items)
    return _fetched(key, range(-count, count), [*items, *items], IndexError("an index is out of range"))


@replaces_method("builtins.list", "index")
@replaces_method("builtins.tuple", "index")
def _index_in_sequence(items: Sequence[Any], key: Any, /) -> Any:
    if holds_traced(items):
        return items.index(key)
    return _fetched(key, items, range(len(items)), ValueError("a value is not in a list"), "==")


# pandas' containers


def _labels(index: Any, key: Any) -> list[Any]:
    """The labels of an index that has a level for each part of the key."""
    if not index.is_unique:
        refuse("looking one value up in an index with repeated labels")
    if index.nlevels == 1:
        return _level(index, key)
    parts = zip(range(index.nlevels), key, strict=True)
    return list(zip(*(_level(index.get_level_values(level), part) for level, part in parts), strict=True))


def _level(labels: Any, key: Any) -> list[Any]:
    """The labels of one level, with a new object in place of each that pandas would not match with its equal."""
    dtype = getattr(labels.dtype, "categories", labels).dtype
    kind = key.column.kind if isinstance(key, Scalar) else "text" if isinstance(key, str) else None
    if dtype.name == "interval":
        refuse("looking one value up in an index of intervals", "Use map on the whole column.")
    if kind == "text" and (dtype.kind in "Mm" or dtype.name.startswith("period")):
        refuse_text_among_times()
    if kind == "time" and dtype.name.startswith("period"):
        refuse("looking a time up among periods", "Look up its strftime in the periods' astype(str).")
    items = _items(labels.astype(dtype) if dtype.kind == "f" else labels)
    if not isinstance(key, Number) or dtype.kind not in "biufO":
        return items
    cls = key.cls if key.column.dtype.kind == "b" else int  # pandas tells True from 1 in some kinds of index
    unmatched = {value for value in (0, 1) if cls(value) not in labels}
    return [object() if item in unmatched else item for item in items]


def _items(series: Any) -> list[Any]:
    return list(
        series.array if not isinstance(series.dtype, np.dtype) or series.dtype.kind in "Mm" else series.to_numpy()
    )


def _item_of_series(series: Any, key: Any) -> Any:
    if series.index.nlevels != (len(key) if isinstance(key, tuple) else 1):
        refuse("looking up part of a MultiIndex by one row's value")
    return _fetched(key, _labels(series.index, key), _items(series), KeyError("a value is not in an index"), "index")


def _get_from_series(series: Any, key: Any, default: Any = None) -> Any:
    if not holds_traced(key):
        return series.get(key, default)
    if series.ndim != 1 or series.index.nlevels != (len(key) if isinstance(key, tuple) else 1):
        refuse("this way of looking up one row's value in a fixed table")
    return _or_default(key, _labels(series.index, key), _items(series), default, "index")


def _located(indexer: Any, key: Any) -> Any:
    """``table.loc[key]`` and ``table.at[key]``."""
    table = indexer.obj
    if table.ndim == 1:
        return _item_of_series(table, key)
    if not isinstance(key, tuple) or len(key) != 2 or holds_traced(key[1]):
        refuse(
            "looking up a whole row of a fixed table", "Name one column, as in table.loc[key, column], or use merge."
        )
    with asking_the_library():
        return _item_of_series(table[key[1]], key[0])


def _is_in_interval(interval: Any, key: Any) -> Any:
    above = key >= interval.left if interval.closed_left else key > interval.left
    return above & (key <= interval.right if interval.closed_right else key < interval.right)


def _is_in_index(index: Any, key: Any) -> Any:
    if index.nlevels > 1:  # the first few levels will do
        parts = key if isinstance(key, tuple) else (key,)
        if len(parts) > index.nlevels:
            return False
        index, key = index.droplevel(list(range(len(parts), index.nlevels))), parts if len(parts) > 1 else parts[0]
    return _is_member(_labels(index.unique(), key), key, "index")


replaces_method("pandas.Series", "__getitem__")(_item_of_series)
replaces_method("pandas.Series", "get")(_get_from_series)
replaces_method("pandas.Series", "__contains__")(lambda series, key: _is_in_index(series.index, key))
replaces_method("pandas.Interval", "__contains__")(_is_in_interval)
for _cls in ("Index", "RangeIndex", "MultiIndex", "CategoricalIndex", "DatetimeIndex", "TimedeltaIndex", "PeriodIndex"):
    replaces_method(f"pandas.{_cls}", "__contains__")(_is_in_index)
for _cls in ("_LocIndexer", "_AtIndexer"):
    replaces_method(f"pandas.core.indexing.{_cls}", "__getitem__")(_located)
