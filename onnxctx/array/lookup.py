"""Look-ups in fixed tables: values by their keys, and class labels by their scores."""

from __future__ import annotations

from collections.abc import Callable, KeysView, Mapping, ValuesView
from typing import Any

import numpy as np

from onnxctx.array import rewrites
from onnxctx.array.checks import is_required_below
from onnxctx.array.kernels import cast, gather
from onnxctx.array.linear import both_signs, first_highest
from onnxctx.array.ops import op
from onnxctx.array.value import Value
from onnxctx.errors import UnsupportedError
from onnxctx.graph.constants import constant_array
from onnxctx.graph.operators import ML
from onnxctx.graph.types import STRING, Array

# What LabelEncoder's attributes call each dtype.
_SUFFIXES = {"object": "string", "int64": "int64", "float32": "float", "float64": "tensor"}


def lookup(x: Value, keys: Any, values: Any, default: Any) -> Value:
    """For each element, the value of the first equal key, else ``default``.

    Among numbers, a NaN key matches NaN. For a text column with missing values, use ``Frame.encode``.
    """
    keys, values = (list(own) if isinstance(own, KeysView | ValuesView) else own for own in (keys, values))
    if len(keys) != len(values):
        raise UnsupportedError(f"a look-up needs a value for each key, and has {len(values)} for {len(keys)} keys.")
    values = constant_array(values if len(values) else [default])[: len(keys)]
    if values.dtype.kind in "iub" and isinstance(default, float | np.floating) and not default.is_integer():
        values = values.astype(np.float64)
    if x.dtype == STRING:
        keys = np.array(keys, dtype=object)
        if earlier := rewrites.before_replacing(x):
            x, replaced = earlier
            table = dict(zip(keys[::-1], values[::-1], strict=True))
            table |= {old: table.get(new, default) for old, new in replaced.items()}
            keys, values = np.array(list(table), dtype=object), np.array(list(table.values()), dtype=values.dtype)
    else:
        keys = constant_array(keys)
        whole = x.dtype.kind != "f" and keys.dtype.kind != "f"
        x, keys = cast(x, np.int64 if whole else np.float64), keys.astype(np.int64 if whole else np.float64)
    if not len(keys):  # the operator needs at least one key
        keys, values = np.array(["" if x.dtype == STRING else 0], x.dtype), np.array([default], values.dtype)
    if x.ctx.target == "portable" and x.dtype != STRING:
        return _searched(x, keys, np.append(values, np.array(default, values.dtype)))
    fits = values.dtype == STRING or (values.dtype == np.float32 and x.dtype == STRING)
    stored = values.dtype if fits else np.dtype(np.float64 if values.dtype.kind == "f" else np.int64)
    if np.float64 in (x.dtype, stored):
        x.ctx.check_opset_version(4, "a table of float64", ML)
    table = _attribute("keys", keys) | _attribute("values", values.astype(stored))
    table[f"default_{_SUFFIXES[stored.name]}"] = np.array([default], stored) if stored == np.float64 else default
    types = [(stored, x.ctx.retrieve_type(x.name).shape)]  # stated here, since inference would copy the table
    return cast(op.LabelEncoder(x, types=types, check=False, **table), values.dtype)


def _searched(x: Value, keys: Array, values: Array) -> Value:
    """A look-up without LabelEncoder, by a search among the sorted keys. The last of the values is the default."""
    with np.errstate(over="ignore"):
        keys = keys.astype(np.float32) if keys.dtype.kind == "f" else keys
    x, (distinct, first) = cast(x, keys.dtype), np.unique(keys, return_index=True)  # NaN comes last
    count = len(distinct) - int(np.isnan(distinct[-1]))
    found: Any = len(distinct)
    if count:
        place = np.searchsorted(distinct[: count - 1], x)
        found = np.where(op.Gather(distinct, place) == x, place, found)
    if count < len(distinct):
        found = np.where(np.isnan(x), count, found)
    return op.Gather(values[np.append(first, -1)], found)


def by_code(table: Array, code: Value, otherwise: Callable[[Value], Any] | None = None) -> Value:
    """``table[code]`` for a vector. Where the code was looked up by key, the table's items are looked up instead.

    For any other code this calls ``otherwise``, if the caller knows a quicker way than Gather.
    """
    codes = rewrites.looked_up_codes(code) if code.ctx.get_opset_version(ML) >= 4 else None
    if codes and not is_required_below(code, codes.default):  # else each key would be looked up twice
        return lookup(codes.source, codes.keys, table[codes.values], table[codes.default])
    return otherwise(code) if otherwise else op.Gather(table, code)


def _attribute(role: str, items: Array) -> dict[Any, Any]:
    if items.dtype == np.float64:
        return {f"{role}_tensor": items}
    return {f"{role}_{_SUFFIXES[items.dtype.name]}s": items}


def replace(x: Value, replacements: Mapping[str, str]) -> Value:
    """Replace each string that equals a key of ``replacements``. Numbers stay as they are."""
    if replaced := rewrites.before_replacing(x):
        x, earlier = replaced
        replacements = {**replacements, **{old: replacements.get(new, new) for old, new in earlier.items()}}
    if not replacements or x.dtype != STRING:
        return x
    keys = list(replacements)
    return op.Where(lookup(x, keys, [True] * len(keys), False), lookup(x, keys, list(replacements.values()), ""), x)


def take_label(labels: Any, scores: Value, *, from_zero: bool = False) -> Value:
    """The label of each row's highest score, or of the first of several.

    A vector of scores chooses the second label where it is above zero or, with ``from_zero``, at least zero.
    The scores must not be NaN. If they can be, use ``labels_at(labels, scores.argmax(axis=1))``.
    """
    if scores.ndim == 1 and from_zero:
        index = op.ArgMax(both_signs(scores), axis=1, keepdims=0, select_last_index=1)
    else:
        index = first_highest(both_signs(scores) if scores.ndim == 1 else scores)
    labels = constant_array(labels)
    are_positions = labels.dtype.kind == "i" and np.array_equal(labels, np.arange(len(labels)))
    return cast(index, labels.dtype) if are_positions else labels_at(labels, index)


def labels_at(labels: Any, index: Value) -> Value:
    """``labels[index]``, in the labels' own type."""
    labels = constant_array(labels)
    return gather(labels, index, 0) if labels.ndim > 1 else op.Gather(labels, index)
