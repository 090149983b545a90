"""A pilot: a few designs drawn at random from the best predicted, which then calibrate for the rest of those.

Drawn and undrawn designs are exchangeable by construction, so their weights are equal and true, for any model
and any optimiser.
"""

import numpy as np

from tiltcert.conformal.floor import Plate, Ranked, floor
from tiltcert.numerics.arrays import Flags, Floats, Integers, Keys
from tiltcert.numerics.row_keys import row_keys

# A quarter of a 96-well plate, and enough for a floor of three quarters of the true hits.
USUAL_SIZE = 24
USUAL_WELLS = 96
# Rows are enough for a plate if, were they all hits, its floor would reach this share of what is within reach.
_ENOUGH = 0.8


def draw(mu: Floats, identities: Keys, distinct: Flags, *, size: int, among: int) -> tuple[Integers, Integers]:
    """The rows of the pilot, and the rest of the pool, which is the `among` distinct designs with the highest μ.

    Each design's lot is a hash of itself and of the whole pool, so the same content gives the same draw.
    """
    pool = Ranked(mu, identities, np.ones(len(mu))).best(among, distinct)
    of_pool = row_keys(np.sort(identities[pool])[None])
    lots = row_keys(np.column_stack([of_pool.repeat(len(pool)), identities[pool]]))
    drawn = np.isin(lots, np.sort(lots)[:size])
    return pool[drawn], pool[~drawn]


def size_for(wells: int, alpha: float) -> int:
    """The usual size, doubled until a pilot of nothing but hits would vouch for most of the plate."""
    size = USUAL_SIZE
    while _best_floor(size, wells, alpha) < _ENOUGH * wells and size < 64 * USUAL_SIZE:
        size *= 2
    return size


def would_do_better(plate: Plate, alpha: float) -> bool:
    """Whether a floor is poor for want of measured designs like the plate's. This reads no response."""
    wells = len(plate.members)
    return wells > 0 and plate.best_floor < _ENOUGH * _best_floor(size_for(wells, alpha), wells, alpha)


def _best_floor(size: int, wells: int, alpha: float) -> int:
    return floor(np.ones(wells), np.ones(size), np.True_, alpha)
