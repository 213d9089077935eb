"""The estimator's own answers, taken so that neither it nor the rows can change."""

from __future__ import annotations

import contextlib
import copy
import inspect
import pickle
import sys
import threading
import warnings
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from onnxctx import tables
from onnxctx.graph.types import Array

_LARGEST_COPIED = 10_000  # items; larger containers are fitted tables, such as vocabularies, and stay shared
_ATOMS, _CONTAINERS = {type(None), str, int, float, bool}, {list, tuple, dict, set}
_quiet = threading.RLock()


def stand_in(
    estimator: Any,
    on_array: Callable[[Array], Array] = lambda array: array,
    copies: dict[int, Any] | None = None,
    handles: Container[int] = (),
) -> Any:
    """A copy of the estimator's structure that shares its arrays and native objects, so it is cheap at any size.

    ``copies`` is filled with the copy of each estimator inside it, by the original's id. ``handles`` are the ids of
    objects to copy although they own a native one, which their copies then leave for them to free.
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
        is_handle = id(item) in handles and hasattr(kind, "__del__")
        if not can_copy(kind, root, is_handle) or not hasattr(item, "__dict__"):
            return copy.deepcopy(item) if isinstance(item, generators) else item
        if is_handle:
            kind = type(kind.__name__, (kind,), {"__del__": lambda _: None, "_owner": item})
        twin = copies[id(item)] = object.__new__(kind)
        vars(twin).update(visit_values(vars(item)))
        return twin

    def visit_values(items: dict[Any, Any]) -> dict[Any, Any]:
        return items | {key: visit(value) for key, value in items.items() if type(value) not in _ATOMS}

    @cache
    def can_copy(kind: Any, root: bool, is_handle: bool) -> bool:
        """Whether this is a class of estimators that keep all their state in their ``__dict__``."""
        answers = root or any(hasattr(kind, name) for name in ("fit", "transform", "predict_proba"))
        plain = kind.__new__ is object.__new__ and not any(vars(base).get("__slots__") for base in kind.__mro__)
        return plain and (is_handle or (answers and not hasattr(kind, "__del__")))

    return visit(estimator, root=True)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Probe rows draw warnings that would mean nothing to the user. The filters are global, hence the lock."""
    with _quiet, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.resetwarnings()  # scikit-learn sets every filter anew for each tree of a forest
        warnings.simplefilter("ignore")
        yield


class _Remembered:
    """A method that repeats its last answer if it is given the same again, as when predict calls predict_proba."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.__wrapped__ = method
        self._key: bytes | None = b""  # None matches whatever it is given
        self._answer: Any = None
        self.__name__ = getattr(method, "__name__", "")  # scikit-learn tells the kind of an answer by it

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.__wrapped__)

    def __call__(self, *args: Any, **options: Any) -> Any:
        if self._key is not None:
            try:
                given = self._signature.bind(*args, **options)
                given.apply_defaults()
                key = pickle.dumps(given.arguments, pickle.HIGHEST_PROTOCOL)
            except Exception:
                return self.__wrapped__(*args, **options)
            if key != self._key:
                self._key, self._answer = key, self.__wrapped__(*args, **options)
        answer = self._answer
        return answer.copy() if type(answer) is np.ndarray else copy.deepcopy(answer)  # the caller may write into it

    @contextlib.contextmanager
    def cut_short(self, rows: int, count: int) -> Iterator[None]:
        """If its last answer was for so many ``rows``, the first ``count`` of that answer all calls in the block."""
        if getattr(self._answer, "shape", ())[:1] == (rows,):
            self._key, self._answer = None, tables.take_rows(tables.as_rows(self._answer), slice(count))
        try:
            yield
        finally:
            self._key = b""


class Oracle:
    """Answers as the estimator does, in arrays. ``shared`` are the inner methods that several of its own call."""

    def __init__(
        self,
        estimator: Any,
        methods: Sequence[str],
        on_array: Callable[[Array], Array] = lambda a: a,
        shared: Collection[tuple[int, str]] = (),
    ) -> None:
        copies: dict[int, Any] = {}
        self.estimator, self.methods = stand_in(estimator, on_array, copies, {owner for owner, _ in shared}), methods
        self.remembered: list[_Remembered] = []
        for owner, name in shared:
            if hasattr(copies.get(owner), name):
                self.remembered.append(_Remembered(getattr(copies[owner], name)))
                vars(copies[owner])[name] = self.remembered[-1]

    def answer(self, X: Any) -> dict[str, Any]:
        with quietly():
            return {method: _plain(getattr(self.estimator, method)(self._own(X))) for method in self.methods}

    def answer_all_or_first(self, X: Any, count: int) -> tuple[Any, dict[str, Any]]:
        """``X``, or its first ``count`` rows if it is rejected, with the answers. Steps that took it all run once."""
        try:
            return X, self.answer(X)
        except Exception:
            if count == len(X):
                raise
        with contextlib.ExitStack() as stack:
            for method in self.remembered:
                stack.enter_context(method.cut_short(len(X), count))
            return (first := tables.take_rows(X, slice(count))), self.answer(first)

    def _own(self, X: Any) -> Any:
        """A copy, since ``copy=False`` steps write into their input; in the form that a bare booster insists on."""
        X = X.copy() if hasattr(X, "copy") and not isinstance(X, list) else copy.deepcopy(X)
        xgboost = sys.modules.get("xgboost")
        if xgboost and isinstance(self.estimator, xgboost.Booster):
            return xgboost.DMatrix(X, enable_categorical=True)
        return X


def _plain(answer: Any) -> Any:
    if isinstance(answer, list | tuple) and len(answer) and np.ndim(answer[0]) == 2:
        return [_plain(item) for item in answer]
    return tables.values_of(tables.as_rows(answer))
