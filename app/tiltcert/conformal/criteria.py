"""Several criteria as one hit/no-hit response: a design is a hit if it meets them all."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from tiltcert.conformal.censoring import ABOVE, BELOW, EXACT, Readings
from tiltcert.numerics.arrays import Flags, Floats


@dataclass(frozen=True, slots=True)
class Criterion:
    """A window on a response, in its own direction. With neither limit, the response is 1 for a hit and 0 for none."""

    at_least: float | None
    at_most: float | None

    @property
    def is_hit_or_miss(self) -> bool:
        return self.at_least is None and self.at_most is None

    def probability(self, mu: Floats, sigma: Floats) -> Floats:
        """Φ((high − μ)/σ) − Φ((low − μ)/σ). A hit/no-hit criterion's μ is a probability already."""
        if self.is_hit_or_miss:
            return mu.clip(0, 1)
        low, high = ((limit - mu) / sigma for limit in self._limits())
        # Taken in the lower tail, where a difference of two probabilities keeps its digits.
        return np.asarray(np.where(low > 0, ndtr(-low) - ndtr(-high), ndtr(high) - ndtr(low)))

    def is_proved(self, readings: Readings) -> Flags:
        """Where every value that a reading allows lies in the window. So ">8" proves "at least 7", and no more."""
        low, high = self._limits()
        least = np.where(readings.relation == BELOW, -np.inf, readings.value)
        most = np.where(readings.relation == ABOVE, np.inf, readings.value)
        return np.asarray(np.isfinite(readings.value) & (least >= low) & (most <= high))

    def _limits(self) -> tuple[float, float]:
        if self.is_hit_or_miss:
            return 1, 1
        return -np.inf if self.at_least is None else self.at_least, np.inf if self.at_most is None else self.at_most


def meets_all(criteria: Sequence[Criterion], readings: Sequence[Readings]) -> Readings:
    """1 where every criterion is proved, and 0 where a measured one is not, however many others are missing.

    There is no value yet only where all that were measured pass and one is missing. Labs measure a second property
    only if the first passes, so waiting for complete rows would keep the hits and lose the misses.
    """
    proved = np.array([criterion.is_proved(each) for criterion, each in zip(criteria, readings, strict=True)])
    failed = np.array([each.received for each in readings]) & ~proved
    value = np.select([failed.any(axis=0), proved.all(axis=0)], [0.0, 1.0], np.nan)
    return Readings(value, np.full(len(value), EXACT, np.int64))


def is_hit_or_miss(readings: Readings) -> bool:
    """Whether every value is exactly 0 or 1."""
    received = readings.received
    return bool(
        received.any() and np.isin(readings.value[received], (0, 1)).all() and not readings.relation[received].any()
    )
