"""Which rows may calibrate when designs were measured more than once.

A row with the features of a training row is easy to predict, and ten replicates are not ten designs, so either
makes the scores too small for a new design. This rule is tiltcert's own, and is measured in docs/validity.md.
"""

import numpy as np

from tiltcert.numerics.arrays import Flags, Keys

# Under 20 rows the cap on weights leaves them all equal, and next to nothing gets a bound.
FEWEST_ROWS = 20


def may_calibrate(designs: Keys, lots: Keys, *, training: Keys, candidates: Keys) -> Flags:
    """For rows (n,) with a key for each one's design, and a lot that does not depend on its response.

    A design keeps no row if it is a training design, and otherwise the one with the lowest lot. Its rows are not
    averaged: a mean is steadier than the one measurement that a candidate gets.

    Where most candidates have been measured before, the question is about repeats, and a design that is itself a
    candidate keeps all its rows. Where most are new, those rows would vouch for the new ones.
    """
    by_lot = np.argsort(lots, kind="stable")
    drawn = np.zeros(len(designs), bool)
    drawn[by_lot[np.unique(designs[by_lot], return_index=True)[1]]] = True
    kept = drawn & ~np.isin(designs, training)
    candidates = np.unique(candidates)
    measured = candidates[np.isin(candidates, training) | np.isin(candidates, designs)]
    return np.asarray(kept | np.isin(designs, measured) if 2 * len(measured) >= len(candidates) else kept)


def too_few_remain(kept: Flags) -> bool:
    """Whether repeats, and not the table's own size, leave too few rows to be worth measuring."""
    return bool(kept.sum() < min(FEWEST_ROWS, len(kept) / 2))
