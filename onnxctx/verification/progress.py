"""Shows how far a long verification has come."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 2.0


@contextmanager
def on_a_terminal() -> Iterator[Callable[[str], None]]:
    """A function that shows a line of text in place of the last one, if standard error is a terminal."""
    stream, start, shown = sys.stderr, time.monotonic(), ""

    def replace_line(text: str) -> None:
        nonlocal shown
        stream.write(f"\r{text:{len(shown)}}\r")
        stream.flush()
        shown = text

    def show(text: str) -> None:
        if time.monotonic() - start >= _QUIET_SECONDS and stream and stream.isatty():
            replace_line(text)

    try:
        yield show
    finally:
        if shown:
            replace_line("")
