"""Refuses code whose answer changes from call to call: it reads the clock, or draws random numbers."""

from __future__ import annotations

import random
import re
from typing import Any, NoReturn

import numpy as np

from onnxctx.errors import UnsupportedError

GENERATORS = (np.random.RandomState, np.random.Generator, random.Random)
_RANDOM_MODULES = ("numpy.random", "random", "_random", "secrets")
_RANDOM_NAMES = {"urandom", "check_random_state", "shuffle", "resample", "rvs", "random", "random_array", "rand"}
_RANDOM_NAMES |= {"uuid1", "uuid4", "sample"}
_CLOCK_NAMES = {"now", "today", "utcnow"}
# These read the clock unless they are given a time.
_TIME_ARGUMENTS = {"localtime": 1, "gmtime": 1, "ctime": 1, "asctime": 1, "strftime": 2}
_TIME_MODULE = ("time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")
_PARSERS = {"to_datetime", "Timestamp", "datetime64", "date_range", "bdate_range", "period_range", "Period", "parse"}
_PARSERS |= {"DatetimeIndex", "PeriodIndex", "busday_offset", "busday_count", "is_busday"}
# A time of day alone is taken to be today's.
_RELATIVE = re.compile(r"\s*(now|today|\d{1,2}:\d\d(:\d\d(\.\d+)?)?\s*([ap]m)?|\d{1,2}\s*[ap]m)\s*", re.IGNORECASE)


def draw(*args: Any, **options: Any) -> NoReturn:
    raise UnsupportedError("the code draws random numbers, and a graph would freeze one result. Draw them in fit.")


def read_clock() -> NoReturn:
    raise UnsupportedError(
        "the code reads the clock, and a graph would freeze one result. "
        "Give it the date as a column, or store one in fit."
    )


def require_fixed_times(item: Any) -> None:
    """Refuse text such as "today", which is about to be parsed as a time."""
    if isinstance(item, str) and _RELATIVE.fullmatch(item):
        read_clock()
    for inner in item if type(item) in (list, tuple) else ():
        require_fixed_times(inner)


def require_repeatable(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> None:
    """Refuse this call of a library's function if it may give another answer next time."""
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    module = str(getattr(function, "__module__", ""))
    if isinstance(owner, GENERATORS) or module.startswith(_RANDOM_MODULES) or name in _RANDOM_NAMES:
        draw()
    in_time = module == "time" and (
        name.removesuffix("_ns") in _TIME_MODULE or len(args) < _TIME_ARGUMENTS.get(name, 0)
    )
    if in_time or name in _CLOCK_NAMES:
        read_clock()
    given = (*args, *options.values())
    dated = any(isinstance(item, str | np.dtype) and str(item).startswith(("datetime64", "M8")) for item in given)
    if (name in _PARSERS and not options.get("format")) or dated:
        require_fixed_times(given)
