"""Random programs over text and dates, each compared with real pandas or polars.

python tests/text_programs.py FIRST_SEED COUNT   makes a long run.

A program is one expression, grown from typed templates. In a template, ``{text}`` stands for a smaller expression of
that type, and an upper-case name such as ``{PATTERN}`` for a constant from the list of that name.
"""

import collections
import datetime
import random
import re
import string
import sys
import unicodedata
import warnings

import numpy as np
import pandas as pd
import polars as pl
from sklearn.preprocessing import FunctionTransformer

import onnxctx

PATTERNS = [
    r"\d+",
    r"[a-c]+",
    r"\s+",
    r"^a",
    r"b$",
    r"\bab\b",
    r"a|b1",
    r"\W",
    r"(?i)ß|i",
    r"\.",
    r"[^a]",
    r"a.?",
    r"\s*$",
]
CONSTANTS = {
    "PATTERN": [*PATTERNS, r"(?<!a)b", r"é+", r"^\s*"],
    "GROUP": [r"(\d+)", r"(a)?b", r"^(\w)", r"([A-Z][a-z]*)", r"(\S+)$", r"@(.*?)\.", r"(?P<n>-?\d)"],
    "PART": ["a", "ab", " ", ",", "1", "é", "İ", "aa", ".", "ß", "\n", "@", "nan"],
    "NEW": ["", "_", "xy", "Σ", "0"],
    "INDEX": [0, 1, 2, -1, -2],
    "END": [None, 0, 1, 3, -1, -2, 9],
    "WIDTH": [0, 3, 4, 7],
    "FLAG": [True, False],
    "ZONE": ["Europe/Paris", "America/New_York", "Asia/Kolkata", "UTC", "Australia/Lord_Howe"],
    "STEP": ["h", "D", "15min", "s"],
    "FORMAT": [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%Y%m%d",
        "%Y-%m-%d %H:%M:%S",
        "%b-%Y",
        "%d %B %y %I:%M %p",
        "%Y-%m-%dT%H:%M:%S.%f",
    ],
    "WRITTEN": ["%Y-%m", "%A %d %b", "%H:%M", "%j/%U/%W", "%G-%V-%u", "%y%m%d %I%p", "%S.%f%z"],
    "DAY": ["2021-03-28", "2020-02-29 12:00", "1999-12-31"],
    "EVERY": ["1h", "15m", "1d", "1w", "2w", "1mo", "1q", "1y"],
    "SPEC": ["", ".2f", ">6", "06.1f", ",.0f", ".0%"],
}
WORDS = {
    "CASE": ["lower", "upper", "title", "capitalize", "swapcase", "casefold"],
    "TEST": ["isalnum", "isalpha", "isdigit", "isdecimal", "isnumeric", "isspace", "islower", "isupper", "istitle"],
    "STRIP": ["strip", "lstrip", "rstrip"],
    "JUSTIFY": ["ljust", "rjust", "center"],
    "SPLIT": ["split", "rsplit"],
    "ORDER": ["==", "!=", "<", "<=", ">", ">="],
    "FIELD": [
        "year",
        "month",
        "day",
        "hour",
        "minute",
        "second",
        "microsecond",
        "quarter",
        "dayofweek",
        "dayofyear",
        "days_in_month",
    ],
    "EDGE": ["is_month_end", "is_month_start", "is_quarter_end", "is_year_start", "is_leap_year"],
    "POLARS_FIELD": ["year", "iso_year", "quarter", "month", "week", "weekday", "ordinal_day", "hour", "millisecond"],
    "ROUND": ["floor", "ceil", "round"],
    "SIGN": ["+", "-"],
    "OFFSET": [
        *(
            f"pd.offsets.{name}({n})"
            for name in ("MonthEnd", "MonthBegin", "QuarterEnd", "YearBegin", "BDay", "Day", "Hour")
            for n in (0, 1, -2)
        ),
        *(
            "pd.DateOffset(months=1)",
            "pd.DateOffset(years=1, days=2)",
            "pd.offsets.Week(weekday=4)",
            "pd.Timedelta('36h')",
        ),
    ],
}
# Lower-case types are Series. "Text", "Words" and the like are one row's values, inside `apply`.
TEMPLATES = {
    "text": """
        X.t ; X.u ; X.n
        {text}.str.{CASE}() ; {text}.str.{STRIP}() ; {text}.str.{STRIP}({PART}) ; {text}.str[{END}:{END}]
        {text}.str[{INDEX}] ; {text}.str[::-1] ; {text}.str.zfill({WIDTH}) ; {text}.str.{JUSTIFY}({WIDTH}, '*')
        {text}.str.replace({PART}, {NEW}) ; {text}.str.replace({PART}, {NEW}, n=1) ; {text}.str.removeprefix({PART})
        {text}.str.replace({PATTERN}, {NEW}, regex=True, case={FLAG})
        {text}.str.replace({GROUP}, r'<\\1>', regex=True) ; {text}.str.extract({GROUP}, expand=False)
        {text}.str.extract({GROUP}).iloc[:, 0] ; {text}.str.removesuffix({PART}) ; {text}.str.cat({text}, sep={NEW})
        {text}.str.cat({text}, na_rep='?') ; ({text} + {NEW} + {text}) ; {words}.str[{INDEX}] ; {words}.str.join({NEW})
        {text}.str.split({PART}, expand=True)[0] ; {text}.fillna({NEW}) ; {text}.str.split({PART}, n=1, expand=True)[1]
        {text}.str.partition({PART})[2] ; {text}.str.rpartition({PART})[0]
        {text}.str.normalize('NFKD').str.encode('ascii', 'ignore').str.decode('ascii') ; {text}.str.repeat(2)
        {text}.str.translate(str.maketrans('aé', 'xe', '1')) ; {text}.astype(str) ; {text}.astype('string')
        {number}.astype(str) ; {time}.astype(str) ; {time}.dt.strftime({WRITTEN}) ; {time}.dt.day_name()
        {time}.dt.month_name() ; {time}.dt.date.astype(str) ; {naive}.dt.to_period('Q').astype(str)
        {text}.map(lambda s: {Text}, na_action='ignore') ; X.t.apply(lambda s: {Text} if isinstance(s, str) else 'none')
        pd.Series([{Text} for s in X.u.fillna('')], index=X.index)
        X.d.apply(lambda d: {Written} if pd.notna(d) else None) ; X.f.apply(lambda v: format(v, {SPEC}))
        X.i.apply(lambda v: '%03d|%s' % (v, v)) ; X.i.map('#{{:+d}}'.format)
        {text}.replace({PATTERN}, {NEW}, regex=True)
    """,
    "words": """
        X.t.str.split()
        {text}.str.{SPLIT}() ; {text}.str.{SPLIT}({PART}) ; {text}.str.{SPLIT}({PART}, n=1) ; {text}.str.{SPLIT}(n=1)
        {text}.str.split({PATTERN}, regex=True) ; {text}.str.findall({PATTERN}) ; {words}.str[{END}:{END}]
        {text}.map(lambda s: {Words}, na_action='ignore')
    """,
    "number": """
        X.i ; X.f
        {text}.str.len() ; {words}.apply(lambda row: len(row) if isinstance(row, list) else -1) ; {words}.str.len()
        {text}.str.count({PATTERN}) ; {text}.str.find({PART}) ; {text}.str.rfind({PART})
        pd.to_numeric({text}, errors='coerce') ; pd.to_numeric(X.n) ; X.n.astype(float) ; X.n.astype(int)
        {text}.str.extract(r'(\\d+)', expand=False).astype(float) ; X.n.astype('Float64') ; {time}.dt.{FIELD}
        {time}.dt.isocalendar().week ; {span}.dt.days ; {span}.dt.seconds ; {span}.dt.total_seconds()
        ({span} / pd.Timedelta(days=1)) ; ({span} // pd.Timedelta(hours=1)) ; {time}.dt.as_unit('s').astype('int64')
        X.u.fillna('').apply(lambda s: {Number}) ; X.n.fillna('').apply(lambda s: number_or(s, float))
        X.n.fillna('').apply(lambda s: number_or(s, int)) ; X.d.apply(lambda d: {Field} if pd.notna(d) else None)
        X.w.fillna('').apply(lambda s: weekday_or(s, FORMAT))
    """,
    "flag": """
        X.t.isna()
        {text}.str.{TEST}() ; {text}.str.contains({PATTERN}) ; {text}.str.contains({PATTERN}, case={FLAG}, na={FLAG})
        {text}.str.contains({PART}, regex=False, case={FLAG}) ; {text}.str.match({PATTERN})
        {text}.str.fullmatch({PATTERN}) ; {text}.str.startswith({PART})
        {text}.str.endswith(({PART}, {PART}), na=False) ; ({text} {ORDER} {PART}) ; ({text} == {text})
        {time}.dt.{EDGE} ; ({time} {ORDER} {DAY}) ; ({naive} {ORDER} {naive}) ; {time}.isna()
        ({span} {ORDER} pd.Timedelta('1 day')) ; {naive}.dt.normalize().isin(pd.to_datetime([{DAY}]))
        ({time}.dt.date {ORDER} datetime.date(2021, 3, 28)) ; X.u.fillna('').apply(lambda s: bool({Flag}))
    """,
    "naive": """
        X.d ; X.e
        pd.to_datetime(X.w, format=FORMAT) ; pd.to_datetime(X.w, format=FORMAT, errors='coerce') ; pd.to_datetime(X.s)
        pd.to_datetime(X.s, errors='coerce') ; pd.to_datetime(X.s, format='ISO8601', errors='coerce')
        pd.to_datetime(X.w, dayfirst={FLAG}, errors='coerce') ; pd.to_datetime(X.i, unit='D')
        pd.to_datetime(X.f, unit='s') ; {naive}.dt.normalize() ; {naive}.dt.{ROUND}({STEP}) ; ({naive} {SIGN} {OFFSET})
        ({naive} {SIGN} {span}) ; {aware}.dt.tz_localize(None) ; {naive}.fillna(pd.Timestamp({DAY}))
        pd.to_datetime({time}.dt.date)
        pd.to_datetime({{'year': 2020, 'month': X.i, 'day': X.d.dt.day}}, errors='coerce')
        X.d.apply(lambda d: {Moment} if pd.notna(d) else None)
    """,
    "aware": """
        X.z
        {aware}.dt.tz_convert({ZONE}) ; {naive}.dt.tz_localize({ZONE}) ; {aware}.dt.normalize()
        {aware}.dt.{ROUND}({STEP}) ; {naive}.dt.tz_localize({ZONE}, ambiguous={FLAG}, nonexistent='NaT')
        ({aware} {SIGN} {OFFSET}) ; pd.to_datetime(X.s, utc=True, errors='coerce') ; pd.to_datetime({naive}, utc=True)
    """,
    "time": "X.d ; X.z \n {naive} ; {aware}",
    "span": """
        (X.d - X.e)
        ({naive} - {naive}) ; ({aware} - {aware}) ; ({naive} - pd.Timestamp({DAY})) ; {span}.abs() ; (-{span})
        ({span} * 2) ; ({span} / 7) ; ({span} * 0.3) ; {span}.dt.{ROUND}({STEP}) ; pd.to_timedelta(X.i, unit='h')
        pd.to_timedelta(X.f, unit='m') ; ({span} % pd.Timedelta('1D'))
    """,
    "polars_text": """
        pl.col('t') ; pl.col('u') ; pl.col('n')
        {polars_text}.str.to_lowercase() ; {polars_text}.str.to_uppercase() ; {polars_text}.str.to_titlecase()
        {polars_text}.str.strip_chars() ; {polars_text}.str.strip_chars_end({PART})
        {polars_text}.str.strip_prefix({PART}) ; {polars_text}.str.slice({INDEX}, {WIDTH})
        {polars_text}.str.head({INDEX}) ; {polars_text}.str.tail({INDEX}) ; {polars_text}.str.zfill({WIDTH})
        {polars_text}.str.pad_start({WIDTH}, '*') ; {polars_text}.str.extract({GROUP})
        {polars_text}.str.replace({PATTERN}, {NEW}) ; {polars_text}.str.replace_all({PATTERN}, {NEW})
        {polars_text}.str.replace_all({GROUP}, '<$1>$$') ; {polars_text}.str.replace_all({PART}, {NEW}, literal=True)
        {polars_text}.str.split({PART}).list.get({INDEX}, null_on_oob={FLAG})
        {polars_text}.str.split({PART}).list.last() ; {polars_text}.str.extract_all({PATTERN}).list.join({NEW})
        {polars_time}.dt.strftime('%Y-%m-%d %a %H:%M %j')
    """,
    "polars_number": """
        pl.col('i')
        {polars_text}.str.len_chars() ; {polars_text}.str.count_matches({PATTERN})
        {polars_text}.str.contains({PATTERN}) ; {polars_text}.str.contains({PART}, literal=True)
        {polars_text}.str.ends_with({PART})
        {polars_text}.str.contains_any([{PART}, {PART}], ascii_case_insensitive={FLAG})
        {polars_text}.str.split({PART}).list.len() ; {polars_text}.str.split({PART}).list.contains({PART})
        pl.col('n').cast(pl.Float64, strict={FLAG}) ; pl.col('n').cast(pl.Int64, strict={FLAG})
        {polars_time}.dt.{POLARS_FIELD}() ; {polars_time}.dt.{POLARS_FIELD}() ; {polars_time}.dt.epoch('s')
        (pl.col('d') - pl.col('d').dt.month_end()).dt.total_days() ; pl.col('d').dt.date().dt.weekday()
    """,
    "polars_time": """
        pl.col('d') ; pl.col('e') ; pl.col('z')
        {polars_time}.dt.month_start() ; {polars_time}.dt.month_end() ; pl.col('d').dt.truncate({EVERY})
        {polars_time}.dt.convert_time_zone({ZONE}) ; pl.col('w').str.to_datetime(FORMAT, strict={FLAG})
        pl.col('w').str.to_date(FORMAT, strict={FLAG}).cast(pl.Datetime)
    """,
    "Text": """
        s
        {Text}.{CASE}() ; {Text}.{STRIP}() ; {Text}.{STRIP}({PART}) ; {Text}[{END}:{END}] ; {Text}[{INDEX}]
        ({Text} + {NEW}) ; {Text}.replace({PART}, {NEW}) ; {Text}.zfill({WIDTH}) ; re.sub({PATTERN}, {NEW}, {Text})
        {NEW}.join({Words}) ; {Words}[{INDEX}] ; ({Text} if {Flag} else {Text}) ; ({Text} or {NEW})
        '{{}}-{{:>4}}'.format({Text}, {Number}) ; ((m := re.search({GROUP}, s)) and m.group(1) or '-')
        {Text}.partition({PART})[{INDEX}] ; str({Number}) ; f'{{s}}:{{len(s):02d}}'
        ''.join(c for c in {Text} if c not in string.punctuation) ; ('%s/%5s' % (s, {Text}))
        ''.join(c for c in unicodedata.normalize('NFD', {Text}) if unicodedata.category(c) != 'Mn') ; swapped({Text})
    """,
    "Words": """
        s.split()
        {Text}.{SPLIT}({PART}) ; {Text}.{SPLIT}(None, 1) ; re.findall({PATTERN}, {Text}) ; re.split({PATTERN}, {Text})
        [w.{CASE}() for w in {Words}] ; [w for w in {Words} if len(w) > 1 and w not in ('ab', 'a1')]
        {Words}[{END}:{END}] ; [w[0] for w in {Words}] ; ({Words} + [s]) ; {Text}.splitlines() ; list({Text})
        ({Words} if s else [])
    """,
    "Number": """
        len(s)
        len({Text}) ; len({Words}) ; {Text}.count({PART}) ; {Text}.find({PART}) ; sum(c.{TEST}() for c in {Text})
        max(len(w) for w in {Words}) ; len(set({Words})) ; {Words}.count({PART})
        sum(1 for w in {Words} if {PART} in w)
    """,
    "Flag": """
        s
        {Text}.{TEST}() ; ({PART} in {Text}) ; ({Text} in 'abc 1') ; {Text}.startswith({PART})
        re.match({PATTERN}, {Text}) ; ({Text} {ORDER} {PART}) ; ({PART} in {Words}) ; any(c.{TEST}() for c in {Text})
        all(w for w in {Words}) ; any(k in s for k in ({PART}, {PART}))
    """,
    "Moment": """
        d
        {Moment}.normalize() ; {Moment}.{ROUND}({STEP}) ; ({Moment} {SIGN} {OFFSET}) ; {Moment}.replace(day=1, hour=0)
        ({Moment} + datetime.timedelta(days=d.month)) ; pd.Timestamp(datetime.datetime(d.year, d.month, 28))
        {Moment}.replace(year=2021)
    """,
    "Field": """
        d.year
        {Moment}.{FIELD} ; {Moment}.weekday() ; {Moment}.isocalendar()[1] ; ({Moment} - pd.Timestamp({DAY})).days
        ({Moment}.date() - datetime.date(2020, 1, 1)).days ; {Moment}.toordinal() ; ({Moment} - d).total_seconds()
        int({Moment} {ORDER} pd.Timestamp({DAY})) ; {Moment}.to_pydatetime().isoweekday()
    """,
    "Written": """
        str(d)
        {Moment}.strftime({WRITTEN}) ; {Moment}.isoformat() ; str({Moment}.date()) ; f'{{d:%Y}}Q{{d.quarter}}'
        {Moment}.day_name()
    """,
}
PIECES = [*"aaabbAB  1120,.-@\n\téÉßΣσİıǅ٣²\xa0\x1c\x01日😀\u0301ſ", "ab", "Ab ", " ab "]
WHOLE_TEXTS = ["", "nan", "None", " ", "12", "-3.5"]
NUMERALS = [
    "1",
    "-20",
    "007",
    "+4",
    " 5 ",
    "2.50",
    "1e3",
    ".5",
    "-0",
    "inf",
    "",
    "nan",
    "1_0",
    "٣",
    "1,000",
    "12a",
    "1e999",
]
MOMENTS = [
    "2021-03-28 02:30",
    "2021-10-31 02:30",
    "2021-03-28",
    "2020-02-29 12:00",
    "2021-11-07 01:30",
    "1999-12-31 23:59:59",
]
ISO_FORMS = [
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M:%S",
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%d %H:%M",
    "%Y-%m-%dT%H:%M:%S.%f",
    "%Y-%m-%dT%H:%M:%SZ",
]


def number_or(text, cls):
    try:
        return cls(text)
    except ValueError:
        return -1


def weekday_or(text, form):
    try:
        return datetime.datetime.strptime(text, form).weekday()
    except ValueError:
        return -1


def swapped(text):
    try:
        first, second = text.split(",")
    except ValueError:
        return text
    return second + first


def expression(rng, kind, depth):
    leaves, *others = ([part.strip() for part in line.split(" ; ")] for line in TEMPLATES[kind].strip().splitlines())
    template = rng.choice([part for line in others for part in line] if depth > 0 else leaves)

    def filled(name):
        if name in TEMPLATES:
            return expression(rng, name, depth - rng.choice([1, 1, 2]) + name[0].isupper() * kind[0].islower())
        return rng.choice(WORDS[name]) if name in WORDS else repr(rng.choice(CONSTANTS[name]))

    return "".join(text + (filled(name) if name else "") for text, name, _, _ in string.Formatter().parse(template))


def frame(rng, rows, dtype, form, iso_form, oddness):
    def column(make):
        return [None if rng.random() < oddness / 2 else make() for _ in range(rows)]

    def text():
        return rng.choice(WHOLE_TEXTS) if rng.random() < 0.15 else "".join(rng.choices(PIECES, k=rng.randint(1, 8)))

    def moment():
        if rng.random() < oddness:
            return pd.Timestamp(rng.choice(MOMENTS))
        return pd.Timestamp(rng.randint(-(10**9), 3 * 10**9) * 10**6 + rng.choice([0, 0, 0, 250000, 1]), unit="us")

    def written(form):
        text = moment().strftime(form)
        if rng.random() >= oddness:
            return text
        place = rng.randrange(len(text))
        damaged = text[:place] + rng.choice(["", "0", "3", "9", " ", "x"]) + text[place + 1 :]
        return rng.choice(
            [damaged, damaged, text.upper(), "", "NaT", "unknown", moment().strftime(rng.choice(ISO_FORMS))]
        )

    texts = {"t": text, "u": text, "w": lambda: written(form), "s": lambda: written(iso_form)}
    texts["n"] = lambda: rng.choice(NUMERALS if rng.random() < 2 * oddness else NUMERALS[:3])
    X = pd.DataFrame({name: pd.Series(column(make), dtype=dtype) for name, make in texts.items()})
    X["d"], X["e"], X["z"] = (pd.Series(column(moment), dtype="datetime64[us]") for _ in range(3))
    X["e"], X["z"] = X["e"].dt.as_unit("ns"), X["z"].dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    X["i"] = [rng.randint(-2, 14) for _ in range(rows)]
    X["f"] = pd.Series(
        column(lambda: rng.choice([1.0, -2.5, 0.125, 1234.5, round(rng.uniform(0, 99), 3)])), dtype=float
    )
    return X


def plain(values):
    """Values of any dtype as a list of texts and floats, with None for each missing one."""
    values = [None if pd.isna(value) else value for value in np.asarray(values, dtype=object).ravel()]
    return [value if value is None or isinstance(value, str) else float(value) for value in values]


def same(ours, theirs):
    close = isinstance(ours, float) and isinstance(theirs, float) and np.isclose(ours, theirs, rtol=1e-12, atol=0)
    return close or ours == theirs


def outcomes(seed):
    """What became of one program on each batch. Raises an AssertionError that shows it if the model is wrong."""
    rng = random.Random(seed)
    in_polars = seed % 6 == 0
    kinds = ["polars_text", "polars_number"] if in_polars else ["text", "text", "number", "flag"]
    source = expression(rng, rng.choice(kinds), rng.choice([1, 2, 2, 3]))
    source, held = (f"X.select({source})", pl.from_pandas) if in_polars else (f"{source}.to_frame()", pd.DataFrame)
    dtype, form = (
        rng.choice([object, pd.Series([""]).dtype, pd.Series([""]).dtype, "string"]),
        rng.choice(CONSTANTS["FORMAT"]),
    )
    names = {
        "pd": pd,
        "pl": pl,
        "re": re,
        "string": string,
        "datetime": datetime,
        "unicodedata": unicodedata,
        "FORMAT": form,
    }
    names |= {"__name__": "program", "number_or": number_or, "weekday_or": weekday_or, "swapped": swapped}
    program, shape = eval(f"lambda X: {source}", names), (dtype, form, rng.choice(ISO_FORMS))
    sample = held(frame(rng, 6, *shape, 0))
    try:
        model = onnxctx.to_onnx(FunctionTransformer(program), sample, verify=False)
    except onnxctx.OnnxCtxError as error:
        return [("invalid" if isinstance(answer_of(program, sample), Exception) else "refused", source, str(error))]
    runner, found = onnxctx.load(model, threads=1), []
    for rows, oddness in ((8, 0), (8, 0.15), (4, 0.4), (2, 0.4), (1, 0.6), (1, 0.6)):
        X = frame(rng, rows, *shape, oddness)
        want, got = answer_of(program, held(X)), answer_of(runner.transform, held(X))
        used = X[[name for name in X if f"X.{name}" in source or f"col({name!r})" in source]]
        # What `apply` gives for nothing but missing values has another dtype, and the model keeps the usual one.
        dtype_lost = used.isna().all().any() and re.search(r"\.(apply|map)\(", source)
        if (outcome := judged(want, got) or ("all missing" if dtype_lost else None)) is None:
            used = used.to_dict("list")
            raise AssertionError(f"seed {seed}: {source}\n{dtype!r}, {form}: {used}\nwant {want!r}\ngot  {got!r}")
        found.append((outcome, source, str(got)))
    return found


def judged(want, got):
    """None if the model is wrong."""
    if isinstance(got, Exception):
        if not isinstance(got, onnxctx.InputError) or "the model failed" in str(got):
            return None
        if isinstance(want, Exception):
            return "both reject"
        return None if "The estimator rejects" in str(got) else "limit"
    if isinstance(want, Exception):  # pandas loses a column's dtype, with what that allows, when all of it is missing
        return "all missing" if re.search(r"Can only use \.|\] and date|float64 and str", str(want)) else None
    return "exact" if len(got) == len(want) and all(map(same, got, want)) else None


def answer_of(program, X):
    """What the program gives, or the error that it raises."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return plain(program(X))
    except Exception as error:
        return error


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    first, count = map(int, sys.argv[1:3])
    totals, reasons = collections.Counter(), collections.defaultdict(list)
    for seed in range(first, first + count):
        try:
            found = outcomes(seed)
        except AssertionError as wrong:
            found = [("WRONG", "", "")]
            print(wrong, end="\n\n", flush=True)
        for outcome, source, why in found:
            totals[outcome] += 1
            if outcome in ("refused", "limit"):
                reasons[re.sub(r"^.*?<string>:1: | In row.*| Rewrite it.*", "", why)].append(f"{seed}: {source}")
    for reason, programs in reasons.items():
        print(f"{len(programs):5} {reason}\n      {min(programs, key=len)}")
    print(dict(totals))
