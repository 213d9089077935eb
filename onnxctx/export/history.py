"""The calls that an export has made, so that none is written twice and verification can compare each."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

Request: TypeAlias = tuple[int, str]  # An estimator's id, and the name of a method.


@dataclass(frozen=True)
class StepCall:
    """One exported method of one step, with its input and its result."""

    path: str
    estimator: Any
    method: str
    x: Any
    result: Any
    options: Mapping[str, Any]


class History:
    def __init__(self) -> None:
        self.results: dict[Hashable, Any] = {}  # Of calls, and of other work that exporters share.
        self.calls: list[StepCall] = []  # In the order in which they finished.
        self.requests: dict[Hashable, set[Request]] = {}  # For each call, the calls that its result was made from.
        self._open = [set[Request]()]

    @contextmanager
    def noting_requests(self) -> Iterator[set[Request]]:
        """Collects the calls that are asked for inside the block, also those whose results exist already."""
        self._open.append(set())
        try:
            yield self._open[-1]
        finally:
            self._open.pop()

    def note_requests(self, requests: set[Request]) -> None:
        self._open[-1] |= requests
