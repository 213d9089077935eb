"""The strategy for trees with few distinct tests, such as CatBoost's symmetric trees and any tree of depth 3.

Such a tree needs no walk: the answers to its tests are the bits of a number, and a table gives that number's leaf.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxctx.array import Value, op
from onnxctx.extend.trees import costs
from onnxctx.extend.trees.comparisons import Tests
from onnxctx.extend.trees.description import within_runs
from onnxctx.extend.trees.operators import Splits
from onnxctx.extend.trees.sums import LeafSum, Offer, offer_in_chunks, sum_by_labels
from onnxctx.graph.types import Array

_MOST_TESTS, _MOST_CELLS = 16, 1 << 22  # For one tree, and for the tables of all trees.
_CHUNK_CELLS, _FEWEST_CHUNK_ROWS, _MOST_CHUNK_ROWS = 1 << 20, 128, 2048


def truth_tables(task: LeafSum) -> Offer | None:
    """Offer this strategy, if every tree makes few distinct tests."""
    tables = TruthTables.of(task.routing.splits) if task.takes_turns and task.has_recent_operators else None
    if tables is None:
        return None
    trees, bits = tables.by_tree.shape

    def on_chunk(rows: Value) -> Value:
        passed, position = tables.tests.run(rows, np.int8)
        labels: Any = None
        for first in range(0, bits, 8):  # The kernel is quickest for one row of uint8 times a matrix of int8.
            own = position[tables.by_tree[:, first : first + 8].T]
            answers = op.Reshape(op.Gather(passed, own.ravel()), [len(own), -1])
            byte = op.MatMulInteger((1 << np.arange(len(own))[None]).astype(np.uint8), answers)
            labels = byte if labels is None else op.Add(labels, op.Mul(byte, 1 << first))
        return sum_by_labels(task, op.Reshape(labels, [trees, -1]), tables.leaves())

    rows = int(np.clip(_CHUNK_CELLS // trees, _FEWEST_CHUNK_ROWS, _MOST_CHUNK_ROWS))
    per_tree = costs.TABLE_BIT * bits + costs.LOOK_UP * task.values.shape[1]
    per_row = costs.TABLE_TEST * len(tables.tests.column) + per_tree * trees
    per_row += costs.TRANSPOSED_COLUMN * task.routing.width
    per_call = costs.TABLE_CALL + costs.TABLE_BIT_PER_CALL * trees * bits
    return offer_in_chunks(on_chunk, rows, per_call, per_row)


@dataclass(frozen=True, eq=False)
class TruthTables:
    """The distinct tests of each tree. Their answers for a row, read as bits, are a position in the tree's table."""

    splits: Splits
    tests: Tests
    by_tree: Array  # [trees, bits]. A tree with fewer tests repeats the test 0, and ignores it.
    bit: Array  # The place of each split's test among those of its tree.

    @staticmethod
    def of(splits: Splits) -> TruthTables | None:
        """None if the tables would be much larger than the trees."""
        largest, _ = splits.part(tree := int(splits.sizes.argmax()), tree + 1)
        if not 0 < len(set(zip(largest.position.tolist(), largest.threshold.tolist(), strict=True))) <= _MOST_TESTS:
            return None  # This spares most models the sorting below.
        trees, tests = len(splits.sizes), Tests.of(splits)
        keys = np.repeat(np.arange(trees), splits.sizes) * len(tests.column) + tests.of_split
        pairs, pair = np.unique(keys, return_inverse=True)
        owner, test = np.divmod(pairs, len(tests.column))
        counts = np.bincount(owner, minlength=trees)
        if trees << int(counts.max()) > min(_MOST_CELLS, max(256 * trees, 4 * len(keys))):
            return None
        by_tree, bit = np.zeros((trees, counts.max()), np.int64), within_runs(counts)
        by_tree[owner, bit] = test
        return TruthTables(splits, tests, by_tree, bit[pair])

    def leaves(self) -> Array:
        """The leaf for each pattern of answers, ``[trees, patterns]``, counted over all trees."""
        splits, (trees, bits) = self.splits, self.by_tree.shape
        tree, pattern = np.divmod(np.arange(trees << bits), 1 << bits)
        node, first = np.where(splits.sizes[tree] > 0, 0, ~0), splits.starts[tree]
        while len(going := np.flatnonzero(node >= 0)):
            split = first[going] + node[going]
            is_true = (pattern[going] >> self.bit[split] & 1) != self.tests.inverted[split]
            node[going] = np.where(is_true, splits.true[split], splits.false[split])
        return np.asarray(first + tree + ~node).reshape(trees, -1)
