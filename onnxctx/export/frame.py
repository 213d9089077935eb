"""``Frame``: the columns that flow from one step to the next."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NoReturn

import numpy as np

from onnxctx.array import Value, filled, labels_at, op, require_all, size_of
from onnxctx.array.control import R, by_row_ranges
from onnxctx.array.unscaling import require_exact_in_float32
from onnxctx.errors import ColumnTypeError, InputError, UnsupportedError
from onnxctx.export import categorical
from onnxctx.export.blocks import products
from onnxctx.export.blocks.base import Block, Lists
from onnxctx.export.blocks.compact import Compact, compact
from onnxctx.export.blocks.dense import Dense, Linear
from onnxctx.export.blocks.entries import Entries
from onnxctx.export.blocks.onehot import OneHot
from onnxctx.export.spellings import GAP, UNKNOWN_SOURCE
from onnxctx.export.state import Export
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.types import STRING, Array, DType
from onnxctx.tables import Container, is_missing

# Folding a mean into a bias loses digits in step with |mean| / spread. Up to these ratios the loss stays a thousandth
# (float64) or a tenth (float32) of what verification allows.
_FOLD_LIMITS = {np.dtype(np.float64): 1000.0, np.dtype(np.float32): 8.0}


@dataclass(frozen=True, eq=False)
class Frame:
    """The columns that a step is given. It also knows whether they stand for an array, a sparse matrix or a table.

    >>> ctx = OnnxContext()
    >>> x = Frame.of(Value(ctx, ctx.add_input_variable("x", np.float64, ["N", 2])))
    >>> x.shift([1.0, -1.0]).dot([2.0, 3.0]).shape
    ('N',)
    """

    blocks: tuple[Block, ...]
    like: Value  # Any Value with one item for each row.
    container: Container = "array"
    names: tuple[Hashable, ...] | None = None
    flat: bool = False  # Whether this is one column without an axis of its own: a series, or a list of texts.

    # Making frames

    @staticmethod
    def of(x: Frame | Value, *, sparse: bool = False) -> Frame:
        """A vector or a matrix as a Frame. ``sparse`` says that the estimator holds it as a sparse matrix."""
        if isinstance(x, Frame):
            return x
        if not isinstance(x, Value) or x.ndim not in (1, 2):
            raise UnsupportedError(f"expected a Frame, or a Value with a row for each input row, not {x!r}.")
        return Frame((Dense(x[:, None] if x.ndim == 1 else x),), x, "sparse" if sparse else "array", flat=x.ndim == 1)

    @staticmethod
    def one_hot(code: Value, count: int, levels: Any = None, dtype: Any = np.float64) -> Frame:
        """A column for each of ``levels``, which is 1 where the code, from 0 to ``count - 1``, equals it."""
        levels = np.arange(count) if levels is None else np.asarray(levels, dtype=np.int64)
        block = OneHot(code.reshape(-1, 1), count, levels, np.ones(len(levels), dtype), np.zeros(len(levels), dtype))
        return Frame((block,) if len(levels) else (), code, "sparse")

    @staticmethod
    def from_entries(
        rows: Value, columns: Value, values: Value, width: int, like: Value, *, repeats: Value | None = None
    ) -> Frame:
        """A sparse matrix from vectors of its distinct entries. ``like`` has one item for each row.

        ``repeats`` counts entries that were added up here, although the estimator's matrix stores them apart.
        """
        return Frame((Entries(rows, columns, values, width, like, repeats),), like, "sparse")

    @staticmethod
    def concat(frames: Sequence[Frame | Value], container: Container | None = None) -> Frame:
        """Join columns. By default the result is sparse if any part is. Only a data frame keeps each part's dtype."""
        parts = [Frame.of(frame) for frame in frames]
        container = container or ("sparse" if any(part.sparse for part in parts) else "array")
        joined = Frame(tuple(block for part in parts for block in part.blocks), parts[0].like, container)
        if not joined.is_table:
            return joined.as_array(sparse=container == "sparse")
        named = all(part.names is not None for part in parts)
        return replace(joined, names=tuple(name for part in parts for name in part.names or ()) if named else None)

    # What it is

    @property
    def ctx(self) -> OnnxContext:
        return self.like.ctx

    @property
    def export(self) -> Export:
        return Export.of(self.ctx)

    @cached_property
    def _starts(self) -> Array:
        return np.cumsum([0, *(block.width for block in self.blocks)])

    @property
    def width(self) -> int:
        return int(self._starts[-1])

    @property
    def sparse(self) -> bool:
        """Whether the estimator would hold a sparse matrix here, whatever form the blocks have."""
        return self.container == "sparse"

    @property
    def is_table(self) -> bool:
        """Whether the estimator would hold a data frame or a series here."""
        return self.container in ("pandas", "polars")

    @cached_property
    def dtype(self) -> DType:
        """The dtype of all columns in one array; ``object`` if any holds text."""
        return np.result_type(*{block.dtype for block in self.blocks} or [np.float64])

    @property
    def kinds(self) -> Array:
        """The kind of each column's dtype, as numpy spells it: "f" for floats, "O" for text, and so on."""
        return np.repeat(np.array([block.dtype.kind for block in self.blocks], "U1"), np.diff(self._starts))

    def check_width(self, fitted: int) -> None:
        """Raise InputError unless there are as many columns as the step was fitted on."""
        if self.width != fitted:
            raise InputError(
                f"it was fitted on {fitted} columns, and is given {self.width}. Use a sample like the training data."
            )

    # Choosing columns

    def select(self, columns: Any) -> Frame:
        """The columns with these names or at these positions, or those under this mask or slice."""
        if not isinstance(columns, slice) and len(columns) and isinstance(next(iter(columns)), str):
            columns = self.positions([columns] if isinstance(columns, str) else list(columns))
        positions = np.arange(self.width)[columns] if isinstance(columns, slice) else np.asarray(columns)
        positions = np.flatnonzero(positions) if positions.dtype == bool else positions.astype(np.int64)
        if len(positions) and not -self.width <= positions.min() <= positions.max() < self.width:
            farthest = positions[np.abs(positions).argmax()]
            raise InputError(f"it reads column {farthest}, and is given {self.width} columns.")
        positions = np.where(positions < 0, positions + self.width, positions)
        owners = np.searchsorted(self._starts, positions, "right") - 1
        cuts = np.flatnonzero(np.diff(owners, prepend=-1, append=-1)).tolist()
        blocks = (
            self.blocks[owners[a]].select(positions[a:b] - self._starts[owners[a]]) for a, b in itertools.pairwise(cuts)
        )
        names = self.names and tuple(self.names[position] for position in positions)
        return Frame(tuple(blocks), self.like, self.container, names)

    def positions(self, names: Sequence[Hashable]) -> list[int]:
        """Where the columns with these names are."""
        if missing := [name for name in names if name not in self._positions]:
            raise InputError(f"it reads the columns {missing}, which are missing. Use a sample like the training data.")
        return [self._positions[name] for name in names]

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {name: position for position, name in enumerate(self.names or ())}

    def column(self, position: Any) -> Frame:
        """One column, by its position or its name, as a series or a vector."""
        return replace(self.select([position]), flat=True)

    def __getitem__(self, key: Any) -> Value:
        """Columns as a Value: ``x["age"]`` and ``x[:, 0]`` are vectors, and ``x[["age", "size"]]`` is a matrix."""
        if isinstance(key, tuple) and len(key) == 2 and isinstance(key[0], slice) and key[0] == slice(None):
            key = key[1]
        elif not all(isinstance(name, str) for name in (key if isinstance(key, list) else [key])):
            self._is_no_array()
        return self.column(key).value() if np.isscalar(key) else self.select(key).dense()

    def _is_no_array(self, *args: Any, **options: Any) -> NoReturn:
        raise UnsupportedError('a Frame is not an array. Use x.dense() for its matrix, or x["name"] for a column.')

    __array__ = __iter__ = __neg__ = __pow__ = __matmul__ = __add__ = __sub__ = __mul__ = __truediv__ = _is_no_array
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __lt__ = __le__ = __gt__ = __ge__ = _is_no_array

    def columns(self) -> Iterator[Frame]:
        """Each column in turn."""
        if len(self.blocks) != self.width:
            return map(self.column, range(self.width))
        names = [(name,) for name in self.names] if self.names else [None] * self.width
        return (Frame((b,), self.like, self.container, n, True) for b, n in zip(self.blocks, names, strict=True))

    # Changing form

    def as_array(self, *, sparse: bool | None = None) -> Frame:
        """The same values in an array or a sparse matrix: one dtype, and no names."""
        container: Container = "sparse" if (self.sparse if sparse is None else sparse) else "array"
        if self.dtype != STRING and not any(isinstance(block, Dense) and block.time_dtype for block in self.blocks):
            return replace(self.astype(self.dtype), container=container)
        # Among objects a float32 becomes a Python float.
        blocks = (b.astype(np.dtype(float)) if b.dtype.kind == "f" else b for b in self.blocks)
        return self._with(map(_without_categories, blocks))

    def as_table(self, container: Container, names: Sequence[Hashable]) -> Frame:
        """The same columns as a data frame with these names."""
        if len(names) != self.width:
            raise UnsupportedError(f"it names {len(names)} columns, and its export has {self.width}.")
        return Frame(self.blocks, self.like, container, tuple(names))

    def astype(self, dtype: Any) -> Frame:
        """An array or sparse matrix of this numeric dtype."""
        blocks = []
        for block in self.blocks:
            if isinstance(block, Dense) and (block.dtype == STRING or block.time_dtype):
                held, source = "datetimes" if block.time_dtype else "text", block.sources.columns[0]
                problem = f"{self.export.describe(source)} holds {held} where numbers are needed"
                raise ColumnTypeError.of(source, "numbers", problem)
            blocks.append(_without_categories(block))
        return self._with(block.astype(np.dtype(dtype)) for block in _merged(blocks))

    def floats(self) -> Frame:
        """Convert to floats as scikit-learn does: float32 stays, and any other dtype becomes float64."""
        return self.astype(np.float32 if self.dtype == np.float32 else np.float64)

    def _with(self, blocks: Any) -> Frame:
        return Frame(tuple(blocks), self.like, "sparse" if self.sparse else "array", flat=self.flat)

    def dense(self, absent: float = 0) -> Value:
        """The matrix ``[N, width]``. For a sparse frame, ``absent`` fills the cells that are not stored."""
        if not self.blocks:
            return filled(self.like, [size_of(self.like), 0], 0.0)
        self._note_absent(absent)
        parts = [block.dense(absent if self.sparse else 0) for block in self.blocks]
        if len({part.dtype == STRING for part in parts}) > 1:
            raise UnsupportedError(
                "its result mixes text and numbers, which one ONNX tensor cannot. Encode or drop the text."
            )
        return np.concatenate(parts, axis=1)

    def value(self) -> Value:
        """The matrix, or the vector ``[N]`` of a flat frame."""
        return self.dense()[:, 0] if self.flat else self.dense()

    def entries(self) -> tuple[Value, Value, Value]:
        """Vectors of the rows, columns and values of the cells that may not be 0, in no set order."""
        rows, columns, values = zip(*(block.astype(self.dtype).entries() for block in self.blocks), strict=True)
        shifted = [own + int(start) if start else own for own, start in zip(columns, self._starts, strict=False)]
        return np.concatenate(rows), np.concatenate(shifted), np.concatenate(values)

    @property
    def listed(self) -> Array:
        """Which columns are stored as sparse entries. A dense copy of those would be far larger."""
        return np.repeat([isinstance(block, Entries) for block in self.blocks], np.diff(self._starts)).astype(bool)

    def by_row_chunks(self, function: Callable[[Frame], R], *, rows: int) -> R:
        """Apply a function to ``rows`` rows at a time. Sparse blocks stay sparse."""
        if self.ctx.target == "portable":
            return function(self)

        def on_range(start: Value, stop: Value) -> R:
            blocks = tuple(block.row_range(start, stop) for block in self.blocks)
            return function(replace(self, blocks=blocks, like=op.Expand(False, stop - start).declared([None])))

        return by_row_ranges(on_range, self.like, rows=rows)

    def compact(self, dtype: Any, absent: float = 0) -> Compact:
        """The columns in ``dtype``, with each one-hot block as its code."""
        self._note_absent(absent)
        chosen = self.astype(self.dtype if self.dtype != STRING else float).astype(dtype)
        return compact(chosen.blocks, self.like, np.dtype(dtype), absent if self.sparse else 0)

    # Arithmetic

    def map(self, function: Callable[..., Any], *constants: Any) -> Frame:
        """Apply numpy code to each element. Each constant is one number, or has one for each column."""
        return self._with(block.map(function, own) for block, own in self._paired(constants))

    def _paired(self, constants: Sequence[Any]) -> Iterator[tuple[Block, list[Array]]]:
        rows, start = [np.broadcast_to(constant, self.width) for constant in constants], 0
        for block in _merged(self.blocks):
            yield block, [row[start : start + block.width] for row in rows]
            start += block.width

    def shift(self, offset: Any, *, spread: Any = None) -> Frame:
        """``x += offset``, in floats. Given each column's typical ``spread``, a later ``dot`` may absorb it."""
        near = False if spread is None else np.abs(offset) <= _FOLD_LIMITS[self.floats().dtype] * np.asarray(spread)
        return self._linearly(np.add, offset, 1.0, offset, near)

    def scale(self, factor: Any) -> Frame:
        """``x *= factor``, in floats."""
        return self._linearly(np.multiply, factor, factor, 0.0, True)

    def divide(self, divisor: Any) -> Frame:
        """``x /= divisor``, in floats."""
        with np.errstate(all="ignore"):
            return self._linearly(np.divide, divisor, 1 / np.asarray(divisor, dtype=float), 0.0, True)

    def _linearly(self, ufunc: np.ufunc, operand: Any, *effect: Any) -> Frame:
        x, blocks = self.floats(), []
        operand = np.asarray(operand, dtype=x.dtype if isinstance(operand, int | float) else None)
        for block, (own, scale, offset, foldable) in x._paired((operand, *effect)):
            result = block.map(lambda values, c: ufunc(values, c).astype(values.dtype), [own])
            if isinstance(block, Dense) and isinstance(result, Dense):
                result = block.mapped_linearly(result, scale, offset, bool((foldable & np.isfinite(scale)).all()))
            blocks.append(result)
        return x._with(blocks)

    def dot(self, weights: Any, bias: Any = 0.0) -> Value:
        """``x @ weights + bias``, for a predictor's scores. Linear steps before it are folded in where that is safe."""
        return self._product(weights, bias, fold=True)

    def project(self, weights: Any, bias: Any = 0.0) -> Frame:
        """``x @ weights + bias``, for a transformer. Nothing is folded in, since a threshold may follow."""
        value, matrix = self._product(weights, bias, fold=False), _as_matrix(weights).astype(float)
        linear = Linear(self.astype(value.dtype).blocks, matrix, np.broadcast_to(bias, matrix.shape[1]).astype(float))
        return Frame((Dense(value, linear=linear),), self.like)

    def _product(self, weights: Any, bias: Any, fold: bool) -> Value:
        weights, bias = _as_matrix(weights), np.asarray(bias)
        self.check_width(len(weights))
        self.note_weights(weights, bias)
        own = self.floats().dtype if self.dtype.kind in "Of" else self.dtype
        dtype = np.result_type(own, weights.dtype, np.float32)
        matrix = weights.reshape(len(weights), -1) if len(weights) else np.zeros((0, *(weights.shape[1:] or [1])))
        row = np.broadcast_to(bias, matrix.shape[1])
        if self.blocks:
            result = products.dot(self.astype(dtype).blocks, matrix, row, dtype, fold=fold)
        else:
            result = filled(self.like, [size_of(self.like), len(row)], row.astype(dtype))
        return result[:, 0] if weights.ndim == 1 else result

    def expanded(self, matrix: Value, shortcut: Callable[[Array, Array], Value]) -> Frame:
        """A wide matrix that a linear predictor need not build, since ``shortcut(weights, bias)`` gives its scores."""
        return Frame((Dense(matrix, shortcut=shortcut),), self.like, "sparse" if self.sparse else "array")

    def row_sums(self) -> Value:
        """The sum of each row, ``[N]``."""
        x = self.floats()
        return products.dot(x.blocks, np.ones((x.width, 1)), np.zeros(1), x.dtype, fold=False)[:, 0]

    def row_norms(self, norm: str = "l2") -> Value:
        """The ``"l1"``, ``"l2"`` or ``"max"`` norm of each row, ``[N]``."""
        x = self.floats()
        if norm == "max":
            return reduce(lambda a, b: np.maximum(a, b), [block.row_maxima() for block in x.map(np.abs).blocks])
        return x.map(np.abs).row_sums() if norm == "l1" else np.sqrt(x.map(np.square).row_sums())

    def divide_rows(self, divisors: Value) -> Frame:
        """Divide each row by its own divisor."""
        return self._with(
            replace(block, values=block.values / divisors[block.rows])
            if isinstance(block, Entries)
            else Dense(block.dense() / divisors[:, None])
            for block in self.floats().blocks
        )

    def require_finite(self, *, allow_nan: bool = False) -> None:
        """Reject each row that holds an infinity or, unless it is allowed, NaN."""
        cause = "a value is infinite or too large" if allow_nan else "a value is missing, infinite or too large"
        for block in _merged(self.blocks):
            block.require_finite(cause, allow_nan)

    def require_present(self) -> None:
        """Reject each row that holds a missing value."""
        if self.width:
            require_all(~self.is_missing().dense(), "a value is missing")

    # Missing values and categories

    def is_missing(self, marker: Any = categorical.ANY_GAP) -> Frame:
        """True where a value is ``marker``, or by default where it is missing in any way."""
        return self._with(b for block in _merged(self.blocks) for b in categorical.flagged(self.export, block, marker))

    def fill_missing(self, values: Any, marker: Any = categorical.ANY_GAP) -> Frame:
        """Replace missing values, or those equal to ``marker``, by the given value for each column."""
        values = values if isinstance(values, np.ndarray) else np.array(values, dtype=object)
        parts = (categorical.with_fills(self.export, block, own, marker) for block, (own,) in self._paired([values]))
        return self._with(itertools.chain.from_iterable(parts))

    def encode(self, categories: Any, values: Any, default: Any, *, by_kind: bool = False) -> Value:
        """For a single column, the value of each row's category, else ``default``, as ``[N, 1]``.

        A category that is NaN or None matches any missing value or, ``by_kind``, only one of its own kind.
        """
        return categorical.encoded(self.export, self._only, categories, np.asarray(values), default, by_kind)

    def decode(self, categories: Sequence[Any]) -> Value:
        """For a single column of positions, each row's category, as ``[N, 1]``. None and NaN are missing values."""
        texts = [own for own in categories if isinstance(own, str)]
        self.export.spellings.learn(UNKNOWN_SOURCE, texts)
        gap = GAP if texts else np.nan
        return labels_at([gap if is_missing(own) else own for own in categories], self.dense())

    @property
    def _only(self) -> Dense:
        if self.width != 1:
            raise InputError(f"it takes one column, and is given {self.width}.")
        return self.blocks[0] if isinstance(self.blocks[0], Dense) else Dense(self.dense())

    @property
    def categories(self) -> Array | None:
        """A single column's categories in the sample, if it has a data frame's category dtype."""
        return self.blocks[0].categories if self.width == 1 and isinstance(self.blocks[0], Dense) else None

    @property
    def time_dtype(self) -> DType | None:
        """A single column's datetime dtype, if it has one. Its values are int64 counts of that unit."""
        return self.blocks[0].time_dtype if self.width == 1 and isinstance(self.blocks[0], Dense) else None

    @property
    def time_zone(self) -> str | None:
        """The name of a single datetime column's time zone, if it has one. Its values count in UTC."""
        return self.blocks[0].time_zone if self.width == 1 and isinstance(self.blocks[0], Dense) else None

    @property
    def table_dtype(self) -> Any:
        """The pandas or polars dtype of a single column of the sample, if no step has changed the column."""
        return self.blocks[0].table_dtype if self.width == 1 and isinstance(self.blocks[0], Dense) else None

    @property
    def lists(self) -> Value | None:
        """A single column of lists of text as ``[N, any]``, padded with missing values. None for any other."""
        return self.blocks[0].value if self.width == 1 and isinstance(self.blocks[0], Lists) else None

    @property
    def source(self) -> int:
        """The position in the sample of the column that a single column comes from, or -1."""
        return self.blocks[0].source if isinstance(self.blocks[0], Lists) else int(self._only.sources.columns[0])

    @property
    def sources(self) -> set[int]:
        """The positions in the sample of the columns that these are known to come from."""
        known = (block.known_sources for block in self.blocks if isinstance(block, Dense) and block.known_sources)
        return {source for sources in known for source in sources.columns.tolist()}

    def describe(self) -> str:
        """The name of a single column for an error message, such as "column 'age'"."""
        return f"column {self.names[0]!r}" if self.names else self.export.describe(self.source)

    # Hints for verification

    def note_thresholds(self, columns: Any, thresholds: Any, *, jumps: bool = True, in_float32: bool = False) -> None:
        """Have verification try rows at and around these values of these columns. The first ones matter most.

        If the answer ``jumps`` there, the last bit of a value can change it, so ``load`` is careful with rows of
        another precision. ``in_float32`` says that the estimator rounds the values to float32 before it compares them.
        """
        columns, thresholds = (np.ravel(part) for part in np.broadcast_arrays(columns, thresholds))
        for block, start in zip(self.blocks, self._starts, strict=False):
            inside = (columns >= start) & (columns < start + block.width)
            if isinstance(block, Dense) and jumps:
                if not self.export.has_float32_sample:  # with one, float32's rounding is the user's own choice
                    require_exact_in_float32(block.value)
                self.export.for_load.jumps.append((block.value.name, in_float32))
            if isinstance(block, Dense) and block.known_sources and inside.any():
                sources = block.known_sources[columns[inside] - start]
                with np.errstate(all="ignore"):
                    raw = (thresholds[inside] - sources.offset) / sources.scale
                usable = (sources.columns != UNKNOWN_SOURCE) & np.isfinite(raw)
                self.export.hints.thresholds.append((sources.columns[usable], raw[usable]))

    def _note_absent(self, absent: float) -> None:
        """A step that tells an absent entry from 0 answers sparse and dense rows differently."""
        if absent != 0 and (sources := self.sources - {UNKNOWN_SOURCE}):
            self.export.for_load.refused_forms["sparse"] |= sources

    def note_category_codes(self) -> None:
        """Say that this step would read the codes of a category column, and the values of any other."""
        self.export.for_load.refused_forms["categories"] |= self.sources - {UNKNOWN_SOURCE}

    def note_precise_twin(self, estimator: Any, twin: Any) -> None:
        """Give verification the same model, set up so that it loses no digits, to tell rounding from a fault."""
        self.export.hints.precise_twins[id(estimator)] = twin

    def note_listed_categories(self) -> None:
        """Say that a single category column must list the sample's categories, in their order, and no others."""
        if self.categories is not None and self.table_dtype is not None:
            self.export.for_load.listed_categories[self.source] = self.categories

    def note_cancellation(self) -> None:
        """Tell verification that the estimator subtracts nearly equal sums, as when it expands a squared distance.

        Its rounding error then varies by row, and swamps its answer for values far outside the sample.
        """
        if self.export.hints.cancels_after is None:
            self.export.hints.cancels_after = len(self.export.history.calls)

    def note_texts(self, known: Any) -> None:
        """Say which texts a step knows as values of this single column, so that a "nan" among them is not missing."""
        self.export.spellings.learn(self.source, known)

    @property
    def flags_rows(self) -> bool:
        """Whether the model flags rejected rows. No answer may then depend on the other rows of its batch."""
        return self.export.flags_rows

    def note_whole_batch(self) -> None:
        """Say that a row's answer depends on the other rows of its batch, so that ``load`` never splits a batch."""
        self.export.whole_batch = True

    def note_weights(self, *arrays: Any) -> None:
        """Tell verification that the answer sums these fitted arrays in an order that differs between libraries."""
        self.export.hints.weights += [array for array in arrays if isinstance(array, np.ndarray)]


def _without_categories(block: Block) -> Block:
    return replace(block, categories=None) if isinstance(block, Dense) and block.categories is not None else block


def _as_matrix(weights: Any) -> Array:
    return np.asarray(weights.toarray() if hasattr(weights, "toarray") else weights)


def _merged(blocks: Sequence[Block]) -> list[Block]:
    """Adjacent plain numeric columns of one dtype as one block, so that one node serves them all."""

    def kind(block: Block) -> Any:
        if not isinstance(block, Dense) or block.dtype == STRING or block.linear or block.time_dtype or block.shortcut:
            return id(block)
        return block.dtype.str

    runs = [(key, list(run)) for key, run in itertools.groupby(blocks, kind)]
    return [b for key, run in runs for b in ([Dense.joined(run)] if isinstance(key, str) else run)]  # type: ignore[arg-type]
