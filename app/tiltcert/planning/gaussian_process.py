"""The posterior mean of a Gaussian process with the kernel exp(−|a − b|/scale), cross-fitted on one kernel matrix.

The mean of the five folds' predictions is itself one sum over the measured designs, so a library is passed over once.
"""

import numpy as np
from scipy import linalg

from tiltcert.numerics.arrays import Floats, Singles, blocks
from tiltcert.planning.cross_fitting import FOLDS, CrossFitted, Task

# Fitting takes the cube of this in time, and its square in memory.
MOST_DESIGNS = 5000
_DESIGNS_TUNED_ON = 700
# Squared inverse lengths, in units of the median squared distance, and noise variances beside a signal of 1.
_SHARPNESS = (0.1, 0.3, 1, 3)
_NOISE = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3)
_ROWS_AT_ONCE = 256  # so that a block of the kernel stays in the processor's cache


def cross_fit(task: Task) -> CrossFitted:
    measured = task.rows[task.measured]
    sharpness, noise = _tuned(measured[:_DESIGNS_TUNED_ON], task.responses[task.measured][:_DESIGNS_TUNED_ON])
    kernel = _Kernel(measured, sharpness)
    matrix = kernel(measured)
    np.fill_diagonal(matrix, 1 + noise)

    out_of_fold = np.full(len(task.folds), np.nan)
    coefficients = np.zeros(len(measured))
    constant = 0.0
    for fold in range(FOLDS):
        training = task.training(fold)[task.measured]
        responses = task.responses[task.training(fold)]
        square = matrix[np.ix_(training, training)].astype(float).T
        solved = np.zeros(len(measured))
        # Not by Cholesky, which fails where rounding has left near twins a little short of positive.
        solved[training] = linalg.solve(
            square, responses - responses.mean(), overwrite_a=True, check_finite=False, assume_a="general"
        )
        out_of_fold[task.folds == fold] = kernel.sum(task.rows[task.folds == fold], solved) + responses.mean()
        coefficients += solved / FOLDS
        constant += responses.mean() / FOLDS
    return CrossFitted("a Gaussian process", out_of_fold, lambda rows: kernel.sum(rows, coefficients) + constant)


class _Kernel:
    def __init__(self, centres: Singles, sharpness: float) -> None:
        # With the norms as two more columns, one product gives every scaled squared distance.
        self._centres = (
            np.float32(sharpness)
            * np.column_stack([-2 * centres, _norms(centres), np.ones(len(centres), np.float32)]).T
        )

    def __call__(self, rows: Singles) -> Singles:
        values = np.column_stack([rows, np.ones(len(rows), np.float32), _norms(rows)]) @ self._centres
        np.sqrt(np.abs(values, out=values), out=values)
        return np.asarray(np.exp(np.negative(values, out=values), out=values))

    def sum(self, rows: Singles, coefficients: Floats) -> Floats:
        """Σⱼ cⱼ k(x, xⱼ), for each row x."""
        total = np.empty(len(rows))
        scale = np.abs(coefficients).max() or 1  # single precision has no room for responses of 1e-40
        for block in blocks(len(rows), _ROWS_AT_ONCE):
            total[block] = self(rows[block]) @ (coefficients / scale).astype(np.float32)
        return np.asarray(total * scale)


def _norms(rows: Singles) -> Singles:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def _tuned(rows: Singles, responses: Floats) -> tuple[float, float]:
    """The sharpness and noise with the least leave-one-out error, which is (K⁻¹y)ᵢ / (K⁻¹)ᵢᵢ."""
    typical = float(np.median(_norms(rows)[:, None] + _norms(rows) - 2 * rows @ rows.T))
    errors = {}
    for sharpness in (each / (typical if typical > 0 else 1) for each in _SHARPNESS):
        values, vectors = np.linalg.eigh(_Kernel(rows, sharpness)(rows).astype(float))
        projected = vectors.T @ (responses - responses.mean())
        for noise in _NOISE:
            residuals = vectors @ (projected / (values + noise)) / (np.square(vectors) @ (1 / (values + noise)))
            errors[sharpness, noise] = residuals @ residuals
    return min(errors, key=errors.__getitem__)
