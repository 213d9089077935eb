"""Reads a CSV file as a table of text, whatever its separator, and from below any title."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from onnxctx.cli.headers import loosely
from onnxctx.errors import InputError, require

SUFFIXES = (".csv", ".tsv", ".txt")

CsvRow: TypeAlias = tuple[int, list[str]]  # its line in the file, and its fields

_SEPARATORS = [",", ";", "\t", "|"]
_NO_SEPARATOR = "\x1f"
_SNIFFED_CHARACTERS = 50_000
_MOST_TITLE_ROWS = 100
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)  # Excel's way to state the separator
_LONGEST_FIELD = 2**31 - 1


def read_csv(path: Path, names: Sequence[str] | None, count: int | None) -> Any:
    """The rows below the header, which is found by the ``names`` of the columns or else by their ``count``."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = file.readlines()
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".') from None
    csv.field_size_limit(_LONGEST_FIELD)
    if stated := _SEP_LINE.fullmatch("".join(lines[:1])):
        separator, lines[0] = stated[1], "\n"
    else:
        separator = _separator_of(lines, names, count)
    rows = _from_header(_rows(path, lines, separator), names, count)
    if not rows:
        raise InputError(f"{path} is empty. Save it again, with its column names and some rows.")
    first, *others = rows[0][1]
    if not others:  # a single column, whose text may hold any of the separators
        rows = _from_header(_rows(path, lines, _NO_SEPARATOR), names, count)
    elif not first.startswith(" ") and all(label.startswith(" ") and label not in (names or ()) for label in others):
        rows = _from_header(_rows(path, lines, separator, skipinitialspace=True), names, count)
    return _table(path, rows, separator)


def _separator_of(lines: list[str], names: Sequence[str] | None, count: int | None) -> str:
    """CleverCSV chooses among those that leave a header. Text such as "Drama|War|Crime" would mislead it otherwise."""
    best = {own: max(_header_scores(csv.reader(lines, delimiter=own), names, count), default=0) for own in _SEPARATORS}
    possible = [own for own, score in best.items() if score == max(best.values())]
    sizes = itertools.accumulate(map(len, lines))
    start = lines[: max(2, sum(size <= _SNIFFED_CHARACTERS for size in sizes))]
    dialect = require("clevercsv", "cli").Detector().detect("".join(start).replace("\0", ""), possible)
    return dialect.delimiter if dialect and dialect.delimiter else possible[0]


def _rows(path: Path, lines: list[str], separator: str, **options: Any) -> list[CsvRow]:
    """The rows that hold anything. Spreadsheets also save those that were once used."""
    # An empty line is added, which only a quote that is still open would swallow.
    reader, rows, line = csv.reader([*lines, "\n"], delimiter=separator, **options), [], 1
    for fields in reader:
        rows.append((line, fields))
        line = reader.line_num + 1
    if rows[-1][1]:
        raise InputError(f'{path}: a quote in line {rows[-1][0]} is never closed. Close it, or write it as "".')
    return [row for row in rows if _filled(row[1])]


def _filled(fields: list[str]) -> int:
    return sum(map(bool, map(str.strip, fields)))


def _header_scores(rows: Iterable[list[str]], names: Sequence[str] | None, count: int | None) -> list[int]:
    """For each of the first rows, how many of the names it has or, without names, whether it has enough columns."""
    wanted = set(map(loosely, names or ()))
    return [
        len(wanted.intersection(map(loosely, fields))) if names else _filled(fields) >= (count or 1)
        for fields in itertools.islice(rows, _MOST_TITLE_ROWS + 1)
    ]


def _from_header(rows: list[CsvRow], names: Sequence[str] | None, count: int | None) -> list[CsvRow]:
    scores = _header_scores((fields for _, fields in rows), names, count)
    return rows[scores.index(max(scores)) :] if rows else []


def _table(path: Path, rows: list[CsvRow], separator: str) -> Any:
    (header_line, header), *data = rows
    for line, fields in data:
        if _filled(fields[len(header) :]):
            raise InputError(
                f"{path}: line {line} has {len(fields)} fields between {separator!r}, and the header in line "
                f"{header_line} has {len(header)}. Put quotes around text that holds the separator. "
                "If the separator is another, state it in a first line such as sep=;"
            )
    cells = [fields[: len(header)] + [""] * (len(header) - len(fields)) for _, fields in data]
    return require("pandas", "cli").DataFrame(cells, columns=header, dtype=str)
