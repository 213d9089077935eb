"""Measures of text that encoders take, beyond looking a whole text up."""

from collections.abc import Mapping, Sequence

import numpy as np

from onnxctx.array import Value, filled, lookup, op, size_of
from onnxctx.array.kernels import scatter
from onnxctx.array.linear import add_up
from onnxctx.export.frame import Frame
from onnxctx.graph.types import Array
from onnxctx.text import lists
from onnxctx.text.distinct import Distinct
from onnxctx.text.editing import strip
from onnxctx.text.points import CodePoints


def listed_items(column: Frame, delimiter: str, positions: Mapping[str, int], width: int) -> Value:
    """Which items each text lists between delimiters, as ``[N, width + 1]``. The last column marks any other item.

    Items are stripped of white space, and empty ones do not count.
    """
    column.note_texts(positions)
    pieces = lists.split(column.dense()[:, 0], delimiter)
    items, owners = pieces.items()
    codes = lookup(strip(items), ["", *positions], [width + 1, *positions.values()], width)
    return op.Gather(_counts(pieces.counts, owners, codes, width + 2)[:, :-1] > 0, pieces.source.positions)


def character_counts(texts: Value, alphabet: Sequence[str]) -> Value:
    """How often each text of a vector holds each character of the alphabet and, in a last column, any other."""
    distinct, width = Distinct.of(texts), len(alphabet)
    points = CodePoints.of(distinct.texts)
    codes = lookup(points.characters, [*alphabet, ""], [*range(width), width + 1], width)
    return op.Gather(_counts(distinct.texts, points.rows, codes, width + 2)[:, :-1], distinct.positions)


def shared_counts(counts: Frame, others: Array) -> Value:
    """``minimum(row, column).sum()`` for each row of whole numbers and each column of ``others``."""
    # The smaller of two counts is the number of levels that both reach, so each level takes one matrix product.

    def both_reach(level: int) -> Value:
        return counts.map(lambda own: (own >= level).astype(float)).dot((others >= level).astype(float))

    return add_up(map(both_reach, range(1, int(others.max(initial=1)) + 1)))


def _counts(like: Value, rows: Value, columns: Value, width: int) -> Value:
    """How often each pair of a row and a column occurs, as a matrix with a row for each item of ``like``."""
    zeros = filled(like, [size_of(like) * width], np.int64(0))
    return scatter(zeros, rows * width + columns, np.ones_like(rows)).reshape(-1, width)
