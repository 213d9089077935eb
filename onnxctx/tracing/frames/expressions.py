"""``DataFrame.eval``. Its language is Python's, but for the precedence of ``&`` and ``|``, backticks and ``@name``."""

from __future__ import annotations

import ast
import io
import itertools
import operator
import re
import sys
import tokenize
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from onnxctx.tracing.engine.calling import writing
from onnxctx.tracing.engine.exceptions import genuine
from onnxctx.tracing.engine.flow import users_frames
from onnxctx.tracing.engine.symbolic import Traced, provides, refuse
from onnxctx.tracing.frames.tables import DataFrame

_OPERATORS: dict[type, Any] = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_OPERATORS |= {ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow}
_OPERATORS |= {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_OPERATORS |= {ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.And: operator.and_, ast.Or: operator.or_}
_OPERATORS |= {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert, ast.Not: operator.invert}
_FUNCTIONS = {"abs", "sqrt", "exp", "expm1", "log", "log1p", "log10", "floor", "ceil", "arctan2"}
_FUNCTIONS |= {f"{a}{name}{h}" for a in ("", "arc") for name in ("sin", "cos", "tan") for h in ("", "h")}
_LOCAL, _QUOTED = "__local_", "__quoted_"


@provides(DataFrame, "eval")
def _eval(self: DataFrame, expr: str, *, inplace: bool = False, engine: Any = None, local_dict: Any = None) -> Any:
    caller = next(users_frames(sys._getframe()))
    table, result = writing(self) if inplace else self.copy(), None
    for line in filter(None, map(str.strip, expr.splitlines())):
        source, quoted = _as_python(line)
        statement = ast.parse(source).body[0]
        variables = caller.f_locals if local_dict is None else local_dict
        value = _Evaluator(table, quoted, variables, caller.f_globals).value(getattr(statement, "value", statement))
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
            table[quoted.get(statement.targets[0].id, statement.targets[0].id)] = value
            value = None if inplace else table
        result = value
    return result


def _as_python(line: str) -> tuple[str, dict[str, str]]:
    """The line as Python reads it, and the labels that stood in backticks."""
    quoted: dict[str, str] = {}

    def renamed(found: re.Match[str]) -> str:
        if found[0][0] != "`":
            return found[0]
        quoted[f"{_QUOTED}{len(quoted)}"] = found[0][1:-1]
        return f"{_QUOTED}{len(quoted) - 1}"

    tokens = tokenize.generate_tokens(io.StringIO(re.sub(r"""'[^']*'|"[^"]*"|`[^`]*`""", renamed, line)).readline)
    words = {"&": "and ", "|": "or ", "@": _LOCAL}
    return "".join(words.get(token.string, f"{token.string} ") for token in tokens), quoted


class _Evaluator:
    def __init__(self, table: DataFrame, quoted: dict[str, str], variables: Mapping[str, Any], scope: Any) -> None:
        self.table, self.quoted, self.variables, self.scope = table, quoted, variables, scope

    def value(self, node: ast.AST) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.List(items) | ast.Tuple(items):
                return [self.value(item) for item in items]
            case ast.Name(name):
                return self._named(name)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self.value(left), self.value(right))
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](self.value(operand))
            case ast.BoolOp(op, operands):
                return reduce(_OPERATORS[type(op)], map(self.value, operands))
            case ast.Compare(left, ops, others):
                pairs = itertools.pairwise(map(self.value, [left, *others]))
                return reduce(operator.and_, (_compared(op, *pair) for op, pair in zip(ops, pairs, strict=True)))
            case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
                return getattr(np, name)(*map(self.value, arguments))
        refuse(f"`{ast.unparse(node).replace(_LOCAL, '@')}` in eval", "Write it as pandas code.")

    def _named(self, name: str) -> Any:
        if name.startswith(_LOCAL):
            name = name.removeprefix(_LOCAL)
            return self.variables[name] if name in self.variables else self.scope[name]
        if name in ("index", "ilevel_0") and name not in self.table._columns:
            refuse("reading the index")
        if self.quoted.get(name, name) not in self.table._columns and name != "inf":
            raise genuine(KeyError(self.quoted.get(name, name)))
        return self.table.get(self.quoted.get(name, name), np.inf)


def _compared(op: ast.cmpop, left: Any, right: Any) -> Any:
    """pandas reads ``==`` with a list or a text as ``in``."""
    listed = isinstance(right, list | str) and isinstance(left, Traced) and isinstance(op, ast.Eq | ast.NotEq)
    if not listed and not isinstance(op, ast.In | ast.NotIn):
        return _OPERATORS[type(op)](left, right)
    found = left.isin([right] if isinstance(right, str) else right)
    return found if isinstance(op, ast.In | ast.Eq) else ~found
