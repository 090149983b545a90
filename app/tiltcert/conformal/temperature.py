"""The temperature T of a Gibbs proposal, whose density ratio is exp(μ/T)."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from tiltcert.arrays import Floats
from tiltcert.conformal.bounds import effective_size, normalised_weights

Range = tuple[float, float]


def default_range(reference: Floats) -> Range:
    """Scaled by the predictions' spread, so that their unit does not matter."""
    scale = spread(reference)
    return 0.001 * scale, 1000 * scale


def spread(values: Floats) -> float:
    """The SD; for values that differ by no more than rounding, their size."""
    size, deviation = float(np.abs(values).max()), float(np.sort(values).std())
    return deviation if deviation > 1e-12 * size else size or 1.0


def match(predictions: Floats, candidates: Floats, within: Range) -> float:
    """The T at which the tilted mean of `predictions` is the candidates' mean, or the nearer end."""
    centred = np.sort(predictions) - np.sort(candidates).mean()
    return _solve(lambda t: -float(normalised_weights(centred / t) @ centred), within)


def pool(reference: Floats, candidates: Floats, *, fraction: float, seed: int) -> Floats:
    """The reference with a seeded sample of candidates, which make up at most `fraction` of the result."""
    size = min(len(candidates), int(fraction / (1 - fraction) * len(reference) + 1e-9))
    sample = np.random.default_rng(seed).choice(np.sort(candidates), size, replace=False)
    return np.concatenate([reference, sample])


def effective_size_floor(reference: Floats, within: Range) -> float:
    """The lowest T that leaves the reference an effective size of 20, or of 5% of its rows if more."""
    reference, wanted = np.sort(reference), max(20.0, 0.05 * len(reference))
    return _solve(lambda t: effective_size(reference / t) - wanted, within)


def _solve(increasing: Callable[[float], float], within: Range) -> float:
    low, high = within
    if increasing(high) <= 0:
        return high
    if increasing(low) >= 0:
        return low
    return float(np.exp(brentq(lambda log_t: increasing(np.exp(log_t)), np.log(low), np.log(high))))
