"""A command's progress, its result or error, and its exit code."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterable
from typing import Any, Self

import click
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from onnxctx.errors import OnnxCtxError, UnsupportedError, VerificationError

_EXIT_CODES: dict[type, int] = {VerificationError: 1, UnsupportedError: 3}
_BAD_INPUT = 2


class Terminal:
    """Progress and the libraries' own chatter go to stderr, so that stdout holds only the result."""

    def __init__(self, as_json: bool) -> None:
        console = Console(stderr=True)
        columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
        self._progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._task = self._progress.add_task("", total=None)
        self._as_json, self._at_work = as_json, contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._at_work.enter_context(contextlib.redirect_stdout(sys.stderr))
        self._at_work.enter_context(self._progress)
        return self

    def working(self, stage: str) -> None:
        self._progress.update(self._task, description=stage, refresh=True)

    def finish(self, fields: dict[str, Any], lines: Iterable[str]) -> None:
        self._at_work.close()
        click.echo(json.dumps(fields, indent=2) if self._as_json else "\n".join(map(_printable, lines)))

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._at_work.close()
        if not isinstance(error, OnnxCtxError | OSError):
            return
        if self._as_json:
            self.finish({"error": kind.__name__, "step": getattr(error, "path", ""), "message": str(error)}, [])
        else:
            click.echo(f"onnxctx: {_printable(str(error))}", err=True)
        sys.exit(_EXIT_CODES.get(kind, _BAD_INPUT))


def _printable(line: str) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)
