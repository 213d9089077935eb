"""The calendar, zones, parsing and formatting, run in onnxruntime, against pandas and ``datetime``."""

import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st

from onnxctx import UnsupportedError
from onnxctx.dates import calendar, formatting, parsing
from onnxctx.dates.zones import Zone
from value_functions import check_against, compiled

MICROSECONDS = np.dtype("M8[us]")
EPOCH = datetime(1970, 1, 1)


def ticks():
    """Every day of some years about two centuries, and times from all of years 1 to 9999."""
    days = np.concatenate([np.arange(f"{year}", f"{year + 3}", dtype="M8[D]") for year in (1899, 1969, 1999)])
    anywhen = np.random.default_rng(0).integers(-62_135_596_800 * 10**6, 253_402_300_000 * 10**6, 2000)
    return np.concatenate([days.astype(MICROSECONDS).view(np.int64), anywhen])


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind in "Mm" for name in calendar.FIELDS[kind]])
@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_fields(kind, name):
    dtype = np.dtype(f"{kind}8[us]")
    run = compiled(lambda x: calendar.FIELDS[kind][name](x, dtype), np.int64)
    assert run(ticks()) == getattr(pd.Series(ticks().view(dtype)).dt, name).tolist()


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d %H:%M:%S.%f", "%y %j %I%p %a %A %b %B %%", "%G-W%V-%u %U %W %w", "%e %-d %T %D"]
)
def test_strftime(form):
    run = compiled(lambda x: formatting.strftime(x, MICROSECONDS, form), np.int64)
    assert run(ticks()) == [moment.strftime(form) for moment in ticks().view(MICROSECONDS).tolist()]


def test_isoformat():
    run = compiled(lambda x: formatting.isoformat(x, MICROSECONDS), np.int64)
    assert run(ticks()) == [moment.isoformat() for moment in ticks().view(MICROSECONDS).tolist()]


def damaged(forms):
    """Dates in these formats, some with a character replaced, added or removed."""

    def spoil(moment, form, place, cut, new):
        text = moment.strftime(form)
        return text[:place] + new + text[place + cut :]

    moments = st.datetimes(timezones=st.sampled_from([UTC, ZoneInfo("Asia/Kolkata")]), min_value=datetime(1950, 1, 1))
    changes = st.integers(0, 25), st.integers(0, 1), st.sampled_from(["", "", "", *"0139 -t٣"])
    return st.lists(st.builds(spoil, moments, st.sampled_from(forms), *changes), max_size=40)


def microseconds(parsed):
    return (parsed.seconds - parsed.offset) * 10**6 + parsed.nanoseconds // 1000, parsed.valid


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y%m%d", "%d/%m/%y %H:%M", "%b-%Y", "%A, %B %d %Y at %I%p", "%Y.%j"])
def test_strptime(form):
    def python(text):
        return (datetime.strptime(text, form) - EPOCH) // timedelta(microseconds=1)

    check_against(lambda x: microseconds(parsing.strptime(x, form, strict=True)), python, damaged([form]))


def test_iso_text():
    texts = [
        "2020-02-29",
        "2020-02-29T01:02",
        "2020-02-29 01:02:03",
        "1999-12-31T23:59:59.25Z",
        "2020-01-05 10:00-03:30",
    ]
    wrong = ["2021-02-29", "2020-01-05T24:00", "", "2020-01-05Z", "2020-01-00"]
    moments = pd.to_datetime(texts, format="ISO8601", utc=True).as_unit("us").asi8.tolist()
    assert compiled(lambda x: microseconds(parsing.from_iso(x)))(texts + wrong) == moments + [None] * len(wrong)


@pytest.mark.parametrize("form", ["%Y %Z", "%Y %y", "%d %d", "%"])
def test_a_format_without_a_form_is_refused(form):
    with pytest.raises(UnsupportedError, match="date format"):
        compiled(lambda x: parsing.strptime(x, form).valid)


@pytest.mark.parametrize("name", ["Europe/Dublin", "Australia/Lord_Howe"])
def test_zones(name):
    def offsets_at(seconds):
        return np.array([datetime.fromtimestamp(s, ZoneInfo(name)).utcoffset().total_seconds() for s in seconds], int)

    zone = Zone.of(offsets_at)
    seconds = np.concatenate([zone.changes, zone.changes - 1, zone.changes + 146097 * 86400, ticks()[-2000:] // 10**6])
    assert compiled(zone.offset, np.int64)(seconds) == offsets_at(seconds).tolist()
    clocks = np.concatenate([zone.changes + step for step in range(-3600, 45000, 1800)])
    for fold in (0, 1):
        moments = [(EPOCH + timedelta(seconds=int(s))).replace(tzinfo=ZoneInfo(name), fold=fold) for s in clocks]
        exist = [m.astimezone(UTC).astimezone(m.tzinfo).time() == m.time() for m in moments]
        run = compiled(lambda x, fold=fold: zone.offsets_of_clock(x)[fold :: 2 - fold], np.int64)
        assert run(clocks) == [
            m.utcoffset().total_seconds() if e else None for m, e in zip(moments, exist, strict=True)
        ]


def test_a_format_with_several_names_gives_the_same_bytes_in_every_process():
    program = """
import sys
from onnxctx import OnnxContext, Value
from onnxctx.dates.parsing import strptime
ctx = OnnxContext()
texts = Value(ctx, ctx.add_input_variable("x", object, ["N"]))
ctx.add_output_variable(strptime(texts, "%a %d %b %Y %I%p").valid.name)
sys.stdout.buffer.write(ctx.make_model().SerializeToString())
"""
    environments = (os.environ | {"PYTHONHASHSEED": seed} for seed in "123")
    assert len({subprocess.check_output([sys.executable, "-c", program], env=own) for own in environments}) == 1
