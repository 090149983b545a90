from fractions import Fraction
from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import betabinom

from tests.statistics.test_bounds import level
from tests.support import binomial_slack
from tiltcert.conformal import pilot
from tiltcert.conformal.floor import Plates, Ranked, floor, sizes


def fisher_floor(rows, hits, wells, alpha):
    """The fewest hits in the plate that Fisher's one-sided test, given the rows' hits, does not reject."""

    def p_value(in_plate):
        total = hits + in_plate
        ways = sum(comb(wells, few) * comb(rows, total - few) for few in range(in_plate + 1))
        return Fraction(ways, comb(rows + wells, total))

    return next(in_plate for in_plate in range(wells + 1) if p_value(in_plate) > alpha)


@settings(max_examples=600)
@given(st.lists(st.booleans(), max_size=60), st.integers(1, 100), level, st.sampled_from([1, 1e-200, 3e100]))
def test_with_equal_weights_the_floor_inverts_fishers_exact_test(hits, wells, alpha, scale):
    found = floor(np.full(wells, scale), np.full(len(hits), scale), np.array(hits, bool), float(alpha))
    assert found == fisher_floor(len(hits), sum(hits), wells, alpha)


def literal_plate(rows, candidates, wells, alpha):
    """Rows are (evidence, lot, weight, hit), and candidates (evidence, lot, weight)."""
    ranked = sorted(candidates, reverse=True)
    plate = [weight for *_, weight in ranked[:wells]]
    peers = [(weight, hit) for *rank, weight, hit in rows if wells >= len(ranked) or tuple(rank) > ranked[wells][:2]]

    def floor_of(limit, all_hit):
        vouched, kept = [w for w in plate if w <= limit], [(w, hit or all_hit) for w, hit in peers if w <= limit]
        if not any(hit for _, hit in kept):
            return 0, len(vouched)
        kept.append((max(np.mean(vouched), sum(w * w for w, _ in kept) / sum(w for w, _ in kept)), False))
        a, b, v, u = (sum(w**power for w, hit in kept if hit == side) for power in (1, 2) for side in (True, False))
        n = a * b * (a + b) ** 2 / (b * b * v + a * a * u)
        below = betabinom.cdf(np.arange(-1, len(vouched)), len(vouched), n * a / (a + b), n * b / (a + b))
        return max(np.flatnonzero(below <= alpha + 1e-10)), len(vouched)

    limits = [np.inf, *np.percentile(plate, [90, 75, 50, 25])]
    return floor_of(max(limits, key=lambda limit: floor_of(limit, True)[0]), False)


def ranked(designs):
    evidence, lots, weights = np.array([design[:3] for design in designs], float).T
    return Ranked(evidence, lots.astype(np.uint64), weights)


@settings(max_examples=200)
@given(st.integers(0, 10**6), st.integers(1, 40), st.sampled_from([0.1, 0.2]))
def test_a_weighted_plate_equals_its_definition(seed, wells, alpha):
    rng = np.random.default_rng(seed)
    designs = [(rng.integers(5), lot, rng.lognormal(0, 1.5)) for lot in rng.permutation(110)]
    rows, candidates = [(*design, rng.random() < 0.8) for design in designs[:80]], designs[80:]
    plates = Plates(ranked(rows), np.array([row[3] for row in rows]), ranked(candidates), np.ones(30, bool), 40)
    plate = plates.of_size(wells, alpha)
    assert (plate.floor, plate.vouched_for) == literal_plate(rows, candidates, wells, alpha)
    assert [candidates[row] for row in plate.members] == sorted(candidates, reverse=True)[:wells]

    floors = {size: literal_plate(rows, candidates, size, alpha)[0] for size in sizes(30)}
    enough = [size for size in floors if all(floors[larger] >= 3 for larger in floors if larger >= size)]
    assert len(plates.smallest_for(3, alpha).members) == min(enough, default=0)


def test_one_heavy_hit_vouches_for_little():
    assert floor(np.ones(96), np.array([1000.0]), np.array([True]), 0.1) < 10


@pytest.mark.parametrize("true_hits", [12, 60, 110])
def test_a_pilots_floor_holds_for_any_pool(true_hits):
    rng, missed = np.random.default_rng(0), []
    hit, mu = np.arange(120) < true_hits, np.arange(120.0)
    for _ in range(1500):
        identities = rng.integers(2**63, size=120).astype(np.uint64)
        drawn, rest = pilot.draw(mu, identities, np.ones(120, bool), size=24, among=120)
        missed.append(hit[rest].sum() < floor(np.ones(96), np.ones(24), hit[drawn], 0.1))
    assert np.mean(missed) <= 0.1 + binomial_slack(0.1, 1500)
