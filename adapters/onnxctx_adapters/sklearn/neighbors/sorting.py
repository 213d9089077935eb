"""The order in which scikit-learn lists equally distant neighbours.

It sorts its heap by quicksort, which is not stable, and finishes short stretches with a stable sort. So the graph
replays the partitions of the long stretches, and then sorts each row stably.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sklearn

from onnxctx import Value, op
from onnxctx.extend import filled, loop, require_all, size_of
from onnxctx_adapters.sklearn.metrics.screening import smallest
from onnxctx_adapters.versions import at_least

_INTROSORT = at_least(sklearn, 1, 9)
_LONGEST_STABLE = 15 if _INTROSORT else 3


@dataclass(frozen=True)
class _Ordering:
    """Each row's values in their current order. A place is a column ``[N, 1]`` of positions in that order."""

    values: Value
    order: Value

    def _item(self, place: Value) -> Value:
        return np.take_along_axis(self.order, place.clip(0, self.values.width - 1), axis=1)

    def at(self, place: Value) -> Value:
        return np.take_along_axis(self.values, self._item(place), axis=1)

    def swapped(self, a: Value, b: Value, where: Value) -> _Ordering:
        places = np.arange(self.values.width)
        order = np.where(where & (b == places), self._item(a), self.order)
        return replace(self, order=np.where(where & (a == places), self._item(b), order))


def sorted_as_it_does(values: Value) -> Value:
    """For each row of a heap's values, the positions in the order in which scikit-learn's sort leaves them."""
    k = values.width
    if k <= _LONGEST_STABLE:
        return smallest(values, k)[1]

    def split_one(_: Value, order: Value, settled: Value, depths: Value) -> Any:
        """Partition each row's first stretch that is not yet settled, or settle it if it is short."""
        places = np.arange(k)
        start = op.ReduceMin(np.where(settled, k, places), axes=[1])
        stop = op.ReduceMin(np.where(settled & (places > start), places, k), axes=[1])
        inside, is_long = (places >= start) & (places < stop), stop - start > _LONGEST_STABLE
        depths = depths + (inside & is_long)
        if _INTROSORT:  # Past this depth it changes to heapsort.
            require_all(depths <= 2 * int(np.log2(k)), "equally distant neighbours in a rare order", limit=True)
        rows = _with_pivot_last(_Ordering(values, order), start, stop - 1, is_long)
        rows, middle = (_hoare if _INTROSORT else _lomuto)(rows, start, stop - 1, is_long)
        settled = settled | np.where(is_long, places == middle, inside)
        return ~settled.all(), [rows.swapped(middle, stop - 1, is_long).order, settled, depths]

    order = filled(values, [size_of(values), k], np.arange(k))
    order = loop(k, [order, order < 0, np.zeros_like(order)], split_one)[0]
    return np.take_along_axis(order, smallest(np.take_along_axis(values, order, axis=1), k)[1], axis=1)


def _with_pivot_last(rows: _Ordering, first: Value, last: Value, active: Value) -> _Ordering:
    """Move the median of the first, the middle and the last value to the end, and their smallest to the start."""
    middle = first + (last + 1 - first) // 2
    for a, b in ((first, last), (last, middle), (first, last)):
        rows = rows.swapped(a, b, active & (rows.at(a) > rows.at(b)))
    return rows


def _hoare(rows: _Ordering, first: Value, last: Value, active: Value) -> tuple[_Ordering, Value]:
    """Two places move towards each other, and swap what is on the wrong side. Returns the pivot's place too."""
    pivot = rows.at(last)

    def step(_: Value, order: Value, i: Value, j: Value) -> Any:
        now, open_ = replace(rows, order=order), active & (i <= j)
        rises = open_ & (now.at(i) < pivot)
        falls = open_ & ~rises & (now.at(j) > pivot)
        swaps = active & (i < j) & ~rises & ~falls
        return (rises | falls | swaps).any(), [now.swapped(i, j, swaps).order, i + (rises | swaps), j - (falls | swaps)]

    order, middle, _ = loop(rows.values.width, [rows.order, first + 1, last - 1], step)
    return replace(rows, order=order), middle


def _lomuto(rows: _Ordering, first: Value, last: Value, active: Value) -> tuple[_Ordering, Value]:
    """Each value below the pivot is swapped to the end of those found so far. Returns the pivot's place too."""
    pivot = rows.at(last)

    def step(done: Value, order: Value, end: Value) -> Any:
        now, i = replace(rows, order=order), first + done
        below = active & (i < last) & (now.at(i) < pivot)
        return (active & (i < last)).any(), [now.swapped(i, end, below).order, end + below]

    order, middle = loop(rows.values.width, [rows.order, first], step)
    return replace(rows, order=order), middle
