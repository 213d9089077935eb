"""One row's list, such as its words, and loops over it."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import FrameType
from typing import Any

import numpy as np

from onnxctx.array import Value, op
from onnxctx.export.blocks.base import Lists, Unreadable
from onnxctx.export.frame import Frame
from onnxctx.export.spellings import GAP
from onnxctx.graph.types import STRING
from onnxctx.text.lists import RaggedLists
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.bytecode import is_rewritten
from onnxctx.tracing.engine.exceptions import asking_the_library, genuine
from onnxctx.tracing.engine.flow import running
from onnxctx.tracing.engine.loops import Loop
from onnxctx.tracing.engine.replacements import REPLACEMENTS
from onnxctx.tracing.engine.symbolic import Traced, refuse
from onnxctx.tracing.text.methods import require_fixed
from onnxctx.tracing.values.columns import OBJECT, Column
from onnxctx.tracing.values.numbers import Number, number
from onnxctx.tracing.values.scalars import Scalar, joins, scalar, scalar_for


@dataclass(frozen=True, eq=False)
class ListColumn(Column):
    """A column of lists. Its Frame pads them to one length, which only a later step needs."""

    lists: Any = None


def list_column(lists: RaggedLists, gaps: Value | None = None) -> ListColumn:
    padded = lists.padded(GAP)
    x = Frame((Lists(padded),), lists.source.positions, flat=True)
    return ListColumn(x, OBJECT, absent=gaps, lists=lists)


def lists_of(column: Column) -> RaggedLists:
    if isinstance(column, ListColumn):
        return column.lists  # type: ignore[no-any-return]
    padded: Any = column.x.lists
    return RaggedLists.of_matrix(padded, padded != GAP)


def wrapped(result: Any) -> Any:
    """The stand-in for what an operation on Values has given."""
    if isinstance(result, tuple):
        return tuple(map(wrapped, result))
    if isinstance(result, RaggedLists):
        return Items(result)
    return scalar(Column.of(result)) if result.dtype == STRING else number(result)


class Items(Scalar):
    """A list of texts or of numbers. It cannot be changed."""

    noun = "list in one row"
    real_class = "builtins:list"

    def __init__(self, lists: RaggedLists) -> None:
        self._lists = lists

    @cached_property
    def column(self) -> Column:  # type: ignore[override]
        return list_column(self.texts("a column of lists"))

    @property
    def _dtype(self) -> Any:
        return self._lists.items()[0].dtype

    def texts(self, use: str) -> RaggedLists:
        return self._lists if self._dtype == STRING else refuse(f"{use} of numbers")

    def _numbers(self, use: str) -> Value:
        return self._lists.items()[0] if self._dtype != STRING else refuse(f"{use} of a list of texts")

    def _length(self) -> Any:
        return number(self._lists.lengths())

    def __bool__(self) -> bool:
        return paths.decide(self._lists.lengths() > 0)

    def __getitem__(self, key: Any) -> Any:
        require_fixed("[]", *((key.start, key.stop, key.step) if isinstance(key, slice) else [key]))
        if isinstance(key, slice):
            with asking_the_library():
                [][key]
            return Items(self._lists.sliced(key))
        if not isinstance(key, int | np.integer):
            raise genuine(TypeError("list indices must be integers or slices"))
        items, present = self._lists.item(int(key))
        paths.raise_where(~present, IndexError("list index out of range"))
        return wrapped(items)

    def _unpacked(self, count: int) -> list[Any]:
        paths.raise_where(self._lists.lengths() != count, ValueError(f"there are not {count} values to unpack"))
        return [wrapped(self._lists.item(index)[0]) for index in range(count)]

    def count(self, value: Any) -> Any:
        require_fixed("count", value)
        items = self._lists.items()[0]
        comparable = isinstance(value, str if self._dtype == STRING else int | float)
        return number(self._lists.totals(items == value if comparable else np.zeros_like(items, bool)))

    def _contains(self, item: Any) -> Any:
        return self.count(item) > 0

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is not np.mean or len(args) > 1 or options:
            refuse(f"numpy's {function.__name__} on a {self.noun}")
        return Number(self._reduced("mean").column, of_numpy=True)

    def copy(self) -> Items:
        return self

    def _operate(self, name: str, other: Any, reflected: bool) -> Any:
        if name in ("eq", "ne") and type(other) is list and not other:
            return self._length() == 0 if name == "eq" else self._length() != 0
        if name != "add" or not isinstance(other, Items | list):
            refuse(f"this operator on a {self.noun}")
        own, theirs = self.texts("joining lists"), as_lists(other, self._lists.source.positions)
        return Items(theirs.followed_by(own) if reflected else own.followed_by(theirs))

    def _in_place(self, name: str, other: Any) -> Any:
        refuse(f"changing a {self.noun}", "Build a new list with +.")

    def _reduced(self, name: str) -> Any:
        """``sum``, ``any``, ``all``, ``min``, ``max`` or ``mean`` of the items."""
        lists, lengths = self._lists, self._lists.lengths()
        if name in ("any", "all"):
            truths = lists.totals(lists.items()[0] != ("" if self._dtype == STRING else 0))
            return number(truths > 0 if name == "any" else truths == lengths)
        items = self._numbers(name)
        if name in ("sum", "mean"):
            return number(lists.totals(items) if name == "sum" else lists.totals(items) / lengths)
        paths.raise_where(lengths == 0, ValueError(f"{name}() arg is an empty sequence"))
        if items.dtype.kind == "f":
            paths.reject(lists.totals(np.isnan(items)) > 0, f"the {name} of a list with NaN depends on its order")
        comparable = items.astype(np.int64) if items.dtype == bool else items
        return number(lists.with_items(comparable).extremes(name).astype(items.dtype))

    def __iter__(self) -> Iterator[Any]:
        return self._iterator(sys._getframe(1))

    def _iterator(self, caller: FrameType) -> Iterator[Any]:
        """``a, b = items`` asks for an iterator as a loop does, and needs the items one by one."""
        if is_rewritten(caller.f_code) and (instruction := running(caller)).name == "UNPACK_SEQUENCE":
            return iter(self._unpacked(instruction.arg))
        return _ItemLoop(self._lists)


@dataclass(frozen=True, eq=False)
class _SetColumn(ListColumn):
    """A column of sets. Only their sizes and members can be read, since their order changes between processes."""

    members: Any = None
    kind = "list"


def _refuse_order(*_: Any) -> Any:
    refuse("reading the items of a set in order")


class _DistinctItems(Scalar):
    """``set(items)``. Its order changes from one process to the next, so it cannot be looped over."""

    noun = "set of one row's texts"
    real_class = "builtins:set"

    def __init__(self, items: Items) -> None:
        self._items = items

    @cached_property
    def column(self) -> _SetColumn:  # type: ignore[override]
        lists = self._items.texts("a set").without_repeats()
        x = Frame(
            (Unreadable("a column of sets has no ONNX form. Take .str.len()."),), lists.source.positions, flat=True
        )
        return _SetColumn(x, OBJECT, lists=RaggedLists(lists.source, lists.counts, _refuse_order), members=self)

    def _length(self) -> Any:
        return number(self.column.lists.lengths())

    def _contains(self, item: Any) -> Any:
        return self._items._contains(item)

    def __bool__(self) -> bool:
        return bool(self._items)


def _of_items(function: Callable[..., Any], on_items: Callable[[Items], Any]) -> Callable[..., Any]:
    def _on_lists_too(iterable: Any, /, *rest: Any, **options: Any) -> Any:
        items = iterable._items() if isinstance(iterable, Scalar) and iterable._is_instance(str) else iterable
        if isinstance(items, Items) and not rest and not options:
            return on_items(items)
        return function(iterable, *rest, **options)

    return _on_lists_too


for _name in ("sum", "any", "all", "min", "max"):
    _otherwise = REPLACEMENTS.get(f"builtins.{_name}", getattr(builtins, _name))
    REPLACEMENTS[f"builtins.{_name}"] = _of_items(_otherwise, partial(Items._reduced, name=_name))
REPLACEMENTS["builtins.list"] = _of_items(REPLACEMENTS["builtins.list"], lambda items: items)
REPLACEMENTS["builtins.set"] = _of_items(set, _DistinctItems)
scalar_for("list")(lambda column: column.members if isinstance(column, _SetColumn) else Items(lists_of(column)))


def as_lists(value: Any, like: Value) -> RaggedLists:
    """One row's list of texts, which may be a real list of stand-ins and fixed texts."""
    if isinstance(value, Items):
        return value.texts("a list")
    if not all(item._is_instance(str) if isinstance(item, Traced) else isinstance(item, str) for item in value):
        refuse("a list of anything but texts as one row's value")
    cells = [item.matrix if isinstance(item, Scalar) else Column.constant(like, item).matrix for item in value or [""]]
    matrix = op.Concat(*cells, axis=1)
    return RaggedLists.of_matrix(matrix, np.full_like(matrix, bool(value), bool))


@joins("list")
def _joined(tree: paths.Paths, get: Callable[[paths.Node], Any]) -> Column:
    ends = {node: get(node) for node in tree.results if isinstance(get(node), Items | _DistinctItems | list)}
    gaps = tree.select(lambda node: np.bool_(node not in ends))
    gaps = gaps if isinstance(gaps, Value) else None
    if sets := [value for value in ends.values() if isinstance(value, _DistinctItems)]:
        return replace(sets[0].column, absent=gaps) if len(ends) == 1 else refuse("a set on one of several paths")
    options = [as_lists(value, tree.like) for value in ends.values()]
    numbers = {node: np.int64(position) for position, node in enumerate(ends)}
    lists = options[0] if len(options) == 1 else RaggedLists.chosen(tree.select(numbers.get), options)
    return list_column(lists, gaps)


class _ItemLoop(Loop):
    """Its body runs on the items of all the rows at once, so it cannot read anything else of a row."""

    def __init__(self, lists: RaggedLists) -> None:
        self._lists, self._items = lists, op.Identity(lists.items()[0][:, None])
        self._items.declared([f"items of {self._items.name}", 1])
        super().__init__(self._items, lambda: wrapped(self._items), self._collected, nested=True)

    def _own(self, values: Any) -> Value:
        """What a tree gives for each item, as a vector."""
        if not isinstance(values, Value):
            return np.full_like(
                self._items, values, object if isinstance(values, str) else np.asarray(values).dtype
            ).ravel()
        if _reads_inputs(values, self._items):
            refuse("reading another value of the row inside a loop over its list", "Use it after the loop.")
        return values.ravel()

    def _pass_on_errors(self, tree: paths.Paths) -> None:
        for flags, error in tree.errors():
            paths.raise_where(self._lists.totals(self._own(flags)) > 0, error)

    def _collected(self, tree: paths.Paths, appended: Callable[[paths.Node], list[Any]]) -> Items:
        found = [item for node in tree.results for item in appended(node)]
        classes = {item.imitates() if isinstance(item, Traced) else type(item) for item in found}
        if (
            any(len(appended(node)) > 1 for node in tree.results)
            or len(classes) > 1
            or not classes <= {str, bool, int, float}
        ):
            refuse("a loop over one row's list that adds several items at once, or items of several types,")

        def item(node: paths.Node) -> Any:
            own = next(iter(appended(node)), None)
            if isinstance(own, Scalar):
                return own.column.x.dense()  # now that the loop has ended, `matrix` would declare a value for each row
            return own if own is None or isinstance(own, str) else np.array(own)[()]

        kept = tree.select(lambda node: np.bool_(len(appended(node)) > 0))
        return Items(
            self._lists.with_items(self._own(tree.select(item)), None if kept is np.True_ else self._own(kept))
        )


def _reads_inputs(values: Value, items: Value) -> bool:
    """Whether the values depend on the model's inputs by any other way than through the items."""
    ctx, pending, seen = values.ctx, [values.name], {items.name}
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            if (producer := ctx.get_producer(name)) is not None:
                pending += producer.reads
            elif not ctx.is_constant(name):
                return True
    return False
