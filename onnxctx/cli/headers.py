"""Finds the fitted columns among a sample's, whatever their letter case and spacing."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

_GAP = re.compile(r"[\s_]+")


def loosely(name: str) -> str:
    """A column's name without what people change as they retype it."""
    return _GAP.sub("", unicodedata.normalize("NFKC", name).casefold())


def positions_of(wanted: Sequence[str], labels: Sequence[str]) -> list[list[int]]:
    """For each wanted name, the columns with that very label, or else those that differ only in case and spacing."""
    taken = set(wanted)
    exact, loose = defaultdict(list), defaultdict(list)
    for position, label in enumerate(labels):
        if label in taken:
            exact[label].append(position)
        elif label.strip():
            loose[loosely(label)].append(position)
    return [exact[name] or loose[loosely(name)] for name in wanted]


def with_spaces_of(label: str, name: str) -> str:
    """LightGBM stores underscores for the spaces in a name, so only the sample's label can tell which they were."""
    label = label if label.replace(" ", "_") == name else label.strip()
    if len(label) != len(name):
        return name
    return "".join(" " if (own, given) == ("_", " ") else own for own, given in zip(name, label, strict=True))
