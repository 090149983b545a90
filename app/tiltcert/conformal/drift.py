"""Whether a batch could come from the proposal that the weights were frozen on."""

import numpy as np
from scipy.special import kolmogorov

from tiltcert.conformal.bounds import Scored
from tiltcert.numerics.arrays import Floats

# The limiting form of the test is poor, and has next to no power, on fewer.
SMALLEST_BATCH = 20
# For each of two tests, so that one honest batch in 10,000 is refused.
_LEVEL = 5e-5


def has_drifted(batch: Scored, frozen: Scored) -> bool:
    """Whether the batch differs from the frozen candidates in μ, or in log weight."""
    return min(_same_source(batch.mu, frozen.mu), _same_source(batch.log_weight, frozen.log_weight)) < _LEVEL


def _same_source(one: Floats, other: Floats) -> float:
    """The two-sample Kolmogorov-Smirnov p-value, in its limiting form.

    scipy's `ks_2samp` would take longer than all the rest of a request of 200 candidates.
    """
    one = np.sort(one)
    other = np.sort(other)
    points = np.concatenate([one, other])
    gaps = one.searchsorted(points, "right") / len(one) - other.searchsorted(points, "right") / len(other)
    return float(kolmogorov(np.abs(gaps).max() * np.sqrt(len(one) * len(other) / len(points))))
