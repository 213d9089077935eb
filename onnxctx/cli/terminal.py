"""A command's progress, its result or error, and its exit code."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterable
from typing import Any, NoReturn, Self

import click
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from onnxctx.errors import OnnxCtxError, UnsupportedError, VerificationError

_EXIT_CODES: dict[type[BaseException], int] = {VerificationError: 1, UnsupportedError: 3, OnnxCtxError: 2, OSError: 2}
_UNEXPECTED, _INTERRUPTED = 3, 130


class Commands(click.Group):
    """A group of commands whose usage errors follow ``--json`` too, although they come before it is parsed."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["json"] = "--json" in args
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            _fail_on_usage(ctx, error)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            _fail_on_usage(ctx, error)


def _fail_on_usage(ctx: click.Context, error: click.UsageError) -> NoReturn:
    if not ctx.meta["json"]:
        raise error
    _print_json({"error": "UsageError", "step": "", "message": error.format_message()})
    sys.exit(error.exit_code)


class Terminal:
    """Progress and the libraries' own chatter go to stderr, so that stdout holds only the result."""

    def __init__(self, as_json: bool) -> None:
        console = Console(stderr=True)
        columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
        self._progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._task = self._progress.add_task("", total=None)
        self._as_json, self._at_work, self._stage = as_json, contextlib.ExitStack(), "Starting"

    def __enter__(self) -> Self:
        self._at_work.enter_context(contextlib.redirect_stdout(sys.stderr))
        self._at_work.enter_context(self._progress)
        return self

    def working(self, stage: str) -> None:
        self._stage = stage
        self._progress.update(self._task, description=stage, refresh=True)

    def finish(self, fields: dict[str, Any], lines: Iterable[str]) -> None:
        self._at_work.close()
        if self._as_json:
            _print_json(fields)
        else:
            click.echo("\n".join(map(_printable, lines)))

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        """No error ends in a traceback, whose exit code of 1 would say that the answers differ."""
        self._at_work.close()
        if error is None:
            return
        code, message = next((code for known, code in _EXIT_CODES.items() if isinstance(error, known)), 0), str(error)
        if isinstance(error, KeyboardInterrupt):
            code, message = _INTERRUPTED, "interrupted."
        elif not code:
            code, message = _UNEXPECTED, f"{self._stage.lower()} failed with {kind.__name__}: {error}"
        if self._as_json:
            step = error.path if isinstance(error, OnnxCtxError) else ""
            _print_json({"error": kind.__name__, "step": step, "message": message})
        else:
            click.echo(f"onnxctx: {_printable(message)}", err=True)
        sys.exit(code)


def _print_json(fields: dict[str, Any]) -> None:
    """JSON has no NaN or infinity, so those are written as text."""
    click.echo(json.dumps(json.loads(json.dumps(fields), parse_constant=str), indent=2))


def _printable(line: str) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)
