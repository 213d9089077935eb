"""Follows every path through traced code.

When the code needs the truth of a symbolic condition, it is given one answer, and is later run again with the other.
The runs form a tree, whose results are joined with ``where``. An operation that raises for some rows is such a
condition too. A path that ends in an exception becomes a check that rejects its rows.

There are two kinds of tree. That of a whole function forks on conditions about the batch, such as "some row has a
missing value". That of ``apply``, or of a loop over the rows, forks on conditions that each row answers for itself.
"""

from __future__ import annotations

import linecache
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from types import FrameType
from typing import Any, NoReturn, TypeVar

import numpy as np

from onnxctx.array import Value, require_all
from onnxctx.array.checks import Failure, diverted
from onnxctx.array.rewrites import differs_only_where
from onnxctx.errors import UnsupportedError
from onnxctx.export.state import Export
from onnxctx.graph.context import OnnxContext
from onnxctx.tracing.engine.bytecode import is_rewritten
from onnxctx.tracing.engine.exceptions import Limit, RejectedPath, cause_of, genuine, is_genuine
from onnxctx.tracing.engine.flow import flow_of, running, users_frames

MAX_PATHS = 1024
T = TypeVar("T")

_current: ContextVar[Paths] = ContextVar("paths")
_chosen_rows: ContextVar[Value | None] = ContextVar("chosen_rows", default=None)


class TooManyPaths(Exception):
    """A tree that was given a ``budget`` has spent it."""


@dataclass(eq=False)
class Node:
    """A point on a path: a fork if it has ``sides``, and otherwise the end of the path once it is ``done``."""

    parent: Node | None = None
    condition: Value | None = None  # None at a fork that the model cannot see, whose sides must agree
    sides: tuple[Node, Node] | None = None  # for a true condition, and for a false one
    after: Node | None = None  # where the path goes on, once it has been joined with others
    done: bool = False
    # At a fork that the model cannot see: called if the sides disagree, to allow the first or to refuse.
    prefer: Callable[[], Any] | None = None
    second_may_fail: bool = False  # whether an error on the second side alone counts as agreement
    result: Any = None
    error: Exception | None = None


@dataclass(eq=False)
class Paths:
    """The tree of paths through one piece of code, which is run until the tree is ``done``."""

    like: Value  # anything with one item for each row
    by_row: bool
    frame: FrameType | None = None  # the frame that runs the code
    outer: Paths | None = None
    nodes: list[Node] = field(default_factory=lambda: [Node()])
    created: dict[int, Any] = field(default_factory=dict)  # the containers that the current path has made
    # Offered an exception that has left the code. True if an inner tree took it, and the path must be run again.
    recover: Callable[[Exception], bool] | None = None
    inner: dict[Hashable, Paths] = field(default_factory=dict)  # loops that must survive such a second run
    runs: int = 0
    budget: int | None = None  # of runs, after which another way is tried
    written_at: Node | None = None  # where the current path last changed an object
    loops: int = 0  # how many the current path has begun
    known: dict[str, bool] = field(default_factory=dict)
    _choices: int = 0

    most_runs = MAX_PATHS

    def __post_init__(self) -> None:
        self.at = self.nodes[0]

    @property
    def done(self) -> bool:
        return self.nodes[0].done

    def begin(self) -> None:
        """Start a path, and make this the tree that conditions are put to."""
        self.runs += 1
        self.written_at = None
        if self.runs == self.budget:
            raise TooManyPaths
        if self.runs > self.most_runs:
            raise UnsupportedError(
                f"the code has more than {self.most_runs} paths. Split it into several functions that are applied "
                "in turn, or write its conditions with np.where."
            )
        self.at, self.known, self.created, self.loops, self._choices = self.nodes[0], {}, {}, 0, 0
        _current.set(self)

    def leave(self) -> None:
        if self.outer is not None:
            _current.set(self.outer)

    def end(self, result: Any = None, error: Exception | None = None) -> None:
        node: Node | None = self.at
        self.at.result, self.at.error = result, error
        while node is not None and (node.sides is None or all(side.done for side in node.sides)):
            node.done, node = True, node.parent

    def fork(self, condition: Value | None, failing: tuple[bool, Exception] | None = None) -> bool:
        """The answer on this path. ``failing`` is an answer that is known to end in that error, so it is not run."""
        if condition is not None and condition.name in self.known:
            answer = self.known[condition.name]
            if failing and failing[0] == answer:
                raise genuine(failing[1])
            return answer
        node = self.at
        if node.sides is None:
            node.condition, node.sides = condition, (Node(node), Node(node))
            self.nodes += node.sides
            if failing:
                side = node.sides[not failing[0]]
                side.done, side.error = True, failing[1]
        answer = not node.sides[0].done
        self.at = node.sides[not answer]
        self._choices += failing is None
        if condition is not None:
            self.known[condition.name] = answer
        return answer

    def fork_unseen(self, key: str, prefer: Callable[[], Any], *, second_may_fail: bool = False) -> bool:
        """Fork on something that the model cannot observe, once for each key."""
        if key not in self.known:
            self.at.prefer, self.at.second_may_fail = prefer, second_may_fail
            self.known[key] = self.fork(None)
        return self.known[key]

    def explore(self, code: Callable[[], Any]) -> None:
        """Run the code once for each path."""
        self.frame = sys._getframe()
        token, rows = _current.set(self), _chosen_rows.set(_chosen_rows.get() if self.outer else None)
        try:
            while not self.done:
                self.begin()
                try:
                    result = code()
                except Exception as error:
                    if not is_genuine(error):
                        raise
                    inner = _current.get()
                    if inner is not self and inner.recover and inner.recover(error):
                        continue
                    self._require_finished_loops()
                    self.end(error=error)
                else:
                    self._require_finished_loops()
                    self.end(result)
                self.inner.clear()
        finally:
            _current.reset(token)
            _chosen_rows.reset(rows)
            self.frame = None

    def _require_finished_loops(self) -> None:
        if _current.get() is not self:
            raise UnsupportedError(
                "the code leaves a loop over the rows early, so that one row decides about the others. "
                "Handle each row inside the loop, without break or return."
            )

    @property
    def results(self) -> list[Node]:
        """The ends of the paths that return."""
        return [node for node in self.nodes if node.sides is None and node.after is None and node.error is None]

    def fold(self, end: Callable[[Node], T | None], join: Callable[[Node, T, T], T]) -> T | None:
        """Combine what ``end`` gives for each end of a path. None stands for "it does not matter"."""
        found: dict[Node, T | None] = {}
        for node in reversed(self.nodes):  # each node comes after its parent
            if node.after:
                found[node] = found[node.after]
            elif node.sides is None:
                found[node] = end(node)
            else:
                yes, no = (found.pop(side) for side in node.sides)
                found[node] = no if yes is None else yes if no is None else join(node, yes, no)
        return found[self.nodes[0]]

    def select(self, end: Callable[[Node], Any]) -> Any:
        """For each row, what ``end`` gives for the path that the row takes: a Value, or a constant if all agree."""
        return self.fold(lambda node: None if node.error else end(node), self._selected)

    def _selected(self, fork: Node, yes: Any, no: Any) -> Any:
        if same(yes, no):
            return yes
        if fork.condition is None:
            assert fork.prefer
            fork.prefer()
            return yes
        if not self.by_row and differs_only_where(fork.condition, yes, no):  # as in `if flags.any(): X[flags] = 0`
            return yes
        return choose(fork.condition if self.by_row else self._in_any_row(fork.condition), yes, no)

    def _in_any_row(self, flags: Value) -> Value:
        Export.of(self.like.ctx).whole_batch = True
        return np.any(flags)

    @property
    def has_choices(self) -> bool:
        """Whether the path so far has passed a fork at which the other side does not simply fail."""
        return self._choices > 0

    def errors(self) -> list[tuple[Any, Exception]]:
        """Each error that a path has raised, with flags for the rows that raise it."""
        errors = {_identity(node.error): node.error for node in self.nodes if node.error}
        return [(self.fold(partial(_ends_in, key), self._failed), error) for key, error in errors.items()]

    def pass_on_errors(self) -> None:
        """Raise, in the code around this tree of rows, what its paths have raised."""
        for flags, error in self.errors():
            if not self.results:
                raise genuine(error)
            raise_where(flags, error)

    def _failed(self, fork: Node, yes: Any, no: Any) -> Any:
        """Where the model cannot see a fork, a row that fails on one side only follows the preferred side."""
        if fork.second_may_fail or (fork.condition is None and fork.sides and all(map(_always_fails, fork.sides))):
            return yes
        return self._selected(fork, yes, no)

    def require_no_errors(self) -> None:
        """Turn the paths of a whole function that end in an error into checks."""

        def join(fork: Node, yes: _Failures | Exception, no: _Failures | Exception) -> _Failures | Exception:
            flags: Any = fork.condition
            if isinstance(yes, Exception) and isinstance(no, Exception):
                return no if isinstance(no, Limit) else yes  # only a limit may be claimed for rows that have an answer
            if isinstance(yes, Exception) or isinstance(no, Exception):
                error, rest, flags = (
                    (yes, no, flags) if isinstance(yes, Exception) else (no, yes, ~self._in_any_row(flags))
                )
                assert isinstance(error, Exception) and isinstance(rest, dict)
                rest[flags.name, cause_of(error), isinstance(error, Limit)] = flags
                return rest
            both = {key: failing for key, failing in yes.items() if key in no}
            for side, taken in ((yes, True), (no, False)):
                for key in [key for key in side if key not in both]:
                    failing = side[key] & (self._in_any_row(flags) if taken else ~self._in_any_row(flags))
                    both[failing.name, key[1], key[2]] = failing
            return both

        failures = self.fold(lambda node: node.error or {}, join)
        if isinstance(failures, Exception):
            raise failures if isinstance(failures, Limit) else genuine(failures)
        for (_, cause, limit), flags in reversed((failures or {}).items()):
            require_all(~flags, cause, limit=limit)


# The flags of failing rows, by their variable's name, the cause, and whether it is a limit of the model.
_Failures = dict[tuple[str, str, bool], Value]


def _identity(error: Exception | None) -> Hashable:
    return error and (type(error), *(item for item in error.args if isinstance(item, str)))


def _ends_in(identity: Hashable, node: Node) -> Any:
    return np.bool_(_identity(node.error) == identity)


def _always_fails(node: Node) -> bool:
    if node.after:
        return _always_fails(node.after)
    return node.error is not None if node.sides is None else all(map(_always_fails, node.sides))


def same(a: Any, b: Any) -> bool:
    """Whether two Values or constants are certain to be equal."""
    if isinstance(a, Value) or isinstance(b, Value):
        return isinstance(a, Value) and isinstance(b, Value) and a.name == b.name
    return bool(a == b or (a != a and b != b))


def choose(condition: Value, yes: Any, no: Any) -> Any:
    """``np.where``, with fewer nodes where a side is a constant flag."""
    if isinstance(yes, np.bool_) and isinstance(no, np.bool_):
        return condition if yes else ~condition
    if isinstance(yes, np.bool_):
        return condition | no if yes else ~condition & no
    if isinstance(no, np.bool_):
        return ~condition | yes if no else condition & yes
    return np.where(condition, yes, no)


def current() -> Paths:
    return _current.get()


def outwards() -> Iterator[Paths]:
    paths = _current.get(None)
    while paths is not None:
        yield paths
        paths = paths.outer


def row_paths() -> Paths | None:
    """The tree of the ``apply`` or the loop over rows that is running, if any."""
    return next((paths for paths in reversed(list(outwards())) if paths.by_row), None)


def can_catch(until: FrameType | None) -> bool:
    """Whether the traced code is inside a ``try`` or a ``with``, in a frame up to ``until``."""
    return any(running(frame).handler for frame in users_frames(sys._getframe(), until))


def _guard(asker: FrameType | None, negated: bool) -> tuple[bool, Exception] | None:
    """If the code that asks is ``if condition: raise`` and nothing can catch that: the failing answer and its cause."""
    if asker is None or not is_rewritten(asker.f_code) or can_catch(None):
        return None
    found = flow_of(asker.f_code).guard(running(asker))
    if found is None:
        return None
    source = linecache.getline(asker.f_code.co_filename, found[1] or 0).strip()
    cause = f"{asker.f_code.co_name} raises an error" + (f" (`{source}`)" if source.startswith("raise") else "")
    return found[0] != negated, RejectedPath(cause)


def decide(flags: Value, asker: FrameType | None = None) -> bool:
    """Whether the current row has its flag set. ``asker`` is the frame whose ``if`` wants to know."""
    if not isinstance(flags, Value):
        return bool(flags)
    return current().fork(flags, _guard(asker, False))


def decide_any(flags: Value, asker: FrameType | None = None, *, negated: bool = False) -> bool:
    """Whether any flag in the whole batch is set; or, if ``negated``, whether none is."""
    if not isinstance(flags, Value):
        return bool(np.any(flags)) != negated
    batch = next(paths for paths in outwards() if not paths.by_row)
    return batch.fork(flags, _guard(asker, negated) if batch is current() else None) != negated


def any_chosen_row(flags: Value) -> bool:
    """``decide_any`` over the rows that the current operation is on."""
    return decide_any(among_chosen_rows(flags))


def raise_where(flags: Any, error: Exception) -> None:
    """Raise the error on the path of the rows that have their flag set, and return on the path of the others."""
    paths, flags = current(), among_chosen_rows(flags)
    if not isinstance(flags, Value):
        if np.any(flags):
            raise genuine(error)
    elif isinstance(error, RejectedPath) or not can_catch(paths.frame):
        paths.fork(flags, (True, error))
    elif paths.fork(flags):
        raise genuine(error)


def reject(flags: Any, cause: str) -> None:
    """Make the model fail for rows that have an answer which it cannot compute. The code cannot catch this."""
    raise_where(flags, Limit(cause))


@contextmanager
def only(mask: Value | None) -> Iterator[None]:
    """Inside the block, operations are on the elements under this mask, so the others raise nothing."""
    token = _chosen_rows.set(_chosen_rows.get() if mask is None else among_chosen_rows(mask))
    try:
        yield
    finally:
        _chosen_rows.reset(token)


def among_chosen_rows(flags: Value) -> Value:
    mask = _chosen_rows.get()
    if mask is None or mask is flags or not (isinstance(flags, Value) or np.any(flags)):
        return flags
    return flags & (
        mask.reshape([-1] + [1] * (flags.ndim - 1)) if np.ndim(flags) > mask.ndim or np.ndim(flags) == 1 else mask
    )


@contextmanager
def checks_on_this_path(ctx: OnnxContext) -> Iterator[list[Failure]]:
    """Turn the checks that exporters record inside the block into errors, if the code may avoid or catch them."""
    if not any(tree.has_choices for tree in outwards()) and not can_catch(None):
        yield []
        return
    with diverted(ctx) as failures:
        yield failures
    raise_failures(failures)


def raise_failures(failures: list[Failure]) -> None:
    for flags, cause, limit in failures:
        raise_where(flags, Limit(cause) if limit else ValueError(cause))


def created(item: T) -> T:
    """Note that the current path made this container, so that it may change it."""
    current().created[id(item)] = item
    return item


def refuse_shared_write() -> NoReturn:
    raise UnsupportedError(
        "the code changes something outside itself while it handles one row, so a row's answer may depend on the "
        "rows before it. Return the value instead."
    )
