"""Selection against nonconform's, on the same arrays in one run. nonconform needs Python 3.12.

uv run --isolated --python 3.12 --with nonconform python -m benchmarks.selection
"""

import timeit

import numpy as np
from nonconform.fdr import weighted_false_discovery_control_from_arrays

from benchmarks.reporting import print_table
from tiltcert.conformal.bounds import Calibration, Scored
from tiltcert.conformal.selection import select


def tilted(mu):
    return Scored(mu, np.ones(len(mu)), 0.5 * mu, np.zeros(len(mu), bool))


def compare(count, *, with_nonconform):
    rng = np.random.default_rng(0)
    rows, candidates = tilted(rng.normal(0, 1, 2000)), tilted(rng.normal(0.5, 1, count))
    responses = rows.mu + rng.normal(0, 0.3, 2000)

    def ours():
        # ξ = 1 is nonconform's default, deterministic pruning.
        return select(Calibration(rows, responses), candidates, threshold=0, fdr=0.1, score="residual", xi=1)

    def theirs():
        return weighted_false_discovery_control_from_arrays(
            p_values=p_values,
            test_scores=candidates.mu,
            calib_scores=rows.mu - responses,
            test_weights=np.exp(candidates.log_weight),
            calib_weights=np.exp(rows.log_weight),
            alpha=0.1,
        )

    p_values, selected = ours()
    seconds = min(timeit.repeat(ours, number=1, repeat=3))
    if not with_nonconform:
        return [f"{count:,}", f"{selected.sum():,}", f"{seconds:.3f} s", "–", "–"]
    assert (theirs() == selected).all()
    other = min(timeit.repeat(theirs, number=1, repeat=3))
    return [f"{count:,}", f"{selected.sum():,}", f"{seconds:.4f} s", f"{other:.2f} s", f"{other / seconds:,.0f}×"]


if __name__ == "__main__":
    results = [compare(10_000, with_nonconform=True), compare(1_000_000, with_nonconform=False)]
    print_table(["Candidates", "Selected", "tiltcert", "nonconform, same set", "Ratio"], results)
