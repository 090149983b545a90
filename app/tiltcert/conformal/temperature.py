"""The temperature T of a Gibbs proposal, whose density ratio is exp(μ/T). The estimators are the paper's."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from tiltcert.conformal.bounds import effective_size, normalised_weights
from tiltcert.numerics.arrays import Floats

Range = tuple[float, float]

# A thousandth of the spread picks the best design alone, and a thousand times it picks at random.
_WIDEST_FACTOR = 1000
# What the `ess` estimator leaves the reference: enough rows for a quantile, or this share of a large one.
_LEAST_EFFECTIVE_SIZE = 20.0
_LEAST_EFFECTIVE_SHARE = 0.05


def default_range(reference: Floats) -> Range:
    """Scaled by the predictions' spread, so that their unit does not matter."""
    scale = spread(reference)
    return (1 / _WIDEST_FACTOR) * scale, _WIDEST_FACTOR * scale


def spread(values: Floats) -> float:
    """The SD; for values that differ by no more than rounding, their size."""
    size = float(np.abs(values).max())
    deviation = float(np.sort(values).std())
    return deviation if deviation > 1e-12 * size else size or 1.0


def match(predictions: Floats, candidates: Floats, within: Range) -> float:
    """The T at which Σ μᵢ exp(μᵢ/T) / Σ exp(μᵢ/T) is the candidates' mean μ, or else the nearer end."""
    centred = np.sort(predictions) - np.sort(candidates).mean()
    return _solve(lambda t: -float(normalised_weights(centred / t) @ centred), within)


def pool(reference: Floats, candidates: Floats, *, fraction: float, seed: int) -> Floats:
    """The reference with a seeded sample of candidates, which make up at most `fraction` of the result."""
    size = min(len(candidates), int(fraction / (1 - fraction) * len(reference) + 1e-9))
    sample = np.random.default_rng(seed).choice(np.sort(candidates), size, replace=False)
    return np.concatenate([reference, sample])


def effective_size_floor(reference: Floats, within: Range) -> float:
    """The lowest T that leaves the reference an effective size of 20, or of 5% of its rows if more."""
    reference, wanted = np.sort(reference), max(_LEAST_EFFECTIVE_SIZE, _LEAST_EFFECTIVE_SHARE * len(reference))
    return _solve(lambda t: effective_size(reference / t) - wanted, within)


def _solve(increasing: Callable[[float], float], within: Range) -> float:
    """The root, searched on a log scale, or else the nearer end."""
    low, high = within
    if increasing(high) <= 0:
        return high
    if increasing(low) >= 0:
        return low
    return float(np.exp(brentq(lambda log_t: increasing(np.exp(log_t)), np.log(low), np.log(high))))
