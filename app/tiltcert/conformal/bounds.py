"""Weighted split conformal lower bounds and p-values."""

from dataclasses import dataclass

import numpy as np

from tiltcert.arrays import Flags, Floats, Integers

# Without this, rounding in a sum of weights picks the wrong rank at n = 9, α = 0.1.
RANK_TOLERANCE = 1e-12
# exp(600) outweighs any calibration set, and sums of it still do not overflow.
_LARGEST_LOG_WEIGHT = 600.0

REASONS = (
    None,
    "misses-threshold",
    "below-detection-limit",
    "too-many-missing-responses",
    "too-little-calibration",
    "outside-support",
)


@dataclass(frozen=True, slots=True)
class Scored:
    """Designs with all that a bound needs. Every array is (n,)."""

    mu: Floats
    sigma: Floats
    log_weight: Floats
    outside: Flags

    def take(self, rows: Integers) -> "Scored":
        return Scored(self.mu[rows], self.sigma[rows], self.log_weight[rows], self.outside[rows])


@dataclass(frozen=True, slots=True)
class Verdicts:
    lower_bound: Floats  # −inf where there is none
    atom: Floats
    p_value: Floats
    certified: Flags
    reason: Integers  # indices into REASONS


class TailWeights:
    """The weight of the values at or above any point, from one sort."""

    def __init__(self, values: Floats, weights: Floats) -> None:
        order = np.lexsort((weights, values))
        self.values, self.weights = values[order], weights[order]
        # Summed from the top, so that a small tail keeps its precision.
        self._tails = np.append(np.cumsum(self.weights[::-1])[::-1], 0.0)
        self.total = float(self._tails[0])

    def at_or_above(self, points: Floats) -> Floats:
        return self._tails[self.values.searchsorted(points)]


class Calibration:
    """Measured calibration rows, sorted once. A failed assay is a response of −inf."""

    def __init__(self, rows: Scored, responses: Floats, *, detection_limit: float = -np.inf) -> None:
        self.rows, self.responses, self.detection_limit = rows, responses, detection_limit
        self._shift = float(rows.log_weight.max())
        self.weights = self.weigh(rows)
        self.scores = TailWeights((rows.mu - responses) / rows.sigma, self.weights)
        self._cumulative = np.cumsum(self.scores.weights)
        self._quantiles = np.append(self.scores.values, np.inf)

    def weigh(self, designs: Scored) -> Floats:
        """Weights on the scale where the heaviest calibration row has 1."""
        return relative_weights(designs.log_weight, self._shift, outside=designs.outside)

    def judge(self, candidates: Scored, *, threshold: float, alpha: float) -> Verdicts:
        weight = self.weigh(candidates)
        total = self.scores.total + weight
        rank = self._cumulative.searchsorted(total * ((1 - alpha) * (1 - RANK_TOLERANCE)))
        quantile = self._quantiles[rank]
        bound = candidates.mu - quantile * candidates.sigma
        undetectable = bound <= self.detection_limit
        bound[undetectable] = -np.inf
        certified = bound >= threshold
        evidence = (candidates.mu - threshold) / candidates.sigma
        p_value = (weight + self.scores.at_or_above(evidence)) / total

        # Each cause implies the ones before it, so their count is the index of the most specific.
        reason = (~certified).astype(np.int64)
        for cause in (undetectable, np.isinf(quantile), rank == len(self._cumulative), candidates.outside):
            reason += cause
        return Verdicts(bound, weight / total, p_value, certified, reason)


def relative_weights(log_weight: Floats, shift: float, *, outside: Flags | None = None) -> Floats:
    """exp(log_weight − shift) without overflow. A design outside the support outweighs everything."""
    shifted = np.minimum(log_weight - shift, _LARGEST_LOG_WEIGHT)
    if outside is not None:
        shifted[outside] = _LARGEST_LOG_WEIGHT
    return np.exp(shifted)


def normalised_weights(log_weight: Floats) -> Floats:
    weights = np.exp(log_weight - log_weight.max())
    return np.asarray(weights / weights.sum())


def effective_size(log_weight: Floats) -> float:
    return float(1 / np.square(normalised_weights(log_weight)).sum())
