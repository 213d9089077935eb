"""Python loops over the rows: ``for`` statements, comprehensions and generator expressions.

The loop's body stands for every row at once. It runs once for each path through it, and the items that it appends to
a list become one stand-in for the whole list. That is right only if no row leaves anything behind for the next one.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import lru_cache
from types import CodeType, FrameType, GeneratorType
from typing import Any

from onnxctx.array import Value
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.bytecode import is_rewritten
from onnxctx.tracing.engine.flow import flow_of, running, stored
from onnxctx.tracing.engine.symbolic import Opaque, Traced, refuse

_drained: ContextVar[FrameType | None] = ContextVar("drained", default=None)
_ITEMS_ADVICE = "Use len, in, count, or a comprehension over them."
_LOOP_ADVICE = "Use a for loop or a list comprehension that appends one item for each row."

# The tree of a finished loop, and what each of its paths appended -> the stand-in for the list
Collect = Callable[[paths.Paths, Callable[[paths.Node], list[Any]]], Any]


class Gathered(Opaque):
    """The only item of a real list that a loop over the rows has filled. It holds the stand-in for that list."""

    def __init__(self, whole: Any) -> None:
        super().__init__("part of a list that has an item for each row")
        self.whole = whole


def gathered(item: Any) -> Any:
    """The stand-in for a real list or an empty real frame that the code has filled with the rows, or else the item."""
    if type(item) is list:
        return item[0].whole if len(item) == 1 and type(item[0]) is Gathered else item
    return item.successor if type(item) is Filled else item


class Filled(Opaque):
    """What an empty real frame turns into when the code puts the rows into it."""

    successor: Any


def become(frame: Any, successor: Traced) -> None:
    """Have every reference to a real frame lead to a stand-in."""
    vars(frame).clear()
    object.__setattr__(frame, "__class__", Filled)
    Opaque.__init__(frame, "a DataFrame that was empty before the code filled it, in this way,")
    frame.successor = successor


class _LoopPaths(paths.Paths):
    appended: dict[int, list[Any]]  # on the current path, by the list's place in `lists`
    lists: list[list[Any]]


class Loop(Traced):
    """An iterator whose every item is ``element()``, once for each path through the loop's body.

    ``nested`` allows it inside another such loop, as for the words of one row's text.
    """

    noun = "loop over the rows"

    def __init__(self, like: Value, element: Callable[[], Any], collect: Collect, *, nested: bool = False) -> None:
        self._like, self._element, self._collect, self._nested = like, element, collect, nested
        self._tree: _LoopPaths | None = None

    def imitates(self) -> type:
        return type(iter([]))

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        frame = sys._getframe(1)
        if not is_rewritten(frame.f_code) or running(frame).name != "FOR_ITER":
            if self._nested:
                refuse("handing the items of one row's value to this function", _ITEMS_ADVICE)
            refuse("this use of a loop over the rows", _LOOP_ADVICE)
        if self._tree is None:
            self._tree = self._start(frame)
        elif paths.current() is self._tree and self._tree.frame is frame:
            self._tree.end(self._tree.appended)
        else:
            refuse("using an iterator over the rows twice, or leaving its loop early,", _LOOP_ADVICE)
        tree = self._tree
        if tree.done:
            self._finish(tree)
            raise StopIteration
        tree.begin()
        tree.appended = {}
        return self._element()

    def _start(self, frame: FrameType) -> _LoopPaths:
        if paths.row_paths() and not self._nested:
            refuse("a loop over all rows inside code that handles one row")
        if frame.f_code.co_flags & inspect.CO_GENERATOR and _drained.get() is not frame:
            refuse("this use of a generator over the rows", "Use a list comprehension.")
        body, carried = _loop_facts(frame.f_code, running(frame).offset)
        if carried:
            refuse(f"a loop over the rows that keeps `{carried}` from one row for later", _LOOP_ADVICE)
        outer = paths.current()
        outer.loops += 1
        key = outer.at, outer.loops
        tree = outer.inner.get(key)
        if not isinstance(tree, _LoopPaths):
            tree = _LoopPaths(self._like, by_row=True, outer=outer)
        tree.frame, tree.lists = frame, []

        def recover(error: Exception) -> bool:
            """An exception has ended the loop. Note it as the end of this path, and go on with the others."""
            link = error.__traceback__
            while link is not None and link.tb_frame is not frame:
                link = link.tb_next
            if link is None or flow_of(frame.f_code).at(link.tb_lasti).offset not in body or outer.recover:
                return False
            tree.end(error=error)
            tree.nodes, outer.inner[key] = _without_results(tree.nodes), tree
            return True

        tree.recover = recover
        return tree

    def _pass_on_errors(self, tree: paths.Paths) -> None:
        tree.pass_on_errors()

    def _finish(self, tree: _LoopPaths) -> None:
        tree.leave()
        tree.frame = tree.recover = None
        self._pass_on_errors(tree)
        for place, items in enumerate(tree.lists):
            whole = self._collect(tree, lambda node, place=place: node.result.get(place, []))  # type: ignore[misc]
            items.append(Gathered(whole))


def _without_results(nodes: list[paths.Node]) -> list[paths.Node]:
    """Reopen the paths that returned. They appended to lists of a run that is now abandoned."""
    for node in reversed(nodes):
        node.done = all(side.done for side in node.sides) if node.sides else node.error is not None
    return nodes


@lru_cache(maxsize=256)
def _loop_facts(code: CodeType, offset: int) -> tuple[set[int], str | None]:
    """The offsets of a loop's body, and a variable that it sets and that a later row or later code may read."""
    flow = flow_of(code)
    head = flow.at(offset)
    variables = sorted({name for item in flow.loop_body(head) for name in stored(item)})
    inside = flow.reachable(flow.following(head), [head, *([head.target] if head.target else [])])
    carried = next((name for name in variables if flow.is_read_after(head, name)), None)
    return {item.offset for item in inside} | {head.offset}, carried


def append(items: list[Any], item: Any) -> bool:
    """If a loop over the rows is appending to a list from outside it, note the item for this path and return True."""
    tree = paths.current()
    if not isinstance(tree, _LoopPaths) or id(items) in tree.created:
        return False
    if items or not any(id(items) in outer.created for outer in paths.outwards()):
        refuse("appending an item for each row to a list that is not new and empty")
    if not any(known is items for known in tree.lists):
        tree.lists.append(items)
    place = next(place for place, known in enumerate(tree.lists) if known is items)
    tree.appended.setdefault(place, []).append(gathered(item))
    return True


def loops_over_a_stand_in(item: Any) -> bool:
    """Whether this is a generator expression whose first ``for`` is such a loop."""
    frame = item.gi_frame if isinstance(item, GeneratorType) else None
    return frame is not None and isinstance(frame.f_locals.get(".0"), Loop)


def drained(generator: Any) -> list[Any]:
    """A generator's items as a list, also where it loops over the rows."""
    items: list[Any] = paths.created([])
    token = _drained.set(generator.gi_frame)
    try:
        for item in generator:
            if not append(items, item):
                items.append(item)
    finally:
        _drained.reset(token)
    return items
