"""Joins a row's paths where they meet again, so that twenty ``if`` statements in a row do not make a million paths.

Each path is stopped where branches of the code meet. Those that have arrived at one place, and whose variables differ
only in numbers and texts, go on as one path, with each such variable chosen by ``where``. A trace function, as a
debugger has, reads and sets the variables.
"""

from __future__ import annotations

import dis
import inspect
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.bytecode import Instruction, is_rewritten
from onnxctx.tracing.engine.exceptions import Paused
from onnxctx.tracing.engine.flow import Flow, flow_of, running


@dataclass(frozen=True)
class _Arrival:
    """A path that waits at a meeting point."""

    position: tuple[int, ...]  # in the run of the code, so that the path that is furthest behind goes on first
    state: Hashable  # equal for the paths that can be joined
    values: dict[str, Any]  # the variables that may differ between those
    known: dict[str, bool]


class RejoinedPaths(paths.Paths):
    """``type_of(value)`` is None for a value that cannot be joined. ``join(tree, type, values by node)`` joins them."""

    most_runs = 4 * paths.MAX_PATHS
    type_of: Callable[[Any], Hashable]
    join: Callable[[paths.Paths, Any, dict[paths.Node, Any]], Any]

    def explore(self, code: Callable[[], Any]) -> None:
        while not self.done:
            super().explore(lambda: self._watched(code))
            waiting = {node: node.result for node in self.results if isinstance(node.result, _Arrival)}
            first = min((arrival.position for arrival in waiting.values()), default=None)
            groups: defaultdict[Hashable, dict[paths.Node, _Arrival]] = defaultdict(dict)
            for node, arrival in waiting.items():
                if arrival.position == first:
                    groups[arrival.state][node] = arrival
            for group in groups.values():
                self._go_on(group)
            self._update()

    def _watched(self, code: Callable[[], Any]) -> Any:
        self.calls: list[_Call] = []
        self.begun: Counter[paths.Node] = Counter()  # how many calls have begun at each node
        earlier = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            return code()
        except Paused as paused:
            return paused.args[0]
        finally:
            sys.settrace(earlier)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        plain = is_rewritten(frame.f_code) and not frame.f_code.co_flags & inspect.CO_GENERATOR
        return _Call(self) if plain and paths.current() is self else None

    def _go_on(self, group: dict[paths.Node, _Arrival]) -> None:
        first, *others = group.values()
        values = {
            name: self.join(self, self.type_of(value), {node: own.values[name] for node, own in group.items()})
            for name, value in first.values.items()
            if not all(paths.same(*(getattr(v, "matrix", v) for v in (value, own.values[name]))) for own in others)
        }
        known = {key: answer for key, answer in first.known.items() if all(o.known.get(key) == answer for o in others)}
        after = paths.Node()
        self.nodes.append(after)
        for node in group:
            node.after, node.result = after, (values, known)

    def end(self, result: Any = None, error: Exception | None = None) -> None:
        super().end(result, error)
        self._update()

    def _update(self) -> None:
        for node in reversed(self.nodes):
            if node.after or node.sides:
                node.done = all(side.done for side in node.sides or [node.after or node])


class _Call:
    """The trace function of one call of the user's code.

    Two paths hold the same object if it was made at the same node, before they parted or after they were joined.
    """

    def __init__(self, tree: RejoinedPaths) -> None:
        self.tree, self.began = tree, (tree.at, tree.begun[tree.at])
        tree.begun[tree.at] += 1
        self.outer: tuple[int, ...] = tree.calls[-1].position if tree.calls else ()
        self.position: tuple[int, ...] = self.outer
        self.loops: dict[int, tuple[paths.Node, int]] = {}  # by its offset: where a loop began, and its turns so far
        self.objects: dict[str, tuple[Any, paths.Node]] = {}
        tree.calls.append(self)

    def __call__(self, frame: FrameType, event: str, argument: Any) -> _Call:
        if event == "return":
            self.tree.calls.pop()
        elif event == "line" and paths.current() is self.tree:
            self._on_line(frame)
        return self

    def _on_line(self, frame: FrameType) -> None:
        tree, here = self.tree, running(frame)
        heads, live = _place(frame.f_code, here.offset)
        self.loops = {head: self.loops.get(head, (tree.at, 0)) for head in heads}
        if here.offset in self.loops:
            self.loops[here.offset] = self.loops[here.offset][0], self.loops[here.offset][1] + 1
        self.position = (*self.outer, *(n for head, (_, turn) in self.loops.items() for n in (head, turn)), here.offset)
        if live is None:
            return
        variables, values, state = frame.f_locals, {}, []
        for name in (name for name in live if name in variables):
            value = variables[name]
            if (kind := tree.type_of(value)) is not None:
                values[name] = value
            elif name not in self.objects or self.objects[name][0] is not value or isinstance(value, Iterator):
                self.objects[name] = value, tree.at
            state.append((name, kind if kind is not None else self.objects[name][1]))
        if tree.at.after is None:
            same = self.began, frame.f_code, tree.written_at, *self.loops.items(), *state
            raise Paused(_Arrival(self.position, same, values, dict(tree.known)))
        (joined, known), tree.at = tree.at.result, tree.at.after
        tree.known = dict(known)
        for name, value in joined.items():
            variables[name] = value


@lru_cache(maxsize=4096)
def _place(code: CodeType, offset: int) -> tuple[list[int], list[str] | None]:
    """The ``for`` loops around an instruction. If branches meet there between statements, the variables in use."""
    flow, (loops, depths, sources) = flow_of(code), _shape(code)
    here = flow.at(offset)
    heads = [head.offset for head, body in loops if here in body]
    if sources[here] < 2 or depths.get(here) != len(heads):  # the stack holds only the loops' iterators
        return heads, None
    names = [name for name in code.co_varnames if flow.is_read_after(here, name)]
    return heads, list(dict.fromkeys([*names, *code.co_cellvars]))


@lru_cache(maxsize=256)
def _shape(code: CodeType) -> tuple[list[Any], dict[Instruction, int], Counter[Instruction]]:
    """The loops with their bodies, and for each instruction the depth of the stack and the number of ways to it."""
    flow = flow_of(code)
    loops = [(item, flow.loop_body(item)) for item in flow.instructions if item.name == "FOR_ITER"]
    sources = Counter(after for item in flow.instructions for after in flow.successors(item, handlers=False))
    return loops, _stack_depths(flow), sources


def _stack_depths(flow: Flow) -> dict[Instruction, int]:
    depths, pending = {flow.instructions[0]: 0}, [flow.instructions[0]]
    while pending:
        item = pending.pop()
        code = dis.opmap[item.name]
        argument = item.arg if code in getattr(dis, "hasarg", range(dis.HAVE_ARGUMENT, 256)) else None
        for after in flow.successors(item, handlers=False):
            if after not in depths:
                depths[after] = depths[item] + dis.stack_effect(code, argument, jump=after is item.target)
                pending.append(after)
    return depths
