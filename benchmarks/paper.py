"""The paper's superconductor and stress-test tables, through a running server.

python -m benchmarks.paper [--seeds 30] [--stress-seeds 200]
"""

import argparse
from collections import defaultdict

import numpy as np
import pandas as pd

from benchmarks import servers
from benchmarks.reporting import print_table, with_error
from benchmarks.superconductors import RESPONSE, superconductors

ALPHAS = (0.05, 0.1, 0.15, 0.2)
PAPER_RANGE = (0.01, 100)


class Tally:
    """Figures by name, one value for each seed."""

    def __init__(self):
        self._values = defaultdict(list)

    def add(self, name, value):
        self._values[name].append(value)

    def add_rule(self, rule, chosen, truth, threshold):
        self.add(f"{rule}: certified", chosen.mean())
        self.add(f"{rule}: false among certified", (truth[chosen] < threshold).mean() if chosen.any() else np.nan)
        self.add(f"{rule}: mean response", truth[chosen].mean() if chosen.any() else np.nan)

    def add_certificate(self, rule, certificate, truth):
        rows = pd.DataFrame(certificate["results"])
        covered, certified = ~(truth < rows["lower_bound"].to_numpy(float)), rows["certified"].to_numpy()
        self.add_rule(rule, certified, truth, certificate["threshold"])
        self.add(f"{rule}: coverage", covered.mean())
        self.add(f"{rule}: coverage among certified", covered[certified].mean() if certified.any() else np.nan)
        if "selected" in rows:
            self.add(f"{rule}: true hits selected", (truth[rows["selected"]] >= certificate["threshold"]).sum())

    def print(self, paper):
        rows = []
        for name, figure in paper.items():
            digits = 1 if np.nanmean(self._values[name]) > 5 else 3
            rows.append(
                [name, "–" if figure is None else f"{figure:.{digits}f}", with_error(self._values[name], digits)]
            )
        print_table(["Figure", "Paper", "Ours"], rows)


def each(rule, **figures):
    return {f"{rule}: {name.replace('_', ' ')}": figure for name, figure in figures.items()}


SUPERCONDUCTORS = {
    **each("μ ≥ τ", certified=0.832, false_among_certified=0.073, mean_response=105.2),
    **each("`uniform`", certified=0.553, coverage=0.893, false_among_certified=0.021, mean_response=113.9),
    **each("`pooled`", certified=0.519, coverage=0.922, false_among_certified=0.019, mean_response=114.7),
    **each("`auto`", certified=None, coverage=None, false_among_certified=None, mean_response=None),
    **each("`pooled`, α = 0.05", certified=0.400, coverage=0.978),
    **each("`pooled`, α = 0.15", certified=0.604, coverage=0.861),
    **each("`pooled`, α = 0.2", certified=0.704, coverage=0.828),
    **dict.fromkeys(["`pooled`: T̂", "`validation`: T̂", "`pooled`: true hits selected", "`auto`: true hits selected"]),
}
STRESS = {
    **{f"`{method}`: T̂": figure for method, figure in {"validation": 0.138, "ess": 0.285, "grid": 0.352}.items()},
    "`pooled`, λ = 0.5: T̂": 0.315,
    "`pooled`, λ = 0.6: T̂": 0.357,
    **{
        f"`fixed`, α = {alpha}: certified": figure
        for alpha, figure in zip(ALPHAS, (0.003, 0.167, 0.237, 0.285), strict=True)
    },
    **each("μ ≥ τ", false_among_certified=0.590),
    **each("`uniform`", false_among_certified=0.227),
    **each("`fixed`, α = 0.1", false_among_certified=0.004, coverage=0.990, coverage_among_certified=None),
    **each("`auto`", certified=None, coverage=None),
    **each("`auto`, 1,600 rows", certified=None, coverage=None),
    **each("`pooled`, 1,600 rows", certified=None, coverage=None),
}


def run_superconductors(client, seed, tally):
    study = superconductors(seed)
    truth, threshold = study.candidates[RESPONSE].to_numpy(), study.threshold
    tally.add_rule("μ ≥ τ", study.model.predict(study.candidates[study.features]) >= threshold, truth, threshold)
    for method, score in {
        "uniform": "clipped",
        "validation": "residual",
        "pooled": "residual",
        "auto": "clipped",
    }.items():
        calibrated = study.calibrate(client, f"{method}-{seed}", method=method, temperature_bounds=PAPER_RANGE)
        tally.add(f"`{method}`: T̂", calibrated["weights"]["temperature"])
        tally.add_certificate(f"`{method}`", client.certify(calibrated, threshold, fdr=0.1, fdr_score=score), truth)
    for alpha in ALPHAS:
        tally.add_certificate(f"`pooled`, α = {alpha}", client.certify(f"pooled-{seed}", threshold, alpha=alpha), truth)


def stress_designs(x, prefix, rng):
    def bump(centre, width):
        return np.exp(-((x - centre) ** 2) / (2 * width**2))

    truth, beyond = (
        1.15 + 0.65 * bump(1.85, 0.28) - 0.80 * bump(2.58, 0.32) + 0.05 * np.sin(3 * x),
        np.maximum(x - 1.5, 0),
    )
    mu = truth + 0.08 * np.sin(4 * x) + 0.14 * beyond + 1.25 * bump(2.58, 0.38)
    sigma, measured = 0.08 + 0.22 * beyond + 0.12 * bump(2.60, 0.35), truth + rng.normal(0, 0.05, len(x))
    return pd.DataFrame(
        {"id": [f"{prefix}{row}" for row in range(len(x))], "x": x, "mu": mu, "sigma": sigma, "y": measured}
    )


def run_stress(client, seed, tally):
    rng, response = np.random.default_rng(seed), f"y{seed}"

    def history(count, prefix):
        x = np.where(rng.random(count) < 0.9, rng.uniform(-1.5, 1.5, count), rng.uniform(1.55, 3, count))
        return stress_designs(x, prefix, rng)

    support = stress_designs(np.linspace(1.55, 3, 1000), "s", rng)
    gibbs = np.exp(support["mu"] / 0.35)
    candidates = stress_designs(rng.choice(support["x"], 300, p=gibbs / gibbs.sum()), "c", rng)
    truth, validation = candidates["y"].to_numpy(), history(80, "v")

    def opened(calibration, **tables):
        study = client.create_study(response, features=["x"])
        for role, table in {
            "calibration": calibration,
            "validation": validation,
            "candidates": candidates,
            **tables,
        }.items():
            client.put_table(study, role, table.drop(columns="y"))
        return study

    def calibrated(calibration, **recipe):
        study = client.freeze(
            opened(calibration), held_out=True, reuse_calibration=True, temperature_bounds=PAPER_RANGE, **recipe
        )
        return client.add_responses(study, calibration, column="y")

    small, large = history(80, "h"), history(1600, "l")
    study = opened(small, support=support)
    fits = {f"`{method}`": {"method": method} for method in ("validation", "ess", "grid")}
    fits |= {f"`pooled`, λ = {share}": {"method": "pooled", "candidate_fraction": share} for share in (0.5, 0.6)}
    for name, recipe in fits.items():
        planned = client.freeze(study, dry_run=True, held_out=True, temperature_bounds=PAPER_RANGE, **recipe)
        tally.add(f"{name}: T̂", planned["weights"]["temperature"])

    tally.add_rule("μ ≥ τ", candidates["mu"].to_numpy() >= 1.45, truth, 1.45)
    fixed = calibrated(small, method="fixed", temperature=0.35)
    for alpha in ALPHAS:
        tally.add_certificate(f"`fixed`, α = {alpha}", client.certify(fixed, 1.45, alpha=alpha), truth)
    for rows, label, methods in ((small, "", ("uniform", "auto")), (large, ", 1,600 rows", ("pooled", "auto"))):
        for method in methods:
            tally.add_certificate(f"`{method}`{label}", client.certify(calibrated(rows, method=method), 1.45), truth)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--stress-seeds", type=int, default=200)
    options = parser.parse_args()
    for run, seeds, paper in (
        (run_superconductors, options.seeds, SUPERCONDUCTORS),
        (run_stress, options.stress_seeds, STRESS),
    ):
        tally = Tally()
        with servers.tiltcert() as server, server.client() as client:
            for seed in range(seeds):
                run(client, seed, tally)
        tally.print(paper)


if __name__ == "__main__":
    main()
