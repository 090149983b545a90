"""Guards for where the candidates and the calibration rows overlap thinly or not at all."""

import msgspec
import numpy as np

from tiltcert.conformal.bounds import relative_weights
from tiltcert.conformal.designs import Designs, stack
from tiltcert.numerics.arrays import Flags, Floats

# No row holds more than this share of the weight, which is half of the default α: no one row then decides a quantile.
_USUAL_CAP = 0.05
# The cap rises up to here if a typical candidate weighs that much, or the rows most like it would count too little.
_HIGHEST_CAP = 0.1
# An excess atom of 5% halves the calibration weights: the thinner the overlap, the less they can be trusted.
_MARGIN_FOR_EXCESS = 20


def cap(calibration: Floats, candidates: Floats) -> Floats:
    """Calibration log weights, capped at max(c₅, min(the candidates' median weight, c₁₀)).

    c₅ and c₁₀ are the largest caps that leave a row 5% and 10% of the capped total.
    """
    shift = float(calibration.max())
    weights = np.sort(relative_weights(calibration, shift))
    typical = float(np.median(relative_weights(candidates, shift)))
    limit = max(_largest_cap(weights, _USUAL_CAP), min(typical, _largest_cap(weights, _HIGHEST_CAP)))
    return np.asarray(np.minimum(calibration, np.log(limit) + shift if limit > 0 else calibration.min()))


def _largest_cap(ascending: Floats, share: float) -> float:
    """The largest c with c ≤ share × Σ min(wᵢ, c): the least solution over how many rows are capped."""
    capped = np.arange(min(len(ascending) + 1, round(1 / share)))
    uncapped_total = np.append(0.0, np.cumsum(ascending))[len(ascending) - capped]
    return float((share * uncapped_total / (1 - share * capped)).min())


def add_margin(calibration: Floats, candidates: Floats) -> Floats:
    """Calibration log weights, divided by 1 + 20u.

    u is how far the candidates' mean atom w/(W + w) exceeds 1/(m + 1), which it would be under equal weights.
    """
    shift = float(calibration.max())
    total = np.sort(relative_weights(calibration, shift)).sum()
    weights = np.sort(relative_weights(candidates, shift))
    excess = max(0.0, float(np.mean(weights / (total + weights))) - 1 / (len(calibration) + 1))
    return np.asarray(calibration - np.log1p(_MARGIN_FOR_EXCESS * excess))


class Support(msgspec.Struct):
    """The region that the frozen designs vouch for. It stops a column in the wrong unit being certified."""

    highest_mu: float
    lowest: Floats
    highest: Floats

    @classmethod
    def around(cls, calibration: Designs, candidates: Designs) -> "Support":
        """Up to the highest μ seen, and each feature's range widened by its own width on both sides."""
        seen = stack(calibration, candidates)
        low = np.fmin.reduce(seen.numbers)
        high = np.fmax.reduce(seen.numbers)
        width = np.where(high > low, high - low, np.inf)
        return cls(float(seen.mu.max() + 1e-9 * np.abs(seen.mu).max()), low - width, high + width)

    def excludes(self, designs: Designs) -> Flags:
        """Which designs lie outside it. A missing feature does not."""
        stray = (designs.numbers < self.lowest) | (designs.numbers > self.highest)
        return np.asarray(stray.any(axis=1) | (designs.mu > self.highest_mu))
