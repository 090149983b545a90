"""Weighted split conformal lower bounds and p-values.

After Tibshirani, Barber, Candès and Ramdas, "Conformal prediction under covariate shift" (2019), in the one-sided
form of the paper that docs/method.md names.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from tiltcert.conformal.ceiling import RANK_TOLERANCE, Ceiling
from tiltcert.numerics.arrays import Flags, Floats, Integers

# exp(600) outweighs any calibration set, and sums of it still do not overflow.
_LARGEST_LOG_WEIGHT = 600.0

# The paper's own methods stay as the paper has them.
METHODS_WITH_A_CEILING = ("auto", "pilot")

# The threshold between a miss, which is 0, and a hit, which is 1.
HALFWAY = 0.5

REASONS = (
    None,
    "misses-threshold",
    "below-detection-limit",
    "too-many-missing-responses",
    "too-little-calibration",
    "outside-support",
    "above-ceiling",
)
_ABOVE_CEILING = REASONS.index("above-ceiling")


@dataclass(frozen=True, slots=True)
class Scored:
    """Designs with all that a bound needs. Every array is (n,)."""

    mu: Floats
    sigma: Floats
    log_weight: Floats
    outside: Flags

    def take(self, rows: Integers) -> "Scored":
        """These rows, in this order."""
        return Scored(self.mu[rows], self.sigma[rows], self.log_weight[rows], self.outside[rows])

    def without_scale(self) -> "Scored":
        """With σ = 1. The chance of a hit is evidence as it stands."""
        return replace(self, sigma=np.ones(len(self.mu)))

    def evidence(self, threshold: float) -> Floats:
        """(μ − τ)/σ: by how many of its own errors each prediction clears the threshold τ."""
        return (self.mu - threshold) / self.sigma


@dataclass(frozen=True, slots=True)
class Verdicts:
    """Every array is (candidates,)."""

    lower_bound: Floats  # −inf where there is none
    atom: Floats
    p_value: Floats
    certified: Flags
    reason: Integers  # indices into REASONS


class TailWeights:
    """The weight of the values at or above any point, from one sort."""

    def __init__(self, values: Floats, weights: Floats) -> None:
        order = np.lexsort((weights, values))
        self.values = values[order]
        self.weights = weights[order]
        # Summed from the top, so that a small tail keeps its precision.
        self._tails = np.append(np.cumsum(self.weights[::-1])[::-1], 0.0)
        self.total = float(self._tails[0])

    def at_or_above(self, points: Floats) -> Floats:
        """Σ wᵢ over the values vᵢ ≥ x, for each x of `points`."""
        return self._tails[self.values.searchsorted(points)]


class Calibration:
    """Measured calibration rows, sorted once by their scores sᵢ = (μᵢ − yᵢ)/σᵢ. A failed assay is yᵢ = −inf."""

    def __init__(
        self,
        rows: Scored,
        responses: Floats,
        *,
        detection_limit: float = -np.inf,
        has_ceiling: bool = False,
        is_hit_or_miss: bool = False,
    ) -> None:
        self.rows = rows
        self.responses = responses
        self.detection_limit = detection_limit
        self.has_ceiling = has_ceiling
        self.is_hit_or_miss = is_hit_or_miss
        self._shift = float(rows.log_weight.max())
        self.weights = self.weigh(rows)
        self.scores = TailWeights((rows.mu - responses) / rows.sigma, self.weights)
        self._cumulative = np.cumsum(self.scores.weights)
        self._quantiles = np.append(self.scores.values, np.inf)
        self._ceiling = lru_cache(maxsize=16)(self._fit_ceiling)
        self._of_hits = lru_cache(maxsize=16)(self._fit_to_hits)

    def with_responses(self, responses: Floats) -> "Calibration":
        """The same rows, had they measured so."""
        return Calibration(
            self.rows,
            responses,
            detection_limit=self.detection_limit,
            has_ceiling=self.has_ceiling,
            is_hit_or_miss=self.is_hit_or_miss,
        )

    def weigh(self, designs: Scored) -> Floats:
        """Weights on the scale where the heaviest calibration row has 1."""
        return relative_weights(designs.log_weight, self._shift, outside=designs.outside)

    def judge(self, candidates: Scored, *, threshold: float, alpha: float) -> Verdicts:
        """For a candidate of weight w, with W = Σ wᵢ and τ the threshold:

            q       = the least score at which the cumulative weight reaches (1 − α)(W + w), or inf
            bound   = μ − qσ, or the ceiling if there is one and that is less
            atom    = w / (W + w)
            p-value = (w + Σ wᵢ over sᵢ ≥ (μ − τ)/σ) / (W + w)

        It is certified if its bound reaches τ. A bound at or under the detection limit is no bound.
        """
        if self.is_hit_or_miss and abs(threshold) == HALFWAY:
            return self._judge_hits(candidates, threshold, alpha)
        weight = self.weigh(candidates)
        total = self.scores.total + weight
        rank = self._rank(total, alpha)
        quantile = self._quantiles[rank]
        bound = candidates.mu - quantile * candidates.sigma
        p_value = (weight + self.scores.at_or_above(candidates.evidence(threshold))) / total

        # Each cause implies the ones before it, so their count is the index of the most specific.
        reason = (bound < threshold).astype(np.int64)
        beyond_every_score = rank == len(self._cumulative)
        for cause in (bound <= self.detection_limit, np.isinf(quantile), beyond_every_score, candidates.outside):
            reason += cause

        if self.has_ceiling:
            typical, ceiling = self._ceiling(alpha)
            np.minimum(bound, ceiling(candidates.mu - typical * candidates.sigma), out=bound)
            reason[(bound < threshold) & (reason == 0)] = _ABOVE_CEILING
        bound[bound <= self.detection_limit] = -np.inf
        return Verdicts(bound, weight / total, p_value, bound >= threshold, reason)

    def clipped_scores(self, threshold: float) -> TailWeights:
        """A row that missed the threshold scores its own evidence, and a hit −inf, so that it counts against nobody."""
        return TailWeights(np.where(self.responses < threshold, self.rows.evidence(threshold), -np.inf), self.weights)

    def _judge_hits(self, candidates: Scored, threshold: float, alpha: float) -> Verdicts:
        """Where a response is only a hit or a miss, a score says little. The bound is then the ceiling over μ alone,
        unless the atom exceeds α, and the p-value is the clipped one."""
        weight = self.weigh(candidates)
        total = self.scores.total + weight
        clipped, ceiling = self._of_hits(threshold, alpha)
        p_value = (weight + clipped.at_or_above(candidates.evidence(threshold))) / total
        bound = np.where(self._rank(total, alpha) == len(self._cumulative), -np.inf, ceiling(candidates.mu))
        causes = {
            "outside-support": candidates.outside,
            "too-little-calibration": np.isinf(bound),
            "misses-threshold": bound < threshold,
        }
        reason = np.select(list(causes.values()), list(map(REASONS.index, causes)))
        return Verdicts(bound, weight / total, p_value, bound >= threshold, reason)

    def _fit_to_hits(self, threshold: float, alpha: float) -> tuple[TailWeights, Ceiling]:
        """A failed assay is a miss."""
        responses = np.maximum(self.responses, threshold - HALFWAY)
        return self.clipped_scores(threshold), Ceiling.fit(self.rows.mu, responses, self.weights, alpha)

    def _rank(self, total: Floats, alpha: float) -> Integers:
        """Of the least score at which the cumulative weight reaches 1 − α of each `total`."""
        return self._cumulative.searchsorted(total * ((1 - alpha) * (1 - RANK_TOLERANCE)))

    def _fit_ceiling(self, alpha: float) -> tuple[float, Ceiling]:
        """The 1 − α quantile q of the scores with no atom, and the ceiling over the rank value μ − qσ.

        Ranking by μ alone would put an uncertain false peak on top.
        """
        quantile = self._quantiles[self._rank(np.array([self.scores.total]), alpha)].item()
        # An infinite q leaves no candidate a bound to cap, and must not make the rank values NaN.
        typical = quantile if np.isfinite(quantile) else 0.0
        return typical, Ceiling.fit(self.rows.mu - typical * self.rows.sigma, self.responses, self.weights, alpha)


def relative_weights(log_weight: Floats, shift: float, *, outside: Flags | None = None) -> Floats:
    """exp(log_weight − shift) without overflow. A design outside the support outweighs everything."""
    shifted = np.minimum(log_weight - shift, _LARGEST_LOG_WEIGHT)
    if outside is not None:
        shifted[outside] = _LARGEST_LOG_WEIGHT
    return np.exp(shifted)


def normalised_weights(log_weight: Floats) -> Floats:
    """wᵢ / Σ w, without overflow."""
    weights = np.exp(log_weight - log_weight.max())
    return np.asarray(weights / weights.sum())


def effective_size(log_weight: Floats) -> float:
    """Kish's (Σ w)² / Σ w²: how many equal rows these are worth."""
    return float(1 / np.square(normalised_weights(log_weight)).sum())
