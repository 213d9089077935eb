"""What one export remembers besides its graph: the step it is in, the inputs, and hints for verification."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from onnxctx.errors import OnnxCtxError, UnsupportedError
from onnxctx.export.spellings import UNKNOWN_SOURCE, Spellings
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.types import Array
from onnxctx.runner.interface import Form

__all__ = ["MAX_DEPTH", "UNKNOWN_SOURCE", "Call", "Export", "check_depth"]

MAX_DEPTH = 64
Request: TypeAlias = tuple[int, str]  # an estimator's id, and a method
_TOO_DEEP = f"estimators nest at most {MAX_DEPTH} deep. Flatten the pipeline."


def check_depth(estimator: Any) -> None:
    """Refuse before any library is asked: scikit-learn's tags take exponential time in the depth of a pipeline."""

    def inner(item: Any) -> Iterator[Any]:
        if isinstance(item, list | tuple):
            yield from (found for part in item if not isinstance(part, str) for found in inner(part))
        elif hasattr(type(item), "fit") and hasattr(item, "__dict__") and id(item) not in seen:
            seen.add(id(item))
            yield item

    seen: set[int] = set()
    level = list(inner(estimator))
    for _ in range(MAX_DEPTH):
        settings = [value for item in level for name, value in vars(item).items() if name == name.strip("_")]
        level = list(inner(settings))
        if not level:
            return
    raise UnsupportedError(_TOO_DEEP)


@dataclass(frozen=True)
class Call:
    """One answer of one step, kept so that verification can find the first step that differs."""

    path: str
    estimator: Any
    method: str
    x: Any
    result: Any
    options: Mapping[str, Any]


class Export:
    """The state of the export that writes to a context."""

    def __init__(self, ctx: OnnxContext) -> None:
        self.ctx = ctx
        self.column_names: list[str] = []  # of the sample; a block's `sources` are positions here
        self.fitted_names: list[str] | None = None  # of the columns of an array sample, where a step knows them
        self.gap_markers: dict[int, str] = {}  # "nan", "None" or "<NA>", for text columns that can hold only that one
        self.spellings = Spellings()
        self.answers: dict[Hashable, Any] = {}
        self.calls: list[Call] = []
        self.batch_size: int | None = None  # The number of rows in every batch, or None for any number.
        self.whole_batch = False
        self.needs_default_index = False  # traced code pairs the input's index with one that counts from 0
        self.has_components = False
        self.ties_checks = False  # whether this export will make its outputs depend on the checks that steps record
        # What `load` must not convert, by input column.
        self.refused_forms: defaultdict[Form, set[int]] = defaultdict(set)
        self.gap_kinds: dict[int, str] = {}  # the kind of missing text that the graph follows, where the kinds differ
        self.listed_categories: dict[int, Array] = {}  # where a step knows categories only by their position
        self.jumps: list[tuple[str, bool]] = []  # variables that meet a threshold, and whether in float32
        # Hints for verification, by input column.
        self.thresholds: list[tuple[Array, Array]] = []
        self.categories: dict[int, Array] = {}
        self.met_text: set[int] = set()  # numeric columns that users' code compares with text alone
        self.batch_rows = 0  # the graph takes another path from this many rows on
        self.learned_gaps: set[int] = set()  # a gap is one of the column's categories
        self.weights: list[Array] = []  # fitted numbers that are summed in an order which no runtime can follow
        self.cancels_after: int | None = None  # how many calls had finished when a step first noted cancellation
        self.requests: dict[Hashable, set[Request]] = {}  # the answers that each answer was made from
        self._requested: list[set[Request]] = [set()]
        self._steps: list[tuple[str | None, Any]] = []
        ctx.attachments[Export] = self

    @staticmethod
    def of(ctx: OnnxContext) -> Export:
        found: Export | None = ctx.attachments.get(Export)
        return found or Export(ctx)

    def describe(self, source: int) -> str:
        """A column in the user's terms."""
        if source == UNKNOWN_SOURCE:
            return "a computed column"
        return f"column {self.column_names[source]!r}" if self.column_names else f"column {source}"

    @property
    def in_a_step(self) -> bool:
        return bool(self._steps)

    @property
    def in_parallel(self) -> bool:
        """Whether the current step runs its own steps in other processes, each on a copy of the rows."""
        return bool(self._steps) and getattr(self._steps[-1][1], "n_jobs", None) not in (None, 1)

    @property
    def path(self) -> list[str]:
        """The names of the steps down to the current one, then its class. A class stands in for a missing name."""
        names: list[str] = []
        for (step, estimator), (inner, _) in zip(self._steps, [*self._steps[1:], (None, None)], strict=True):
            names += [step] if step else []
            names += [] if inner else [type(estimator).__name__]
        return names

    @contextmanager
    def noting_requests(self) -> Iterator[set[Request]]:
        """The answers that are asked for inside the block, whether or not they were written before it."""
        requests: set[Request] = set()
        self._requested.append(requests)
        try:
            yield requests
        finally:
            self._requested.pop()

    def note_requests(self, requests: set[Request]) -> None:
        self._requested[-1] |= requests

    @contextmanager
    def step(self, estimator: Any, name: str | None) -> Iterator[None]:
        """Errors and nodes inside the block carry this step's path."""
        depth = len(self._steps)
        if name or not self._steps or self._steps[-1][1] is not estimator:  # one method may call another
            if depth >= MAX_DEPTH:
                raise UnsupportedError(_TOO_DEEP)
            self._steps.append((name, estimator))
        path = self.path
        try:
            with self.ctx.name_scope("/".join(path)):
                yield
        except OnnxCtxError as error:
            error.path = error.path or " > ".join(path)
            raise
        except Exception as error:
            refusal = UnsupportedError(f"its exporter failed with {type(error).__name__}: {error}")
            refusal.path = " > ".join(path)
            raise refusal from error
        finally:
            del self._steps[depth:]
