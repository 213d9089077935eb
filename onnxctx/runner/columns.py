"""Turns one column, or one matrix, into one of a model's inputs without changing what it means."""

from __future__ import annotations

import datetime
from typing import Any, NoReturn

import numpy as np

from onnxctx import tables
from onnxctx.errors import GraphError, InputError
from onnxctx.graph.constants import constant_array
from onnxctx.graph.types import STRING, Array, VariableType
from onnxctx.runner.interface import ESCAPE, MISSING_SPELLINGS, Form, Interface
from onnxctx.tables.objects import LARGEST_EXACT_INTEGER, holds_lists_of_text, object_vector, padded

ESCAPED = {spelling: ESCAPE + spelling for spelling in MISSING_SPELLINGS}
_NUMBER_TYPES = ("bool", "int", "float", "int64", "float64")
_GAP_NAMES = {"nan": "NaN", "None": "None", "<NA>": "pd.NA"}


class InputColumn:
    """One input of a model, or one column of an input that is a ``matrix``.

    ``loose`` data has no dtype of its own, as in a record, so it takes the sample's.
    """

    def __init__(self, name: str, kind: VariableType, interface: Interface, matrix: str | None = None) -> None:
        self.name, self.dtype, self.shape, self._interface = name, kind.dtype, kind.shape or (), interface
        self.refused = {form for form, inputs in interface.refused_forms.items() if name in inputs or matrix in inputs}
        self._unit, self._zone = interface.datetime_units.get(name), interface.datetime_zones.get(name)
        self._listed = interface.listed_categories.get(name)
        self._minds_categories = self._listed is not None or not self.refused.isdisjoint(("categories", "codes"))
        self._dtype_limits = {dtype: own[name] for dtype, own in interface.refused_dtypes.items() if name in own}
        self._refused_gaps = self.refused.intersection(MISSING_SPELLINGS)
        self.holds_lists = interface.layout in ("columns", "matrix") and self.shape[1:] == (None,)
        self.holds_times = self._unit is not None
        # A column of this dtype needs no conversion and no check.
        self.plain = self.shape[1:] == (1,) and self.dtype != STRING and not self._unit and not self._minds_categories

    def feed(self, data: Any, *, loose: bool = False) -> Array:
        if self._minds_categories and not loose:
            self.check_categories(data)
        if self.holds_lists:
            return self._lists(data)
        if self.dtype == STRING:
            return self._shaped(self._text(data, loose))
        return self._shaped(self._times(data, loose) if self._unit else self._numbers(data, loose))

    def _refuse(self, problem: str, advice: str) -> NoReturn:
        raise InputError(f"column {self.name!r} {problem}. {advice}")

    def _mistyped(self, wanted: str, values: Array) -> NoReturn:
        kinds = tables.foreign_types(values) if values.dtype == STRING else [str(values.dtype)]
        held = ", ".join(kind for kind in kinds if wanted != "numbers" or kind not in _NUMBER_TYPES) or "text"
        self._refuse(f"must hold {wanted}, not {held}", "Convert it as it was for fitting.")

    def check_categories(self, data: Any) -> None:
        categories = tables.reader_of(data).categories(data)
        if categories is None and "codes" in self.refused:
            self._refuse(
                "has no category dtype, so the estimator would read its numbers as codes",
                "Give it the category dtype from fitting, or export with a sample that holds codes.",
            )
        if categories is not None and "categories" in self.refused:
            self._refuse(
                "has a category dtype, so the estimator would read its codes and not its values",
                "Pass plain numbers, or export with a data frame that has this dtype.",
            )
        if categories is not None and self._listed is not None and categories.tolist() != self._listed:
            self._refuse(
                "lists other categories than the sample did, and the estimator knows categories only by position",
                "Give it the dtype from fitting, and export with a sample that has that dtype.",
            )

    def check_dtype(self, data: Any) -> None:
        """Refuse a dtype for which the estimator's own code gives other answers than for the sample's."""
        names = tables.reader_of(data).dtype_names(data) if self._dtype_limits else ()
        for name in (name for name in names if name in self._dtype_limits):
            limit, values = self._dtype_limits[name], tables.values_of(data)
            if isinstance(limit, str):
                applies, held = tables.rows_with_gaps(values).any(), " and a missing value"
            elif limit:
                applies, held = (np.abs(values.astype(float)) >= limit).any(), f" and a magnitude of {limit:,} or more"
            else:
                applies, held = np.bool_(len(values)), ""
            if applies:
                self._refuse(
                    f"has the dtype {getattr(data, 'dtype', name)}{held}, for which the estimator gives other answers "
                    "than for the sample's dtype",
                    "Convert it to the sample's dtype, or export with a sample like these rows.",
                )

    # Numbers

    def _numbers(self, data: Any, loose: bool) -> Array:
        values = tables.values_of(data)
        if values.dtype == STRING and np.equal(values, None).all():  # type: ignore[call-overload,unused-ignore]
            values = np.full(values.shape, np.nan)  # a column of nothing but missing values has no type of its own
        if values.dtype.kind not in "fiub":
            self._mistyped("numbers", values)
        if self._refused_gaps and not loose and (kinds := tables.reader_of(data).numeric_gap_kinds(data)):
            self._check_gaps(kinds)
        if values is data and values.dtype == self.dtype:
            return np.asarray(values)
        if np.float64 in (values.dtype, self.dtype) and (np.abs(values) >= LARGEST_EXACT_INTEGER).any():
            values = self._with_all_digits(data, values)
        converted = self._cast(values)
        if self.refused and (not loose or "rounded records" in self.refused):
            self._check_precision(values, converted)
        return converted

    def from_field(self, values: Array) -> Array:
        """The input for what ``RecordFeeder`` took from a list of dicts."""
        return values if values.dtype == self.dtype else self._numbers(values, loose=True)

    def _with_all_digits(self, data: Any, values: Array) -> Array:
        """Large integers go into an integer input as they are, and into a float input only if it can hold them."""
        items = tables.reader_of(data).items(data)
        rounded = [item for item in items if isinstance(item, int | np.integer) and int(float(item)) != int(item)]
        if rounded and self.dtype == np.float64:
            self._refuse(
                f"is float64 in the model, which cannot hold the integer {rounded[0]}",
                "Export with a sample in which it is int64, or convert it to float64 if its last digits do not matter.",
            )
        whole = rounded and all(isinstance(item, int | np.integer) for item in items)
        return np.array(items).reshape(values.shape) if whole else values

    def _cast(self, values: Array) -> Array:
        if values.dtype == self.dtype or self.dtype == np.float64:
            return values.astype(self.dtype, copy=False)
        if values.dtype.kind == "f" and self.dtype == np.int64 and (np.abs(values) < LARGEST_EXACT_INTEGER).all():
            whole = values.astype(np.int64)
            values = whole if (whole == values).all() else values  # the check below goes through Python objects
        try:
            return constant_array(values, self.dtype)
        except GraphError as error:
            problem = f"is {self.dtype} in the model, and {str(error).partition('. ')[0]}"
        wider = "input_dtype=np.float64" if self._interface.input_dtype else "a sample in which it is float64"
        self._refuse(problem, f"To allow such values, export with {wider}.")

    def _check_precision(self, values: Array, converted: Array) -> None:
        works_in = values.dtype if values.dtype.kind == "f" else np.dtype(np.float64)
        form: Form = "precision" if np.array_equal(values, converted, equal_nan=True) else "rounding"
        if works_in != self.dtype and not self.refused.isdisjoint(("precision", form)):
            self._refuse(
                f"holds {values.dtype} and the model takes {self.dtype}, for which the estimator gives other answers",
                f"Export a model that takes {works_in}, or convert it to {self.dtype} for both.",
            )

    # Datetimes

    def _times(self, data: Any, loose: bool) -> Array:
        values, zone = tables.values_of(data), tables.reader_of(data).time_zone(data)
        if loose and values.dtype.kind == "f" and np.isnan(values).all():
            values = np.full(values.shape, None)
        if values.dtype == STRING and (loose or np.equal(values, None).all()):  # type: ignore[call-overload,unused-ignore]
            moments = [self._moment(item) for item in values.flat]
            given = [moment for moment in moments if not np.isnat(moment)]
            if len(set(map(type, given))) > 1:
                self._refuse("holds both datetimes and durations", "Convert it as it was for fitting.")
            # Each gap has the others' unit from the start: numpy 2.0 turns a missing duration of another unit into 0.
            gap: Any = np.array("NaT", np.array(given).dtype if given else "M8[s]")[()]
            moments = [gap if np.isnat(moment) else moment for moment in moments]
            values, zone = np.array(moments).reshape(values.shape), self._zone
        other = {"M": "datetimes", "m": "durations"}.get(values.dtype.kind)
        if values.size and (other is None or (other in self.refused and not np.isnat(values).all())):
            self._mistyped("durations" if "datetimes" in self.refused else "datetimes", values)
        if zone != self._zone:
            wanted, held = (f"in the time zone {own}" if own else "without a time zone" for own in (self._zone, zone))
            self._refuse(f"must hold datetimes {wanted}, not {held}", "Convert it as it was for fitting.")
        converted = values.astype(f"{'m' if values.dtype.kind == 'm' else 'M'}8[{self._unit}]")
        if converted.dtype != values.dtype and values.size:
            changed = converted.astype(values.dtype).view(np.int64) != values.view(np.int64)
            if changed.any():
                self._refuse(
                    f"counts in the unit {self._unit!r} in the model, which cannot hold {values[changed][0]}",
                    f"Export with a sample in which it is {values.dtype}.",
                )
        return converted.view(np.int64)

    def _moment(self, item: Any) -> np.datetime64 | np.timedelta64:
        """A datetime object, or ISO text as JSON holds it."""
        if isinstance(item, datetime.timedelta):
            return np.timedelta64(getattr(item, "asm8", item))
        try:
            item = datetime.datetime.fromisoformat(item) if isinstance(item, str) else item
        except ValueError:
            self._refuse(f"must hold datetimes, not {item!r}", "Write them as in 2031-12-24T18:30:00.")
        if item is not None and not isinstance(item, datetime.date | np.datetime64):
            self._mistyped("datetimes", object_vector([item]))
        has_offset = getattr(item, "tzinfo", None) is not None
        if item is not None and has_offset != bool(self._zone):
            self._refuse(f"holds {item}", f"Give its datetimes {'a' if self._zone else 'no'} UTC offset.")
        if isinstance(item, datetime.datetime) and has_offset:
            item = item.astimezone(datetime.UTC).replace(tzinfo=None)
        return np.datetime64("NaT", "s") if item is None else np.datetime64(getattr(item, "asm8", item))

    # Text

    def _text(self, data: Any, loose: bool) -> Array:
        reader, interface = tables.reader_of(data), self._interface
        # A missing value first gets a spelling that no real text has, and the one that the model knows at the end.
        values = None if interface.numbers_as_text else reader.text(data, ESCAPE)
        if values is None:
            values = self._text_of_objects(reader.values(data))
        present = set(values.flat)
        if ESCAPE in present and self._refused_gaps and not loose:
            self._check_gaps(reader.gap_kinds(data) if not interface.numbers_as_text else self._text_gaps(data))
        spellings = {ESCAPE: interface.missing_string, **(ESCAPED if interface.escapes_text else {})}
        spelled = values
        for text in present & spellings.keys():
            spelled = np.where(values == np.array(text, object), np.array(spellings[text], object), spelled)
        return spelled

    def _text_of_objects(self, values: Array) -> Array:
        numeric = [i for i in self._interface.numbers_as_text if values.ndim == 2 and i < values.shape[1]]
        if values.dtype.kind == "f" and np.isnan(values).all():
            values = np.full(values.shape, None)
        if values.dtype != STRING:
            self._mistyped("text", values)
        if numeric:
            values, numbers = values.copy(), tables.values_of(values[:, numeric])
            if numbers.dtype == STRING and not np.equal(numbers, None).all():  # type: ignore[call-overload,unused-ignore]
                raise InputError(f"the columns {numeric} of {self.name!r} must hold numbers, not text.")
            values[:, numeric] = np.char.replace(numbers.astype(float).astype(str), "nan", "NaN").astype(object)
        if tables.foreign_types(values):
            self._mistyped("text", values)
        gaps = np.equal(values, None)  # type: ignore[call-overload,unused-ignore]
        return np.where(gaps, np.array(ESCAPE, dtype=object), values) if gaps.any() else values

    def _text_gaps(self, data: Any) -> set[str]:
        text = np.delete(tables.reader_of(data).as_numpy(data), self._interface.numbers_as_text, axis=1)
        return tables.reader_of(text).gap_kinds(text)

    def _check_gaps(self, kinds: set[str]) -> None:
        if refused := sorted(kinds & self._refused_gaps):
            accepted = next((name for kind, name in _GAP_NAMES.items() if kind not in self._refused_gaps), "text")
            self._refuse(
                f"holds {_GAP_NAMES[refused[0]]}, which the estimator does not treat as it treats {accepted}",
                f"Use {accepted} for missing values, or fit and export with rows like these.",
            )

    def _lists(self, data: Any) -> Array:
        cells = tables.values_of(data)
        if cells.dtype != STRING or not holds_lists_of_text(cells):
            self._mistyped("lists of text", cells)
        escaped = [[ESCAPED.get(text, text) for text in map(str.__str__, cell)] for cell in cells]
        return padded(escaped, self._interface.missing_string, object)

    def _shaped(self, values: Array) -> Array:
        shape = self.shape
        if values.ndim == 1 and len(shape) == 2 and (shape[1] == 1 or not len(values)):
            return values.reshape(len(values), shape[1] if isinstance(shape[1], int) else 0)
        if values.shape[1:] == (1,) and len(shape) == 1:
            return values[:, 0]
        sizes = zip(shape[1:], values.shape[1:], strict=False)
        if values.ndim != len(shape) or any(isinstance(wanted, int) and wanted != size for wanted, size in sizes):
            raise InputError(f"input {self.name!r} has shape {list(shape)}, and the data has {list(values.shape)}.")
        return values


def unescaped(text: Array, missing: str) -> Array:
    """A model's text output, with NaN for each missing value."""
    meanings = {missing: np.nan, ESCAPE + missing: missing}
    if meanings.keys().isdisjoint(text.flat):
        return text
    return object_vector([meanings.get(item, item) for item in text.flat]).reshape(text.shape)
