"""The searches of a fitted neighbours model: its k nearest rows, and those within its radius.

For the k nearest, each input row takes the cheapest of three ways that is certain for it: a matrix product, exact
distances, or, where those tie for the last place, a replay of scikit-learn's own search.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import scipy.sparse
from sklearn.metrics._pairwise_distances_reduction import ArgKmin

from onnxctx import Frame, UnsupportedError, Value
from onnxctx.extend import Chunked, amend_rows, clearly_above, once, quietly, size_of, take
from onnxctx_adapters.sklearn.metrics.distances import (
    brute_force_squares,
    is_euclidean,
    power_of,
    reduced_distances,
    root,
    squared_distances,
    sum_of_powers,
)
from onnxctx_adapters.sklearn.metrics.formulas import FORMULAS
from onnxctx_adapters.sklearn.metrics.pairwise import fitted_rows, squared_norms
from onnxctx_adapters.sklearn.metrics.screening import screened, smallest
from onnxctx_adapters.sklearn.neighbors.sorting import sorted_as_it_does
from onnxctx_adapters.sklearn.neighbors.ties import kept_by_heap, tree_order

# With more columns, exact distances cost far more than a second matrix product.
_FEW_COLUMNS = 32
_SMALL_BATCH, _NEARLY_EQUAL = 1024, 1e-12

R = TypeVar("R")


@dataclass(frozen=True)
class Search:
    """How ``model`` searches for input like ``x``."""

    model: Any
    x: Frame

    def __post_init__(self) -> None:
        self.x.note_weights(self.model._fit_X)
        if self.model._tree is None:
            self.x.note_cancellation()

    @property
    def metric(self) -> Any:
        return self.model.effective_metric_

    @cached_property
    def rows(self) -> Any:
        is_given = self.metric == "precomputed"
        return np.zeros((self.model.n_samples_fit_, 0)) if is_given else fitted_rows(self.model._fit_X)

    def serves(self, reduction: Any) -> bool:
        """Whether scikit-learn would use this compiled reduction, rather than a tree or a matrix of distances."""
        row = self._row_of([1])
        return self.model._tree is None and bool(reduction.is_usable_for(row, self.model._fit_X, self.metric))

    def _row_of(self, values: Any) -> Any:
        """These values as a row in the form of the input."""
        row = np.array([values], self.x.dtype if self.x.dtype.kind != "O" else float)
        return scipy.sparse.csr_array(row) if self.x.sparse else row

    @cached_property
    def _single(self) -> bool:
        """Whether scikit-learn subtracts in float32 here, and rounds the sum to float32."""
        return self.x.dtype == np.float32 and self.metric not in ("euclidean", "sqeuclidean") and self.serves(ArgKmin)

    @cached_property
    def uses_heap(self) -> bool:
        return self.model._tree is not None or self.serves(ArgKmin)

    @property
    def _params(self) -> dict[str, Any]:
        return dict(self.model.effective_metric_params_)

    @cached_property
    def _product(self) -> Chunked | None:
        multiplies = self.metric in ("euclidean", "sqeuclidean") and self.serves(ArgKmin)
        return brute_force_squares(self.rows) if multiplies else None

    @property
    def _ranking(self) -> Chunked:
        """The distances that choose the neighbours. If a matrix product gives them, they are too rough to return."""
        return self._product or self._reduced

    @cached_property
    def _reduced(self) -> Chunked:
        if self._product:
            return squared_distances(self.rows)
        options = {"dtype": np.float32 if self._single else np.float64, "scipy": not self.uses_heap}
        reduced = reduced_distances(self.rows, self.metric, **self._params, **options)
        if self.metric == "precomputed":
            return Chunked(reduced.formula, self.x.width)
        return reduced.then(lambda total: total.astype(np.float32).astype(float)) if self._single else reduced

    def _finished(self, reduced: Value) -> Value:
        return root(reduced, power_of(self.metric, self._params))

    def run(self, pairwise: Chunked[R], *, shortcut: bool = True) -> R:
        """Run a formula on the input. In a sparse graph of distances, an absent entry means infinitely far."""
        graph = self.metric == "precomputed" and self.x.sparse
        if graph and self.x.column(0).source >= 0:
            raise UnsupportedError(
                "a sparse graph of distances tells 0 from absent, which the model's dense input cannot. "
                "Export the KNeighborsTransformer with it in one pipeline, or use dense distances."
            )
        return pairwise(self.x, absent=np.inf if graph else 0, shortcut=shortcut)

    def within(self, function: Callable[[Value, Value], R], cells: int = 0) -> R:
        """Apply ``function(inside, distances)`` to each chunk. It may use ``cells`` more numbers for each row."""
        reduced, power = self._reduced, power_of(self.metric, self._params)
        radius = np.float32(self.model.radius) if self._single else np.float64(self.model.radius)
        limit = float(radius * radius if power == 2 else radius**power)

        def formula(x: Value) -> R:
            every = reduced.formula(x)
            return function((self._product.formula(x) if self._product else every) <= limit, self._finished(every))

        return self.run(Chunked(formula, reduced.cells + cells, needs_rows=True))

    def nearest(self, k: int, *, in_order: bool = False) -> tuple[Value, Value]:
        """The distances of the ``k`` nearest and their positions, both ``[N, k]``.

        They come in no set order, unless ``in_order`` asks for the one in which ``kneighbors`` lists them.
        """
        key = Search, id(self.model), self.x, k, in_order
        reduced, positions = once(self.x, key, lambda: self._nearest(k, in_order))
        return self._finished(reduced), positions

    def _nearest(self, k: int, in_order: bool) -> tuple[Value, Value]:
        count = self.rows.shape[0]
        if k > count:
            raise UnsupportedError(f"it wants {k} neighbours of {count} fitted rows. Lower n_neighbors.")
        exact = Chunked(partial(self._exactly, k), self._reduced.cells, needs_rows=True)
        dense = not scipy.sparse.issparse(self.rows)
        screens = dense and k < count and is_euclidean(self.metric, self._params) and not self._single
        search = Chunked(partial(self._screened, k, exact), 1) if screens else exact
        if in_order and self.uses_heap:
            reduced, positions = self.run(Chunked(partial(self._ordered, search), k, needs_rows=True), shortcut=False)
        else:
            reduced, positions = self.run(exact if in_order else search, shortcut=not self.uses_heap)
        if not self.uses_heap and self.metric != "precomputed":
            positions = self._where_all_tie(reduced, positions)
        return reduced, positions

    def _where_all_tie(self, reduced: Value, positions: Value) -> Value:
        """numpy's choice among equal distances has no formula, so we ask for it where a row ties with all rows."""
        k = positions.width
        if self.metric in FORMULAS:  # no distance is defined, as for a row whose values are all missing
            undefined = np.full(self.rows.shape[0], np.nan)
            chosen = np.argpartition(undefined, k - 1)[:k][np.argsort(undefined[:k])]
            positions = np.where(np.isnan(reduced).all(axis=1, keepdims=True), chosen, positions)
        if self.metric in FORMULAS or self.x.sparse:  # a row of zeros, as for a text with no known word
            with quietly():
                chosen = self.model.kneighbors(self._row_of(np.zeros(self.x.width)), k)[1]
            positions = np.where((self.x.row_norms("l1") == 0)[:, None], chosen, positions)
        return positions

    def _ordered(self, search: Chunked[tuple[Value, Value]], x: Value) -> tuple[Value, Value]:
        """Sorted by distance. A row with neighbours that are equally far, or nearly so, replays the whole search."""
        reduced, positions = search(x, shortcut=False)
        k = positions.width
        reduced, order = smallest(reduced, k)
        if k == 1:
            return reduced, positions

        def replayed(x: Value) -> Value:
            every = self._ranking.formula(x)
            held = self._replayed(k, x, every)
            if self.model._tree is None:
                # On a small batch each thread searches some of the fitted rows, and pushes its heap on another.
                merged = np.take_along_axis(held, kept_by_heap(np.take_along_axis(every, held, axis=1), k), axis=1)
                held = np.where(size_of(self.x.like) > min(every.width, _SMALL_BATCH), held, merged)
            return np.take_along_axis(held, sorted_as_it_does(np.take_along_axis(every, held, axis=1)), axis=1)

        scale = reduced[:, -1:] + squared_norms(x.astype(float)) if self._product else reduced[:, -1:]
        sure = (np.diff(reduced) > _NEARLY_EQUAL * scale).all(axis=1)
        replay = partial(Chunked(replayed, self._reduced.cells, needs_rows=True), shortcut=False)
        nearest_first: Any = np.take_along_axis(positions, order, axis=1)
        return reduced, amend_rows(nearest_first, sure, replay, x)

    def _screened(self, k: int, exact: Chunked[tuple[Value, Value]], x: Value) -> tuple[Value, Value]:
        otherwise = partial(exact.then(lambda both: both[1]), shortcut=False)
        positions = screened(x, self.rows, k, otherwise, costly=self._product is None and x.width > _FEW_COLUMNS)

        def squares(x: Value, positions: Value) -> Value:
            return sum_of_powers(x[:, :, None] - take(self.rows, positions, axis=0).transpose(0, 2, 1), 2)

        return Chunked(squares, k * x.width).over(x, positions), positions

    def _exactly(self, k: int, x: Value) -> tuple[Value, Value]:
        every: Value = (self._reduced if k == self.rows.shape[0] else self._ranking).formula(x)
        ranked = np.where(np.isnan(every), np.inf, every) if self.metric in FORMULAS else every
        if not self.uses_heap or k == every.width:
            positions = smallest(ranked, k)[1]
        else:
            best, positions = smallest(ranked, k + 1)
            last = best[:, k - 1 : k]
            size = last + 2 * squared_norms(x) if self._product else last
            sure = clearly_above(best[:, k:], last, size)
            positions = amend_rows(positions[:, :k], sure, partial(self._nearest_first, k), x, ranked)
        return np.take_along_axis(every, positions, axis=1), positions

    def _nearest_first(self, k: int, x: Value, every: Value) -> Value:
        held = self._replayed(k, x, every)
        return np.take_along_axis(held, smallest(np.take_along_axis(every, held, axis=1), k)[1], axis=1)

    def _replayed(self, k: int, x: Value, every: Value) -> Value:
        if self.model._tree is None:
            return kept_by_heap(every, k)
        order = tree_order(self.model._tree, x, self.metric, self._params)
        return np.take_along_axis(order, kept_by_heap(np.take_along_axis(every, order, axis=1), k), axis=1)
