"""``export``, ``verify``, ``inspect`` and ``set``."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import click

from onnxctx.cli import constants, inspection
from onnxctx.cli.estimators import FORMATS, open_estimator
from onnxctx.cli.given_types import GivenTypes
from onnxctx.cli.samples import read_sample
from onnxctx.cli.terminal import Commands, Terminal
from onnxctx.errors import InputError
from onnxctx.export.conversion import convert
from onnxctx.graph import files
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.operators import ML, TARGETS
from onnxctx.verification import checking
from onnxctx.verification.report import Report
from onnxctx.version import __version__

F = TypeVar("F", bound=Callable[..., Any])

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_output = click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), required=True, help="The .onnx file to write."
)
_json = click.option("--json", "as_json", is_flag=True, help="Print the result, or the error, as JSON.")
_SERVING = ("layout", "input_dtype", "batch_size", "on_invalid")


def _named_methods(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    named = {name or method: method for name, _, method in (text.rpartition("=") for text in texts)}
    if len(named) < len(set(texts)):
        raise click.BadParameter("two outputs have the same name. Name each as in --method label=predict.")
    return named


_methods = click.option(
    "--method",
    "methods",
    multiple=True,
    callback=_named_methods,
    help="An output, as METHOD or NAME=METHOD. Repeatable.",
)


def _sources(command: F) -> F:
    options = (
        click.argument("model", type=_FILE),
        click.option("--sample", type=_FILE, required=True, help="Rows to verify with: .parquet, .csv, .tsv, .npy."),
        click.option("--column", "columns", multiple=True, help="Take this column of the sample. Repeat it, in order."),
        click.option("--format", "kind", type=click.Choice(list(FORMATS)), help="MODEL's format, if not its suffix's."),
        click.option("--trust", is_flag=True, help="Open a pickle, or unknown types in a skops file. That runs code."),
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.group("onnxctx", cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="onnxctx")
def commands() -> None:
    """Export fitted models to ONNX with their own answers, or say why that cannot be done.

    Exit codes: 0 done, 1 the answers differ, 2 bad input, 3 the model cannot be exported.
    """


@commands.command()
@_sources
@_output
@_methods
@click.option("--layout", type=click.Choice(["columns", "matrix"]), help="An input for each column, or for each dtype.")
@click.option("--input-dtype", type=click.Choice(["float32", "float64", "float16"]), help="In which numbers enter.")
@click.option("--batch-size", type=click.IntRange(min=1), help="A fixed number of rows.")
@click.option("--on-invalid", type=click.Choice(["raise", "flag"]), help="Fail the run on a bad row, or mark the row.")
@click.option("--target", type=click.Choice(TARGETS), default=TARGETS[0], help="portable suits OpenVINO and tract too.")
@click.option("--opset", type=int, help="The version of ai.onnx. By default 21, or 18 for the portable target.")
@click.option("--ml-opset", type=int, default=5, show_default=True, help="Of ai.onnx.ml; 4 suits onnxruntime 1.18.")
@click.option("--verify/--no-verify", default=True, help="Compare the answers before saving. On by default.")
@_json
def export(
    output: Path,
    methods: dict[str, str],
    target: str,
    opset: int | None,
    ml_opset: int,
    verify: bool,
    as_json: bool,
    **sources: Any,
) -> None:
    """Export MODEL, verify it on the sample, and save it."""
    with Terminal(as_json) as terminal:
        if output.exists() and any(output.samefile(sources[name]) for name in ("model", "sample")):
            raise InputError(f"{output} is one of the inputs. Choose another name for the output.")
        _check_output(output)
        options = {"target": target, "opset": {ML: ml_opset} | ({} if opset is None else {"": opset})}
        options |= {name: sources.pop(name) for name in _SERVING}
        estimator, rows = _open(terminal, list(methods.values()), GivenTypes(), **sources)
        terminal.working("Exporting")
        conversion, report = convert(estimator, rows, methods or None, options), None
        if verify:
            terminal.working("Verifying")
            report = checking.verify_export(conversion, estimator, terminal.working)
        terminal.working("Saving")
        files.save(conversion.model, output)
        size = inspection.size_on_disk(output) if output.is_file() else conversion.model.ByteSize()
        terminal.finish(
            {"output": str(output), "bytes": size, "verification": report and _fields(report)},
            [f"Wrote {output} ({size:,} bytes).", *str(report or "It was not verified.").split("\n")],
        )


@commands.command()
@click.argument("onnx_file", type=_FILE)
@_sources
@_methods
@_json
def verify(onnx_file: Path, methods: dict[str, str], as_json: bool, **sources: Any) -> None:
    """Check that ONNX_FILE gives MODEL's answers, on the sample and on probe rows."""
    with Terminal(as_json) as terminal:
        given = GivenTypes.of(files.open_model(onnx_file, load_data=False))
        estimator, rows = _open(
            terminal, [methods.get(name, name) for name in given.interface.methods], given, **sources
        )
        terminal.working("Verifying")
        report = checking.verify(onnx_file, estimator, rows, methods=methods or None)
        terminal.finish({"verification": _fields(report)}, str(report).split("\n"))


@commands.command()
@click.argument("onnx_file", type=_FILE)
@_json
def inspect(onnx_file: Path, as_json: bool) -> None:
    """Show a model's inputs, outputs, labels, opsets, size, runtimes, scalar constants and steps."""
    with Terminal(as_json) as terminal:
        terminal.working("Reading")
        facts = inspection.facts_of(onnx_file)
        terminal.finish(facts, inspection.lines_of(facts))


@commands.command("set")
@click.argument("onnx_file", type=_FILE)
@click.argument("assignments", metavar="NAME=VALUE...", nargs=-1, required=True)
@_output
@_json
def set_constants(onnx_file: Path, assignments: tuple[str, ...], output: Path, as_json: bool) -> None:
    """Save ONNX_FILE with new values for some constants. Each keeps its dtype and shape."""
    with Terminal(as_json) as terminal:
        _check_output(output)
        terminal.working("Reading")
        ctx = OnnxContext.from_model(onnx_file)
        changed = dict(constants.assign(ctx, assignment) for assignment in assignments)
        terminal.working("Saving")
        ctx.save(output)
        lines = [f"  {name} = {value!r}" for name, value in changed.items()]
        terminal.finish({"output": str(output), "constants": changed}, [f"Wrote {output}, with:", *lines])


def _check_output(output: Path) -> None:
    if not output.parent.is_dir():
        raise InputError(f"the folder {output.parent} does not exist. Create it, or choose another output.")
    if output.exists() and not output.samefile(os.devnull) and os.path.samestat(output.stat(), os.fstat(1)):
        raise InputError(f"{output} is the standard output, where the report goes. Choose a file for the model.")


def _open(
    terminal: Terminal,
    methods: Sequence[str],
    given: GivenTypes,
    model: Path,
    sample: Path,
    columns: tuple[str, ...],
    kind: str | None,
    trust: bool,
) -> tuple[Any, Any]:
    terminal.working("Opening the model")
    estimator = open_estimator(model, kind, trust)
    terminal.working("Reading the sample")
    known = [method for method in methods if hasattr(estimator, method)] or None
    rows = read_sample(sample, estimator, list(columns), lambda rows: convert(estimator, rows, known, {}).export, given)
    return estimator, rows


def _fields(report: Report) -> dict[str, Any]:
    return {**asdict(report), "rows": report.rows, "largest_error": report.largest_error}
