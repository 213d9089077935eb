"""Work on each distinct text once. A column of text usually repeats a few values, and strings are slow to handle."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np

from onnxctx.array import Value, op, size_of, take
from onnxctx.array.ops import remembered
from onnxctx.graph.types import STRING
from onnxctx.text.strings import murmur_hash

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Distinct:
    """A vector of texts with few repeats, and for each original text its position in that vector."""

    texts: Value
    positions: Value
    unchanged: bool = False  # the original texts are that vector itself

    @staticmethod
    def of(texts: Value) -> Distinct:
        """The result of an earlier ``spread`` is recognised, so a chain of operations looks for repeats once."""
        texts.ctx.check_opset_version(20, "text")
        key = Distinct, texts.name
        if key not in texts.ctx.reusable:
            texts.ctx.reusable[key] = _by_hashing(texts)
        found: Distinct = texts.ctx.reusable[key]
        own = op.Range(0, size_of(found.texts), 1)
        texts.ctx.reusable.setdefault((Distinct, found.texts.name), Distinct(found.texts, own, unchanged=True))
        return found

    def spread(self, answers: R) -> R:
        """From one answer for each distinct text to one for each original text. A tuple is spread item by item."""
        if isinstance(answers, tuple):
            return cast("R", tuple(map(self.spread, answers)))
        result: Any = answers if self.unchanged else take(answers, self.positions)
        if result.dtype == STRING:
            result.ctx.reusable[Distinct, result.name] = replace(self, texts=cast("Value", answers))
        return cast("R", result)


def _by_hashing(texts: Value) -> Distinct:
    """Each text is compared with the last one in its slot of a hash table. Unique would be several times slower."""
    flat = texts.ravel()
    count = size_of(flat)
    own, size = op.Range(0, count, 1), op.Add(op.Mul(op.Shape(flat), 4), 1)
    slots = op.Mod(murmur_hash(flat, 0), size)
    table = op.ScatterElements(op.Expand(np.int64(0), size).declared([None]), slots, own, reduction="max")
    last = op.GatherElements(table, slots)
    chosen = op.Where(op.Equal(op.Gather(flat, last), flat), last, own)
    kept = op.Equal(chosen, own)
    positions = op.GatherElements(op.CumSum(kept.astype(np.int64), np.int64(0), exclusive=1), chosen)
    return Distinct(flat[kept], op.Reshape(positions, op.Shape(texts), allowzero=1).declared(texts.shape))


def on_distinct(function: Callable[Concatenate[Value, P], Any]) -> Callable[Concatenate[Value, P], Value]:
    """Turn a function of a vector of texts into one of a vector or a column, which sees few repeated texts."""

    @remembered
    @functools.wraps(function)
    def spread(texts: Value, /, *args: P.args, **options: P.kwargs) -> Any:
        distinct = Distinct.of(texts)
        return distinct.spread(function(distinct.texts, *args, **options))

    return spread
