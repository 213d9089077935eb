"""Reads LightGBM's text format. Its JSON dump is slower, and writes an infinite threshold as 1e300."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from onnxctx.extend import Array
from onnxctx.extend.trees import Trees
from onnxctx.extend.trees.description import bits_set, over_all_trees, starts_of

# LightGBM takes anything this close to zero for zero.
ZERO = float(np.float32(1e-35))
_MANY_TREES = 250
_BY_SET, _DEFAULT_LEFT = 1, 2
_NOTHING_MISSING, _ZERO_MISSING = 0, 1


def _saved(booster: Any, **iterations: int | None) -> str:
    """``model_to_string`` writes a model twice if it is over a megabyte, which a file spares."""
    if booster.num_trees() < _MANY_TREES:
        return str(booster.model_to_string(**iterations))
    with tempfile.TemporaryDirectory() as folder:
        booster.save_model(path := Path(folder) / "model.txt", **iterations)
        return path.read_text(encoding="utf-8")


def _numbers(lines: list[str], dtype: Any) -> Array:
    text = " ".join(lines).strip()
    # numpy reads long doubles twice as fast. LightGBM writes 17 digits, so rounding twice still gives its double.
    read = np.longdouble if dtype is float else dtype
    return np.fromstring(text, read, sep=" ").astype(dtype, copy=False) if text else np.zeros(0, dtype)


class ModelText:
    """A booster's settings, and the trees that its ``predict`` uses. By default they end at its best iteration."""

    def __init__(self, booster: Any, start: int = 0, count: int | None = None) -> None:
        saved = _saved(booster, start_iteration=start, num_iteration=-1 if count is None and start > 0 else count)
        header, *trees = saved.partition("\nend of trees\n")[0].split("\nTree=")
        self.settings = dict(line.partition("=")[::2] for line in header.split("\n"))
        self._lines = defaultdict(list)
        for tree in trees:
            for line in tree.split("\n"):
                name, _, numbers = line.partition("=")
                self._lines[name].append(numbers)
        self.objective = self.settings.get("objective", "custom").partition(" ")[0]
        self.outputs = int(self.settings["num_tree_per_iteration"])
        self.is_linear = "1" in self._lines["is_linear"]
        self.sizes = self.field("num_leaves") - 1
        self._kinds = self.field("decision_type")
        self.by_set = self._kinds & _BY_SET != 0
        self.zero_is_missing = (self._kinds >> 2 == _ZERO_MISSING) & ~self.by_set

    def field(self, name: str, dtype: Any = np.int64) -> Array:
        """One line's numbers from every tree that has it."""
        return _numbers(self._lines[name], dtype)

    @property
    def linear(self) -> Array:
        """Which trees have a linear model at each leaf. Training can continue from a booster of the other kind."""
        return self.field("is_linear").astype(bool)

    @property
    def categorical(self) -> list[bool]:
        """Which columns were unordered categories. The others list a range of values, or none."""
        return [info != "none" and not info.startswith("[") for info in self.settings["feature_infos"].split()]

    def highest_code(self, column: int) -> int:
        """The highest category code that training met in a column, or -1."""
        info = self.settings["feature_infos"].split()[column]
        return max(map(int, info.split(":"))) if self.categorical[column] else -1

    def trees(self, *, flushes: bool) -> Trees:
        """``flushes`` says that values near zero become zero before they meet a threshold."""
        threshold, by_set = self.field("threshold", float), self.by_set
        members = self._members(threshold[by_set].astype(np.int64))
        nan_left = np.where(self._kinds >> 2 == _NOTHING_MISSING, threshold >= 0, self._kinds & _DEFAULT_LEFT != 0)
        if flushes:
            near = np.abs(threshold) <= ZERO
            threshold[near] = np.where(threshold[near] >= 0, ZERO, np.nextafter(-ZERO, -1))
        left, right = self.field("left_child"), self.field("right_child")
        return Trees(
            self.sizes,
            self.field("split_feature"),
            np.where(by_set, np.nan, threshold),
            nan_left & ~by_set,
            left,
            right,
            values=self.field("leaf_value", float)[:, None],
            reads=np.float64,
            target=np.arange(len(self.sizes)) % self.outputs,
            members=members,
            to_code=np.trunc,
            cover=self._cover(left, right),
        )

    def _cover(self, left: Array, right: Array) -> Array:
        """How many training rows went to each child. A tree of one leaf may list no count."""
        grown = [line for line, size in zip(self._lines["leaf_count"], self.sizes, strict=True) if size]
        counts = np.append(self.field("internal_count"), _numbers(grown, np.int64)[::-1])
        return np.asarray(counts[over_all_trees(self.sizes[self.sizes > 0], left, right)])

    def _members(self, numbers: Array) -> Array:
        """The sets, given each set split's number within its tree."""
        splits = np.flatnonzero(self.by_set)
        if not len(splits):
            return np.zeros((2, 0), np.int64)
        tree = np.searchsorted(starts_of(self.sizes), splits, "right") - 1
        owners = splits[np.lexsort((numbers, tree))]
        lengths = np.diff(self.field("cat_boundaries"))  # each tree's list starts again from 0
        return bits_set(self.field("cat_threshold"), lengths[lengths > 0], owners)
