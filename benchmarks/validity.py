"""Do the promises hold? Coverage and false discovery rate for each setting and weight method.

python -m benchmarks.validity [--seeds 40] [--first-seed 1000] [--quantile 0.8] [--only TEXT] [--jobs 2]
"""

import argparse

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from benchmarks.reporting import mean_and_error, print_table, with_error
from benchmarks.scenarios import settings
from tiltcert.conformal.bounds import Calibration
from tiltcert.conformal.selection import select
from tiltcert.conformal.weights import WeightRecipe, fit_weights, frozen

LEVEL = 0.1
# Each method selects as it is meant to: `pooled` with residual p-values is the paper's proposal.
METHODS = {"uniform": "clipped", "pooled": "residual", "auto": "clipped"}
FIGURES = {"coverage": 3, "among bounded": 2, "certified": 2, "FDR": 3, "true hits": 1}


def trial(campaign, method, xi, quantile):
    """FIGURES for one campaign."""
    weights = fit_weights(
        WeightRecipe(method), campaign.calibration, campaign.candidates, validation=campaign.validation
    )
    calibration = Calibration(frozen(campaign.calibration, weights.calibration), campaign.calibration_responses)
    candidates, truth = frozen(campaign.candidates, weights.candidates), campaign.candidate_responses
    threshold = float(np.quantile(campaign.training_responses, quantile))
    verdicts = calibration.judge(candidates, threshold=threshold, alpha=LEVEL)
    _, selected = select(calibration, candidates, threshold=threshold, fdr=LEVEL, score=METHODS[method], xi=xi)
    # A response that ties with its bound is covered, whichever way the subtraction rounded.
    covered, bounded = truth >= verdicts.lower_bound - 1e-12, np.isfinite(verdicts.lower_bound)
    return [
        covered.mean(),
        covered[bounded].mean() if bounded.any() else np.nan,
        verdicts.certified.mean(),
        (selected & (truth < threshold)).sum() / max(1, selected.sum()),
        (selected & (truth >= threshold)).sum(),
    ]


def run(setting, seeds, methods=METHODS, quantile=0.8):
    """Method → (figure, seed)."""
    with threadpool_limits(1):
        campaigns = [(settings()[setting](seed), np.random.default_rng([seed, 1]).random()) for seed in seeds]
        return {method: np.array([trial(one, method, xi, quantile) for one, xi in campaigns]).T for method in methods}


def misses_target(figures):
    (coverage, coverage_error), (fdr, fdr_error) = mean_and_error(figures[0]), mean_and_error(figures[3])
    return coverage + 2 * coverage_error < 0.89 or fdr - 2 * fdr_error > 0.11


def summary(results, method):
    figures = np.array([result[method] for result in results.values()])
    means = figures.mean(axis=2)
    return [
        f"`{method}`",
        f"{means[:, 0].min():.3f}",
        f"{means[:, 3].max():.3f}",
        f"{sum(map(misses_target, figures))} of {len(figures)}",
        with_error(figures[:, 2].mean(axis=0)),
        with_error(figures[:, 4].mean(axis=0), 1),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--quantile", type=float, default=0.8, help="of the training responses: the threshold")
    parser.add_argument("--only", default="")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    names = [name for name in settings() if options.only in name]
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    results = dict(
        zip(
            names,
            Parallel(options.jobs)(delayed(run)(name, seeds, quantile=options.quantile) for name in names),
            strict=True,
        )
    )

    header = ["Weights", "Worst coverage", "Worst FDR", "Settings off target", "Certified", "True hits"]
    print_table(header, [summary(results, method) for method in METHODS])
    print_table(
        ["Setting", "Weights", *(figure[0].upper() + figure[1:] for figure in FIGURES)],
        [
            [
                name if method == "uniform" else "",
                f"`{method}`",
                *map(with_error, result[method], FIGURES.values()),
            ]
            for name, result in results.items()
            for method in METHODS
        ],
    )


if __name__ == "__main__":
    main()
