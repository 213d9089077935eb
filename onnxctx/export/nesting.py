"""The steps that an export is inside, from the whole estimator down to the one that is being exported."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from onnxctx.errors import OnnxCtxError, UnsupportedError
from onnxctx.graph.context import OnnxContext

MAX_DEPTH = 64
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


class Nesting(list[tuple[str | None, Any]]):
    """The name and the estimator of each step, outermost first."""

    @property
    def in_parallel(self) -> bool:
        """Whether the current step runs its own steps in other processes, each on a copy of the rows."""
        return bool(self) and getattr(self[-1][1], "n_jobs", None) not in (None, 1)

    @property
    def path(self) -> list[str]:
        """The names of the steps down to the current one, then its class. A step without a name shows its class."""
        names: list[str] = []
        for (step, estimator), (inner, _) in zip(self, [*self[1:], (None, None)], strict=True):
            names += [step] if step else []
            names += [] if inner else [type(estimator).__name__]
        return names

    @contextmanager
    def entered(self, ctx: OnnxContext, estimator: Any, name: str | None = None) -> Iterator[None]:
        """The errors and the nodes that are made inside the block carry this step's path."""
        depth = len(self)
        if name or not self or self[-1][1] is not estimator:  # One method of an estimator may call another.
            if depth >= MAX_DEPTH:
                raise UnsupportedError(_TOO_DEEP)
            self.append((name, estimator))
        path = self.path
        try:
            with ctx.name_scope("/".join(path)):
                yield
        except OnnxCtxError as error:
            error.path = error.path or " > ".join(path)
            raise
        except Exception as error:
            problem = f"its exporter failed with {type(error).__name__}: {error}"
            raise UnsupportedError(problem, path=" > ".join(path)) from error
        finally:
            del self[depth:]
