"""Confidence sets under feedback shift, against the authors' table on the Poelwijk landscape.

python -m benchmarks.design_sets [--trials 500] [--jobs 2] [--plot docs/tradeoff.png]
"""

import argparse
from itertools import product

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.reporting import print_table, with_error
from tiltcert.conformal import ridge
from tiltcert.conformal.feedback import Campaign, ConfidenceSet, Rule

STEP = 0.02
GRID = STEP * np.arange(111)
INVERSE_TEMPERATURES = (0, 2, 4, 6)
# Fannjiang et al.'s stored 2,000 trials a setting: coverage, mean width and mean prediction at each λ.
AUTHORS = {
    ("blue", 96): ([0.903, 0.912, 0.921, 0.924], [0.715, 0.929, 1.348, 1.692], [0.44, 0.67, 0.98, 1.20]),
    ("blue", 192): ([0.896, 0.916, 0.910, 0.910], [0.547, 0.672, 0.861, 1.138], [0.45, 0.83, 1.18, 1.33]),
    ("blue", 384): ([0.898, 0.907, 0.910, 0.913], [0.450, 0.546, 0.601, 0.617], [0.45, 0.81, 1.12, 1.27]),
    ("red", 96): ([0.920, 0.919, 0.914, 0.931], [0.610, 0.828, 1.221, 1.657], [0.23, 0.40, 0.62, 0.85]),
    ("red", 192): ([0.909, 0.902, 0.906, 0.917], [0.525, 0.740, 1.072, 1.481], [0.23, 0.46, 0.74, 0.98]),
    ("red", 384): ([0.912, 0.910, 0.900, 0.916], [0.448, 0.629, 0.838, 1.011], [0.23, 0.43, 0.70, 0.88]),
}


def library():
    return ridge.expand(2 * datasets.frame("poelwijk")[datasets.POELWIJK_SITES].to_numpy(float) - 1, 2)


def measure(colour, rows, rng):
    value, noise = (datasets.frame("poelwijk")[column].to_numpy()[rows] for column in (colour, f"{colour}_noise_sd"))
    return np.maximum(0, value + noise * rng.standard_normal(len(rows)))


def campaign(terms, colour, size, rng):
    measured = rng.integers(len(terms), size=size)
    return Campaign(
        terms, np.zeros(len(terms)), measured, measure(colour, measured, rng), penalty=10 if size == 96 else 1
    )


def trials(colour, size, inverse_temperature, count):
    """(3, count): covered, width and prediction. A response counts as its nearest grid value."""
    rng, terms, results = np.random.default_rng([size, inverse_temperature, len(colour)]), library(), []
    with threadpool_limits(1):
        for _ in range(count):
            fitted = campaign(terms, colour, size, rng)
            (design,) = drawn = fitted.draw(inverse_temperature, 1, rng)
            kept = ConfidenceSet(fitted, design, Rule(inverse_temperature, 0.1, "feedback", "both")).keeps(GRID)
            nearest = np.abs(GRID - measure(colour, drawn, rng)).argmin()
            results.append([kept[nearest], STEP * kept.sum(), fitted.mu[design]])
    return np.transpose(results)


def plot(results, path):
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    for axes, colour in zip(figure.subplots(1, 2, sharey=True), ("blue", "red"), strict=True):
        for size in (96, 192, 384):
            _, width, prediction = np.transpose(
                [results[colour, size, value].mean(axis=1) for value in INVERSE_TEMPERATURES]
            )
            (line,) = axes.plot(prediction, width, "o-", markersize=4, label=f"n = {size}")
            _, width, prediction = AUTHORS[colour, size]
            axes.plot(prediction, width, "x", color=line.get_color(), label="authors" if size == 384 else None)
        axes.set(title=f"{colour}, λ = 0, 2, 4, 6", xlabel="Mean prediction", ylabel="Mean width" * (colour == "blue"))
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--plot")
    options = parser.parse_args()
    settings = [(*setting, value) for setting, value in product(AUTHORS, INVERSE_TEMPERATURES)]
    results = dict(
        zip(settings, Parallel(options.jobs)(delayed(trials)(*one, options.trials) for one in settings), strict=True)
    )
    rows = []
    for (colour, size, value), ours in results.items():
        theirs = np.array(AUTHORS[colour, size])[:, INVERSE_TEMPERATURES.index(value)]
        pairs = zip(theirs, ours, (3, 3, 2), strict=True)
        rows.append(
            [f"{colour}, {size}", value, *(f"{a:.{digits}f} / {with_error(b, digits)}" for a, b, digits in pairs)]
        )
    print_table(["Colour, n", "λ", "Coverage: authors / ours", "Mean width", "Mean prediction"], rows)
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
