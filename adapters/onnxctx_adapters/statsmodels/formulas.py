"""Builds the design matrix of a patsy formula, by tracing the Python expression of each of its factors."""

from __future__ import annotations

import ast
import math
from functools import reduce
from typing import Any

import numpy as np
import patsy
from scipy.interpolate import BSpline

from onnxctx import Frame, InputError, UnsupportedError, Value
from onnxctx.extend import Array, filled, require_all, size_of, substitutes, take, trace_function


def design_matrix(design: Any, x: Frame) -> Frame:
    """A row with a missing factor is NaN throughout, since statsmodels drops it and then restores the index."""
    if not isinstance(design, patsy.DesignInfo):
        raise UnsupportedError(
            'its formula was read by formulaic. Fit with statsmodels.formula.options.formula_engine = "patsy".'
        )
    if x.container != "pandas" or x.flat:
        raise InputError("it was fitted from a formula, so its sample must be a pandas DataFrame.")
    factors = {factor: _factor(info, x) for factor, info in design.factor_infos.items()}
    blocks = []
    for subterm in (subterm for subterms in design.term_codings.values() for subterm in subterms):
        block = None
        for factor in subterm.factors:
            values = factors[factor]
            if factor in subterm.contrast_matrices:
                contrasts = subterm.contrast_matrices[factor].matrix
                values = take(np.vstack([contrasts, np.full(contrasts.shape[1], np.nan)]), values, axis=0)
            block = values if block is None else _interaction(block, values)
        blocks.append(filled(x.like, [size_of(x.like), 1], 1.0) if block is None else block)
    return Frame.concat(blocks)


def _interaction(left: Value, right: Value) -> Value:
    """The product of each pair of columns. The left one varies fastest."""
    return (left[:, None, :] * right[:, :, None]).reshape(-1, left.width * right.width)


def _factor(info: Any, x: Frame) -> Value:
    """A numerical factor as a matrix. A categorical one as the number of its level, or their count if it is missing."""
    values, name = _evaluated(info.state, x), info.factor.name()
    if info.type == "numerical":
        return values.astype(np.float64).dense()
    if not name.startswith("C("):  # patsy compares a bare category column's dtype with the levels
        values.note_listed_categories()
    count = len(info.categories)
    level = values.encode([*info.categories, np.nan], np.arange(count + 1), -1)[:, 0]
    require_all(level >= 0, f"unknown category in {name}")
    return level


def _in_float64(transform: Any) -> Any:
    """patsy keeps a fitted mean or variance in long doubles, which ONNX lacks."""
    narrow = type(transform)()
    for name, value in vars(transform).items():
        setattr(narrow, name, value.astype(np.float64) if getattr(value, "dtype", None) == np.longdouble else value)
    return narrow


def _evaluated(state: dict[str, Any], x: Frame) -> Frame:
    """A name in a factor is a column if there is one, and otherwise comes from where the formula was written."""
    code, environment = state["eval_code"], state["eval_env"].namespace
    names = sorted({node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)})
    columns = [name for name in names if name in (x.names or ())]
    scope = {name: environment[name] for name in names if name in environment}
    scope |= {name: _in_float64(transform) for name, transform in state["transforms"].items()}
    if scope.get("C") is patsy.builtins.C:  # its levels and contrasts are in the design already
        scope["C"] = lambda data, *_, **__: data
    quoted = "Q" not in columns and scope.get("Q") is patsy.builtins.Q
    source = f"lambda {', '.join(columns + ['Q'] * quoted)}: ({code})"
    factor = eval(compile(source, f"<{code}>", "eval"), scope)  # the expression that patsy itself evaluates

    def evaluate(X: Any) -> Any:
        return factor(*[X[name] for name in columns], *[lambda name: X[name]] * quoted)

    return Frame.of(trace_function(evaluate, x))


@substitutes("patsy.splines._eval_bspline_basis")
def _spline_basis(x: Value, knots: Array, degree: int) -> Value:
    """What ``bs`` computes. Between two knots, each function of the basis is a polynomial."""
    knots, degree, x = np.sort(knots), int(degree), x.reshape(-1).astype(np.float64)
    require_all(~((x < knots[0]) | (x > knots[-1])), "a value is outside the knots of a spline")
    splines, starts = BSpline(knots, np.eye(len(knots) - degree - 1), degree), np.unique(knots)[:-1]
    piece = np.searchsorted(starts[1:], x, "right")
    offset = (x - take(starts, piece))[:, None]
    terms = [take(splines(starts, nu=power) / math.factorial(power), piece, axis=0) for power in range(degree + 1)]
    return reduce(lambda total, term: total * offset + term, reversed(terms))
