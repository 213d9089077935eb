"""Empty Python environments, for tests of what users install."""

import subprocess
import sys

UV = [sys.executable, "-m", "uv", "--quiet"]


def environment(folder, *arguments):
    """The interpreter of a new environment, after `uv pip install` with these arguments."""
    subprocess.run([*UV, "venv", "--python", sys.executable, folder / "env"], check=True)
    python = folder / "env" / "bin" / "python"
    subprocess.run([*UV, "pip", "install", "--python", python, *arguments], check=True, cwd=folder)
    return python
