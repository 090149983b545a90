"""A cap on bounds, from what the calibration rows that rank with a candidate were measured at.

A conformal bound holds on average over candidates, but people order the top rows, and there a surrogate
overestimates most. This rule is tiltcert's own. Its effect is measured in docs/validity.md, and is not proved.
"""

import math
from dataclasses import dataclass

import numpy as np

from tiltcert.numerics.arrays import Floats

# Without this, rounding in a sum of weights picks the wrong rank at n = 9, α = 0.1.
RANK_TOLERANCE = 1e-12
# Of two middle values, the median is the lower.
_JUST_UNDER_HALF = 0.5 - 1e-9


@dataclass(frozen=True, slots=True)
class Ceiling:
    """A step function of a design's rank value, which is any number that puts the most promising designs on top."""

    edges: Floats  # (steps − 1,), ascending: the rank value at which each step after the first begins
    heights: Floats  # (steps,)

    @classmethod
    def fit(cls, rank_values: Floats, responses: Floats, weights: Floats, alpha: float) -> "Ceiling":
        """From calibration rows, each array (n,).

        Sⱼ is the top 2ʲ⌈1/α⌉ rows by rank value, with ties, and the last set is all of them. For a design whose
        rank value reaches the lowest in Sⱼ and in no smaller set, the ceiling is

            min(median(Sⱼ), max over i ≥ j of level(Sᵢ)).

        Without the median, a narrow false peak above a wide good plateau would borrow the plateau's level.
        """
        by_response = np.lexsort((weights, responses))
        rank_values = rank_values[by_response]
        responses = responses[by_response]
        weights = weights[by_response]

        edges = _lowest_rank_values(rank_values, math.ceil((1 - RANK_TOLERANCE) / alpha))
        largest_first = [rank_values >= edge for edge in (-np.inf, *edges)]
        levels = [_level(responses[rows], weights[rows], alpha) for rows in largest_first]
        medians = [_quantile(responses[rows], weights[rows], _JUST_UNDER_HALF, atom=0) for rows in largest_first]
        return cls(edges, np.minimum(np.maximum.accumulate(levels), medians))

    def __call__(self, rank_values: Floats) -> Floats:
        """The ceiling of each design, which is −inf where the rows vouch for nothing."""
        return self.heights[self.edges.searchsorted(rank_values, "right")]


def _lowest_rank_values(rank_values: Floats, smallest: int) -> Floats:
    """Of the top `smallest` rows, of twice as many, and so on while some row is left out. Ascending."""
    descending = np.sort(rank_values)[::-1]
    sizes = [smallest << doublings for doublings in range(len(descending).bit_length())]
    edges = np.unique([descending[size - 1] for size in sizes if size < len(descending)])
    return np.asarray(edges[edges > descending[-1]])


def _level(ascending: Floats, weights: Floats, alpha: float) -> float:
    """The weighted α quantile of responses, with an atom at −inf that weighs as a typical row does: Σw²/Σw."""
    if not weights.any():
        return -np.inf
    # Scaled first, because the squares of weights far below the heaviest row's would underflow.
    weights = weights / weights.max()
    return _quantile(ascending, weights, alpha, atom=float(weights @ weights / weights.sum()))


def _quantile(ascending: Floats, weights: Floats, share: float, *, atom: float) -> float:
    """The highest value with at most `share` of the weight strictly below it, where `atom` lies below them all."""
    cumulative = np.cumsum(np.append(atom, weights))
    allowed = share * cumulative[-1] * (1 + RANK_TOLERANCE)
    rows_reached = int(cumulative[:-1].searchsorted(allowed, "right"))
    return float(ascending[rows_reached - 1]) if rows_reached else -np.inf
