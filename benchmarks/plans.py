"""Is `plan`'s order as good as a plain model's, and do its floors hold? Through the real service.

python -m benchmarks.plans [--seeds 10] [--first-seed 2000] [--only TEXT] [--jobs 2]
"""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import RidgeCV

import tiltcert
from benchmarks import datasets, real_work
from benchmarks.reporting import over_settings, print_table, runs_of, with_error
from benchmarks.servers import scratch_client
from benchmarks.validity import QUANTILES
from tiltcert.planning import estimators
from tiltcert.planning.history import Designs

WELLS = 96
WRITTEN = {
    "gb1": ("id", "sequence"),
    "avgfp": ("variant", "mutations"),
    "chembl217_ki": ("canonical_smiles", "smiles"),
    "chembl259_ki": ("canonical_smiles", "smiles"),
}
PLAIN_MODELS = {
    "ridge": lambda: RidgeCV(np.logspace(-2, 4, 13)),
    "forest": lambda: RandomForestRegressor(100, max_features=0.3, random_state=0),
    "boosted": lambda: HistGradientBoostingRegressor(random_state=0),
}
FOUR_ROUNDS = {
    f"four rounds: {name.removeprefix('library: ')}": name
    for name in (
        "library: gb1, 1,000 and 6,000",
        "library: aqsoldb, 300 and 3,000",
        "library: superconductivity, 300 and 3,000",
    )
}


def designs(data, rows):
    """As the lab has them: one column of text, or the data set's own features."""
    if data in WRITTEN:
        return pd.DataFrame({"design": datasets.frame(data)[WRITTEN[data][0]].to_numpy()[rows]})
    return pd.DataFrame(datasets.arrays(data)[0][rows]).add_prefix("x")


def trials(setting, seed):
    work = real_work.works()[FOUR_ROUNDS.get(setting, setting)](seed)
    history = designs(work.data, work.history).assign(y=work.history_responses)
    library = designs(work.data, work.library).assign(id=lambda frame: frame.index)
    truth, thresholds = work.library_responses, np.quantile(work.history_responses, QUANTILES)
    rows = []
    with scratch_client() as client:
        for round in range(1, 5 if setting in FOUR_ROUNDS else 2):
            # Only one plate of a campaign is ordered, since every later round must know which rows a model chose.
            asked = thresholds[1:2] if setting in FOUR_ROUNDS else thresholds
            try:
                plans = [tiltcert.plan(history, library, response="y", threshold=each, client=client) for each in asked]
            except tiltcert.TiltcertError as error:
                assert error.code == "nothing-learned", error
                return [*rows, {"round": round, "stopped": 1}]
            orders = [plan.order()["id"].astype(int).to_numpy() for plan in plans]
            floors = np.array([plan.plate["hits_at_least"] for plan in plans])
            hits = np.array([(truth[order] >= each).sum() for order, each in zip(orders, asked, strict=True)])
            rows.append(
                {
                    "round": round,
                    "stopped": 0,
                    "floor missed": (hits < floors).mean(),
                    "floor": floors.mean(),
                    "hits": hits.mean(),
                }
            )
            if setting not in FOUR_ROUNDS:
                rows[0] |= _plain_hits(work, history, library, thresholds)
            made = library.iloc[orders[0]].drop(columns="id").assign(y=truth[orders[0]])
            history = pd.concat([history, made], ignore_index=True)
    return rows


def _plain_hits(work, history, library, thresholds):
    """Of each plain model's top 96, from the same encoding, all the history, and the same designs to choose from."""
    design = {"column": "design", "kind": WRITTEN[work.data][1]} if work.data in WRITTEN else None
    measured, offered = (frame.drop(columns=["y", "id"], errors="ignore") for frame in (history, library))
    if design:
        measured, offered = measured.astype(object), offered.astype(object)
    encoder = estimators.encoder(Designs(measured, design), is_canonical=False).fit(measured)
    keys = Designs(offered, design).keys
    is_new = ~np.isin(keys, Designs(measured, design).keys) & ~pd.Series(keys).duplicated().to_numpy()
    x, new = (np.asarray(encoder.transform(frame), np.float32) for frame in (measured, offered[is_new]))
    best = {
        name: np.argsort(model().fit(x, history["y"]).predict(new))[-WELLS:] for name, model in PLAIN_MODELS.items()
    }
    truth = work.library_responses[is_new]
    return {name: (truth[rows] >= thresholds[:, None]).sum(axis=1).mean() for name, rows in best.items()}


def main():
    runs = runs_of(__doc__, [*real_work.works(), *FOUR_ROUNDS], trials, seeds=10)
    print(f"Stopped, having learned nothing: {runs['stopped'].sum()} of {len(runs)} runs\n")
    runs = runs[runs["stopped"] == 0]
    in_rounds = runs["setting"].isin(list(FOUR_ROUNDS))
    rows, ratios = [], []
    for setting, each in runs[~in_rounds].groupby("setting", sort=False):
        best = each[list(PLAIN_MODELS)].mean().idxmax()
        ratios.append(each["hits"].mean() / each[best].mean())
        ahead = with_error((each["hits"] - each[best]) / each[best].mean(), 2)
        figures = [f"{each[figure].mean():.1f}" for figure in ("hits", "floor")]
        rows.append([setting, *figures, f"{each['floor missed'].mean():.2f}", f"{best} {each[best].mean():.1f}", ahead])
    if rows:
        print_table(["Setting", "True hits", "Floor", "Floor missed", "Best plain model", "`plan` ahead by"], rows)
        alike = runs[runs["setting"].str.match("library|replicates")]
        share = over_settings(alike, "floor") / over_settings(alike, "hits")
        print(f"Hits against the best plain model's, on average: {np.mean(ratios):.3f}")
        print(f"Floors, with a library like the history: {share:.1%}\n")
    print_table(
        ["Round", "Floor missed", "Floor", "True hits"],
        [
            [round, with_error(each["floor missed"], 2), f"{each['floor'].mean():.1f}", f"{each['hits'].mean():.1f}"]
            for round, each in runs[in_rounds].groupby("round")
        ],
    )


if __name__ == "__main__":
    main()
