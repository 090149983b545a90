"""Weighted conformalized selection (Jin and Candès): a set with a controlled false discovery rate."""

from typing import Literal

import numpy as np

from tiltcert.arrays import Flags, Floats
from tiltcert.conformal.bounds import Calibration, Scored, TailWeights

Score = Literal["clipped", "residual"]

# Round numbers put p-values exactly on the Benjamini-Hochberg line, where rounding must not decide.
_TIE_TOLERANCE = 1e-9


def select(
    calibration: Calibration, candidates: Scored, *, threshold: float, fdr: float, score: Score, xi: float
) -> tuple[Floats, Flags]:
    """Each candidate's selection p-value, and whether it is selected. `xi` in (0, 1] does the pruning."""
    tails = calibration.scores if score == "residual" else _clipped(calibration, threshold)
    evidence = (candidates.mu - threshold) / candidates.sigma
    evidence[candidates.outside] = -np.inf
    order = np.argsort(-evidence)
    tail, weight = tails.at_or_above(evidence[order]), calibration.weigh(candidates)[order]

    p_value, selected = np.empty(len(order)), np.empty(len(order), bool)
    p_value[order] = (tail + weight) / (tails.total + weight)
    selected[order] = _prune(_rejections(tail, weight, tails.total, fdr), xi)
    return p_value, selected


def _clipped(calibration: Calibration, threshold: float) -> TailWeights:
    rows = calibration.rows
    values = np.where(calibration.responses < threshold, (rows.mu - threshold) / rows.sigma, -np.inf)
    return TailWeights(values, calibration.weights)


def _rejections(tail: Floats, weight: Floats, total: float, fdr: float) -> Floats:
    """Rⱼ for the candidates that pass the first step, and inf for the rest, in order of falling evidence.

    Rank l is rejected in candidate j's own Benjamini-Hochberg pass when wⱼ is at most that rank's `room`,
    so a suffix maximum and a binary search replace one pass for each candidate.
    """
    rank = np.arange(1, len(tail) + 1)
    level = fdr * rank / len(tail)
    room = (level * total - tail) / (1 - level)
    last_rank = len(tail) - np.maximum.accumulate(room[::-1]).searchsorted(weight * (1 - _TIE_TOLERANCE))
    return np.where(last_rank >= rank, last_rank, np.inf)


def _prune(rejections: Floats, xi: float) -> Flags:
    scaled = xi * rejections
    enough = np.flatnonzero(np.sort(scaled) <= np.arange(1, len(scaled) + 1))
    return np.asarray(scaled <= (enough[-1] + 1 if len(enough) else 0))
