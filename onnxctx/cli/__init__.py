"""The ``onnxctx`` command."""

import json
import sys

from onnxctx.errors import OnnxCtxError, require


def main() -> None:
    try:
        for module in ("click", "rich"):
            require(module, "cli")
    except OnnxCtxError as error:
        if "--json" in sys.argv:
            print(json.dumps({"error": type(error).__name__, "step": "", "message": str(error)}, indent=2))
        else:
            print(f"onnxctx: {error}", file=sys.stderr)
        sys.exit(2)
    from onnxctx.cli.commands import commands

    commands()
