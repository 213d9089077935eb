"""Evaluates polars expressions, which are read from their JSON form.

polars itself says which columns a selector means, what a constant is, and which dtype each part has.
"""

from __future__ import annotations

import contextlib
import io
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from onnxctx.array import Value
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.exceptions import genuine
from onnxctx.tracing.engine.symbolic import refuse
from onnxctx.tracing.polars.cells import Cells, polars

Tree = Any  # the JSON of an expression
# By the name of a node or a function: (the evaluation, the operands, the options, the result's dtype) -> Cells
OPERATIONS: dict[str, Callable[..., Cells]] = {}
# These give null for a null and NaN for NaN, so they need not know which of the two an input was.
_SAME_FOR_NULL_AND_NAN = {"Plus", "Minus", "Multiply", "TrueDivide", "RustDivide", "FloorDivide", "Modulus", "Abs"}
_SAME_FOR_NULL_AND_NAN |= {"Negate", "Log", "Log1p", "Exp", "Pow.Sqrt", "Floor", "Ceil", "Round", "Trigonometry"}
_TAKING_ALL_COLUMNS = ("Horizontal", "Coalesce")
_GROUPS = ("Boolean", "StringExpr", "TemporalExpr", "ListExpr", "Pow")


@contextlib.contextmanager
def asking_polars() -> Iterator[None]:
    """The block runs polars on a frame without rows. If that raises, so does the operation on the rows."""
    try:
        yield
    except (polars().exceptions.PolarsError, TypeError, ValueError) as error:
        raise genuine(error) from None


def tree_of(expression: Any) -> Tree:
    return json.loads(expression.meta.serialize(format="json"))


def expression_of(tree: Tree) -> Any:
    return polars().Expr.deserialize(io.StringIO(json.dumps(tree)), format="json")


def _tagged(tree: Tree) -> tuple[str, Any]:
    """The name of an enum's variant, and its content."""
    return (tree, None) if isinstance(tree, str) else next(iter(tree.items()))


def _mentions(tree: Tree, *names: str) -> bool:
    if isinstance(tree, dict):
        return any(key in names or (key != "Literal" and _mentions(value, *names)) for key, value in tree.items())
    return any(_mentions(item, *names) for item in tree) if isinstance(tree, list) else tree == "Len" and tree in names


class Evaluation:
    """Expressions over one frame's columns."""

    def __init__(self, columns: Mapping[str, Callable[[], Cells]], outline: Any, like: Value) -> None:
        self.columns, self.outline, self.like = columns, outline, like
        self.tree: Tree = None  # the node whose operation is running

    def results(self, expression: Any) -> dict[str, Cells]:
        """The columns that one expression gives, by name."""
        if "python_udf" in str(expression) or "map_batches" in str(expression):
            refuse("a Python function inside a polars expression", "Call map_elements on the Series, or use when/then.")
        with asking_polars():
            names = self.outline.select(expression).columns
        return dict(zip(names, map(self.value, self._expanded(tree_of(expression))), strict=True))

    def _expanded(self, tree: Tree) -> list[Tree]:
        """One tree for each column that the selectors in this one choose."""
        if not _mentions(tree, "Selector"):
            return [tree]
        if isinstance(tree, dict) and "Selector" in tree:
            return [{"Column": name} for name in self.outline.select(expression_of(tree)).columns]
        if isinstance(tree, dict) and any(word in str(tree.get("function")) for word in _TAKING_ALL_COLUMNS):
            return [tree | {"input": [own for item in tree["input"] for own in self._expanded(item)]}]
        parts = {
            key: self._expanded(item) for key, item in (tree.items() if isinstance(tree, dict) else enumerate(tree))
        }
        count = 0 if not all(parts.values()) else max(map(len, parts.values()))
        copies = [{key: own[position % len(own)] for key, own in parts.items()} for position in range(count)]
        return copies if isinstance(tree, dict) else [list(copy.values()) for copy in copies]

    def value(self, tree: Tree) -> Cells:
        name, content = _tagged(tree)
        if name == "Column":
            return self.columns[content]()
        if name in ("Alias", "KeepName", "RenameAlias"):
            return self.value(content[0] if name == "Alias" else content["expr"] if name == "RenameAlias" else content)
        with asking_polars():
            example = self.outline.select(expression_of(tree)).to_series()
        if not _mentions(tree, "Column", "Len"):
            if len(example) != 1:
                refuse("a fixed Series among the rows")
            return Cells.of_series(example, self.like)
        name, inputs, options = _parts(name, content)
        if name not in OPERATIONS:
            shown = str(expression_of(tree))
            refuse(f"the polars expression `{shown if len(shown) < 100 else name}`")
        lists = (1, 2) if name in ("Replace", "ReplaceStrict") else ()  # the old values and the new ones
        if name == "Ternary":
            operands = self._branches(*inputs)
        else:
            operands = [self._listed(item) if place in lists else self.value(item) for place, item in enumerate(inputs)]
        self.tree = tree
        result = OPERATIONS[name](self, operands, options, example.dtype)
        doubtful = replace(result, doubtful=frozenset().union(*(operand.doubtful for operand in operands)))
        if name in _SAME_FOR_NULL_AND_NAN and example.dtype.is_float():
            return doubtful
        doubtful.settle_doubts(self.like)
        return result

    def _listed(self, tree: Tree) -> Cells:
        """An operand that may be a fixed Series of any length."""
        if _mentions(tree, "Column", "Len"):
            return self.value(tree)
        series = self.outline.select(expression_of(tree)).to_series()
        return self.value(tree) if len(series) == 1 else Cells.of_series(series.implode(), self.like)

    def _branches(self, condition: Tree, yes: Tree, no: Tree) -> list[Cells]:
        """A branch raises errors only for the rows that take it."""
        flags = self.value(condition)
        taken = flags.as_dtype(polars().Boolean) & ~flags.null_flags
        operands = [flags]
        for tree, rows in ((yes, taken), (no, ~taken)):
            with paths.only(rows if isinstance(rows, Value) else None):
                operands.append(self.value(tree))
        return operands

    def on_examples(self, values: list[Any], dtype: Any) -> Any:
        """The real result of the running function, with these values as its first input."""
        function = self.tree["Function"]
        tree = {"Function": function | {"input": [{"Column": "x"}, *function["input"][1:]]}}
        return polars().DataFrame({"x": polars().Series(values, dtype=dtype)}).select(expression_of(tree)).to_series()


def _parts(name: str, content: Any) -> tuple[str, list[Tree], Any]:
    """The name of a node's operation, its inputs and its options."""
    if name == "BinaryExpr":
        return content["op"], [content["left"], content["right"]], None
    if name == "Ternary":
        return name, [content["predicate"], content["truthy"], content["falsy"]], None
    if name == "Cast":
        return name, [content["expr"]], content["options"]
    if name == "Agg":
        own, inner = _tagged(content)
        first, *options = inner if isinstance(inner, list) else [inner.get("input", inner)]
        return f"Agg.{own}", [first], options
    if name != "Function":
        return name, [], None
    own, options = _tagged(content["function"])
    if own in _GROUPS:
        inner, options = _tagged(options)
        own = f"{own}.{inner}"
    return own, content["input"], options
