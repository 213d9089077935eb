"""CatBoost's target statistics: tables of counts, keyed by a hash of categories and of other splits' answers."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from onnxctx import UnsupportedError, Value, op
from onnxctx.extend import Array, lookup, take
from onnxctx_adapters.catboost.categories import Category, refuse_sample

_MULTIPLIER = 0x4906BA494954CB65
_EMPTY_SLOT = 2**64 - 1
# Checking a table against the sample lists this many keys at once, and makes at most this many look-ups.
_MOST_LISTED, _MOST_LOOK_UPS = 1 << 22, 1 << 29
_CHEAP = 1 << 16


@dataclass(frozen=True, eq=False)
class _Statistics:
    """The statistics of one combination of categories and splits, with a last row for keys that it lacks."""

    features: list[int]
    splits: list[dict[str, Any]]
    keys: Array
    values: Array

    @property
    def factors(self) -> Array:
        """Each step of the hash is ``key = M * (key + M * item)``, so a key is a weighted sum of its items."""
        count = len(self.features) + len(self.splits)
        return np.array([pow(_MULTIPLIER, count + 1 - i, 2**64) for i in range(count)], np.uint64).view(np.int64)


def statistics(
    document: dict[str, Any], categories: Mapping[int, Category], answer: Callable[[dict[str, Any]], Value]
) -> tuple[list[Value], Array]:
    """Matrices of all the statistics, and each one's column among them. ``answer`` gives a split's 0 or 1."""
    wanted = document["features_info"].get("ctrs", [])
    groups: dict[str, list[int]] = {}
    for position, statistic in enumerate(wanted):
        groups.setdefault(repr(statistic["elements"]), []).append(position)
    tables = [_read([wanted[position] for position in group], document["ctr_data"]) for group in groups.values()]
    _check_sample(tables, categories, trimmed=_is_trimmed(document))
    hashed = {feature: categories[feature].hashed() for feature in {f for table in tables for f in table.features}}
    matrices = []
    for table in tables:
        if len(table.factors) == 1:
            category = categories[table.features[0]]
            rows = _positions(table.keys, category.hashes * table.factors)
            row = category.column.encode(category.values, rows, len(table.keys))
        else:
            items = np.concatenate([*(hashed[f] for f in table.features), *map(answer, table.splits)], axis=1)
            key = op.MatMul(items, table.factors[:, None])
            row = lookup(key, table.keys, np.arange(len(table.keys)), len(table.keys))
        matrices.append(take(table.values, row[:, 0], axis=0))
    return matrices, np.argsort([position for group in groups.values() for position in group])


def _read(statistics: list[dict[str, Any]], data: dict[str, Any]) -> _Statistics:
    counts = {name: _counts(data[name]) for name in {statistic["identifier"] for statistic in statistics}}
    keys, columns = reduce(np.union1d, (own for own, _ in counts.values())), []
    for statistic in statistics:
        own, rows = counts[statistic["identifier"]]
        values = _statistic(statistic, rows, data[statistic["identifier"]]["counter_denominator"])
        columns.append(values[np.append(_positions(own, keys), len(own))])
    elements = statistics[0]["elements"]
    features = [e["cat_feature_index"] for e in elements if e["combination_element"] == "cat_feature_value"]
    return _Statistics(features, elements[len(features) :], keys, np.stack(columns, axis=1))


def _counts(table: dict[str, Any]) -> tuple[Array, Array]:
    """Sorted keys, and the counts of each; then a row of zeros."""
    cells = np.array(table["hash_map"], dtype=object).reshape(-1, table["hash_stride"])
    keys = cells[:, 0].astype(np.uint64)
    used = np.flatnonzero(keys != _EMPTY_SLOT)
    used = used[np.argsort(keys[used].view(np.int64))]
    return keys[used].view(np.int64), np.pad(cells[used, 1:].astype(float), [(0, 1), (0, 0)])


def _statistic(statistic: dict[str, Any], counts: Array, denominator: int) -> Array:
    kind, target = statistic["ctr_type"], statistic["target_border_idx"]
    if kind in ("Counter", "FeatureFreq"):
        part, whole = counts[:, 0], np.array(denominator)
    elif kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
        part, whole = counts.T
    elif kind in ("Borders", "Buckets"):
        part = counts[:, target] if kind == "Buckets" else counts[:, target + 1 :].sum(axis=1)
        whole = counts.sum(axis=1)
    else:
        raise UnsupportedError(f"it has target statistics of the unknown type {kind}. Fit with another type.")
    names = ("prior_numerator", "prior_denomerator", "shift", "scale")
    above, below, shift, scale = (np.float32(statistic[name]) for name in names)
    with np.errstate(all="ignore"):
        return np.asarray(((part.astype(np.float32) + above) / (whole.astype(np.float32) + below) + shift) * scale)


def _positions(keys: Array, wanted: Array) -> Array:
    """Where each is among the sorted keys, or their count if it is absent."""
    if not len(keys):
        return np.zeros(wanted.shape, np.int64)
    found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[found] == wanted, found, len(keys))


def _is_trimmed(document: dict[str, Any]) -> bool:
    """Whether a table may leave out categories that another one has."""
    settings = document["model_info"].get("params", {}).get("cat_feature_params")
    return not settings or settings["ctr_leaf_count_limit"] < _EMPTY_SLOT or settings["counter_calc_method"] == "Full"


def _check_sample(tables: list[_Statistics], categories: Mapping[int, Category], *, trimmed: bool) -> None:
    """Refuse unless the sample's categories make every key, since a row with another would be taken for unseen.

    A table has a key for every training row, so a costly one is spared if cheaper ones have answered for its columns.
    """

    def cost(table: _Statistics) -> int:
        return math.prod(len(categories[feature].hashes) for feature in table.features)

    complete: set[int] = set()
    for table in sorted(tables, key=cost):
        if trimmed or cost(table) <= _CHEAP or not complete.issuperset(table.features):
            items = [*(categories[f].hashes for f in table.features), *[np.arange(2)] * len(table.splits)]
            if not _are_all_sums(table.keys, [own * factor for own, factor in zip(items, table.factors, strict=True)]):
                doubted = [f for f in table.features if f not in complete] or table.features
                refuse_sample([categories[feature] for feature in doubted])
            complete.update(table.features)


def _are_all_sums(keys: Array, choices: list[Array]) -> bool:
    """Whether each key is a sum of one item from each choice. The sums of some are listed, and the others' tried."""
    listed, tried = np.zeros(1, np.int64), np.zeros(1, np.int64)
    for items in sorted(choices, key=len, reverse=True):
        if len(listed) == 1 or len(listed) * len(items) <= _MOST_LISTED:
            listed = np.add.outer(listed, items).ravel()
        elif len(keys) * len(tried) * len(items) <= _MOST_LOOK_UPS:
            tried = np.add.outer(tried, items).ravel()
        else:
            raise UnsupportedError(
                "its combinations of categories are too many to check against the sample. "
                "Fit with max_ctr_complexity=1."
            )
    listed.sort()
    for part in tried:
        keys = keys[_positions(listed, keys - part) == len(listed)]
    return not len(keys)
