"""Tokens, against ``build_analyzer()``. Hashing sees every term, so a stray one cannot hide outside a vocabulary."""

import re
import sys
from collections import Counter
from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.utils import murmurhash3_32

import onnxctx
from agreement import session_of
from onnxctx import OnnxContext, UnsupportedError, Value
from onnxctx.extend.text import Analyzer, Folding
from onnxctx.runner.interface import ESCAPE, MISSING_SPELLINGS
from onnxctx.text.characters import SURROGATES, as_text, points_with_forms

WIDTH = 1009
AWKWARD = "aAbB1_ \t\n\x1e\x1f\x00\ufffe\uffff'.:-,#ΣσςΑİıßẞǅÉé\u0301\u0345\u00ad\u00a0\u2028ʰℌﬁ½，한語😀𐐀"
TEXTS = st.lists(
    st.text(AWKWARD, max_size=24) | st.text(st.characters(codec="utf-8", exclude_characters=ESCAPE), max_size=12),
    max_size=5,
)
SETTINGS = {
    "default": {},
    "as it is": {"lowercase": False},
    "unicode": {"strip_accents": "unicode", "ngram_range": (1, 2)},
    "ascii": {"strip_accents": "ascii", "lowercase": False},
    "stop words": {"stop_words": ["aa", "a", "é"], "ngram_range": (2, 3), "token_pattern": r"\w+"},
    "split": {"token_pattern": r"\S+", "strip_accents": "ascii"},
    "commas": {"token_pattern": r"[^,]+", "ngram_range": (1, 2)},
    "letters": {"token_pattern": r"\b[a-z]+\b", "ngram_range": (1, 2)},
    "char": {"analyzer": "char", "ngram_range": (1, 3)},
    "char unicode": {"analyzer": "char", "ngram_range": (2, 2), "strip_accents": "unicode", "lowercase": False},
    "char_wb": {"analyzer": "char_wb", "ngram_range": (1, 4)},
    "char_wb long": {"analyzer": "char_wb", "ngram_range": (5, 6), "strip_accents": "unicode"},
}


def exported(**options):
    vectorizer = HashingVectorizer(n_features=WIDTH, norm=None, alternate_sign=False, **options)
    return vectorizer.build_analyzer(), session_of(onnxctx.to_onnx(vectorizer, ["text"], verify=False))


def assert_same_terms(analyze, session, texts):
    want = np.zeros((len(texts), WIDTH))
    for row, text in enumerate(texts):
        for term, count in Counter(analyze(text)).items():
            want[row, abs(murmurhash3_32(term)) % WIDTH] += count
    (got,) = session.run(None, {"X": np.array([ESCAPE * (t in MISSING_SPELLINGS) + t for t in texts], dtype=object)})
    assert got.shape == want.shape
    assert [text for text, same in zip(texts, (got == want).all(axis=1), strict=True) if not same] == []


@cache
def by_name(name):
    return exported(**SETTINGS[name])


@pytest.mark.parametrize("name", SETTINGS)
@settings(max_examples=60)
@given(TEXTS)
@example([])
@example([""])
@example(["nan", "None", "<NA>"])
@example(["", "", " "])
@example(["Plain Text,  twice\tover. "])
@example(["Plain one ", " and  two", "", "a"])
@example(["\x1e", "ab\x1ecd \x1e\x1eef", "gh\ufffe\x1e", "\x1eij"])
@example(["ΟΔΟΣ", "Σ", "ΑΣ.Α ΑΣ. Α'Σ ΣΣΣ Σ'Σ' ʰΣ Αʰ\u0345Σ", "ΣΑΣ", "Α"])
def test_any_text_gives_the_analyzers_terms(name, texts):
    assert_same_terms(*by_name(name), texts)


@pytest.mark.parametrize("name", ["default", "unicode", "split"])
def test_every_character_with_a_form_is_folded_and_classed(name):
    characters = as_text(points_with_forms())
    rows = [" ".join(map("a{}".format, characters[start : start + 64])) for start in range(0, len(characters), 64)]
    assert_same_terms(*by_name(name), rows)


def test_the_quick_path_leaves_each_of_its_characters_to_python():
    points = points_with_forms()
    plain = as_text(points[Folding(lowercase=True).plain.holds(points)]).replace("\x1e", "")
    assert len(plain) > 70_000
    assert_same_terms(*by_name("char_wb"), [plain[start : start + 512] for start in range(0, len(plain), 512)])


def test_no_other_character_has_a_form():
    others = as_text(np.setdiff1d(np.arange(sys.maxunicode + 1), np.r_[points_with_forms(), SURROGATES], True))
    assert Folding(True, "unicode")(others) == others
    assert not re.search(r"\s", others)
    assert "σ" not in ("AΣ" + "AΣ".join(others) + "A").lower()  # neither a letter to Σ, nor looked past


PATTERNS = [
    r"(?u)\b\w+\b",
    r"\b\w{3,}\b",
    r"\b\w{2,15}\b",
    r"\b[a-zA-Z]{2,}\b",
    r"\b[^\d\W]+\b",
    r"(?u)\b[a-zA-Z]\w+\b",
    r"\b(\w+)\b",
    r"\b\w[\w'-]+\b",
    r"\b\w+(?:'\w+)?\b",
    r"(?u)\b\w\w+\b|!|\?|\"|'",
    r"[#@]?\w+",
    r"\w+|[^\w\s]+",
    r"\w+|\$[\d\.]+|\S+",
    r"(?i)[a-z]+",
    r"(?a)\b\w\w+\b",
    r"\d+(?:[.,]\d+)*|[^\W\d]{2}",
    r"a|ab|b+?",
    r".",
    r"[^ ]+",
]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_token_patterns(pattern):
    rng = np.random.default_rng(0)
    letters = [*"aaabbAKé1٣_  '-#$.,!\n\x1eſ", "abcdefg"]
    texts = ["".join(rng.choice(letters, rng.integers(20))) for _ in range(300)]
    assert_same_terms(*exported(token_pattern=pattern, lowercase=False), texts)


def _patterns():
    atoms = st.sampled_from(["a", "b", "-", "[ab]", "[a-]", r"\w", r"\W", r"\b", r"\b", r"\B"])
    repeats = st.sampled_from(["+", "*", "?", "+?", "??", "{2}", "{1,2}"])
    inner = st.recursive(
        atoms,
        lambda parts: (
            st.builds("{}{}".format, parts, parts)
            | st.builds("(?:{}|{})".format, parts, parts)
            | st.builds("(?:{}){}".format, parts, repeats)
        ),
        max_leaves=5,
    )
    return st.builds(r"(?a){}{}{}{}".format, *(edge := st.sampled_from(["", r"\b"]), atoms, inner, edge))


@settings(max_examples=120)
@given(_patterns())
def test_a_pattern_is_translated_exactly_or_refused(pattern):
    short = ["".join("abc- "[i] for i in picks) for size in range(5) for picks in np.ndindex((5,) * size)]
    try:
        pair = exported(token_pattern=pattern, lowercase=False)
    except UnsupportedError as error:
        assert "token_pattern" in str(error)
    else:
        assert_same_terms(*pair, short)


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        (r"\w*", "empty string"),
        (r"#(\w+)", "capturing group"),
        (r"(?<!\d)\w+", "lookbehind"),
        (r"^\w+", "anchor"),
        (r"\w++", "possessive"),
        (r"[a-z]+\b", "word boundaries"),
        (r"\b[a-z]+", "word boundaries"),
        (r"(?s).+", "no character"),
        (r"\w{2,200}", "too large"),
        (r"[ab]*a[ab]{20}", "too large"),
        (r"x(?:a*)*", "can be empty"),
        (r"\w(?a:\b)", "ASCII"),
    ],
)
def test_refused_patterns(pattern, reason):
    with pytest.raises(UnsupportedError, match=f"token_pattern .* because .*{reason}"):
        onnxctx.to_onnx(CountVectorizer(token_pattern=pattern, vocabulary=["a"]), ["a"], verify=False)


def test_the_largest_accepted_pattern_loads():
    def accepted(count):
        ctx = OnnxContext()
        texts = Value(ctx, ctx.add_input_variable("X", object, ["N"]))
        try:
            return bool(Analyzer("word", Folding(), pattern=re.compile(rf"\w{{{count}}}")).terms(texts))
        except UnsupportedError:
            return False

    count = next(count for count in range(60, 0, -1) if accepted(count))
    assert 20 < count < 60
    assert_same_terms(*exported(token_pattern=rf"\w{{{count}}}"), ["é" * 130 + " " + "語" * 70])
