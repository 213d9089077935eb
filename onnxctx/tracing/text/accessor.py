"""``Series.str``. pandas is asked, on an example, for each result's dtype and what becomes of a missing value."""

from __future__ import annotations

import functools
import re
import unicodedata
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from onnxctx.array import Value
from onnxctx.errors import ColumnTypeError
from onnxctx.export.spellings import GAP
from onnxctx.graph.types import STRING
from onnxctx.tables import is_missing
from onnxctx.text import editing, lists, searching
from onnxctx.text.arrow import ARROW, ArrowRegex, decomposed_differently
from onnxctx.text.distinct import Distinct
from onnxctx.text.lists import RaggedLists
from onnxctx.text.programs import Regex
from onnxctx.text.strings import matches
from onnxctx.tracing.engine.exceptions import asking_the_library
from onnxctx.tracing.engine.paths import any_chosen_row, reject
from onnxctx.tracing.engine.symbolic import Traced, pandas, provides, refuse
from onnxctx.tracing.frames.tables import Series, Table
from onnxctx.tracing.text import operators
from onnxctx.tracing.text.expanding import Expanded
from onnxctx.tracing.text.expressions import found_in, replaced_in
from onnxctx.tracing.text.items import list_column, lists_of
from onnxctx.tracing.text.methods import METHOD_NAMES, StrMethods, require_fixed, require_signature
from onnxctx.tracing.text.patterns import dialect_of, pattern_of, regex_for, regex_for_all
from onnxctx.tracing.text.scalars import Encoded, encoded
from onnxctx.tracing.text.templates import decomposed
from onnxctx.tracing.values.columns import OBJECT, Column

_ON_LISTS = ("len", "get", "slice", "join")


def text_column(column: Column, texts: Value, dtype: Any, present: Value | None = None) -> Column:
    """Texts that were computed from the column's. They are missing where those are, or where they are not present."""
    if column.kind == "text" and present is None:
        source, result = Distinct.of(column.matrix), Distinct.of(texts)
        if source.positions.name == result.positions.name:  # then later steps need not look for repeats again
            return Column.of(source.spread(np.where(source.texts == GAP, GAP, result.texts)), dtype)
    return Column.of(np.where(column.gaps() if present is None else column.gaps() | ~present, GAP, texts), dtype)


def _needs_python(pat: Any, flags: int) -> bool:
    """pyarrow takes no flags but that of case."""
    return bool(flags or getattr(pat, "flags", 0) & ~(re.IGNORECASE | re.UNICODE))


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a function that computes on every row, missing or not, into the method of that name."""
    name = function.__name__

    @functools.wraps(function)
    def method(self: Strings, /, *args: Any, **options: Any) -> Any:
        require_fixed(f".str.{name}", args, options)
        if self._column.kind == "list" and name not in _ON_LISTS:
            refuse(f".str.{name} on a column of lists")
        examples = self._asked(name, *args, **options)
        require_signature(f".str.{name}", function, self, *args, **options)
        with self._series._rows():
            result = function(self, *args, **options)
            return (
                result if isinstance(result, Traced) else self._series._each(lambda _: self._result(result, examples))
            )

    return method


@provides(Series, "str", attribute=True)
class Strings(Traced):
    noun = "Series.str"
    real_class = "pandas:Series.str"

    def __init__(self, series: Series) -> None:
        self._series, self._column = series, series._only
        with series._rows():  # if `apply` gave None for every row, pandas could not tell that the column is text
            if self._column.gap is None and self._column.dtype != OBJECT and not any_chosen_row(~self._column.gaps()):
                self._column = replace(self._column, dtype=OBJECT)
            if self._column.maybe_categorical and not any_chosen_row(~self._column.gaps()):
                reject(True, ".str meets mapped categories that are all missing")
        if self._column.kind not in ("text", "list"):
            x = self._column.x
            raise ColumnTypeError.of(
                x.source, "text", f"{x.describe()} holds {self._column.dtype}, and .str needs text"
            )

    @property
    def _texts(self) -> Value:
        return self._column.matrix

    @property
    def _methods(self) -> StrMethods:
        return StrMethods(self._texts, dialect_of(self._column))

    def _examples(self) -> Any:
        """A text and then a missing value."""
        column = self._column
        dtype = column.dtype.categories.dtype if column.categorical else column.dtype
        examples = pandas().Series([["1"] if column.kind == "list" else "1", np.nan], dtype=dtype)
        return examples.astype("category") if column.categorical else examples

    def _asked(self, name: str, /, *args: Any, **options: Any) -> tuple[Any, Any]:
        """What the real method gives for a batch without a missing value, and for one with."""
        with asking_the_library(), warnings.catch_warnings(action="ignore"):
            examples = self._examples()
            return getattr(examples[:1].str, name)(*args, **options), getattr(examples.str, name)(*args, **options)

    def _result(self, result: Any, examples: tuple[Any, Any]) -> Column:
        column, dtype = self._column, examples[0].dtype
        result, present = result if isinstance(result, tuple) else (result, None)
        passed_on = column if column.kind == "text" and column.dtype == OBJECT else None
        if isinstance(result, RaggedLists):
            return list_column(result, column.gaps())
        if result.dtype == STRING:
            texts = text_column(column, result, OBJECT if dtype.kind == "f" else dtype, present)
            return replace(texts, gaps_from=passed_on) if present is None else texts
        if is_missing(for_gaps := examples[1].iloc[1]):
            numbers = Column.with_gaps(result, column.gaps(), dtype)
            return replace(numbers, gap=column.gap if dtype.kind == "b" else np.nan, gaps_from=passed_on)
        if not isinstance(for_gaps, bool | np.bool_):
            refuse(f"na={for_gaps!r}", "Use na=True or na=False.")
        values = result | column.gaps() if for_gaps else result & ~column.gaps()
        return Column.of(values) if isinstance(dtype, np.dtype) else Column.of(values.astype(np.float64), dtype)

    # Parts of a text, or of a list

    @_method
    def len(self) -> Any:
        return lists_of(self._column).lengths() if self._column.kind == "list" else editing.length(self._texts)

    @_method
    def get(self, i: int) -> Any:
        return lists_of(self._column).item(i) if self._column.kind == "list" else editing.character_at(self._texts, i)

    @_method
    def slice(self, start: int | None = None, stop: int | None = None, step: int | None = None) -> Any:
        if self._column.kind == "list":
            return lists_of(self._column).sliced(np.s_[start:stop:step])
        return editing.sliced(self._texts, start, stop, step)

    def __getitem__(self, key: Any) -> Any:
        return self.get(key) if isinstance(key, int | np.integer) else self.slice(key.start, key.stop, key.step)

    @_method
    def join(self, sep: str) -> Any:
        return (lists_of(self._column) if self._column.kind == "list" else lists.characters(self._texts)).joined(sep)

    # Changes

    @_method
    def strip(self, to_strip: str | None = None) -> Any:
        return self._methods.strip(to_strip)

    @_method
    def lstrip(self, to_strip: str | None = None) -> Any:
        return self._methods.lstrip(to_strip)

    @_method
    def rstrip(self, to_strip: str | None = None) -> Any:
        return self._methods.rstrip(to_strip)

    @_method
    def casefold(self) -> Any:
        return StrMethods(self._texts).casefold()  # type: ignore[attr-defined]

    @_method
    def pad(self, width: int, side: editing.Side = "left", fillchar: str = " ") -> Any:
        return editing.pad(self._texts, int(width), side, fillchar)

    @_method
    def repeat(self, repeats: int) -> Any:
        return operators.combined(np.multiply, [self._column, repeats])

    @_method
    def normalize(self, form: Any) -> Any:
        texts = decomposed(self._texts, form)
        if self._methods.dialect is ARROW:
            unknown = matches(self._texts, f"(?s).*{decomposed_differently(form)}.*")
            reject(unknown, f"a text has a character that is newer than Python's Unicode {unicodedata.unidata_version}")
        return texts

    def encode(self, encoding: str, errors: str = "strict") -> Any:
        with self._series._rows():
            texts = encoded(self._texts, encoding, errors, ~self._column.gaps())
        dtype = self._asked("encode", encoding, errors)[0].str.decode(encoding).dtype
        return _EncodedSeries(texts, encoding, lambda texts: self._series._each(lambda c: text_column(c, texts, dtype)))

    def cat(self, others: Any = None, sep: str | None = None, na_rep: str | None = None, join: str = "left") -> Any:
        if others is None:
            refuse(".str.cat without others, which joins all the rows,")
        require_fixed(".str.cat", sep, na_rep)
        tables = others if isinstance(others, list | tuple) else [others]
        if join != "left" or not all(isinstance(table, Table) for table in tables):
            refuse(".str.cat with these arguments", "Give it Series or a DataFrame.")
        columns = [self._column, *(column for table in tables for column in self._series._own(table).values())]
        if any(column.kind != "text" for column in columns):
            refuse(".str.cat with anything but columns of text", "Convert them with astype(str).")
        dtype = self._examples().str.cat(self._examples(), sep, na_rep).dtype
        parts = [c.matrix if na_rep is None else np.where(c.gaps(), na_rep, c.matrix) for c in columns]
        texts = functools.reduce(
            lambda left, right: left + np.array([sep], object) + right if sep else left + right, parts
        )
        gaps = operators.gaps_in(columns)
        return self._series._each(lambda _: Column.of(np.where(gaps, GAP, texts) if na_rep is None else texts, dtype))

    # Patterns

    @_method
    def startswith(self, pat: Any, na: Any = None) -> Any:
        return self._methods.startswith(pat)

    @_method
    def endswith(self, pat: Any, na: Any = None) -> Any:
        return self._methods.endswith(pat)

    @_method
    def contains(self, pat: Any, case: bool = True, flags: int = 0, na: Any = None, regex: bool = True) -> Any:
        if regex:
            return self._matching("search", pat, case, flags)
        if case:
            return editing.contains(self._texts, pat)
        if self._methods.dialect is ARROW and not flags:
            return searching.has_match(self._texts, ArrowRegex(re.compile(re.escape(pat), re.IGNORECASE)))
        return editing.contains(StrMethods(self._texts).upper(), pat.upper())  # type: ignore[attr-defined]

    @_method
    def match(self, pat: Any, case: bool = True, flags: int = 0, na: Any = None) -> Any:
        return self._matching("match", pattern_of(pat, flags) if flags else pat, case, 0)

    @_method
    def fullmatch(self, pat: Any, case: bool = True, flags: int = 0, na: Any = None) -> Any:
        return self._matching("fullmatch", pat, case, flags)

    def _matching(self, method: Any, pat: Any, case: bool, flags: int) -> Value:
        pattern = pattern_of(pat, flags, case)
        regex = Regex(pattern, method) if _needs_python(pat, flags) else regex_for(self._column, pattern, method)
        return searching.has_match(self._texts, regex)

    @_method
    def count(self, pat: Any, flags: int = 0) -> Any:
        pattern = pattern_of(pat, flags)
        regex = Regex(pattern) if _needs_python(pat, flags) else regex_for_all(self._column, pattern, None)
        return searching.count_matches(self._texts, regex)

    @_method
    def replace(
        self, pat: Any, repl: Any = None, n: int = -1, case: bool | None = None, flags: int = 0, regex: bool = False
    ) -> Any:
        if isinstance(pat, dict):
            step = lambda series, pair: series.str.replace(*pair, n, case, flags, regex)  # noqa: E731
            return functools.reduce(step, pat.items(), self._series.copy())
        if not regex and case is not False and not flags:
            return self._methods.replace(pat, repl, n)
        pattern = pattern_of(pat if regex else re.escape(pat), flags, case)
        by_python = (
            not isinstance(repl, str) or not isinstance(pat, str) or case is False or flags or r"\g<" in repl or not pat
        )
        engine = Regex(pattern) if by_python else regex_for_all(self._column, pattern, repl, n)
        return replaced_in(self._texts, engine, repl, n if n > 0 else None)

    @_method
    def findall(self, pat: Any, flags: int = 0) -> Any:
        return found_in(self._texts, pattern_of(pat, flags))

    @_method
    def extract(self, pat: Any, flags: int = 0, expand: bool = True) -> Any:
        regex, example = Regex(pattern_of(pat, flags)), self._asked("extract", pat, flags, expand)[0]
        parts = [searching.extract(self._texts, regex, group + 1) for group in range(regex.pattern.groups)]
        dtype = example.dtypes.iloc[0] if example.ndim == 2 else example.dtype
        columns = [text_column(self._column, texts, dtype, present) for texts, present in parts]
        if example.ndim == 2:
            return self._series._frame(dict(zip(example.columns, columns, strict=True)))
        return self._series._series(columns[0], example.name if regex.pattern.groupindex else self._series.name)

    # Splitting

    @_method
    def split(self, pat: Any = None, *, n: int | None = -1, expand: bool = False, regex: bool | None = None) -> Any:
        limit = n if n and n > 0 else None
        if pat is not None and (regex or not isinstance(pat, str) or (regex is None and len(pat) != 1)):
            parts = lists.split_by_pattern(self._texts, Regex(pattern_of(pat)), limit)
        else:
            parts = lists.split(self._texts, pat, limit)
        return self._pieces(parts, limit) if expand else parts

    @_method
    def rsplit(self, pat: str | None = None, *, n: int | None = -1, expand: bool = False) -> Any:
        limit = n if n and n > 0 else None
        parts = lists.split(self._texts, pat, limit, from_end=True)
        return self._pieces(parts, limit) if expand else parts

    def _pieces(self, parts: RaggedLists, limit: int | None) -> Expanded:
        return self._expanded(parts.lengths(), limit, parts.item, self._asked("split", expand=True)[0])

    def _expanded(self, counts: Any, limit: int | None, item: Callable[[int], Any], example: Any) -> Expanded:
        """``item(position)`` gives texts and where they are present. A missing text counts as one piece."""

        def piece(position: int) -> Column:
            texts, present = item(position)
            return text_column(self._column, texts, example.dtypes.iloc[0], present)

        return Expanded(self._series._index, np.where(self._column.gaps(), 1, counts), limit, piece)

    @_method
    def partition(self, sep: str = " ") -> Any:
        return self._three_columns(self._methods.partition(sep))

    @_method
    def rpartition(self, sep: str = " ") -> Any:
        return self._three_columns(self._methods.rpartition(sep))

    def _three_columns(self, parts: tuple[Value, ...]) -> Expanded:
        return self._expanded(np.int64(3), 2, lambda position: (parts[position], None), self._asked("partition")[0])


def _as_in_python(name: str) -> Any:
    def function(self: Strings, /, *args: Any, **options: Any) -> Any:
        method = getattr(self._methods, name)
        require_signature(f".str.{name}", method, *args, **options)
        return method(*args, **options)

    function.__name__ = name
    return _method(function)


for _name in set(METHOD_NAMES) - set(vars(Strings)) - {"splitlines"}:
    setattr(Strings, _name, _as_in_python(_name))


class _EncodedSeries(Encoded):
    real_class = "pandas:Series"

    @property
    def str(self) -> Encoded:
        return Encoded(self._texts, self._encoding, self._wrap)
