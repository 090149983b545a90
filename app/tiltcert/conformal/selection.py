"""Weighted conformalized selection: a set with a controlled false discovery rate.

After Jin and Candès, "Model-free selective inference under covariate shift via weighted conformal p-values".
"""

from typing import Literal

import numpy as np

from tiltcert.conformal.bounds import Calibration, Scored
from tiltcert.numerics.arrays import Flags, Floats

Score = Literal["clipped", "residual"]

# Round numbers put p-values exactly on the Benjamini-Hochberg line, where rounding must not decide.
_TIE_TOLERANCE = 1e-9


def select(
    calibration: Calibration, candidates: Scored, *, threshold: float, fdr: float, score: Score, xi: float
) -> tuple[Floats, Flags]:
    """Each candidate's selection p-value, and whether it is selected. `xi` in (0, 1] does the pruning.

    pⱼ = (Tⱼ + wⱼ)/(W + wⱼ), where Tⱼ is the weight of the calibration scores at or above the evidence (μⱼ − τ)/σⱼ.
    A candidate passes the first step if pⱼ ≤ fdr·Rⱼ/m, where Rⱼ is how many Benjamini-Hochberg rejects when pⱼ is
    taken as 0 and every other p-value is worked out with wⱼ as its atom.
    """
    tails = calibration.scores if score == "residual" else calibration.clipped_scores(threshold)
    evidence = candidates.evidence(threshold)
    evidence[candidates.outside] = -np.inf
    order = np.argsort(-evidence)
    tail = tails.at_or_above(evidence[order])
    weight = calibration.weigh(candidates)[order]

    p_value = np.empty(len(order))
    selected = np.empty(len(order), bool)
    p_value[order] = (tail + weight) / (tails.total + weight)
    selected[order] = _prune(_rejections(tail, weight, tails.total, fdr), xi)
    return p_value, selected


def _rejections(tail: Floats, weight: Floats, total: float, fdr: float) -> Floats:
    """Rⱼ for the candidates that pass the first step, and inf for the rest, in order of falling evidence.

    In candidate j's pass, rank l ≥ j has the p-value (Tₗ + wⱼ)/(W + wⱼ), and is rejected at the level aₗ = fdr·l/m
    if that is at most aₗ. Solved for the weight: wⱼ ≤ (aₗW − Tₗ)/(1 − aₗ), which is that rank's `room`. So a
    suffix maximum and a binary search replace one pass for each candidate.
    """
    rank = np.arange(1, len(tail) + 1)
    level = fdr * rank / len(tail)
    room = (level * total - tail) / (1 - level)
    last_rank = len(tail) - np.maximum.accumulate(room[::-1]).searchsorted(weight * (1 - _TIE_TOLERANCE))
    return np.where(last_rank >= rank, last_rank, np.inf)


def _prune(rejections: Floats, xi: float) -> Flags:
    """Homogeneous pruning: keeps ξRⱼ ≤ r, for the largest r that at least r candidates meet."""
    scaled = xi * rejections
    enough = np.flatnonzero(np.sort(scaled) <= np.arange(1, len(scaled) + 1))
    return np.asarray(scaled <= (enough[-1] + 1 if len(enough) else 0))
