"""Writes trees as a TreeEnsemble node (ai.onnx.ml 5), or as the older TreeEnsembleRegressor."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from onnxctx.array import Value, kernels, op
from onnxctx.extend.trees.description import over_all_trees, starts_of, within_runs
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.operators import ML
from onnxctx.graph.types import Array

AT_MOST, GREATER, OTHER_THAN, _LEAF = 0, 3, 5, 6
_MODE_NAMES = np.array([*(f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")), "LEAF"], dtype=object)


@dataclass(frozen=True, eq=False)
class Splits:
    """The splits of trees, each as one comparison on one column of a matrix, which is what the operators take.

    A row goes to the child ``true`` if its value at ``position`` compares with ``threshold`` as ``mode`` says.
    Sizes and children are numbered as in ``Trees``.
    """

    sizes: Array
    position: Array
    mode: Array
    threshold: Array
    nan_true: Array
    true: Array
    false: Array

    @cached_property
    def starts(self) -> Array:
        return starts_of(self.sizes)

    @property
    def _per_split(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)[1:]]

    def swapped(self, mask: Array) -> Splits:
        """A copy in which the masked splits have their branches exchanged, and send NaN to the false one."""
        if not mask.any():
            return self
        true, false = np.where(mask, self.false, self.true), np.where(mask, self.true, self.false)
        return replace(self, nan_true=self.nan_true & ~mask, true=true, false=false)

    def part(self, start: int, stop: int) -> tuple[Splits, slice]:
        """The trees from ``start`` up to ``stop``, and the positions of their leaves among all leaves."""
        first, last = self.starts[start], self.starts[stop]
        splits = (array[first:last] for array in self._per_split)
        return Splits(self.sizes[start:stop], *splits), slice(first + start, last + stop)

    def chosen(self, trees: Array) -> tuple[Splits, Array]:
        """The trees at these positions, and the positions of their leaves among all leaves."""
        sizes, starts = self.sizes[trees], self.starts[trees]
        splits, leaves = within_runs(sizes, starts), within_runs(sizes + 1, starts + trees)
        return Splits(sizes, *(array[splits] for array in self._per_split)), leaves

    def without_bare_leaves(self) -> tuple[Splits, Array]:
        """Give each tree that is a single leaf a split with two equal leaves. Also returns each leaf's old position."""
        bare, leaves = np.flatnonzero(self.sizes == 0), np.arange(self.starts[-1] + len(self.sizes))
        if not len(bare):
            return self, leaves
        stump = 0, self.mode[0] if len(self.mode) else AT_MOST, np.inf, False, ~0, ~1
        splits = (np.insert(array, self.starts[bare], item) for array, item in zip(self._per_split, stump, strict=True))
        doubled = self.starts[bare] + bare
        return Splits(np.maximum(self.sizes, 1), *splits), np.insert(leaves, doubled, doubled)


def answers_in_float64(ctx: OnnxContext) -> bool:
    """Whether the opset has TreeEnsemble. The older operator can compare in float64, but always returns float32."""
    return ctx.get_opset_version(ML) >= 5


def ensemble(splits: Splits, matrix: Value, weights: Array, targets: Array, count: int) -> Value:
    """``[N, count]``: each tree adds the weight of the leaf that a row reaches to that leaf's target."""
    matrix.ctx.check_opset_version(3, "a tree", ML)
    splits, copied = splits.without_bare_leaves()
    write = _tree_ensemble if answers_in_float64(matrix.ctx) else _tree_ensemble_regressor
    result = write(splits, matrix, weights[copied].astype(matrix.dtype), targets[copied], count)
    return result.declared([matrix.shape[0], count])


def _tree_ensemble(splits: Splits, matrix: Value, weights: Array, targets: Array, count: int) -> Value:
    branches: dict[str, Any] = {"nodes_missing_value_tracks_true": splits.nan_true} if splits.nan_true.any() else {}
    for side, child in zip(("true", "false"), over_all_trees(splits.sizes, splits.true, splits.false), strict=True):
        branches[f"nodes_{side}leafs"] = child < 0
        branches[f"nodes_{side}nodeids"] = np.where(child < 0, ~child, child)
    return kernels.tree_ensemble(
        matrix,
        count,
        tree_roots=splits.starts[:-1],
        nodes_featureids=splits.position,
        nodes_modes=splits.mode,
        nodes_splits=splits.threshold.astype(matrix.dtype, copy=False),
        leaf_targetids=targets,
        leaf_weights=weights,
        **{name: array.astype(np.int64, copy=False) for name, array in branches.items()},
    )


def _tree_ensemble_regressor(splits: Splits, matrix: Value, weights: Array, targets: Array, count: int) -> Value:
    counts = 2 * splits.sizes + 1  # a tree's splits, then its leaves
    tree, size = np.repeat(np.arange(len(counts)), counts), np.repeat(splits.sizes, counts)
    number = within_runs(counts)
    is_split = number < size

    def per_node(per_split: Array, at_leaves: int = 0, dtype: Any = np.int64) -> Array:
        result = np.full(len(tree), at_leaves, dtype)
        result[is_split] = per_split
        return result

    true, false = (np.where(child < 0, ~child + size[is_split], child) for child in (splits.true, splits.false))
    return op.TreeEnsembleRegressor(
        matrix,
        n_targets=count,
        nodes_treeids=tree,
        nodes_nodeids=number,
        nodes_featureids=per_node(splits.position),
        nodes_modes=_MODE_NAMES[per_node(splits.mode, _LEAF)],
        nodes_values_as_tensor=per_node(splits.threshold, dtype=matrix.dtype),
        nodes_missing_value_tracks_true=per_node(splits.nan_true),
        nodes_truenodeids=per_node(true),
        nodes_falsenodeids=per_node(false),
        target_treeids=tree[~is_split],
        target_nodeids=number[~is_split],
        target_ids=targets,
        target_weights_as_tensor=weights,
    )
