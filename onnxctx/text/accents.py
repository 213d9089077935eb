"""Unicode's decomposed forms, and text without its accents."""

from __future__ import annotations

import re
import unicodedata
from functools import cache
from typing import Literal

from onnxctx.array import Value, amend_rows, lookup, op
from onnxctx.text.characters import as_text, points_with_forms
from onnxctx.text.distinct import on_distinct
from onnxctx.text.editing import translate
from onnxctx.text.points import CodePoints
from onnxctx.text.programs import Regex
from onnxctx.text.searching import substitute
from onnxctx.text.strings import matches

Form = Literal["NFD", "NFKD"]


@cache
def _decompositions(form: Form) -> tuple[tuple[str, str], ...]:
    characters = as_text(points_with_forms())
    return tuple((c, unicodedata.normalize(form, c)) for c in characters if not unicodedata.is_normalized(form, c))


@cache
def _marks() -> str:
    return "".join(filter(unicodedata.combining, as_text(points_with_forms())))


@on_distinct
def decompose(texts: Value, form: Form) -> Value:
    """``unicodedata.normalize``. Each character is decomposed, and each run of marks is sorted by combining class."""

    def decomposed(texts: Value) -> Value:
        points = CodePoints.of(translate(texts, _decompositions(form)))
        classes = lookup(points.characters, list(_marks()), list(map(unicodedata.combining, _marks())), 0)
        keys = (classes == 0).cumsum() * 256 + classes
        order = op.TopK(keys, op.Shape(keys), largest=0)[1].declared([None])  # equal keys keep their order
        return points.put_together(op.Gather(points.characters, order))

    return amend_rows(texts, matches(texts, r"[\x00-\x7f]*"), decomposed, texts)


def without_marks(texts: Value) -> Value:
    return _without(texts, f"[{_marks()}]")


def only_ascii(texts: Value) -> Value:
    """``text.encode("ascii", "ignore").decode()``."""
    return _without(texts, r"[^\x00-\x7f]")


def _without(texts: Value, members: str) -> Value:
    return substitute(texts, Regex(re.compile(members)), ())
