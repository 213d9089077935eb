"""Tells a library's releases apart, where its answers differ between them."""

import re
from typing import Any


def at_least(library: Any, *release: int) -> bool:
    return tuple(map(int, re.findall(r"\d+", library.__version__)[: len(release)])) >= release
