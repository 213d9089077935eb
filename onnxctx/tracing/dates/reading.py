"""How ``pd.to_datetime`` reads a column of text.

Without a format, pandas guesses one from the first date of each batch, and holds the other rows to it. The model does
the same among the forms of ISO 8601, or else follows the format that pandas guesses for the sample.
"""

from __future__ import annotations

import datetime
import itertools
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxctx.array import Value, amend_rows, lookup, op
from onnxctx.dates import calendar, parsing
from onnxctx.dates.parsing import Parsed
from onnxctx.export.inputs import Sample
from onnxctx.export.spellings import GAP, UNKNOWN_SOURCE
from onnxctx.text.strings import matches
from onnxctx.tracing.dates.times import LATEST, out_of_bounds, time_column, unit_of
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.symbolic import pandas, refuse
from onnxctx.tracing.values.columns import Column

_NO_TIME = ["", "NaT", "nat", "NAT", "nan", "NaN", "NAN"]
_CLOCK = ["now", "today"]
_NAMES = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun"
# The parser that pandas falls back on reads almost anything with a digit or a name in it.
_MAY_BE_A_DATE = rf"(?is).*(?:\p{{N}}|{_NAMES}).*"
_ISO_SHAPE = r"[1-9]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::[0-57-9]\d(?:\.\d{1,9})?)?(?:Z|[+-][01]\d(?::?[0-5]\d)?)?)?"
_YEAR_1000 = int(np.datetime64("1000-01-01", "s").astype(np.int64))  # pandas guesses no format for an earlier date
_OTHER_FORMAT = "a date is not in a format that the model reads. Give pd.to_datetime a format"


@dataclass(frozen=True, eq=False)
class _Reading:
    parsed: Parsed
    valid: Value  # the rows that pandas reads as `parsed` says
    doubtful: Any  # those that it may read in some other way


def parsed_column(column: Column, form: str | None, *, coerce: bool, utc: bool, dayfirst: bool, alone: bool) -> Column:
    """``alone`` says that each text is read by itself, as in ``apply``."""
    texts, example = column.matrix, _first_in_sample(column)
    kinds = lookup(texts, [GAP, *_NO_TIME, *_CLOCK], [1] * (1 + len(_NO_TIME)) + [2] * len(_CLOCK), 0)
    given = kinds == 0
    paths.reject(kinds == 2, 'a date is "now" or "today", and the model has no clock')
    guess = _guess(example, dayfirst) if example else None
    if form not in (None, "ISO8601", "mixed"):
        reading = _by_format(texts, form)
    elif form == "ISO8601" or (not dayfirst and (example is None or parsing.ISO.fullmatch(example))):
        reading = _as_iso(texts, given, guess, same_layout=form is None and not alone)
    else:
        reading = _by_guess(texts, given, _steady_format(guess, dayfirst), each=alone or form == "mixed")
    paths.reject(reading.doubtful & given, _OTHER_FORMAT)
    if not coerce:
        paths.raise_where(given & ~reading.valid, ValueError("a text does not match the format of the dates"))
    return _column(texts, reading, _dtype(example, form, utc, dayfirst), coerce=coerce, utc=utc)


def _first_in_sample(column: Column) -> str | None:
    sample = column.x.ctx.attachments.get(Sample)
    if sample is None or column.x.source == UNKNOWN_SOURCE:
        return None
    texts = (item for item in sample.column(column.x.source) if isinstance(item, str))
    return next((text for text in texts if any(map(str.isdigit, text))), None)


def _guess(text: str, dayfirst: bool) -> str | None:
    with warnings.catch_warnings(action="ignore"):
        guess: str | None = pandas().tseries.api.guess_datetime_format(text, dayfirst=dayfirst)
    return guess


def _steady_format(form: str | None, dayfirst: bool) -> str:
    """The guessed format, if pandas guesses it for every date that is written so."""
    parts = itertools.product((1, 5, 12), (1, 5, 12, 25), (0, 5, 12, 17))
    trials = (datetime.datetime(2012, *part, 5, 12, tzinfo=datetime.UTC) for part in parts)
    if form is None or any(_guess(trial.strftime(form), dayfirst) != form for trial in trials):
        refuse(
            "pd.to_datetime on dates whose format pandas guesses differently from one batch to the next",
            f"Pass format={form!r}." if form else "Pass a format.",
        )
    return form


def _matches_among(texts: Value, rows: Value, pattern: str) -> Value:
    """Which of these rows match. They are few, so the others are not read."""
    flat, none = texts.ravel(), np.zeros_like(rows, bool).ravel()
    return amend_rows(none, ~rows.ravel(), lambda few: matches(few, pattern), flat)[:, None]


def _by_format(texts: Value, form: str) -> _Reading:
    parsed = parsing.strptime(texts, form)
    # pandas also reads years before 1, any number of decimals, and more kinds of offset.
    odd = [r"(?:-[0-9]{4}|0000)[-/. ]?[0-9].*"] if form.startswith("%Y") else []
    odd += [r".*\.(?:[0-9]{10}.*|[^0-9].*)?"] if "%f" in form else []
    odd += [".*[0-9].*[-+Z].*"] if "%z" in form else []
    doubtful = _matches_among(texts, ~parsed.valid, f"(?s){'|'.join(odd)}") if odd else np.False_
    return _Reading(parsed, parsed.valid, doubtful)


def _of_first(values: Value, given: Value) -> Value:
    """The value of the first row that is given, or 0, with shape ``[1, 1]``."""
    chosen = values.astype(np.int64).ravel()[paths.among_chosen_rows(given).ravel()]
    return op.Reshape(op.Concat(chosen, [0], axis=0)[:1], [1, 1]).declared([1, 1])


def _as_iso(texts: Value, given: Value, likely_form: str | None, *, same_layout: bool) -> _Reading:
    parsed = parsing.from_iso(texts, likely_form)
    unknown = _matches_among(texts, ~parsed.valid, _MAY_BE_A_DATE)
    if not same_layout:
        return _Reading(parsed, parsed.valid, unknown)
    layout = _of_first(parsed.layout * (parsed.seconds >= _YEAR_1000), given)
    nearly = _matches_among(texts, unknown, r"(?s)-?\p{Nd}{4}-\p{Nd}{1,2}-.*") & ~_matches_among(
        texts, unknown, _ISO_SHAPE
    )
    doubtful = np.where(layout > 0, nearly, unknown | (parsed.valid & (parsed.seconds < _YEAR_1000)))
    return _Reading(parsed, parsed.valid & ((parsed.layout == layout) | (layout == 0)), doubtful)


def _by_guess(texts: Value, given: Value, form: str, *, each: bool) -> _Reading:
    reading = _by_format(texts, form)
    usual = reading.valid & (reading.parsed.seconds >= _YEAR_1000) & matches(texts, "[!-~]+(?: [!-~]+)*")
    usual = usual & ~matches(texts, ".*:6[01].*")
    unknown = _matches_among(texts, ~usual, _MAY_BE_A_DATE)
    doubtful = unknown if each else np.where(_of_first(usual, given) > 0, reading.doubtful, unknown)
    return _Reading(reading.parsed, reading.valid, doubtful)


def _dtype(example: str | None, form: str | None, utc: bool, dayfirst: bool) -> Any:
    """The unit and the zone depend on the texts. The model has those of the sample's first."""
    pd = pandas()
    found = pd.to_datetime(pd.Series([example]), format=form, utc=utc, dayfirst=dayfirst, errors="coerce")
    return (found if found.notna().all() else pd.to_datetime(pd.Series(["2000-01-01"]), utc=utc)).dtype


def _column(texts: Value, reading: _Reading, dtype: Any, *, coerce: bool, utc: bool) -> Column:
    parsed, valid, zone = reading.parsed, reading.valid, getattr(dtype, "tz", None)
    if not utc:
        offset = None if zone is None else int(zone.utcoffset(None).total_seconds())
        same = ~parsed.has_offset if offset is None else parsed.has_offset & (parsed.offset == offset)
        paths.reject(valid & ~same, "a date has another UTC offset than the sample's. Give pd.to_datetime utc=True")
    per_second, seconds = calendar.ticks_per("s", unit_of(dtype)), parsed.seconds - parsed.offset
    if per_second < 10**9:
        paths.reject(
            valid & (parsed.nanoseconds % (10**9 // per_second) != 0), "a time has more decimals than the sample's"
        )
    else:
        beyond = valid & (abs(seconds) > LATEST // per_second + 86400)
        paths.reject(
            valid & ~beyond & (abs(seconds) >= LATEST // per_second), f"a date is at the edge of the range of {dtype}"
        )
        if not coerce:
            paths.raise_where(beyond, out_of_bounds(unit_of(dtype)))
        valid = valid & ~beyond
    return time_column(seconds * per_second + parsed.nanoseconds // (10**9 // per_second), dtype, ~valid)
