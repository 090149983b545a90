"""What the weights alone say, before any assay is paid for."""

import math

import numpy as np

from tiltcert.conformal.bounds import relative_weights
from tiltcert.conformal.ceiling import RANK_TOLERANCE
from tiltcert.numerics.arrays import Floats


def outlook(calibration: Floats, candidates: Floats, alpha: float) -> tuple[float, int | None]:
    """From log weights: the share of candidates that can get a bound, and a rough minimum of calibration
    rows like these that would give one to nine in ten. That is None where no real number of rows would."""
    shift = float(calibration.max())
    total = relative_weights(calibration, shift).sum()
    weights = relative_weights(candidates, shift)
    bounded = total >= (total + weights) * (1 - alpha) * (1 - RANK_TOLERANCE)
    needed = len(calibration) * float(np.quantile(weights, 0.9) / total) * (1 - alpha) / alpha
    return float(bounded.mean()), max(1, math.ceil(needed * (1 - 1e-9))) if needed < 1e15 else None
