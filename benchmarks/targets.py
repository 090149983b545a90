"""Do floors and the false discovery rate hold for several criteria at once? Through the real service.

python -m benchmarks.targets [--seeds 40] [--first-seed 2000] [--only TEXT] [--jobs 2]
"""

from functools import cache

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.ensemble import RandomForestRegressor

from benchmarks import datasets, real_work
from benchmarks.reporting import print_table, runs_of, with_error
from benchmarks.servers import scratch_client

WELLS, FDR = 96, 0.3
BIOGEN = {
    "clearance": "LOG HLM_CLint (mL/min/kg)",
    "solubility": "LOG SOLUBILITY PH 6.8 (ug/mL)",
    "efflux": "LOG MDR1-MDCK ER (B-A/A-B)",
}
PROFILES = {
    "Biogen, two": {"clearance": (-np.inf, 1.0), "solubility": (1.5, np.inf)},
    "Biogen, three": {"clearance": (-np.inf, 1.0), "solubility": (1.5, np.inf), "efflux": (-np.inf, 0.3)},
    "Poelwijk, a window": {"red": (0.2, np.inf), "blue": (0.15, 0.6)},
}
# In a cascade, each later property is measured only where the first passed.
WAYS = ("as the history", "shifted", "cascade")


@cache
def measured(profile):
    """The features and the responses of the designs that have every one."""
    names = list(PROFILES[profile])
    if profile.startswith("Poelwijk"):
        frame = datasets.frame("poelwijk")
        return frame[datasets.POELWIJK_SITES].to_numpy(float), frame[names]
    frame = datasets.frame("biogen_adme").rename(columns={column: name for name, column in BIOGEN.items()})
    frame = frame.dropna(subset=names).reset_index()
    return real_work.fingerprints(frame["SMILES"]), frame[names]


def trials(setting, seed):
    profile, way = setting.split("; ")
    limits, (x, y), rng = PROFILES[profile], measured(profile), np.random.default_rng(seed)
    training, calibration, candidates = np.array_split(rng.permutation(len(y))[:2400], 3)
    forests = {
        name: RandomForestRegressor(60, max_features=0.3, oob_score=True, random_state=0).fit(x[training], values)
        for name, values in y.iloc[training].items()
    }
    mu = pd.DataFrame({name: forest.predict(x) for name, forest in forests.items()})
    errors = pd.Series(
        {name: np.std(forest.oob_prediction_ - y[name].iloc[training]) for name, forest in forests.items()}
    )
    # How far inside its window each prediction is.
    margins = pd.DataFrame({name: np.minimum(mu[name] - low, high - mu[name]) for name, (low, high) in limits.items()})
    passes = pd.DataFrame({name: y[name].between(low, high) for name, (low, high) in limits.items()})
    is_hit = passes.all(axis=1).to_numpy()
    if way == "shifted":
        energy = 6 * rankdata((margins / errors).min(axis=1).iloc[candidates]) / len(candidates)
        candidates = candidates[datasets.gibbs_sample(energy, 200, rng)]
    responses = y.copy()
    if way == "cascade":
        responses.loc[~passes.iloc[:, 0], y.columns[1:]] = np.nan

    table = pd.DataFrame(x).add_prefix("x").join(mu.add_prefix("mu_")).assign(id=range(len(y)))
    targets = [
        {"response": name, "error": errors[name]}
        | {end: value for end, value in (("at_least", low), ("at_most", high)) if np.isfinite(value)}
        for name, (low, high) in limits.items()
    ]
    with scratch_client() as client:
        plate = client.run_study(
            calibration=table.join(responses).iloc[calibration],
            candidates=table.iloc[candidates],
            features=[name for name in table if name.startswith("x")],
            targets=targets,
            held_out=True,
            wells=WELLS,
        )
        selection = client.certify(plate["study"], fdr=FDR)
    made, selected = (is_hit[each.order()["id"].astype(int)] for each in (plate, selection))
    by_one = {f"by {name}": is_hit[margins[name].iloc[candidates].nlargest(WELLS).index].sum() for name in limits}
    floor = plate.plate["hits_at_least"]
    figures = {"floor missed": float(made.sum() < floor), "floor": floor, "hits": made.sum(), "selected": len(selected)}
    return [figures | by_one | {"FDR": (~selected).sum() / max(1, len(selected))}]


def main():
    runs = runs_of(__doc__, [f"{profile}; {way}" for profile in PROFILES for way in WAYS], trials, seeds=40)
    print_table(
        ["Setting", "Floor missed", "Floor", "Joint hits", "By the best one property", f"FDR at {FDR}", "Selected"],
        [
            [
                setting,
                with_error(each["floor missed"], 2),
                *(f"{each[figure].mean():.1f}" for figure in ("floor", "hits")),
                f"{each.filter(like='by ').mean().max():.1f}",
                with_error(each["FDR"], 2),
                f"{each['selected'].mean():.1f}",
            ]
            for setting, each in runs.groupby("setting", sort=False)
        ],
    )


if __name__ == "__main__":
    main()
