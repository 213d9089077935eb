"""``Trees``: any library's decision trees, as flat arrays."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from onnxctx.errors import UnsupportedError
from onnxctx.graph.types import Array

# onnxruntime takes about 0.7 KB of stack for each level as it loads a tree. This is under half of the usual 8 MB.
MAX_DEPTH = 5_000
_BAD_MEMBERS = "members must have two rows: splits whose threshold is NaN, and a code that each of them sends left."


@dataclass(frozen=True, eq=False)
class Trees:
    """The splits and the leaves of every tree, one tree after another. ``from_nodes`` is the easy way to make one.

    A row goes left where its value, rounded to the dtype ``reads``, is at most the threshold. If your library tests
    ``value < threshold``, give ``np.nextafter(threshold, -np.inf)``. A split on categories has the threshold NaN, and
    sends left the codes that ``members`` lists for it. That array has two rows, the splits and the codes, so
    ``[[0, 0], [2, 5]]`` sends the codes 2 and 5 left at the first split. A tree's first split is its root.

    ``to_code`` is how the library turns a value into a code, such as ``np.floor``, and ``absent`` is what it reads
    where a sparse matrix stores nothing. If leaves hold one number and there are several outputs, ``target`` gives each
    tree's output. SHAP values need ``cover``, the training weight that went left and right at each split.
    """

    sizes: Array  # The number of splits in each tree. A tree has one leaf more.
    feature: Array  # The column that each split reads.
    threshold: Array
    nan_left: Array  # Whether a missing value goes left.
    left: Array  # A child is counted within its tree: i for the split i, and ~i for the leaf i.
    right: Array
    values: Array  # [leaves, outputs], in the dtype that the library adds them in.
    reads: type[np.floating[Any]]
    target: Array | None = None
    members: Array = field(default_factory=lambda: np.zeros((2, 0), np.int64))  # [2, pairs]
    to_code: Callable[[Any], Any] = np.positive
    absent: float = 0.0
    cover: Array | None = None  # [2, splits]
    leaf_nodes: Array | None = None  # Each leaf's number among the nodes of its tree. ``from_nodes`` fills it in.

    def __post_init__(self) -> None:
        object.__setattr__(self, "reads", np.dtype(self.reads).type)
        if np.ndim(self.members) != 2 or len(self.members) != 2:
            raise UnsupportedError(_BAD_MEMBERS)

    @staticmethod
    def from_nodes(
        counts: Any, feature: Array, threshold: Array, nan_left: Array, left: Array, right: Array, **rest: Any
    ) -> Trees:
        """Trees from arrays with an item for each node, split or leaf, as scikit-learn's ``tree_`` has them.

        ``counts`` gives each tree's number of nodes. Children are counted from their tree's root, which comes first,
        and a leaf has the children -1. The other fields go by keyword: ``values`` and ``cover`` have an item for
        each node, and ``members`` counts nodes over all trees. Leaves that no split leads to are dropped.
        """
        roots, splits = starts_of(counts)[:-1], np.flatnonzero(left > 0)
        first = np.searchsorted(splits, np.append(roots, len(left)))
        sizes = np.diff(first)
        offset, before, earlier = (np.repeat(part, sizes) for part in (roots, first[:-1], np.arange(len(roots))))
        children = [side[splits] + offset for side in (left, right)]
        is_leaf = np.zeros(len(left), dtype=bool)
        for reached in (roots, *children):
            is_leaf[reached] = True
        is_leaf[splits] = False
        ends, number = np.flatnonzero(is_leaf), np.empty(len(left), np.int32)
        number[splits], number[ends] = np.arange(len(splits)) - before, ~np.arange(len(ends))
        left, right = (number[child] + is_leaf[child] * (before + earlier) for child in children)
        rest["values"] = np.take(rest["values"].reshape(len(is_leaf), -1), ends, axis=0)
        rest["leaf_nodes"] = ends - np.repeat(roots, sizes + 1)
        if rest.get("cover") is not None:
            rest["cover"] = np.stack([rest["cover"][child] for child in children])
        if "members" in rest:
            on_categories = splits[np.isnan(threshold[splits])]
            if len(rest["members"]) != 2 or not np.isin(rest["members"][0], on_categories).all():
                raise UnsupportedError(_BAD_MEMBERS)
            rest["members"] = np.stack([np.searchsorted(splits, rest["members"][0]), rest["members"][1]])
        return Trees(sizes, feature[splits], threshold[splits], nan_left[splits].astype(bool), left, right, **rest)

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def children(self) -> Array:
        """The left and the right children, ``[2, splits]``, numbered over all trees."""
        return over_all_trees(self.sizes, self.left, self.right)

    def per_leaf(self, per_tree: Any) -> Array:
        """Each tree's item, repeated for its leaves."""
        return np.asarray(np.repeat(per_tree, self.sizes + 1, axis=0))

    def with_values(self, values: Array) -> Trees:
        """The same splits, with another number or row of numbers at each leaf."""
        return replace(self, values=values[:, None] if values.ndim == 1 else values)

    def after(self, start: Array) -> Trees:
        """Add a base score to each output. It is stored as a first tree with one leaf, so that it is added first."""
        first = start.astype(self.values.dtype).reshape(-1, self.values.shape[1])
        return replace(
            self,
            sizes=np.append(np.zeros(len(first), np.int64), self.sizes),
            values=np.concatenate([first, self.values]),
            leaf_nodes=None,
            target=None if self.target is None else np.append(np.arange(len(first)), self.target),
        )

    def between(self, start: int, stop: int) -> Trees:
        """The trees from ``start`` up to but without ``stop``, for a range of iterations."""
        first, last = starts_of(self.sizes)[[start, stop]]
        trees, splits, leaves = slice(start, stop), slice(first, last), slice(first + start, last + stop)
        parts = dict.fromkeys(("feature", "threshold", "nan_left", "left", "right", "cover"), splits)
        parts |= {"sizes": trees, "target": trees, "leaf_nodes": leaves}
        cut = {name: own[..., part] for name, part in parts.items() if (own := getattr(self, name)) is not None}
        members = self.members[:, (self.members[0] >= first) & (self.members[0] < last)] - [[first], [0]]
        return replace(self, values=self.values[leaves], members=members, **cut)

    def check_depth(self) -> None:
        """Refuse trees that are too deep for the runtime."""
        level = first = starts_of(self.sizes)[:-1][self.sizes > MAX_DEPTH]
        for _ in range(MAX_DEPTH):
            if not len(level):
                return
            children, first = np.append(self.left[level], self.right[level]), np.append(first, first)
            level, first = (children + first)[children >= 0], first[children >= 0]
        if len(level):
            raise UnsupportedError(
                f"a tree is more than {MAX_DEPTH:,} levels deep, which can crash onnxruntime. Fit with a max_depth."
            )


def starts_of(counts: Any) -> Array:
    """The offsets of consecutive runs of these lengths, and their total. The lengths [2, 3] give [0, 2, 5]."""
    return np.append(0, np.cumsum(counts, dtype=np.int64))


def within_runs(counts: Any, firsts: Any = 0) -> Array:
    """Count from 0, or from ``firsts``, within runs of these lengths. The lengths [2, 3] give [0, 1, 0, 1, 2]."""
    starts = starts_of(counts)
    return np.asarray(np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], counts))


def over_all_trees(sizes: Array, *sides: Array) -> Array:
    """Renumber children from within their tree to over all trees: s for the split s, and ~i for the leaf i.

    The result indexes an array that has an item for each split, followed by the leaves' items in reverse order.
    """
    tree, children = np.repeat(np.arange(len(sizes)), sizes), np.stack(sides)
    first = starts_of(sizes)[tree]
    return np.asarray(np.where(children < 0, children - first - tree, children + first))


def levels_of(sizes: Array, children: Array) -> list[Array]:
    """The splits at each depth, starting with the roots. The children are numbered over all trees."""
    levels = [starts_of(sizes)[:-1][sizes > 0]]
    while len(below := (reached := children[:, levels[-1]])[reached >= 0]):
        levels.append(np.sort(below))
    return levels


def bits_set(words: Array, counts: Any, owners: Array) -> Array:
    """Make ``Trees.members`` from bit sets. The split ``owners[i]`` has the next ``counts[i]`` of the 32-bit words."""
    words, starts = np.ravel(words).astype("<u4"), starts_of(counts)
    used = np.flatnonzero(words)
    word, bit = np.divmod(np.flatnonzero(np.unpackbits(words[used].view(np.uint8), bitorder="little")), 32)
    owner = np.searchsorted(starts, used, "right") - 1
    return np.stack([owners[owner][word], (used - starts[owner])[word] * 32 + bit])
