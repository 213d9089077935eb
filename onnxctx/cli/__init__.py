"""The ``onnxctx`` command."""

import sys

from onnxctx.errors import OnnxCtxError, require


def main() -> None:
    try:
        for module in ("click", "rich"):
            require(module, "cli")
    except OnnxCtxError as error:
        print(f"onnxctx: {error}", file=sys.stderr)
        sys.exit(2)
    from onnxctx.cli.commands import commands

    commands()
