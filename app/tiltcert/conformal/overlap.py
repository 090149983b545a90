"""Guards for where the candidates and the calibration rows overlap thinly or not at all."""

import msgspec
import numpy as np

from tiltcert.arrays import Flags, Floats
from tiltcert.conformal.bounds import relative_weights
from tiltcert.conformal.designs import Designs, stack


def cap(calibration: Floats, candidates: Floats) -> Floats:
    """Calibration log weights, capped so that no one overrated row decides the quantile."""
    shift = float(calibration.max())
    weights = np.sort(relative_weights(calibration, shift))
    typical = float(np.median(relative_weights(candidates, shift)))
    limit = max(_largest_cap(weights, 0.05), min(typical, _largest_cap(weights, 0.1)))
    return np.asarray(np.minimum(calibration, np.log(limit) + shift if limit > 0 else calibration.min()))


def _largest_cap(ascending: Floats, share: float) -> float:
    """The largest c with c ≤ share × Σ min(wᵢ, c): the least solution over how many rows are capped."""
    capped = np.arange(min(len(ascending) + 1, round(1 / share)))
    uncapped_total = np.append(0.0, np.cumsum(ascending))[len(ascending) - capped]
    return float((share * uncapped_total / (1 - share * capped)).min())


def add_margin(calibration: Floats, candidates: Floats) -> Floats:
    """Calibration log weights, shrunk by how far the candidates' atoms exceed those of equal weights."""
    shift = float(calibration.max())
    total = np.sort(relative_weights(calibration, shift)).sum()
    weights = np.sort(relative_weights(candidates, shift))
    excess = max(0.0, float(np.mean(weights / (total + weights))) - 1 / (len(calibration) + 1))
    return np.asarray(calibration - np.log1p(20 * excess))


class Support(msgspec.Struct):
    """The region that the frozen designs vouch for. It stops a column in the wrong unit being certified."""

    highest_mu: float
    lowest: Floats
    highest: Floats

    @classmethod
    def around(cls, calibration: Designs, candidates: Designs) -> "Support":
        seen = stack(calibration, candidates)
        low, high = np.fmin.reduce(seen.numbers), np.fmax.reduce(seen.numbers)
        width = np.where(high > low, high - low, np.inf)
        return cls(float(seen.mu.max() + 1e-9 * np.abs(seen.mu).max()), low - width, high + width)

    def excludes(self, designs: Designs) -> Flags:
        stray = (designs.numbers < self.lowest) | (designs.numbers > self.highest)
        return np.asarray(stray.any(axis=1) | (designs.mu > self.highest_mu))
