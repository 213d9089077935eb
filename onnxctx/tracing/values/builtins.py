"""Python's built-in functions on stand-ins."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnxctx.tracing.engine import hooks, paths
from onnxctx.tracing.engine.calling import callee
from onnxctx.tracing.engine.exceptions import genuine, is_genuine
from onnxctx.tracing.engine.loops import gathered
from onnxctx.tracing.engine.replacements import REPLACEMENTS, always, replaces
from onnxctx.tracing.engine.symbolic import Opaque, Traced, refuse
from onnxctx.tracing.values.columns import Column
from onnxctx.tracing.values.lists import EachRow, RowList
from onnxctx.tracing.values.numbers import Number, number
from onnxctx.tracing.values.scalars import Scalar, for_each_row, matrix_of

_UNSET: Any = object()


@replaces("builtins.len")
def _len(item: Any, /) -> Any:
    return item._length() if isinstance(item, Traced) else len(item)


@replaces("builtins.isinstance")
def _isinstance(item: Any, classes: Any, /) -> bool:
    return item._is_instance(classes) if isinstance(item, Traced) else isinstance(item, classes)


@replaces("builtins.type")
def _type(item: Any, /) -> type:
    return item.imitates() if isinstance(item, Traced) else type(item)


@replaces("builtins.callable")
def _callable(item: Any, /) -> bool:
    return False


@replaces("builtins.getattr")
@always
def _getattr(owner: Any, name: str, default: Any = _UNSET, /) -> Any:
    try:
        return hooks.attribute(name, owner)
    except AttributeError as error:
        below = error.__traceback__ and error.__traceback__.tb_next  # this function only hands the look-up on
        if not is_genuine(error.with_traceback(below)):
            raise
        if default is _UNSET:
            raise genuine(error) from None
        return default


@replaces("builtins.hasattr")
@always
def _hasattr(owner: Any, name: str, /) -> bool:
    if isinstance(owner, Traced) and owner._has(name) and name not in ("str", "dt", "cat", "sparse", "list", "struct"):
        return True
    absent = object()
    return _getattr(owner, name, absent) is not absent


@replaces("builtins.setattr")
@always
def _setattr(owner: Any, name: str, value: Any, /) -> None:
    hooks.set_attribute(name, value, owner)


def _converted(cls: type, item: Any, /) -> Any:
    """``int(item)`` and ``float(item)``."""
    if not hasattr(type(item), "_as_number"):
        refuse(f"{cls.__name__}() of a {getattr(item, 'noun', type(item).__name__)}", "Use astype.")
    return item._as_number(cls)


@replaces("builtins.bool")
def _bool(item: Any, /) -> Any:
    return item._as_number(bool) if isinstance(item, Number) else bool(item)


def _as_numpy_scalar(cls: Any, item: Any, /) -> Any:
    """``np.float64(item)`` and its kind."""
    if isinstance(item, Scalar):
        whole = np.dtype(cls).kind in "iu"
        return Number(Column.of(item._as_number(int if whole else float).matrix.astype(cls)), of_numpy=True)
    return callee(np.asarray)(item).astype(cls) if getattr(item, "ndim", 1) else item.astype(cls)


for _cls in (int, float):
    REPLACEMENTS[f"builtins.{_cls.__name__}"] = partial(_converted, _cls)
for _name in ("float32", "float64", "int8", "int16", "int32", "int64"):
    REPLACEMENTS[f"numpy.{_name}"] = partial(_as_numpy_scalar, getattr(np, _name))


def _only_scalars(item: Any) -> Scalar:
    return item if isinstance(item, Scalar) else refuse(f"turning a {type(item).__name__} of values into text")


REPLACEMENTS["builtins.str"] = lambda item, /: _only_scalars(item)._as_text()
REPLACEMENTS["builtins.repr"] = lambda item, /: _only_scalars(item)._repr()
REPLACEMENTS["builtins.format"] = lambda item, spec="", /: _only_scalars(item)._as_text(spec)


def _extreme(better: Callable[[Any, Any], Any], *items: Any, key: Any = None, default: Any = _UNSET) -> Any:
    """``min`` and ``max``. Numbers of one type need no fork."""
    if len(items) == 1 and isinstance(items[0], Traced) and items[0]._loop() is not None:
        refuse("Python's min or max over the rows", "Use the method, as in X.max().")
    values = list(items[0]) if len(items) == 1 else list(items)
    if key is not None or not values:
        options = {} if default is _UNSET else {"default": default}
        return (max if better is operator.gt else min)(values, key=key and callee(key), **options)
    best = values[0]
    for item in values[1:]:
        wins, pair = better(item, best), (item, best)
        plain = all(
            not v.of_numpy and v.column.dtype == v.matrix.dtype if isinstance(v, Number) else True for v in pair
        )
        classes = {v.cls if isinstance(v, Number) else type(v) for v in pair}
        if isinstance(wins, Number) and plain and classes in ({int}, {float}):
            best = number(np.where(wins.matrix, *map(matrix_of, pair)))
        else:
            best = item if wins else best
    return best


REPLACEMENTS["builtins.max"] = partial(_extreme, operator.gt)
REPLACEMENTS["builtins.min"] = partial(_extreme, operator.lt)
REPLACEMENTS["operator.getitem"] = hooks.subscript
REPLACEMENTS["operator.contains"] = lambda container, item, /: hooks.contains(False, item, container)


# Iterators


def _loops(iterables: tuple[Any, ...]) -> list[Any] | None:
    """For iterables that each have an item for each row: what their ``_loop`` gives. None if none has."""
    loops = [item._loop() if isinstance(item, Traced) else None for item in iterables]
    if any(loops) and not all(loops):
        refuse("pairing the rows with a fixed number of values")
    return loops if any(loops) else None


@replaces("builtins.zip")
def _zip(*iterables: Any, strict: bool = False) -> Any:
    loops = _loops(iterables)
    if loops is None:
        return zip(*iterables, strict=strict)
    return EachRow(loops[0][0], lambda: tuple(item() for _, item in loops))


@replaces("builtins.map")
@always
def _map(function: Any, /, *iterables: Any) -> Any:
    loops, traced = _loops(iterables), callee(function)
    if loops is None:
        return map(traced, *iterables)
    return EachRow(loops[0][0], lambda: traced(*(item() for _, item in loops)))


@replaces("builtins.enumerate")
def _enumerate(iterable: Any, start: int = 0) -> Any:
    loops = _loops((iterable,))
    position = Opaque("a row's position in the batch", cls=int)
    return enumerate(iterable, start) if loops is None else EachRow(loops[0][0], lambda: (position, loops[0][1]()))


@replaces("builtins.list")
def _list(iterable: Any = (), /) -> Any:
    if isinstance(iterable, RowList) or (isinstance(iterable, Scalar) and iterable.column.kind == "list"):
        return iterable
    loops = _loops((iterable,))
    if loops is None:
        return paths.created(list(iterable))
    return RowList.of(for_each_row(*loops[0]), lambda node: gathered(node.result))
