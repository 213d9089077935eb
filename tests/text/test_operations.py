"""Each string operation, run in onnxruntime, against the Python function that it stands for."""

import re
import struct
import unicodedata

import numpy as np
import pytest
from hypothesis import strategies as st

from onnxctx import UnsupportedError
from onnxctx.text import accents, case, editing, formatting, lists, parsing, searching
from onnxctx.text.characters import Characters, as_text, points_with_forms
from onnxctx.text.programs import Regex
from value_functions import check_against, compiled

ALPHABET = "aabAB1 0_-+.,\n\t\x01\x1f\0éßΣσİǅ'٣\xa0日😀"
TEXTS = st.lists(st.text(ALPHABET, max_size=12), max_size=12)


def check(function, oracle, batches=TEXTS, dtype=object):
    check_against(function, oracle, batches, dtype)


OPERATIONS = {
    "len": (editing.length, len),
    "first": (lambda x: editing.character_at(x, 0), lambda s: s[0]),
    "last": (lambda x: editing.character_at(x, -1), lambda s: s[-1]),
    "strip": (editing.strip, str.strip),
    "lstrip": (lambda x: editing.strip(x, Characters.of("ab"), "left"), lambda s: s.lstrip("ab")),
    "rstrip": (lambda x: editing.strip(x, None, "right"), str.rstrip),
    "replace": (lambda x: editing.replace(x, "a", "xy", 1), lambda s: s.replace("a", "xy", 1)),
    "replace all": (lambda x: editing.replace(x, "a", "aa"), lambda s: s.replace("a", "aa")),
    "decompose": (lambda x: accents.decompose(x + "́ậ̧", "NFKD"), lambda s: unicodedata.normalize("NFKD", s + "́ậ̧")),
    "replace nothing": (lambda x: editing.replace(x, "", "|"), lambda s: s.replace("", "|")),
    "find": (lambda x: editing.find(x, "a"), lambda s: s.find("a")),
    "rfind": (lambda x: editing.find(x, "a", last=True), lambda s: s.rfind("a")),
    "prefix": (lambda x: editing.remove_prefix(x, "a"), lambda s: s.removeprefix("a")),
    "suffix": (lambda x: editing.remove_suffix(x, "a"), lambda s: s.removesuffix("a")),
    "center": (lambda x: editing.pad(x, 7, "both", "*"), lambda s: s.center(7, "*")),
    "wide": (lambda x: editing.pad(x, 150, "both"), lambda s: s.center(150)),
    "zfill": (lambda x: editing.zero_fill(x, 5), lambda s: s.zfill(5)),
    "translate": (
        lambda x: editing.translate(x, (("a", ""), ("é", "ee"))),
        lambda s: s.translate({97: None, 233: "ee"}),
    ),
    "order": (lambda x: editing.ordered_before(x, "aB"), lambda s: s < "aB"),
    "chain": (lambda x: editing.length(case.change_case(editing.strip(x), "upper")), lambda s: len(s.strip().upper())),
    "list slice": (
        lambda x: lists.split(x, "a").sliced(slice(-2, None, -1)).joined("|"),
        lambda s: "|".join(s.split("a")[-2::-1]),
    ),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_operations(name):
    check(*OPERATIONS[name])


@pytest.mark.parametrize(
    "part", [(0, 2), (-3, None), (2, None), (1, -1), (-4, -1), (None, None, -1), (7, 1, -2), (1, 11, 3), (-3, 0)]
)
def test_slices(part):
    check(lambda x: editing.sliced(x, *part), lambda s: s[slice(*part)])


@pytest.mark.parametrize("method", case.CASE_CHANGES)
def test_case_of_every_character(method):
    check(lambda x: case.change_case(x, method), getattr(str, method))
    cased = [c for c in as_text(points_with_forms()) if c.lower() != c.upper() or c.islower() or c.isupper()]
    texts = [f"{c}a {c}Σ{c}" for c in cased]
    assert compiled(lambda x: case.change_case(x, method))(texts) == list(map(getattr(str, method), texts))


@pytest.mark.parametrize("method", case.TESTS)
def test_tests_of_characters(method):
    short = st.lists(st.text(ALPHABET + "²½", max_size=3) | st.text(max_size=1), max_size=30)
    check(lambda x: case.holds_only(x, method), getattr(str, method), short)


@pytest.mark.parametrize("method", ["split", "rsplit"])
@pytest.mark.parametrize(
    ("separator", "limit"), [(None, None), (None, 1), ("a", None), ("a", 1), (" ", None), ("ab", 0)]
)
def test_split(method, separator, limit):
    def ours(x):
        return lists.split(x, separator, limit, from_end=method == "rsplit")

    def python(text):
        return getattr(text, method)(separator, -1 if limit is None else limit)

    check(lambda x: ours(x).joined("|"), lambda s: "|".join(python(s)))
    for index in (0, 1, -2):
        check(lambda x, index=index: ours(x).item(index), lambda s, index=index: python(s)[index])


PATTERNS = [
    *(r"(\d+)", r"(\w+)\W(\w*)", r"\b(a|ab)(b?)", r"^\s*(.*?)\s*$", r"(a*)", r"(?i)(é|b)+", r"(a)|b|", r"(?m)^(.)|.$"),
    *(r"(?<![ab])(\S)(?=.*1)", r"\B(.)?", r"(?:(a)|(b))+", r"(\D{2,3}?)(?!a)", r"(a|b)$"),
]


@pytest.mark.parametrize("source", PATTERNS)
def test_patterns(source):
    pattern = re.compile(source)
    regex, replacement = Regex(pattern), r"<\1\n\g<0>>"
    template = searching.template_of(pattern, replacement)
    check(lambda x: searching.substitute(x, regex, template), lambda s: pattern.sub(replacement, s))
    check(lambda x: searching.extract(x, regex, 1), lambda s: (found := pattern.search(s)) and found[1])
    for method in ("search", "fullmatch"):
        python = getattr(pattern, method)
        check(lambda x, m=method: searching.has_match(x, Regex(pattern, m)), lambda s, python=python: bool(python(s)))


@pytest.mark.parametrize(
    ("source", "reason"), [(r"(a)\1", "backreference"), ("(?<=ab)c", "lookbehind"), ("(a*)*", "empty")]
)
def test_a_pattern_without_a_form_is_refused(source, reason):
    with pytest.raises(UnsupportedError, match=reason):
        compiled(lambda x: searching.count_matches(x, Regex(re.compile(source))))


ODD_NUMBERS = [
    "1e999",
    "-1e-999",
    "1e308",
    "1.7976931348623157e308",
    "1.8e308",
    "5e-324",
    "-0",
    " -Infinity",
    "nan",
    "0e999",
]
ODD_NUMBERS += [
    "0." + "0" * 400 + "1e401",
    "9223372036854775807",
    "9223372036854775808",
    "1" * 25,
    "0" * 30 + "7",
    "1e" + "9" * 30,
]
NUMBERS = st.lists(st.text("0123٣_.eE+- \xa0\x1c", max_size=5) | st.sampled_from(ODD_NUMBERS), max_size=60)


def test_float_of_text():
    check(lambda x: (parsing.to_float(x), parsing.is_float(x)), float, NUMBERS)
    assert compiled(parsing.to_float)(ODD_NUMBERS[:8]) == list(map(float, ODD_NUMBERS[:8]))


def test_int_of_text():
    def ours(x):
        values, fits = parsing.to_integer(x)
        return values, fits & parsing.is_integer(x)

    check(ours, lambda s: int(s) if abs(int(s)) < 2**63 else None, NUMBERS)


def test_repr_of_floats():
    rng = np.random.default_rng(0)
    values = [*struct.unpack("20000d", rng.bytes(160_000)), *np.ldexp(1.0, np.arange(-1074, 1024)).tolist()]
    values += [*(rng.integers(-9999, 9999, 5000) / 100).tolist(), *(float(f"1e{k}") for k in range(-323, 309))]
    values += [
        *rng.integers(2**50, 2**62, 5000).astype(float).tolist(),
        *(rng.integers(2**52, 2**53, 5000) / 4).tolist(),
    ]
    values += [0.0, -0.0, np.inf, -np.inf, np.nan, 1.7976931348623157e308]
    assert compiled(formatting.to_text, np.float64)(values) == list(map(repr, values))


@pytest.mark.parametrize("specification", [".2f", ".0f", "+08.1f", ",.3f", ".1%", "*^9", ".15f"])
def test_format_of_floats(specification):
    ties = st.integers(-4000, 4000).map(lambda n: n / 400) | st.sampled_from([np.nan, np.inf, -0.0, 2.5, 0.999999])
    batches = st.lists(st.floats(-1e15, 1e15) | ties, max_size=50)
    check(lambda x: formatting.formatted(x, specification), lambda v: format(v, specification), batches, np.float64)


@pytest.mark.parametrize("specification", ["", "05d", ",", "+d", "<6", ".1f"])
def test_format_of_integers(specification):
    batches = st.lists(st.integers(-(10**12), 10**12), max_size=20)
    check(lambda x: formatting.formatted(x, specification), lambda v: format(v, specification), batches, np.int64)
