"""A batch of documents as one folded string.

The runtime pads the tokens of a batch to those of its longest text, so memory would be rows times longest. One string
needs no padding. A separator ends each document in it, and is told apart from any that the documents hold themselves.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxctx.array import Value, branch, constant, op, size_of
from onnxctx.text.characters import Characters
from onnxctx.text.folding import Folding
from onnxctx.text.strings import find_all, joined, matches, text_constant


@dataclass(frozen=True, eq=False)
class Documents:
    text: Value
    separator: str
    owners: Value  # Item k is the row of the text that follows the kth separator.

    @staticmethod
    def of(texts: Value, folding: Folding, separator: str) -> Documents:
        """Join and fold the texts. ``separator`` must be a character that folding leaves unchanged."""

        def alone(texts: Value, _: Value) -> Any:
            return folding.fold_plain(texts), constant(texts.ctx, np.zeros(1, np.int64))

        def together(texts: Value, all_plain: Value) -> Any:
            return branch(all_plain.astype(bool), quickly, in_full, texts, _ended_with(texts, separator))

        def quickly(texts: Value, text: Value) -> Any:
            return folding.fold_plain(text), _in_order(texts)

        def in_full(texts: Value, text: Value) -> Any:
            clean = matches(texts, f"{~Characters.of(separator)}*").all()
            return folding.fold(text), branch(clean, lambda texts, _: _in_order(texts), told_apart, texts, text)

        def told_apart(texts: Value, text: Value) -> Any:
            """Find the separators that end documents: they are the ones that change when we join with another."""
            other = "\ufffe"
            either = str(Characters.of([separator, other]))
            marks = find_all(text, either)
            ends = ~op.Equal(marks, find_all(_ended_with(texts, other), either))
            return op.Concat([0], ends[op.Equal(marks, text_constant(separator))].cumsum(), axis=0)

        plain = matches(texts, f"{folding.plain - Characters.of(separator)}*")
        all_plain = op.ReduceProd(plain.astype(np.int64))
        lone_and_plain = op.Equal(all_plain, op.Shape(texts))  # This holds only if both are 1.
        text, owners = branch(lone_and_plain, alone, together, texts, all_plain)
        return Documents(text.declared([1]), separator, owners)

    def rows(self, separators: Value) -> Value:
        """The row of each item in the text, given which items are separators. A document's end has the next row."""
        return op.GatherElements(self.owners, separators.cumsum())


def _ended_with(texts: Value, separator: str) -> Value:
    return joined(op.StringConcat(texts, text_constant(separator)))


def _in_order(texts: Value) -> Value:
    return op.Range(0, size_of(texts) + 1, 1)
