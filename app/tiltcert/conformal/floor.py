"""The floor of a plate: a number of hits that its wells reach with probability 1 − α.

The calibration rows that rank with the plate are a sample of the designs that fill it, so their hits predict its
hits. With equal weights the floor inverts Fisher's exact test, and is exact. With others it is tiltcert's own
approximation, which docs/validity.md measures.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, gammaln

from tiltcert.numerics.arrays import Flags, Floats, Integers, Keys

# The largest standard microplate.
LARGEST_PLATE_TRIED = 1536
# A few heavy designs would spoil the floor for the rest, so limits at these percentiles of the plate are tried.
_WEIGHT_LIMITS = (100, 90, 75, 50, 25)
# Rows that weigh less than this many phantoms are too few to estimate a rate from.
_PHANTOMS_FOR_AN_ESTIMATE = 2
# A tail that equals α exactly, as 1/10 does with nine hits in nine rows, must not be lost to rounding.
_TIE_TOLERANCE = 1e-9


@dataclass(frozen=True, slots=True)
class Ranked:
    """Designs with what places them in a plate, or beside one. Every array is (n,)."""

    evidence: Floats
    lots: Keys  # break ties, and come from one hash for rows and candidates
    weights: Floats

    def best(self, count: int, among: Flags) -> Integers:
        """The `count` rows of `among` with the most evidence, best first. Only those that may be are sorted."""
        rows = np.flatnonzero(among)
        if len(rows) > count:
            evidence = self.evidence[rows]
            rows = rows[evidence >= np.partition(evidence, -count)[-count]]
        return rows[np.lexsort((self.lots[rows], self.evidence[rows]))[::-1][:count]]

    def above(self, evidence: float, lot: int) -> Flags:
        """Which rank above a design with this evidence and lot."""
        return np.asarray((self.evidence > evidence) | ((self.evidence == evidence) & (self.lots > lot)))


@dataclass(frozen=True, slots=True)
class Plate:
    members: Integers  # rows of the candidates, best first
    floor: int
    expected: float | None
    vouched_for: int
    best_floor: int  # what the floor would be if every row were a hit


class Plates:
    """The plates of up to `largest` wells that can be filled from the `eligible` candidates."""

    def __init__(self, rows: Ranked, hits: Flags, candidates: Ranked, eligible: Flags, largest: int) -> None:
        self._rows = rows
        self._hits = hits
        self._candidates = candidates
        # One more, to know the best that is left out.
        self._order = candidates.best(largest + 1, eligible)
        self.largest = min(largest, len(self._order))

    def of_size(self, wells: int, alpha: float) -> Plate:
        """The `wells` best candidates, judged by the rows that rank above the best candidate left out.

        Of the limits on weight, the one is taken whose floor would be highest if every row were a hit, which reads
        no response. Expected hits are the wells times the rows' weighted hit rate.
        """
        members = self._order[:wells]
        if not len(members):
            return Plate(members, 0, None, 0, 0)
        peers = np.ones(len(self._hits), bool)
        if wells < len(self._order):
            left_out = self._order[wells]
            peers = self._rows.above(self._candidates.evidence[left_out], self._candidates.lots[left_out])
        plate = self._candidates.weights[members]
        weights = self._rows.weights[peers]
        hits = self._hits[peers]

        limits = [np.inf, *np.percentile(plate, _WEIGHT_LIMITS[1:])]
        best_floors = [floor(plate[plate <= limit], weights[weights <= limit], np.True_, alpha) for limit in limits]
        limit = limits[int(np.argmax(best_floors))]
        vouched = plate[plate <= limit]
        can_estimate = weights.any() and weights.sum() >= _PHANTOMS_FOR_AN_ESTIMATE * _phantom(plate, weights)
        return Plate(
            members=members,
            floor=floor(vouched, weights[weights <= limit], hits[weights <= limit], alpha),
            expected=len(members) * float(weights[hits].sum() / weights.sum()) if can_estimate else None,
            vouched_for=len(vouched),
            best_floor=max(best_floors),
        )

    def smallest_for(self, hits: int, alpha: float) -> Plate:
        """Walks down the sizes, and stops before the first whose floor is below `hits`. It may have no wells.

        The hypotheses are nested, so this needs no correction. Picking the size whose floor looks best would.
        """
        answer = self.of_size(0, alpha)
        for wells in reversed(sizes(self.largest)):
            plate = self.of_size(wells, alpha)
            if plate.floor < hits:
                break
            answer = plate
        return answer


def sizes(largest: int) -> list[int]:
    """1 to 24, then steps of 10%, and `largest` itself."""
    steps = list(range(1, 25))
    while steps[-1] < largest:
        steps.append(round(1.1 * steps[-1]))
    return [size for size in steps if size < largest] + [largest]


def floor(plate: Floats, weights: Floats, hits: Flags | np.bool_, alpha: float) -> int:
    """From the weights of a plate's k wells, and those of the rows that rank with it.

    A phantom miss joins the rows. With A and B the total weights of hits and of misses, and V and U the sums of
    their squares, the rows are worth n = AB(A + B)² / (B²V + A²U) equal ones, by the delta method for A/(A + B).
    The floor is the largest L with P(H < L) ≤ α, for H beta-binomial on k with parameters nA/(A + B), nB/(A + B).
    """
    if not (weights * hits).any():
        return 0
    phantom = _phantom(plate, weights)
    # In units of the phantom, which is at least a typical row, so that no square overflows.
    of_hits = weights * hits / phantom
    of_misses = np.append(weights * ~hits / phantom, 1.0)
    hit_total = of_hits.sum()
    miss_total = of_misses.sum()
    total = hit_total + miss_total
    if hit_total < alpha * _TIE_TOLERANCE:
        return 0
    spread = miss_total**2 * (of_hits @ of_hits) + hit_total**2 * (of_misses @ of_misses)
    worth = hit_total * miss_total * total**2 / spread
    mass = _beta_binomial(len(plate), worth * hit_total / total, worth * miss_total / total)
    return int(np.cumsum(mass[:-1]).searchsorted(alpha * (1 + _TIE_TOLERANCE), "right"))


def _phantom(plate: Floats, weights: Floats) -> float:
    """The plate's mean weight or the rows' Σw²/Σw, whichever is more. Otherwise one heavy hit vouches for all."""
    return float(max(plate.mean(), (weights / weights.sum()) @ weights))


def _beta_binomial(trials: int, a: float, b: float) -> Floats:
    """P(H = h) = C(k, h) B(h + a, k − h + b) / B(a, b), for h from 0 to k. scipy's `cdf` is quadratic in k."""
    h = np.arange(trials + 1)
    ways = gammaln(trials + 1) - gammaln(h + 1) - gammaln(trials - h + 1)
    return np.asarray(np.exp(ways + betaln(h + a, trials - h + b) - betaln(a, b)))
