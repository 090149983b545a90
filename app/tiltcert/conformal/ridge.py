"""Ridge regression on single and pairwise terms, with its leave-one-out fits in closed form."""

from dataclasses import dataclass

import numpy as np

from tiltcert.numerics.arrays import Floats


def term_count(features: int, degree: int) -> int:
    """1 + d, and d(d − 1)/2 more at degree 2."""
    return 1 + features + (features * (features - 1) // 2 if degree == 2 else 0)


def expand(features: Floats, degree: int) -> Floats:
    """(n, term_count): a constant, the columns and, at degree 2, their pairwise products."""
    width = features.shape[1]
    pairs = [features[:, [i]] * features[:, i + 1 :] for i in range(width)] if degree == 2 else []
    return np.hstack([np.ones((len(features), 1)), features, *pairs])


@dataclass(frozen=True)
class LeftOut:
    """The fits that each leave out one of n + 1 rows, whose last response is a trial value y.

    All are affine in y, and are kept as [value at y = 0, slope].
    """

    rows: Floats  # (n + 1, p)
    influence: Floats  # (n + 1, p): M xᵢ
    full_fit: Floats  # (2, p)
    residual: Floats  # (2, n + 1)

    def residuals(self, trials: Floats) -> Floats:
        """(trials, n + 1): yᵢ − μ₋ᵢ(xᵢ)."""
        return np.asarray(self.residual[0] + trials[:, None] * self.residual[1])

    def coefficients(self, trial: float) -> Floats:
        """(n + 1, p): β₋ᵢ."""
        residual = self.residual[0] + trial * self.residual[1]
        return np.asarray(self.full_fit[0] + trial * self.full_fit[1] - self.influence * residual[:, None])


class Ridge:
    """Minimises |y − Xβ|² + penalty·|β|², where the first term is a constant that is not penalised."""

    def __init__(self, terms: Floats, responses: Floats, penalty: float) -> None:
        self.terms = terms
        self.responses = responses
        penalties = np.r_[0.0, np.full(terms.shape[1] - 1, penalty)]
        # QR of the penalised rows rather than an inverse of XᵀX, which squares the condition number.
        self._root = np.linalg.qr(np.vstack([terms, np.diag(np.sqrt(penalties))]), mode="r")
        self._inverse_root = np.linalg.inv(self._root)
        self._whitened = terms @ self._inverse_root
        self.coefficients: Floats = self._inverse_root @ (responses @ self._whitened)

    def left_out_predictions(self) -> Floats:
        """(n,): μ₋ᵢ(xᵢ) = yᵢ − (yᵢ − μ(xᵢ))/(1 − hᵢ), for the leverage hᵢ. A lone row has none, and gets its own."""
        spare = np.maximum(1 - np.square(self._whitened).sum(axis=1), np.finfo(float).eps)
        return np.asarray(self.responses - (self.responses - self.terms @ self.coefficients) / spare)

    def with_trial_row(self, design: Floats) -> LeftOut:
        """With M = (XᵀX + penalty)⁻¹ over all n + 1 rows, β₋ᵢ = β − Mxᵢ(yᵢ − xᵢ·β)/(1 − xᵢ·Mxᵢ)."""
        added = design @ self._inverse_root
        whitened = np.vstack([self._whitened, added])
        updated = whitened - np.outer(whitened @ added, added) / (1 + added @ added)  # Sherman-Morrison
        leverage = (updated * whitened).sum(axis=1)
        influence = updated @ self._inverse_root.T

        responses = np.zeros((2, len(whitened)))
        responses[0, :-1] = self.responses
        responses[1, -1] = 1.0
        rows = np.vstack([self.terms, design])
        full_fit = responses @ influence
        return LeftOut(rows, influence, full_fit, (responses - full_fit @ rows.T) / (1 - leverage))
