"""Numbers the nodes of trees for the bit-mask strategy, so that few bits change on the way from a root to a leaf."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from onnxctx.extend.trees.description import levels_of, over_all_trees
from onnxctx.extend.trees.operators import Splits
from onnxctx.graph.types import Array


@dataclass(frozen=True, eq=False)
class Labelling:
    """A node's label is the Gray code of its first leaf's number. Each tree must have 2 to 256 leaves.

    The child with fewer leaves is numbered first, so it keeps its parent's label. The other child is called marked.
    Its number is seldom more than 1 or 2 higher, so its label differs from the parent's in only 1 or 2 bits.
    """

    tree: Array  # of each split
    children: Array  # [2, splits], counted over all trees: a split, or the complement (~) of a leaf
    levels: list[Array]  # the splits at each depth
    marked: Array  # 0 for a split's true child, 1 for its false one
    labels: Array  # [2, splits]: the split's own, and its marked child's
    leaf_labels: Array
    bits: int

    @staticmethod
    def of(splits: Splits) -> Labelling:
        tree, count = np.repeat(np.arange(len(splits.sizes)), splits.sizes), len(splits.position)
        children = over_all_trees(splits.sizes, splits.true, splits.false)
        levels = levels_of(splits.sizes, children)
        # For each node, how many leaves are below it, and the number of the first of them.
        leaves = np.ones(2 * count + len(splits.sizes), np.int16)
        first = np.zeros_like(leaves)
        for level in reversed(levels):
            leaves[level] = leaves[children[0, level]] + leaves[children[1, level]]
        marked = leaves[children[1]] > leaves[children[0]]
        smaller, larger = np.where(marked, children, children[::-1])
        for level in levels:
            first[smaller[level]], first[larger[level]] = first[level], first[level] + leaves[smaller[level]]
        codes = (first ^ first >> 1).astype(np.uint8)
        labels, bits = np.stack([codes[:count], codes[larger]]), int(splits.sizes.max()).bit_length()
        return Labelling(tree, children, levels, marked, labels, codes[: count - 1 : -1], bits)
