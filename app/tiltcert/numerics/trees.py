"""Sums of decision trees as plain arrays, for surrogates and for the frozen classifier alike."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numba
import numpy as np

from tiltcert.numerics.arrays import Flags, Floats, Integers
from tiltcert.numerics.compiled import compiled

Indices = np.ndarray[Any, np.dtype[np.uint32]]

_ROWS_IN_FLIGHT = 32


class Tree(msgspec.Struct):
    """One tree, with a value per node in each array. A row goes left where it is at most the threshold."""

    is_leaf: Flags
    left: Integers
    right: Integers
    feature: Integers
    threshold: Floats
    missing_left: Flags
    value: Floats
    left_categories: Flags | None = None  # (nodes, 256); a node with any set splits on them instead


class Forest(msgspec.Struct):
    """Trees laid end to end. A leaf is its own child, so that the walk needs no test for leaves."""

    start: float
    roots: Indices
    # (nodes, 5): left child, right child, child for a missing value, feature, row of `categories` or 0
    links: Indices
    threshold: Floats
    value: Floats
    categories: Flags

    def predict(self, rows: Floats) -> Floats:
        """`start` plus each tree's leaf, for `rows` (n, d), with d as given to `join`."""
        total = np.empty(len(rows))
        rows = np.ascontiguousarray(rows, dtype=np.float64)
        _walk(rows, self.start, self.roots, self.links, self.threshold, self.value, self.categories, total)
        return total


def join(trees: Sequence[Tree], *, start: float, features: int) -> Forest:
    """Raises ValueError unless every walk stays inside the arrays and ends: the kernel checks nothing."""
    sizes = [len(tree.is_leaf) for tree in trees]
    roots = np.cumsum([0, *sizes])[:-1]
    links = np.zeros((sum(sizes), 5), np.uint32)
    categories = [np.zeros(256, bool)]
    for tree, root, size in zip(trees, roots, sizes, strict=True):
        _check(tree, features)
        own = np.arange(size)
        nodes = links[root : root + size]
        nodes[:, 0] = root + np.where(tree.is_leaf, own, tree.left)
        nodes[:, 1] = root + np.where(tree.is_leaf, own, tree.right)
        nodes[:, 2] = np.where(tree.missing_left, nodes[:, 0], nodes[:, 1])
        nodes[:, 3] = np.where(tree.is_leaf, 0, tree.feature)
        if tree.left_categories is not None:
            splits = np.flatnonzero(tree.left_categories.any(axis=1))
            nodes[splits, 4] = len(categories) + np.arange(len(splits))
            categories.extend(tree.left_categories[splits])
    return Forest(
        start=float(start),
        roots=roots.astype(np.uint32),
        links=links,
        threshold=np.concatenate([np.empty(0), *(tree.threshold for tree in trees)], dtype=np.float64),
        value=np.concatenate([np.empty(0), *(tree.value for tree in trees)], dtype=np.float64),
        categories=np.array(categories, bool),
    )


def classic_tree(nodes: Any, values: Floats, left_categories: Flags | None = None) -> Tree:
    """A tree of scikit-learn's forests, from its node records. Its rows must be rounded to single precision."""
    return Tree(
        is_leaf=nodes["left_child"] == -1,
        left=nodes["left_child"],
        right=nodes["right_child"],
        feature=nodes["feature"],
        threshold=nodes["threshold"],
        missing_left=nodes["missing_go_to_left"] != 0,
        value=values[:, 0, 0],
        left_categories=left_categories,
    )


def of_boosting(model: Any) -> Forest:
    """A fitted histogram boosting model of scikit-learn's, before its link function."""
    fitted = [histogram_tree(tree.nodes, tree.raw_left_cat_bitsets) for (tree,) in model._predictors]
    return join(fitted, start=model._baseline_prediction.item(), features=model.n_features_in_)


def histogram_tree(nodes: Any, left_bitsets: Any) -> Tree:
    """A tree of scikit-learn's histogram boosting, from its node records and category bitsets."""
    left_categories = None
    splits = np.flatnonzero((nodes["is_categorical"] != 0) & (nodes["is_leaf"] == 0))
    threshold = nodes["num_threshold"].copy()
    if len(splits):
        words = left_bitsets[nodes["bitset_idx"][splits]].astype("<u4")
        left_categories = np.zeros((len(nodes), 256), bool)
        left_categories[splits] = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")
        threshold[splits] = -np.inf  # a split that sends only missing values left has no category set
    return Tree(
        is_leaf=nodes["is_leaf"] != 0,
        left=nodes["left"],
        right=nodes["right"],
        feature=nodes["feature_idx"],
        threshold=threshold,
        missing_left=nodes["missing_go_to_left"] != 0,
        value=nodes["value"],
        left_categories=left_categories,
    )


def _check(tree: Tree, features: int) -> None:
    size = len(tree.is_leaf)
    indices = (tree.left, tree.right, tree.feature)
    arrays = (*indices, tree.is_leaf, tree.threshold, tree.missing_left, tree.value)
    if size == 0 or features < 1 or any(array.shape != (size,) for array in arrays):
        raise ValueError("a tree's arrays differ in length")
    if any(array.dtype.kind not in "iu" for array in indices):
        raise ValueError("a tree's indices are not integers")
    inner = np.flatnonzero(~tree.is_leaf)
    for child in (tree.left[inner], tree.right[inner]):
        if ((child <= inner) | (child >= size)).any():
            raise ValueError("a tree's child index is out of range")
    if ((tree.feature[inner] < 0) | (tree.feature[inner] >= features)).any():
        raise ValueError("a tree's feature index is out of range")


def _input(element: Any, dimensions: int) -> Any:
    # Writable arrays pass as read-only ones, so one compiled form serves both.
    return numba.types.Array(element, dimensions, "C", readonly=True)


@compiled(
    numba.void(
        _input(numba.float64, 2),
        numba.float64,
        _input(numba.uint32, 1),
        _input(numba.uint32, 2),
        _input(numba.float64, 1),
        _input(numba.float64, 1),
        _input(numba.boolean, 2),
        numba.float64[::1],
    ),
)
def _walk(
    rows: Floats,
    start: float,
    roots: Indices,
    links: Indices,
    threshold: Floats,
    value: Floats,
    categories: Flags,
    total: Floats,
) -> None:
    # Several rows descend a tree together and pick a child by index, not by a branch, so the processor
    # overlaps their loads and mispredicts nothing. Leaves are added in tree order, as scikit-learn does.
    total[:] = start
    at = np.empty(_ROWS_IN_FLIGHT, np.uint32)
    for first in range(0, len(rows), _ROWS_IN_FLIGHT):
        block = rows[first : first + _ROWS_IN_FLIGHT]
        for root in roots:
            at[: len(block)] = root
            moving = True
            while moving:
                moving = False
                for row in range(len(block)):
                    node = at[row]
                    x = block[row, links[node, 3]]
                    side = np.uint32(x > threshold[node])
                    if np.isnan(x):
                        side = np.uint32(2)
                    elif links[node, 4]:
                        side = np.uint32(not (0 <= x < 256 and categories[links[node, 4], int(x)]))
                    child = links[node, side]
                    at[row] = child
                    moving |= links[child, 0] != child
            for row in range(len(block)):
                total[first + row] += value[at[row]]
