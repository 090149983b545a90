from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.statistics import literal
from tests.support import binomial_slack
from tiltcert.conformal import ridge
from tiltcert.conformal.feedback import Campaign, ConfidenceSet, Rule

CORNERS = np.array(list(product([-1.0, 1.0], repeat=4)))
rules = st.builds(
    Rule,
    st.sampled_from([0, 0.5, 2, 6]),
    st.sampled_from([0.1, 0.2, 0.5]),
    st.sampled_from(["feedback", "feedback", "standard", "none"]),
    st.sampled_from(["both", "lower", "upper"]),
)


def campaign(rng, size, degree=2, penalty=1.0):
    library, prior = ridge.expand(CORNERS, degree), rng.dirichlet(np.full(16, 5))
    measured = rng.choice(16, size, p=prior)
    # Rounded onto the grid, so that a measured twin of the design ties with it.
    responses = np.round(2 * (CORNERS[measured] @ [0.6, -0.4, 0.2, 0] + rng.normal(0, 0.5, size))) / 2
    return Campaign(library, np.log(prior), measured, responses, penalty=penalty)


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(1, 20), st.sampled_from([1, 2]), st.sampled_from([0.1, 10]), rules)
def test_sets_equal_those_from_literal_refits(seed, size, degree, penalty, rule):
    rng, grid = np.random.default_rng(seed), np.arange(-4, 4.1, 0.25)
    fitted, design = campaign(rng, size, degree, penalty), int(rng.integers(16))
    problem = fitted.library, np.exp(fitted.log_prior), fitted.measured, fitted.ridge.responses
    expected = [literal.keeps(*problem, design, trial, penalty, rule) for trial in grid]
    assert ConfidenceSet(fitted, design, rule).keeps(grid).tolist() == expected

    intervals = ConfidenceSet(fitted, design, rule).intervals(grid)
    assert [any(low <= trial <= high for low, high in intervals) for trial in grid] == expected
    assert (bool(intervals) and intervals[0][0] == -np.inf) == expected[0]
    assert (bool(intervals) and intervals[-1][1] == np.inf) == expected[-1]


def test_refined_ends_hold_the_values_between_grid_values():
    rng, rule = np.random.default_rng(0), Rule(1, 0.2, "feedback", "both")
    fitted, fine = campaign(rng, 40), np.linspace(-4, 4, 4001)
    for design in range(16):
        kept = fine[ConfidenceSet(fitted, design, rule).keeps(fine)]
        intervals = ConfidenceSet(fitted, design, rule).intervals(np.arange(-4, 4.1, 0.25))
        assert all(any(low <= value <= high for low, high in intervals) for value in kept)
        assert intervals[0][0] == -np.inf or intervals[0][0] > kept[0] - 0.02


@pytest.mark.parametrize("side", ["both", "lower"])
def test_coverage_under_feedback_with_an_unequal_prior(side):
    rng, library, covered, unweighted = np.random.default_rng(0), ridge.expand(CORNERS, 1), [], []
    prior = np.exp(-0.5 * CORNERS[:, 0])
    prior /= prior.sum()
    # The linear model's favourites share an interaction that pulls them down.
    truth = CORNERS @ [1, 1, 0.5, 0] - 2 * (CORNERS[:, :3] > 0).all(axis=1)
    for _ in range(2000):
        measured = rng.choice(16, 40, p=prior)
        fitted = Campaign(library, np.log(prior), measured, rng.normal(truth[measured], 0.2), penalty=1)
        (design,) = fitted.draw(1.5, 1, rng)
        outcome = rng.normal(truth[[design]], 0.2)
        covered.append(ConfidenceSet(fitted, design, Rule(1.5, 0.2, "feedback", side)).keeps(outcome)[0])
        unweighted.append(ConfidenceSet(fitted, design, Rule(1.5, 0.2, "none", side)).keeps(outcome)[0])
    assert np.mean(covered) >= 0.8 - binomial_slack(0.8, 2000)
    assert np.mean(unweighted) < 0.7


@pytest.mark.parametrize("inverse_temperature", [1e3, 1e6, 1e11])
def test_a_large_inverse_temperature_does_not_overflow(inverse_temperature):
    rng = np.random.default_rng(0)
    fitted = campaign(rng, 8)
    (design,) = fitted.draw(inverse_temperature, 1, rng)
    assert fitted.mu[design] == pytest.approx(fitted.mu.max(), abs=0.01)
    intervals = ConfidenceSet(fitted, design, Rule(inverse_temperature, 0.1, "feedback", "both")).intervals(
        np.linspace(-4, 4, 50)
    )
    assert intervals == [(-np.inf, np.inf)]
