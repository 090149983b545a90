"""Do the promises hold on the rows that people act on? For a lab that brings its own model.

python -m benchmarks.validity [--seeds 30] [--first-seed 2000] [--only TEXT] [--jobs 2]
"""

import numpy as np
import pandas as pd

from benchmarks import real_work, scenarios
from benchmarks.reporting import over_settings, print_table, runs_of, worst
from tiltcert.conformal import pilot
from tiltcert.conformal.bounds import Calibration, relative_weights
from tiltcert.conformal.floor import Plates, Ranked
from tiltcert.conformal.selection import select
from tiltcert.conformal.weights import WeightRecipe, fit_weights, frozen

LEVEL = 0.1
# Thresholds, as quantiles of the training responses. Figures that name none are at the first.
QUANTILES = (0.8, 0.95, 0.99)
WELLS = (24, 96)
SUITES = {"The sixty": scenarios.settings, "Real work": real_work.settings}


def trials(setting, seed):
    """A row of figures for each way to weigh, and for a pilot."""
    campaign = (scenarios.settings() | real_work.settings())[setting](seed)
    rng = np.random.default_rng([seed, 1])
    rows = [{"way": "a pilot of 24"} | _pilot_floors(campaign)]
    for method in ("uniform", "pooled", "auto"):
        if not (used := campaign.without_repeats(rng) if method == "auto" else campaign):
            continue  # the freeze is refused
        weights = fit_weights(WeightRecipe(method), used.calibration, used.candidates, validation=used.validation)
        rows.append({"way": f"`{method}`"} | _verdicts(used, weights, method, rng.random(), method == "auto"))
        if method == "auto":
            rows[-1] |= _floors(used, weights)
            rows.append({"way": "`auto`, no ceiling"} | _verdicts(used, weights, method, rng.random(), False))
    return rows


def _verdicts(campaign, weights, method, xi, has_ceiling):
    rows = frozen(campaign.calibration, weights.calibration)
    calibration = Calibration(rows, campaign.calibration_responses, has_ceiling=has_ceiling)
    candidates, truth = frozen(campaign.candidates, weights.candidates), campaign.candidate_responses
    figures = {}
    for quantile, threshold in reversed(list(zip(QUANTILES, _thresholds(campaign), strict=True))):
        verdicts = calibration.judge(candidates, threshold=threshold, alpha=LEVEL)
        figures[f"missed at {quantile}"] = _share(truth < threshold, verdicts.certified)
    # `pooled` with residual p-values is the paper's proposal.
    score = "residual" if method == "pooled" else "clipped"
    _, selected = select(calibration, candidates, threshold=threshold, fdr=LEVEL, score=score, xi=xi)
    # A response that ties with its bound is covered, whichever way the subtraction rounded.
    covered = truth >= verdicts.lower_bound - 1e-12
    return figures | {
        "coverage": covered.mean(),
        "best 24": covered[np.lexsort((candidates.mu, verdicts.lower_bound))[-24:]].mean(),
        "true certified": (verdicts.certified & (truth >= threshold)).sum(),
        "FDR": _share(truth < threshold, selected),
        "true selected": (selected & (truth >= threshold)).sum(),
    }


def _floors(campaign, weights):
    uncapped = weights.rule.log_weight(campaign.calibration)
    of_rows, of_candidates = (relative_weights(each, uncapped.max()) for each in (uncapped, weights.candidates))
    plates = []
    for threshold in _thresholds(campaign):
        rows = _ranked(campaign.calibration, threshold, of_rows)
        candidates = _ranked(campaign.candidates, threshold, of_candidates)
        hits = campaign.calibration_responses >= threshold
        sized = Plates(rows, hits, candidates, _distinct(campaign.candidates), max(WELLS))
        plates += [(sized.of_size(min(wells, sized.largest), LEVEL), threshold) for wells in WELLS]
    return _fate(plates, campaign.candidate_responses)


def _pilot_floors(campaign):
    designs, truth, size = campaign.candidates, campaign.candidate_responses, pilot.USUAL_SIZE
    plates = []
    for wells in WELLS:
        drawn, rest = pilot.draw(designs.mu, designs.keys, _distinct(designs), size=size, among=size + wells)
        for threshold in _thresholds(campaign) if len(rest) else ():
            rows = _ranked(designs.take(drawn), threshold, np.ones(size))
            candidates = _ranked(designs, threshold, np.ones(len(designs)))
            sized = Plates(rows, truth[drawn] >= threshold, candidates, np.isin(np.arange(len(designs)), rest), wells)
            plates.append((sized.of_size(sized.largest, LEVEL), threshold))
    return _fate(plates, truth) if plates else {}


def _fate(plates, truth):
    floors = np.array([plate.floor for plate, _ in plates])
    hits = np.array([(truth[plate.members] >= threshold).sum() for plate, threshold in plates])
    return {"floor missed": (hits < floors).mean(), "floor": floors.mean(), "hits": hits.mean()}


def _thresholds(campaign):
    return np.quantile(campaign.training_responses, QUANTILES).tolist()


def _ranked(designs, threshold, weights):
    return Ranked((designs.mu - threshold) / designs.sigma, designs.keys, weights)


def _distinct(designs):
    return ~pd.Series(designs.keys).duplicated().to_numpy()


def _share(missed, chosen):
    return (missed & chosen).sum() / max(1, chosen.sum())


def report(title, runs):
    print(f"{title}: {runs['setting'].nunique()} settings\n")
    missed = [f"missed at {quantile}" for quantile in QUANTILES]
    print_table(
        [
            "Weights",
            "Worst coverage",
            "Of the best 24",
            "Certified that miss",
            "Worst FDR",
            "True certified",
            "True selected",
        ],
        [
            [
                way,
                *(worst(of_way, [figure], min) for figure in ("coverage", "best 24")),
                *(worst(of_way, figures, max) for figures in (missed, ["FDR"])),
                *(f"{over_settings(of_way, figure):.1f}" for figure in ("true certified", "true selected")),
            ]
            for way, of_way in runs.dropna(subset="coverage").groupby("way", sort=False)
        ],
    )
    print_table(
        ["Floors from", "Missed", "In the worst setting", "Share of the true hits"],
        [
            [
                way,
                f"{over_settings(of_way, 'floor missed'):.3f}",
                worst(of_way, ["floor missed"], max),
                f"{over_settings(of_way, 'floor') / over_settings(of_way, 'hits'):.1%}",
            ]
            for way, of_way in runs.dropna(subset="floor").groupby("way")
        ],
    )
    refused = (runs["way"] == "`uniform`").sum() - (runs["way"] == "`auto`").sum()
    print(f"Freezes refused under `auto`: {refused}\n")


def main():
    runs = runs_of(__doc__, [name for settings in SUITES.values() for name in settings()], trials, seeds=30)
    for title, settings in SUITES.items():
        if len(of_suite := runs[runs["setting"].isin(list(settings()))]):
            report(title, of_suite)


if __name__ == "__main__":
    main()
