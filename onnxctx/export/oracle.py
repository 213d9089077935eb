"""Gets the estimator's own answers, from copies, so that neither the estimator nor the rows can be changed."""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
import threading
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from onnxctx import tables
from onnxctx.export import registry
from onnxctx.graph.types import Array

# The name of one of the estimator's methods, or a function of the estimator and the rows.
Question: TypeAlias = str | Callable[[Any, Any], Any]
# An inner step, one of its methods, and a function that keeps what is wanted of that method's result.
Watch: TypeAlias = tuple[Any, str, Callable[[Any], Any]]

_LARGEST_COPIED = 10_000  # Containers with more items are fitted tables, such as vocabularies, and stay shared.
_ATOMS, _CONTAINERS = {type(None), str, int, float, bool}, {list, tuple, dict, set}
_quiet = threading.RLock()


def private_copy(
    estimator: Any, on_array: Callable[[Array], Array] = lambda array: array, copies: dict[int, Any] | None = None
) -> Any:
    """A copy of the estimator's structure that shares its arrays and native objects, so it is cheap at any size.

    ``copies`` is filled with the copy of each estimator inside it, by the original's id.
    """
    copies, generators = {} if copies is None else copies, (np.random.RandomState, np.random.Generator)

    def visit(item: Any, root: bool = False) -> Any:
        kind: Any = type(item)
        if kind is np.ndarray:
            return on_array(item)
        if kind in _CONTAINERS and len(item) <= _LARGEST_COPIED:
            return visit_values(item) if kind is dict else kind(map(visit, item))
        if id(item) in copies:
            return copies[id(item)]
        if tables.reader_of(item).container in ("pandas", "polars") or isinstance(item, generators):
            return copies.setdefault(id(item), copy.deepcopy(item))
        if not _can_copy(kind, root) or not hasattr(item, "__dict__"):
            return item
        twin = copies[id(item)] = object.__new__(kind)
        vars(twin).update(visit_values(vars(item)))
        return twin

    def visit_values(items: dict[Any, Any]) -> dict[Any, Any]:
        return items | {key: visit(value) for key, value in items.items() if type(value) not in _ATOMS}

    return visit(estimator, root=True)


@functools.lru_cache(maxsize=256)
def _can_copy(kind: Any, root: bool) -> bool:
    """Whether this is a class of estimators that keep all their state in their ``__dict__``."""
    answers = root or any(hasattr(kind, name) for name in ("fit", "transform", "predict_proba"))
    return answers and keeps_state_in_dict(kind)


def keeps_state_in_dict(cls: Any) -> bool:
    """Whether a copy of the instance's ``__dict__`` is a working object. One with ``__del__`` may own native memory."""
    slots = any(vars(base).get("__slots__") for base in cls.__mro__)
    return cls.__new__ is object.__new__ and not slots and not hasattr(cls, "__del__") and cls.__dictoffset__ != 0


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hide warnings, which would mean nothing to the user when made-up rows cause them. It is safe in threads."""
    with _quiet, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.resetwarnings()  # scikit-learn sets every filter anew for each tree of a forest
        warnings.simplefilter("ignore")
        yield


def raises(function: Callable[..., Any], *arguments: Any) -> bool:
    """Whether a call raises an exception. This asks a step whether it rejects some rows, so its warnings are hidden."""
    with contextlib.suppress(Exception), quietly():
        function(*arguments)
        return False
    return True


def _in_this_process() -> Any:
    """Make joblib run in this process, since steps in its workers could not be watched."""
    joblib = sys.modules.get("joblib")
    return joblib.parallel_config("sequential") if joblib else contextlib.nullcontext()


def _intercept(step: Any, method: str, listener: Callable[[Callable[..., Any], tuple[Any, ...]], Any]) -> None:
    """Hand each call of a private copy's method to ``listener(proceed, arguments)``."""
    original = getattr(step, method)

    @functools.wraps(original)
    def intercepted(*arguments: Any, **options: Any) -> Any:
        return listener(lambda: original(*arguments, **options), (*arguments, *options.values()))

    vars(step)[method] = intercepted


class Oracle:
    """Answers as the estimator does, in arrays. It also gives the results of the ``watched`` steps inside it.

    ``substitutes`` are estimators to use in place of the steps with these ids.
    """

    def __init__(
        self,
        estimator: Any,
        questions: Mapping[str, Question],
        on_array: Callable[[Array], Array] = lambda array: array,
        watched: Mapping[Any, Watch] | None = None,
        substitutes: Mapping[int, Any] | None = None,
    ) -> None:
        copies = {original: copy.copy(other) for original, other in (substitutes or {}).items()}
        self._estimator, self._questions = private_copy(estimator, on_array, copies), questions
        self._watched, self._seen = watched or {}, dict[Hashable, list[Any]]()
        for key, (step, method, keep) in self._watched.items():
            if hasattr(copies.get(id(step)), method):
                _intercept(copies[id(step)], method, functools.partial(self._note, key, keep))

    def _note(self, key: Hashable, keep: Callable[[Any], Any], proceed: Callable[[], Any], _: Any) -> Any:
        result = proceed()
        self._seen.setdefault(key, []).append(keep(result))
        return result

    def answer(self, X: Any, names: Iterable[str] | None = None) -> dict[Any, Any]:
        """The answer to each question, or to those named, and the result of each watched step that ran once."""
        answers: dict[Any, Any] = {}
        with quietly(), _in_this_process() if self._watched else contextlib.nullcontext():
            for name in self._questions if names is None else names:
                self._seen.clear()
                answers[name] = _plain(ask(self._estimator, self._questions[name], X))
                answers |= {key: results[0] for key, results in self._seen.items() if len(results) == 1}
        return answers


def ask(estimator: Any, question: Question, X: Any) -> Any:
    """The estimator's answer for a copy of the rows, since a step with ``copy=False`` writes into its input."""
    X = X.copy() if hasattr(X, "copy") and not isinstance(X, list | dict) else copy.deepcopy(X)
    if not isinstance(question, str):
        return question(estimator, X)
    container = registry.find_container(type(estimator))
    return getattr(estimator, question)(container(X) if container else X)


class _FoundError(BaseException):
    """Ends a run of the estimator early. No ``except Exception`` in its code can catch it."""


def rows_given_to(step: Any, method: str, estimator: Any, questions: Iterable[Question], X: Any) -> Any:
    """What a step inside the estimator is handed when the estimator answers ``X``, or None if it is never called."""
    if step is estimator:
        return X

    def stop(_: Any, arguments: tuple[Any, ...]) -> None:
        raise _FoundError(arguments[0])

    copies: dict[int, Any] = {}
    twin = private_copy(estimator, copies=copies)
    if hasattr(copies.get(id(step)), method):
        _intercept(copies[id(step)], method, stop)
        for question in questions:
            try:
                with quietly(), _in_this_process(), contextlib.suppress(Exception):  # verification reports a failure
                    ask(twin, question, X)
            except _FoundError as found:
                return found.args[0]
    return None


def _plain(answer: Any) -> Any:
    ranks = (1, 2) if isinstance(answer, tuple) else (2,)  # A list of vectors is a matrix, and a tuple has parts.
    if isinstance(answer, list | tuple) and len(answer) and np.ndim(answer[0]) in ranks:
        return [_plain(item) for item in answer]
    return np.asarray(answer) if getattr(answer, "shape", None) == () else tables.values_of(tables.as_rows(answer))
