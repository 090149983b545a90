import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.statistics import literal
from tests.support import binomial_slack
from tiltcert.conformal.bounds import Calibration, Scored
from tiltcert.conformal.censoring import ABOVE, BELOW, EXACT, Readings, pool_replicates, worst_case
from tiltcert.conformal.outlook import outlook
from tiltcert.conformal.selection import select

# Small integers and powers of two, so that ties are common and the arithmetic is exact.
design = st.tuples(st.integers(-6, 6), st.sampled_from([0.5, 1, 2]), st.integers(1, 5))
measured = st.lists(st.tuples(design, st.integers(-6, 6) | st.just(-np.inf)), min_size=1, max_size=30)
level = st.sampled_from(
    [Fraction(1, 20), Fraction(1, 10), Fraction(1, 5), Fraction(1, 4), Fraction(1, 2), Fraction(9, 10)]
)


def scored(designs):
    mu, sigma, weight = np.array(designs, float).T
    return Scored(mu, sigma, np.log(weight), np.zeros(len(mu), bool))


def calibrated(rows):
    return Calibration(scored([one for one, _ in rows]), np.array([response for _, response in rows], float))


def tilted(mu, temperature=1.0):
    return Scored(mu, np.ones(len(mu)), mu / temperature, np.zeros(len(mu), bool))


@settings(max_examples=400)
@given(measured, st.lists(design, min_size=1, max_size=6), level, st.integers(-8, 8))
def test_bounds_atoms_and_p_values_equal_their_definitions(rows, candidates, alpha, threshold):
    verdicts = calibrated(rows).judge(scored(candidates), threshold=threshold, alpha=float(alpha))
    scores, weights = [(mu - y) / sigma for (mu, sigma, _), y in rows], [weight for (*_, weight), _ in rows]
    for index, (mu, sigma, weight) in enumerate(candidates):
        bound = literal.bound(scores, weights, mu, sigma, weight, alpha)
        assert verdicts.lower_bound[index] == bound
        assert verdicts.certified[index] == (bound >= threshold)
        assert verdicts.atom[index] == pytest.approx(weight / (sum(weights) + weight), rel=1e-12)
        p_value = literal.p_value(scores, weights, (mu - threshold) / sigma, weight)
        assert verdicts.p_value[index] == pytest.approx(float(p_value), rel=1e-12)


@settings(max_examples=600)
@given(
    measured,
    st.lists(design, min_size=1, max_size=15),
    level,
    st.integers(-6, 2),
    st.sampled_from(["clipped", "residual"]),
    st.sampled_from([1, 0.75, 0.5, 0.125]),
)
def test_selection_from_one_sort_equals_its_definition(rows, candidates, fdr, threshold, score, xi):
    p_values, selected = select(
        calibrated(rows), scored(candidates), threshold=threshold, fdr=float(fdr), score=score, xi=xi
    )
    values = [
        (mu - y) / sigma if score == "residual" else (mu - threshold) / sigma if y < threshold else -np.inf
        for (mu, sigma, _), y in rows
    ]
    weights, own = [weight for (*_, weight), _ in rows], [weight for *_, weight in candidates]
    evidence = [(mu - threshold) / sigma for mu, sigma, _ in candidates]
    assert selected.tolist() == literal.selection(values, weights, evidence, own, fdr, xi)
    assert p_values == pytest.approx(
        [float(literal.p_value(values, weights, *pair)) for pair in zip(evidence, own, strict=True)]
    )


def test_true_weights_give_the_promised_coverage_and_false_discovery_rate():
    rng, covered, uncorrected, false_share = np.random.default_rng(0), [], [], []
    for _ in range(3000):
        # N(1, 1) over N(0, 1) is exp(x), and the surrogate overestimates more as x grows.
        x = [rng.normal(0, 1, 150), rng.normal(1, 1, 20)]
        y = [part - 0.4 * np.maximum(part, 0) ** 2 + rng.normal(0, 0.4, len(part)) for part in x]
        calibration = Calibration(tilted(x[0]), y[0])
        covered.append(y[1][0] >= calibration.judge(tilted(x[1]), threshold=0, alpha=0.1).lower_bound[0])
        plain = Calibration(tilted(x[0], np.inf), y[0]).judge(tilted(x[1], np.inf), threshold=0, alpha=0.1)
        uncorrected.append(y[1][0] >= plain.lower_bound[0])
        _, selected = select(calibration, tilted(x[1]), threshold=0, fdr=0.2, score="clipped", xi=rng.random())
        false_share.append((y[1][selected] < 0).sum() / max(1, selected.sum()))
    assert np.mean(covered) >= 0.9 - binomial_slack(0.9, 3000)
    assert np.mean(uncorrected) < 0.8
    assert 0.02 < np.mean(false_share) <= 0.2 + 3 * np.std(false_share) / np.sqrt(3000)


@pytest.mark.parametrize("loss", ["failed", "below a limit", "above a limit"])
def test_coverage_holds_when_the_worst_designs_are_the_ones_that_fail(loss):
    rng, covered, when_dropped, bounded = np.random.default_rng(1), [], [], []
    for _ in range(4000):
        mu = rng.normal(0, 1, 101)
        y = mu + rng.normal(0, 1, 101)
        lost = {"failed": (y - mu < -1) & (rng.random(101) < 0.4), "below a limit": y < -0.5, "above a limit": y > 1}[
            loss
        ]
        value, relation = {"failed": (np.nan, EXACT), "below a limit": (-0.5, BELOW), "above a limit": (1, ABOVE)}[loss]
        responses, limit = worst_case(Readings(np.where(lost, value, y)[1:], np.where(lost, relation, EXACT)[1:]))
        rows, candidate = tilted(mu[1:], np.inf), tilted(mu[:1], np.inf)
        bound = (
            Calibration(rows, responses, detection_limit=limit).judge(candidate, threshold=0, alpha=0.1).lower_bound[0]
        )
        kept = np.flatnonzero(~lost[1:])
        careless = Calibration(rows.take(kept), y[1:][kept]).judge(candidate, threshold=0, alpha=0.1).lower_bound[0]
        covered.append(y[0] >= bound)
        bounded.append(np.isfinite(bound))
        when_dropped.append(y[0] >= careless)
    assert np.mean(covered) >= 0.9 - binomial_slack(0.9, 4000)
    assert np.mean(bounded) > 0.2
    if loss != "above a limit":
        assert np.mean(when_dropped) < 0.9 - binomial_slack(0.9, 4000)


def test_the_commonest_limit_is_the_detection_limit():
    readings = Readings(np.array([5, 5, 3, 8, 4, 9, 99, np.nan]), np.array([BELOW] * 4 + [EXACT, EXACT, ABOVE, EXACT]))
    responses, limit = worst_case(readings)
    assert (responses.tolist(), limit) == ([5, 5, 5, -np.inf, 5, 9, 99, -np.inf], 5)


@pytest.mark.parametrize(
    ("replicates", "pooled", "differ"),
    [
        ([(2, EXACT), (4, EXACT), (np.nan, EXACT)], (3, EXACT), True),
        ([(0.1, EXACT)] * 3, (0.1, EXACT), False),
        ([(5, BELOW), (5, BELOW)], (5, BELOW), False),
        ([(5, BELOW), (7, EXACT)], (np.inf, BELOW), True),
        ([(90, EXACT), (100, ABOVE)], (95, ABOVE), True),
    ],
)
def test_replicates_are_averaged_at_their_worst(replicates, pooled, differ):
    readings, differing = pool_replicates(
        Readings(*map(np.array, zip(*replicates, strict=True))), np.zeros(len(replicates), int), 1
    )
    assert (readings.value[0], readings.relation[0], differing[0]) == (*pooled, differ)


def test_a_design_outside_the_support_gets_no_bound_and_is_never_selected():
    calibration = Calibration(tilted(np.zeros(200), np.inf), np.linspace(-1, 1, 200))
    candidates = Scored(np.full(30, 50.0), np.ones(30), np.zeros(30), np.arange(30) == 0)
    verdicts = calibration.judge(candidates, threshold=0, alpha=0.1)
    assert (verdicts.lower_bound[0], verdicts.atom[0], verdicts.p_value[0]) == (-np.inf, 1, 1)
    assert (
        select(calibration, candidates, threshold=0, fdr=0.1, score="clipped", xi=0.5)[1].tolist()
        == [False] + [True] * 29
    )


def test_the_outlook_asks_for_nine_equal_rows_at_one_in_ten():
    assert outlook(np.zeros(8), np.zeros(5), 0.1) == (0, 9)
    assert outlook(np.zeros(9), np.zeros(5), 0.1) == (1, 9)
    assert outlook(np.zeros(9), np.full(5, 1e6), 0.1) == (0, None)


def test_memory_does_not_grow_as_rows_times_candidates():
    mu = np.random.default_rng(0).normal(size=50_000)
    tracemalloc.start()
    calibration = Calibration(tilted(mu), mu[::-1])
    calibration.judge(tilted(mu), threshold=0, alpha=0.1)
    select(calibration, tilted(mu), threshold=0, fdr=0.1, score="clipped", xi=0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
