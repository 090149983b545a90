"""The maths as it is defined, slowly and, where ties matter, in exact fractions."""

from fractions import Fraction
from math import ceil, inf

import numpy as np


def bound(scores, weights, mu, sigma, weight, alpha):
    needed = (1 - alpha) * (sum(weights) + weight)
    enough = [s for s in scores if sum(w for other, w in zip(scores, weights, strict=True) if other <= s) >= needed]
    return mu - min(enough, default=inf) * sigma


def p_value(values, weights, evidence, weight):
    tail = sum(w for value, w in zip(values, weights, strict=True) if value >= evidence)
    return Fraction(weight + tail) / (sum(weights) + weight)


def benjamini_hochberg(p_values, level):
    ranked = enumerate(sorted(p_values), 1)
    return max((rank for rank, p in ranked if p <= level * rank / len(p_values)), default=0)


def selection(values, weights, evidence, candidate_weights, level, xi):
    count, total = len(evidence), sum(weights)
    tails = [sum(w for value, w in zip(values, weights, strict=True) if value >= v) for v in evidence]
    first_step = {}
    for j, (v, w) in enumerate(zip(evidence, candidate_weights, strict=True)):
        others = [0 if k == j else Fraction(tails[k] + w * (v >= evidence[k]), total + w) for k in range(count)]
        rejections = benjamini_hochberg(others, level)
        if Fraction(tails[j] + w, total + w) <= level * rejections / count:
            first_step[j] = rejections
    size = max(r for r in range(count + 1) if sum(xi * rejections <= r for rejections in first_step.values()) >= r)
    return [j in first_step and xi * first_step[j] <= size for j in range(count)]


def ridge(terms, responses, penalty):
    penalties = np.diag([0.0] + [penalty] * (terms.shape[1] - 1))
    return np.linalg.solve(terms.T @ terms + penalties, terms.T @ responses)


def keeps(library, prior, measured, responses, design, trial, penalty, rule):
    """With one refit for each row left out."""
    rows, values = np.append(measured, design), np.append(responses, trial)
    scores, weights = [], []
    for left_out, row in enumerate(rows):
        others = np.arange(len(rows)) != left_out
        mu = library @ ridge(library[rows[others]], values[others], penalty)
        error = mu[row] - values[left_out]
        scores.append({"both": abs(error), "lower": error, "upper": -error}[rule.side])
        tilt = np.exp(rule.inverse_temperature * (mu - mu.max()))
        standard = np.exp(rule.inverse_temperature * library[row] @ ridge(library[measured], responses, penalty))
        weights.append(
            {"feedback": tilt[row] / tilt.sum() / prior[row], "standard": standard / prior[row], "none": 1}[rule.shift]
        )
    scores, weights = np.array(scores), np.array(weights) / sum(weights)
    quantile = min(score for score in scores if weights[scores <= score].sum() >= 1 - rule.alpha - 1e-12)
    return scores[-1] <= quantile + 1e-10


def ceiling(rank_values, responses, weights, alpha, rank_value):
    rows = list(zip(rank_values, responses, weights, strict=True))
    lowest, size = [], ceil(1 / alpha)
    while size < len(rows):
        lowest.append(sorted(rank_values, reverse=True)[size - 1])
        size *= 2
    reached = [[row for row in rows if row[0] >= edge] for edge in [*lowest, -inf] if rank_value >= edge]

    def level(members):
        total = sum(w for _, _, w in members)
        atom = Fraction(sum(w * w for _, _, w in members), total)
        allowed = [y for _, y, _ in members if atom + sum(w for _, v, w in members if v < y) <= alpha * (total + atom)]
        return max(allowed, default=-inf)

    def median(members):
        total = sum(w for _, _, w in members)
        return min(y for _, y, _ in members if 2 * sum(w for _, v, w in members if v <= y) >= total)

    return min(max(map(level, reached)), median(reached[0]))
