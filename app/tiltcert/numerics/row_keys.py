"""A 64-bit identity for each row of a table.

Frozen weights assign folds by it, and stored keys are compared with new ones, so it must never change.
"""

import hashlib
from collections.abc import Sequence

import numba
import numpy as np

from tiltcert.numerics.arrays import Floats, Keys
from tiltcert.numerics.compiled import compiled


def row_keys(numbers: Floats | Keys, text: Sequence[Sequence[str | None]] = ()) -> Keys:
    """Of the bits of `numbers` (n, d), and of the `text` columns."""
    keys = np.zeros(len(numbers), np.uint64)
    _absorb(np.ascontiguousarray(numbers).view(np.uint64), keys)
    for words in text:
        digests = b"".join([hashlib.sha256((word or "").encode()).digest()[:8] for word in words])
        _absorb(np.frombuffer(digests, "<u8").reshape(-1, 1), keys)
    return keys


@compiled(numba.void(numba.types.Array(numba.uint64, 2, "C", readonly=True), numba.uint64[::1]))
def _absorb(cells: Keys, keys: Keys) -> None:
    # SplitMix64's finaliser after each cell. It is one-to-one, so rows that differ in one cell never collide.
    for row in range(len(cells)):
        key = keys[row]
        for cell in cells[row]:
            key = (key ^ cell) + np.uint64(0x9E3779B97F4A7C15)
            key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            key ^= key >> np.uint64(31)
        keys[row] = key
