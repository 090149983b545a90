import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.statistics import literal
from tests.statistics.test_bounds import design, level, scored, tilted
from tiltcert.conformal.bounds import REASONS, Calibration
from tiltcert.conformal.repeats import may_calibrate

measured = st.lists(st.tuples(design, st.integers(-6, 6) | st.just(-np.inf)), min_size=1, max_size=60)


@settings(max_examples=400)
@given(measured, st.lists(design, min_size=1, max_size=6), level, st.integers(-8, 8))
def test_a_capped_bound_equals_its_definition_and_leaves_the_p_value_alone(rows, candidates, alpha, threshold):
    designs, responses = zip(*rows, strict=True)
    plain, capped = (
        Calibration(scored(designs), np.array(responses, float), has_ceiling=has_ceiling).judge(
            scored(candidates), threshold=threshold, alpha=float(alpha)
        )
        for has_ceiling in (False, True)
    )
    assert (capped.p_value.tolist(), capped.atom.tolist()) == (plain.p_value.tolist(), plain.atom.tolist())
    scores, weights = [(mu - y) / sigma for (mu, sigma, _), y in rows], [weight for *_, weight in designs]
    quantile = -literal.bound(scores, weights, 0, 1, 0, alpha)
    ranks = [mu - quantile * sigma for mu, sigma, _ in designs]
    for index, (mu, sigma, _) in enumerate(candidates):
        ceiling = literal.ceiling(ranks, responses, weights, alpha, mu - quantile * sigma)
        assert capped.lower_bound[index] == min(plain.lower_bound[index], ceiling)
        assert capped.certified[index] == (capped.lower_bound[index] >= threshold)
        was_capped = plain.certified[index] and not capped.certified[index]
        assert REASONS[capped.reason[index]] == ("above-ceiling" if was_capped else REASONS[plain.reason[index]])


def test_a_narrow_false_peak_above_a_good_plateau_is_not_certified():
    rng = np.random.default_rng(0)

    def designs(count):
        x = rng.random(count)
        mu = np.select([x > 0.98, x > 0.5], [9.0, 5.0], 0.0) + rng.normal(0, 0.2, count)
        return tilted(mu, np.inf), np.where(x > 0.98, 0, mu) + rng.normal(0, 0.2, count), x > 0.98

    (rows, responses, _), (candidates, truth, on_peak) = designs(1500), designs(3000)
    plain, capped = (
        Calibration(rows, responses, has_ceiling=has_ceiling).judge(candidates, threshold=4, alpha=0.1).certified
        for has_ceiling in (False, True)
    )
    assert plain[on_peak].all()
    assert not capped[on_peak].any()
    # The top 640 rows are the peak and 610 of the plateau's 720. The next set takes in the poor half.
    assert capped[truth >= 4].mean() > 0.8


@given(st.lists(st.integers(0, 9), min_size=1), st.sets(st.integers(0, 9)), st.sets(st.integers(0, 9)), st.randoms())
def test_the_rule_for_repeats_equals_its_definition(designs, training, candidates, random):
    lots = random.sample(range(len(designs)), len(designs))
    about_repeats = len(candidates & {*training, *designs}) >= len(candidates) / 2
    expected = [
        (about_repeats and one in candidates)
        or (one not in training and lot == min(other for twin, other in zip(designs, lots, strict=True) if twin == one))
        for one, lot in zip(designs, lots, strict=True)
    ]
    known = {"training": np.array(list(training)), "candidates": np.array(list(candidates))}
    assert may_calibrate(np.array(designs), np.array(lots), **known).tolist() == expected
