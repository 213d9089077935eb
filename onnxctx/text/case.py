"""Changes of case, and tests of what a text is made of."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache

from onnxctx.array import Value, amend_rows, lookup, op, take
from onnxctx.text.characters import Characters, as_text, points_with_forms
from onnxctx.text.dialects import PYTHON, Dialect
from onnxctx.text.distinct import on_distinct
from onnxctx.text.folding import sigma_neighbours
from onnxctx.text.points import CodePoints, counts_before, following, previous
from onnxctx.text.strings import matches, text_constant

CASE_CHANGES = ("lower", "upper", "casefold", "swapcase", "capitalize", "title")
TESTS = (
    "isalnum",
    "isalpha",
    "isascii",
    "isdecimal",
    "isdigit",
    "isnumeric",
    "isspace",
    "islower",
    "isupper",
    "istitle",
)
_ASCII_ACTIONS = {"lower": "LOWER", "casefold": "LOWER", "upper": "UPPER"}
_BLOCK = 64  # characters that are tried at once, since most blocks have no case


@dataclass(frozen=True)
class _Tables:
    first: dict[str, str]  # what becomes of a character that begins a text
    later: dict[str, str]  # and of one that follows a letter
    letters: Characters  # those after which ``title`` goes on in lower case
    final_sigma: bool


@cache
def _tables(method: str, dialect: Dialect) -> _Tables:
    everything = as_text(points_with_forms())
    blocks = [everything[start : start + _BLOCK] for start in range(0, len(everything), _BLOCK)]
    spaced = [re.sub(".", r"\g<0>a ", block, flags=re.DOTALL) for block in blocks] if method == "title" else blocks
    quiet = [block.replace("a ", "A ") for block in spaced] if method == "title" else blocks
    answers = dialect.ask("lower", blocks), dialect.ask("upper", blocks), dialect.ask(method, spaced)
    changed = zip(blocks, quiet, *answers, strict=True)
    suspects = [c for block, same, *new in changed if new != [block, block, same] for c in block]

    def changes(before: str) -> dict[str, str]:
        answers = dialect.ask(method, [before + character for character in suspects])
        return {c: new for c, answer in zip(suspects, answers, strict=True) if (new := answer[len(before) :]) != c}

    later, after = changes("A"), dialect.ask(method, [character + "a" for character in suspects])
    letters = Characters.of(c for c, answer in zip(suspects, after, strict=True) if answer.endswith("a"))
    final_sigma = later.get("Σ") == "ς"
    return _Tables(changes(""), later | {"Σ": "σ"} if final_sigma else later, letters, final_sigma)


@on_distinct
def change_case(texts: Value, method: str, dialect: Dialect = PYTHON) -> Value:
    """The ``str`` method of that name, which is one of ``CASE_CHANGES``."""
    if method not in _ASCII_ACTIONS:
        return _by_tables(texts, method, dialect)
    plain = matches(texts, r"[\x01-\x7f]*")
    # The operator fails on no texts, and what it does beyond ASCII depends on the host.
    padded = op.Concat(op.Where(plain, texts, text_constant("")), text_constant("a"), axis=0)
    changed = op.StringNormalizer(padded, case_change_action=_ASCII_ACTIONS[method], is_case_sensitive=1, locale="C")
    return amend_rows(changed.declared([None])[:-1], plain, lambda rest: _by_tables(rest, method, dialect), texts)


def _by_tables(texts: Value, method: str, dialect: Dialect) -> Value:
    tables, points = _tables(method, dialect), CodePoints.of(texts)
    pieces = points.translated(tables.later)
    if tables.final_sigma:
        pieces = op.Where(_final_sigmas(points), text_constant("ς"), pieces)
    if method in ("title", "capitalize"):
        inside = points.within(tables.letters) if method == "title" else ~points.ends
        pieces = op.Where(previous(inside, False), pieces, points.translated(tables.first))
    return points.put_together(pieces)


def _final_sigmas(points: CodePoints) -> Value:
    """Σ is ς after a letter unless another follows. Accents and the like are looked past."""
    letters, ignored = sigma_neighbours()
    solid = ~points.within(ignored)
    is_letter = points.within(letters)[solid]
    final = previous(is_letter, False) & ~following(is_letter, False)
    return lookup(points.characters, ["Σ"], [True], False) & take(final, counts_before(solid))


def holds_only(texts: Value, method: str, dialect: Dialect = PYTHON) -> Value:
    """The ``str`` method of that name, which is one of ``TESTS``."""
    texts.ctx.check_opset_version(20, "text")
    own = dialect.members(method)
    if method in ("islower", "isupper"):
        harmless = dialect.members(method, "a" if method == "islower" else "A")
        return matches(texts, f"{harmless - own}*{own}{harmless}*")
    if method == "istitle":
        other = dialect.members(method, "A", "A")
        word = f"{own}{dialect.members(method, 'A') - other}*"
        return matches(texts, f"{other}*{word}(?:{other}+{word})*{other}*")
    return matches(texts, f"{own}{'*' if method == 'isascii' else '+'}")
