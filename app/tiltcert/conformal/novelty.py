"""Novelty: one minus the Tanimoto similarity of a design to its nearest neighbour outside its fold."""

import numpy as np

from tiltcert.numerics.arrays import Floats, Integers, Singles, blocks
from tiltcert.numerics.compiled import compiled

# Keeps squares within single precision. A design this far outside [0, 1] has novelty 1 either way.
_FARTHEST = 1e12


class Neighbours:
    """The history (m, d), arranged so that a row's own fold can be skipped."""

    def __init__(self, reference: Floats, folds: Integers, fold_count: int) -> None:
        by_fold = [np.unique(reference[folds == fold], axis=0) for fold in range(fold_count)]
        self._reference = np.concatenate(by_fold)
        self._starts = np.cumsum([0, *map(len, by_fold)])
        # The product against the reference is the dearest part of a weight, and twice as fast in single
        # precision. It only shortlists neighbours; their similarity is then taken in double precision.
        self._transposed = np.ascontiguousarray(self._reference.T, dtype=np.float32)
        self._norms = np.square(self._reference).sum(axis=1).astype(np.float32)

    def novelty(self, rows: Floats, folds: Integers) -> Floats:
        """1 − max a·b / (|a|² + |b|² − a·b), for each row a of `rows` (n, d), over the history b outside its fold."""
        rows = np.minimum(np.maximum(rows, -_FARTHEST), _FARTHEST)
        similarity = np.zeros(len(rows))
        for block in blocks(len(rows), 256):
            products = rows[block].astype(np.float32) @ self._transposed
            _nearest(rows[block], folds[block], self._starts, self._reference, products, self._norms, similarity[block])
        return 1 - similarity


@compiled(
    "void(f8[:, ::1], i8[::1], i8[::1], f8[:, ::1], f4[:, ::1], f4[::1], f8[::1])",
    error_model="numpy",
    fastmath={"reassoc"},
)
def _nearest(
    rows: Floats,
    folds: Integers,
    starts: Integers,
    reference: Floats,
    products: Singles,
    norms: Singles,
    similarity: Floats,
) -> None:
    # a·b/(|a|² + |b|² − a·b) rises with a·b/(|a|² + |b|²), which is at most ½.
    slack = np.float32(1.2e-7 * (rows.shape[1] + 4))
    rough = np.empty(len(reference), np.float32)
    # Non-negative floats sort as their bits do, and a maximum over integers is vectorised.
    bits = rough.view(np.int32)
    for row in range(len(rows)):
        a = rows[row]
        start = starts[folds[row]]
        stop = starts[folds[row] + 1]
        if stop - start == len(reference):
            continue
        norm = 0.0
        for x in a:
            norm += x * x
        if norm == 0:
            similarity[row] = (norms[:start] == 0).any() or (norms[stop:] == 0).any()
            continue
        padded = np.float32(norm + 1e-30)
        top = np.int32(0)
        for other in range(len(reference)):
            rough[other] = products[row, other] / (padded + norms[other]) + np.float32(1)
        rough[start:stop] = 0
        for other in range(len(reference)):
            top = max(top, bits[other])
        cutoff = np.int32(top).view(np.float32) - slack
        best = -1.0
        for other in range(len(reference)):
            if rough[other] >= cutoff:
                product = 0.0
                other_norm = 0.0
                for column in range(len(a)):
                    product += a[column] * reference[other, column]
                    other_norm += reference[other, column] ** 2
                best = max(best, product / (norm + other_norm - product))
        similarity[row] = best
