"""How many of a design problem's certified designs miss the threshold, with the ceiling and without it?

python -m benchmarks.design_lists [--seeds 30] [--first-seed 2000] [--only TEXT] [--jobs 2]
"""

import numpy as np

from benchmarks import datasets, design_sets
from benchmarks.reporting import print_table, runs_of, worst
from benchmarks.validity import LEVEL, QUANTILES
from tiltcert.conformal import ridge
from tiltcert.conformal.feedback import Campaign, ConfidenceSet, Rule

DRAWN = 12


def trials(setting, seed):
    (name, inverse_temperature), rng = setting.split(", λ = "), np.random.default_rng(seed)
    if name == "gb1":
        x, y = datasets.arrays("gb1")
        library = rng.choice(len(y), 5000, replace=False)
        terms, truth = ridge.expand(x[library], 1), y[library]
    else:
        terms = design_sets.library()
        truth = design_sets.measure(name, np.arange(len(terms)), rng)
    measured = rng.integers(len(terms), size=192)
    campaign = Campaign(terms, np.zeros(len(terms)), measured, truth[measured], penalty=1)
    rule = Rule(float(inverse_temperature), LEVEL, "feedback", "lower")
    designs = campaign.draw(rule.inverse_temperature, DRAWN, rng)
    grid = np.linspace(-1, 2, 151) * truth[measured].max()
    bounds = np.array(
        [(ConfidenceSet(campaign, design, rule).intervals(grid) or [(-np.inf,)])[0][0] for design in designs]
    )
    rows = []
    for way, lowest in {
        "no ceiling": bounds,
        "the ceiling": np.minimum(bounds, campaign.ceilings(designs, LEVEL)),
    }.items():
        row = {"way": way}
        for quantile, threshold in zip(QUANTILES, np.quantile(truth[measured], QUANTILES), strict=True):
            hits = truth[designs[lowest >= threshold]] >= threshold
            row |= {f"missed at {quantile}": (~hits).sum() / max(1, len(hits)), f"hits at {quantile}": hits.sum()}
        rows.append(row)
    return rows


def main():
    settings = [f"{name}, λ = {value}" for name in ("blue", "red", "gb1") for value in (2, 6)]
    runs = runs_of(__doc__, settings, trials, seeds=30)
    missed = [f"missed at {quantile}" for quantile in QUANTILES]
    print_table(
        ["With", "Certified that miss, at worst", f"True certified of {DRAWN}, at the 80th percentile"],
        [[way, worst(each, missed, max), f"{each['hits at 0.8'].mean():.1f}"] for way, each in runs.groupby("way")],
    )


if __name__ == "__main__":
    main()
