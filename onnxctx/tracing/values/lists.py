"""Python lists and iterators that have an item for each row."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import Any

from onnxctx.array import Value
from onnxctx.export.frame import Frame
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.loops import Loop
from onnxctx.tracing.engine.symbolic import Traced, refuse
from onnxctx.tracing.values.columns import OBJECT, Column
from onnxctx.tracing.values.counts import row_count
from onnxctx.tracing.values.scalars import Results, Scalar, element, joined, kind_of_result


class EachRow(Traced):
    """An iterator with an item for each row, such as ``zip(X.a, X.b)``. ``item()`` gives the current one."""

    noun = "iterator over the rows"
    real_class = "builtins:zip"

    def __init__(self, like: Value, item: Callable[[], Any]) -> None:
        self._like, self._item, self._used = like, item, False

    def _loop(self) -> tuple[Value, Callable[[], Any]]:
        if self._used:
            refuse("using an iterator over the rows twice")
        self._used = True
        return self._like, self._item

    def __iter__(self) -> Iterator[Any]:
        return loop_over(self)


def loop_over(rows: Traced) -> Loop:
    """What a ``for`` statement gets for something that has an item for each row."""

    def collect(tree: paths.Paths, appended: Callable[[paths.Node], list[Any]]) -> RowList:
        if any(len(appended(node)) != 1 for node in tree.results):
            refuse("a loop that does not append exactly one item for each row")
        return RowList.of(tree, lambda node: appended(node)[0])

    like, item = rows._loop()
    return Loop(like, item, collect)


class RowList(Traced):
    """A list with an item for each row: a single value or, if ``holds`` says so, a list, a tuple or a dict of them."""

    noun = "list with an item for each row"
    real_class = "builtins:list"

    def __init__(self, columns: dict[Hashable, Column] | Column, holds: type | None = None) -> None:
        self.columns = {None: columns} if isinstance(columns, Column) else columns
        self.holds = holds

    @staticmethod
    def of(tree: paths.Paths, results: Results) -> RowList:
        """From what the paths through a row's code give."""
        given = [results(node) for node in tree.results]
        fields = [fields_of(result) for result in given]
        if any(own is None for own in fields):
            return RowList(joined(tree, results))
        if len({tuple(own or ()) for own in fields}) > 1:
            refuse("rows whose keys or lengths differ")
        by_node = dict(zip(tree.results, fields, strict=True))
        columns = {key: joined(tree, lambda node, key=key: by_node[node][key]) for key in fields[0] or ()}  # type: ignore[misc,index]
        named = isinstance(given[0], dict) or _is_series(given[0])
        return RowList(columns, dict if named else tuple if isinstance(given[0], tuple) else list)

    @property
    def column(self) -> Column:
        if self.holds is not None:
            refuse(f"this use of a list of {self.holds.__name__}s")
        return self.columns[None]

    @property
    def _like(self) -> Value:
        return next(iter(self.columns.values())).x.like

    def frame(self) -> Frame:
        blocks = tuple(block for column in self.columns.values() for block in column.x.blocks)
        if self.holds is dict:
            return Frame(blocks, self._like, "records", tuple(self.columns))
        return Frame(blocks, self._like, flat=self.holds is None).as_array()

    def _length(self) -> Any:
        return row_count(self._like)

    def __bool__(self) -> bool:
        return True

    def _loop(self) -> tuple[Value, Callable[[], Any]]:
        def item() -> Any:
            # Each item of a list has its own type, whatever the other rows hold.
            own = {
                key: c if c.widens is None else replace(c, dtype=OBJECT, widens=None) for key, c in self.columns.items()
            }
            values = {key: element(column) for key, column in own.items()}
            if self.holds is None:
                return values[None]
            return paths.created(values if self.holds is dict else self.holds(values.values()))

        return self._like, item

    def __iter__(self) -> Iterator[Any]:
        return loop_over(self)

    def copy(self) -> RowList:
        return self


def _is_series(item: Any) -> bool:
    return (item.imitates() if isinstance(item, Traced) else type(item)).__name__ == "Series"


def fields_of(result: Any) -> dict[Hashable, Any] | None:
    """The values in one row's result by key or by position, or None if it is a single value or a list of texts."""
    if isinstance(result, Traced):
        return result._fields() if not isinstance(result, Scalar) and hasattr(type(result), "_fields") else None
    if isinstance(result, dict) or _is_series(result):
        return dict(result.items())
    if isinstance(result, tuple) or (isinstance(result, list) and any(kind_of_result(v) != "text" for v in result)):
        return dict(enumerate(result))
    return None
