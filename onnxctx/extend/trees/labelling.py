"""Labels for the nodes of trees, chosen so that few bits change on the way from a root to a leaf."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from onnxctx.extend.trees.operators import Nodes
from onnxctx.graph.types import Array


@dataclass(frozen=True, eq=False)
class Shape:
    """A node's label is the Gray code of its first leaf's number. Each tree has a split, and at most 256 leaves.

    A split's smaller child comes first, and so keeps the label. The other is marked: its number is seldom more than 1
    or 2 higher, so its code differs in as many bits.
    """

    tree: Array  # of each split
    children: Array  # [2, splits], counted over all trees: a split, or the complement (~) of a leaf
    levels: list[Array]  # the splits at each depth
    marked: Array  # 0 for a split's true child, 1 for its false one
    labels: Array  # [2, splits]: the split's own, and its marked child's
    leaf_labels: Array
    bits: int

    @staticmethod
    def of(nodes: Nodes) -> Shape:
        tree = np.repeat(np.arange(len(nodes.sizes)), nodes.sizes)
        within, count = np.stack([nodes.true, nodes.false]), len(tree)
        children = np.where(within < 0, within - (nodes.starts[tree] + tree), within + nodes.starts[tree])
        levels = [nodes.starts[:-1]]
        while len(below := (reached := children[:, levels[-1]])[reached >= 0]):
            levels.append(np.sort(below))
        # These two hold the splits, and then the leaves backwards, where a complement finds them.
        leaves, first = (
            np.ones(2 * count + len(nodes.sizes), np.int16),
            np.zeros(2 * count + len(nodes.sizes), np.int16),
        )
        for splits in reversed(levels):
            leaves[splits] = leaves[children[0, splits]] + leaves[children[1, splits]]
        marked = leaves[children[1]] > leaves[children[0]]
        smaller, larger = np.where(marked, children, children[::-1])
        for splits in levels:
            first[smaller[splits]], first[larger[splits]] = first[splits], first[splits] + leaves[smaller[splits]]
        codes = (first ^ first >> 1).astype(np.uint8)
        labels, bits = np.stack([codes[:count], codes[larger]]), int(nodes.sizes.max()).bit_length()
        return Shape(tree, children, levels, marked, labels, codes[: count - 1 : -1], bits)
