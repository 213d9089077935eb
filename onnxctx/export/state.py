"""What one export remembers besides its graph: the step it is in, the inputs, and hints for verification."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from onnxctx.errors import OnnxCtxError, UnsupportedError
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.types import Array

# What onnxruntime's Python binding makes of NaN, None and pd.NA.
MISSING_SPELLINGS = ("nan", "None", "<NA>")
MAX_DEPTH = 64
UNKNOWN_SOURCE = -1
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


@dataclass
class Spellings:
    """Which texts mean "missing" in each input column. One that the model knows as a category does not."""

    literal: defaultdict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    stale: bool = False  # a step used spellings that a later step proved wrong, so the export must be redone
    _asked: set[int] = field(default_factory=set)

    def learn(self, source: int, texts: Iterable[Any]) -> None:
        found = {
            text
            for text in texts
            if isinstance(text, str) and (text in MISSING_SPELLINGS or text.startswith("<missing"))
        }
        if not found <= self.literal[source]:
            before = self.safe
            self.literal[source] |= found
            affected = source == UNKNOWN_SOURCE or self.safe != before or {source, UNKNOWN_SOURCE} & self._asked
            self.stale |= bool(self._asked and affected)

    def missing(self, source: int) -> list[str]:
        self._asked.add(source)
        sources = list(self.literal) if source == UNKNOWN_SOURCE else [source, UNKNOWN_SOURCE]
        return [
            s for s in dict.fromkeys((self.safe, *MISSING_SPELLINGS)) if not any(s in self.literal[i] for i in sources)
        ]

    def gap(self) -> str:
        """The spelling for a step to write where its result is missing."""
        self._asked.add(UNKNOWN_SOURCE)
        return self.safe

    @property
    def safe(self) -> str:
        """A spelling that means "missing" in every column."""
        taken = set().union(*self.literal.values())
        return next(s for s in (*MISSING_SPELLINGS, *(f"<missing {n}>" for n in range(len(taken)))) if s not in taken)


class Export:
    """The state of the export that writes to a context."""

    def __init__(self, ctx: OnnxContext) -> None:
        self.ctx = ctx
        self.column_names: list[str] = []  # of the sample; a block's `sources` are positions here
        self.gap_markers: dict[int, str] = {}  # "nan" or "None", for text columns that can hold only that one
        self.spellings = Spellings()
        self.answers: dict[Hashable, Any] = {}
        self.calls: list[Call] = []
        self.whole_batch = False
        self.has_components = False
        # Hints for verification, by input column.
        self.thresholds: list[tuple[Array, Array]] = []
        self.categories: dict[int, Array] = {}
        self.met_text: set[int] = set()  # numeric columns that users' code compares with text alone
        self.batch_rows = 0  # the graph takes another path from this many rows on
        self.rejects_unseen: set[int] = set()  # a new category fails the run, though the estimator may miss it
        self.learned_gaps: set[int] = set()  # a gap is one of the column's categories
        self.none_is_missing: set[int] = set()
        self.weights: list[Array] = []  # fitted numbers that are summed in an order which no runtime can follow
        self.jumpy_noise = False  # its rounding shows on single rows, as where the root of a sum that cancels is 1e-8
        self.requests: dict[Hashable, set[Request]] = {}  # the answers that each answer was made from
        self.repeated: set[Request] = set()  # answers that several others were made from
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
