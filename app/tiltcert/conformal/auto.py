"""The default weights: a Gibbs tilt, corrected by whatever else tells the candidates from the history."""

import msgspec
import numpy as np

from tiltcert.conformal.contrast import Contrast
from tiltcert.conformal.designs import Designs, stack
from tiltcert.conformal.temperature import spread
from tiltcert.numerics.arrays import Flags, Floats

# Ridge penalties. The tilt is nearly free, because a Gibbs proposal needs no more. The curves have the most
# coefficients, and so are held back the most.
_TILT_PENALTY = 0.01
_CONTRAST_PENALTY = 0.1
_HAT_PENALTY = 0.5
# Quantiles for the curves' knots. Most lie among the candidates, where the weights matter.
_CANDIDATE_KNOTS = np.linspace(0, 1, 8)
_HISTORY_KNOTS = (0, 0.5, 0.8)


class Curve(msgspec.Struct):
    """Piecewise linear, and flat beyond the end knots."""

    knots: Floats
    heights: Floats

    def __call__(self, values: Floats) -> Floats:
        return np.asarray(np.interp(values, self.knots, self.heights))


class Auto(msgspec.Struct, tag="auto"):
    mu_centre: float
    mu_slope: float
    mu_curve: Curve
    log_sigma_curve: Curve
    contrast: Contrast | None
    contrast_slopes: Floats

    def log_weight(self, designs: Designs) -> Floats:
        """a(μ − μ̄) + f(μ) + h(log σ) + b·odds + c·novelty, with f and h piecewise linear, and b, c ≥ 0."""
        total = (designs.mu - self.mu_centre) * self.mu_slope + self.mu_curve(designs.mu)
        total += self.log_sigma_curve(np.log(designs.sigma))
        if self.contrast is not None:
            odds, novelty = self.contrast.measure(designs)
            total += self.contrast_slopes[0] * odds + self.contrast_slopes[1] * novelty
        return total


def fit_auto(history: Designs, candidates: Designs) -> Auto:
    """One penalised logistic regression of "is a candidate", whose log odds are the log weight.

    By Bayes' rule those odds are the density ratio, up to a constant that cancels (Tibshirani et al., 2019).
    While the classifier's odds or the novelty has a negative slope, the lower one is dropped.
    """
    both = stack(history, candidates)
    is_candidate = np.arange(len(both)) >= len(history)
    centre = float(history.mu.mean())
    scale = spread(history.mu)
    mu_knots = _knots(history.mu, candidates.mu)
    sigma_knots = _knots(np.log(history.sigma), np.log(candidates.sigma))
    always = [
        (both.mu[:, None] - centre) / scale / np.sqrt(_TILT_PENALTY),
        _hats(both.mu, mu_knots) / np.sqrt(_HAT_PENALTY),
        _hats(np.log(both.sigma), sigma_knots) / np.sqrt(_HAT_PENALTY),
    ]

    contrast = Contrast.fit(history, candidates) if both.has_features else None
    measures = contrast.measure(both) if contrast else np.zeros((2, len(both)))
    units = np.array([1.0, spread(measures[1, ~is_candidate])])
    measures = (measures - measures[:, ~is_candidate].mean(axis=1, keepdims=True)) / units[:, None]

    # Not a significance test, which drops a measure exactly when it separates the two sets fully.
    kept = np.array([True, True])
    while True:
        optional = measures.T * kept / np.sqrt(_CONTRAST_PENALTY)
        coefficients = _ridge_logistic(np.hstack([optional, *always]), is_candidate)
        slopes = coefficients[:2] * kept / np.sqrt(_CONTRAST_PENALTY)
        if slopes.min() >= 0:
            break
        kept[slopes.argmin()] = False

    mu_heights, sigma_heights = np.split(coefficients[3:] / np.sqrt(_HAT_PENALTY), [len(mu_knots)])
    return Auto(
        mu_centre=centre,
        mu_slope=float(coefficients[2] / np.sqrt(_TILT_PENALTY) / scale),
        mu_curve=Curve(mu_knots, mu_heights),
        log_sigma_curve=Curve(sigma_knots, sigma_heights),
        contrast=contrast if slopes.any() else None,
        contrast_slopes=slopes / units,
    )


def _knots(history: Floats, candidates: Floats) -> Floats:
    """Ascending and distinct."""
    knots = np.sort([*np.quantile(candidates, _CANDIDATE_KNOTS), *np.quantile(history, _HISTORY_KNOTS)])
    # Knots that differ by rounding alone would make a cliff between two predictions of one design.
    apart = np.diff(knots, prepend=-np.inf) > 1e-12 * np.abs(knots).max()
    return np.asarray(knots[apart])


def _hats(values: Floats, knots: Floats) -> Floats:
    """(n, knots): the basis whose jth function is 1 at knot j, 0 at the others, and linear between."""
    return np.column_stack([np.interp(values, knots, peak) for peak in np.eye(len(knots))])


def _ridge_logistic(columns: Floats, labels: Flags) -> Floats:
    """Coefficients under a penalty of ½β² each, beside a free constant. Scale a column to vary its penalty."""
    # That penalty is scikit-learn's default, whose parameter is being renamed.
    from sklearn.linear_model import LogisticRegression

    return np.asarray(LogisticRegression(solver="newton-cg", tol=1e-9, max_iter=500).fit(columns, labels).coef_[0])
