import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.stats import ks_2samp

from benchmarks import reporting, validity
from tiltcert.conformal import auto, drift, overlap, temperature
from tiltcert.conformal.bounds import effective_size, normalised_weights
from tiltcert.conformal.designs import Designs
from tiltcert.conformal.novelty import Neighbours
from tiltcert.conformal.weights import WeightRecipe, Weights, fit_weights, frozen
from tiltcert.numerics.arrays import pack, unpack
from tiltcert.numerics.row_keys import row_keys


def sample(rng, count, shift=(0, 0, 0), scale=1.0):
    x = rng.normal(shift, 1, (count, 3))
    return Designs.of(x, scale * x[:, 0])


def test_matching_recovers_the_temperature_of_a_gibbs_proposal():
    rng = np.random.default_rng(0)
    reference, candidates = rng.normal(0, 1, 200_000), rng.normal(0.5, 1, 200_000)
    fitted = temperature.match(reference, candidates, (0.01, 100))
    assert fitted == pytest.approx(2, rel=0.03)
    assert normalised_weights(reference / fitted) @ reference == pytest.approx(candidates.mean())


@pytest.mark.parametrize(("shift", "end"), [(-1, 100), (50, 0.01)])
def test_with_no_match_in_range_the_nearer_end_stands_and_says_so(shift, end):
    rng = np.random.default_rng(0)
    weights = fit_weights(
        WeightRecipe("validation", temperature_bounds=(0.01, 100)), sample(rng, 50), sample(rng, 50, (shift, 0, 0))
    )
    assert (weights.temperature, weights.temperature_at_bound) == (end, True)


def test_ess_keeps_an_effective_size_of_twenty():
    rng = np.random.default_rng(0)
    assert effective_size(
        fit_weights(WeightRecipe("ess"), sample(rng, 100), sample(rng, 50, (3, 0, 0))).calibration
    ) == pytest.approx(20)


@pytest.mark.parametrize(("fraction", "added"), [(0.5, 80), (0.6, 120), (0.9, 300)])
def test_the_pool_takes_its_share_of_candidates(fraction, added):
    assert temperature.pool(np.zeros(80), np.ones(300), fraction=fraction, seed=0).sum() == added


@given(st.lists(st.floats(-8, 8), min_size=1, max_size=60), st.floats(-10, 10))
def test_the_cap_equals_its_definition(log_weights, typical):
    weights = np.exp(log_weights)

    def largest(share):
        low, high = 0.0, weights.sum()
        for _ in range(200):
            middle = (low + high) / 2
            low, high = (
                (middle, high) if middle <= share * np.minimum(weights, middle).sum() * (1 + 1e-13) else (low, middle)
            )
        return low

    limit = max(largest(0.05), min(np.exp(typical), largest(0.1))) or weights.min()
    capped = overlap.cap(np.array(log_weights), np.array([typical]))
    assert np.exp(capped) == pytest.approx(np.minimum(weights, limit), rel=1e-6)


def test_the_margin_follows_the_candidates_atoms():
    assert overlap.add_margin(np.zeros(9), np.zeros(4)) == pytest.approx(0)
    assert np.exp(overlap.add_margin(np.zeros(9), np.log([9.0]))) == pytest.approx(1 / (1 + 20 * (0.5 - 0.1)))


@pytest.mark.parametrize("binary", [False, True])
def test_novelty_equals_its_definition(binary):
    rng = np.random.default_rng(0)
    reference, rows = (rng.random((count, 40)) for count in (300, 600))
    if binary:
        reference, rows = (reference < 0.1) * 1.0, (rows < 0.1) * 1.0
    folds, own = rng.integers(5, size=300), rng.integers(5, size=600)
    expected = [
        1 - max(a @ b / (a @ a + b @ b - a @ b) if a.any() or b.any() else 1 for b in reference[folds != fold])
        for a, fold in zip(rows, own, strict=True)
    ]
    assert Neighbours(reference, folds, 5).novelty(rows, own) == pytest.approx(expected, abs=1e-12)


def test_the_logistic_fit_has_exactly_the_stated_penalty():
    rng = np.random.default_rng(0)
    columns, labels = rng.normal(size=(40, 3)), rng.random(40) < 0.3

    def loss(beta):
        odds = beta[0] + columns @ beta[1:]
        return (np.logaddexp(0, odds) - labels * odds).sum() + beta[1:] @ beta[1:] / 2

    assert auto._ridge_logistic(columns, labels) == pytest.approx(minimize(loss, np.zeros(4)).x[1:], abs=1e-5)


def test_auto_sees_a_shift_that_the_predictions_do_not_show():
    rng = np.random.default_rng(0)
    calibration, candidates = sample(rng, 1500), sample(rng, 500, (0, 1, 0))
    means = {
        method: normalised_weights(fit_weights(WeightRecipe(method), calibration, candidates).calibration)
        @ calibration.numbers[:, 1]
        for method in ("pooled", "auto", "classifier")
    }
    assert abs(means["pooled"]) < 0.1
    assert means["auto"] == pytest.approx(1, abs=0.2)
    assert means["classifier"] == pytest.approx(1, abs=0.2)


def test_auto_is_a_fixed_function_that_survives_storage():
    rng = np.random.default_rng(0)
    candidates = sample(rng, 100, (1, 1, 0))
    weights = fit_weights(WeightRecipe(), sample(rng, 300), candidates)
    stored = unpack(pack(weights), Weights)
    alone = [stored.score(candidates.take(np.array([row]))).log_weight[0] for row in range(100)]
    assert alone == pytest.approx(weights.candidates, abs=1e-12)


@pytest.mark.parametrize("method", ["auto", "pooled", "classifier"])
def test_weights_do_not_depend_on_the_unit(method):
    def fitted(scale):
        rng = np.random.default_rng(0)
        weights = fit_weights(WeightRecipe(method), sample(rng, 300, scale=scale), sample(rng, 100, (1, 1, 0), scale))
        return normalised_weights(weights.calibration)

    assert fitted(1e6) == pytest.approx(fitted(1), rel=1e-5)


DEGENERATE = {
    "one distinct candidate": lambda rng: (sample(rng, 60), Designs.of(np.ones((12, 3)), np.ones(12))),
    "constant predictions": lambda rng: (sample(rng, 60, scale=0), sample(rng, 12, scale=0)),
    "constant everything": lambda rng: [Designs.of(np.ones((count, 3)), np.full(count, 0.1)) for count in (60, 12)],
    "one calibration row": lambda rng: (sample(rng, 1), sample(rng, 12)),
    "no features": lambda rng: [Designs.of(np.empty((count, 0)), rng.normal(size=count)) for count in (60, 12)],
    "all missing": lambda rng: [Designs.of(np.full((count, 2), np.nan), rng.normal(size=count)) for count in (60, 12)],
    "fully separated": lambda rng: (sample(rng, 60), sample(rng, 40, (1e6, 1e6, 0))),
    "enormous": lambda rng: (sample(rng, 60, (1e99, 0, 0)), sample(rng, 40, (-1e99, 1e99, 0))),
}


@pytest.mark.parametrize("method", ["auto", "classifier", "pooled", "ess"])
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_input_still_freezes(case, method):
    weights = fit_weights(WeightRecipe(method), *DEGENERATE[case](np.random.default_rng(0)))
    assert np.isfinite([*weights.calibration, *weights.candidates, weights.temperature]).all()


def test_the_drift_check_agrees_with_scipy():
    rng = np.random.default_rng(0)
    held = sample(rng, 400)
    for shift in np.linspace(0, 1, 21):
        batch = sample(rng, 200, (shift, 0, 0))
        p_value = ks_2samp(batch.mu, held.mu).pvalue
        if not 2.5e-5 < p_value < 1e-4:
            assert drift.has_drifted(frozen(batch, np.zeros(200)), frozen(held, np.zeros(400))) == (p_value < 5e-5)


def test_row_keys_never_change():
    # SplitMix64's first output from a seed of 0.
    assert row_keys(np.zeros((1, 1))).tolist() == [0xE220A8397B1DCDAF]
    assert len(set(row_keys(np.eye(50), [["a"] * 50]).tolist() + row_keys(np.eye(50), [["b"] * 50]).tolist())) == 100


@pytest.mark.parametrize("setting", ["poelwijk-red, explore", "poelwijk-blue, genetic, mlp", "concrete, top"])
def test_a_slice_of_the_validity_benchmark(data, setting):
    runs = reporting.run(validity.trials, setting, range(12)).groupby("way")["coverage"]
    at_best = runs.mean() + 2 * runs.sem()
    assert at_best["`uniform`"] < 0.89 <= at_best["`auto`"]
    assert at_best["`auto`, no ceiling"] >= 0.89
