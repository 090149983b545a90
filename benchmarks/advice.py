"""When nothing is promised, does it help to follow the advice? Through the real service.

python -m benchmarks.advice [--seeds 10] [--first-seed 2000] [--only TEXT] [--jobs 2]
"""

import numpy as np
import pandas as pd

from benchmarks import scenarios
from benchmarks.reporting import print_table, runs_of
from benchmarks.servers import scratch_client

WELLS = 96
SETTINGS = [
    f"{data}, {way}" for data in ("superconductivity", "aqsoldb", "poelwijk-red") for way in ("gibbs", "top", "unseen")
]
# Calibration rows, the share of their assays that is missing, and the threshold as a training quantile.
TROUBLES = {
    "few rows": (60, 0, 0.8),
    "missing assays": (400, 0.15, 0.8),
    "a high threshold": (400, 0, 0.95),
    "a threshold out of reach": (400, 0, 1),
}


def trials(setting, seed):
    campaign, rng = scenarios.settings()[setting](seed), np.random.default_rng([seed, 3])
    features = [f"x{column}" for column in range(campaign.candidates.numbers.shape[1])]
    history, candidates = (
        pd.DataFrame(designs.numbers, columns=features).assign(mu=designs.mu, id=range(len(designs)))
        for designs in (campaign.calibration, campaign.candidates)
    )
    rows = []
    with scratch_client() as client:
        for trouble, (size, missing, quantile) in TROUBLES.items():
            threshold = float(np.quantile(campaign.training_responses, quantile))
            measured = campaign.calibration_responses[:size]
            calibration = history[:size].assign(**{trouble: np.where(rng.random(size) < missing, np.nan, measured)})
            asked = {"candidates": candidates, "features": features, "response": trouble}
            certificate = client.run_study(calibration=calibration, held_out=True, threshold=threshold, **asked)
            if not certificate["summary"]["certified"]:
                advice = client.advice(certificate)
                helped = _follow(client, advice, certificate, asked, measured, campaign.candidate_responses)
                rows.append({"trouble": trouble, "remedy": advice["remedy"], "helped": helped})
    return rows


def _follow(client, advice, certificate, asked, measured, truth):
    """A remedy helps if something is then promised. To give up is right if a pilot would have promised nothing."""
    study, threshold = certificate["study"], certificate["threshold"]
    if advice["remedy"] == "plate":
        return client.certify(study, threshold, wells=WELLS).plate["hits_at_least"] > 0
    if advice["remedy"] == "repeat-assays":
        for id in advice["assays_to_repeat"]:
            client.correct(study, id, measured[int(id)], "Repeated.")
        return client.certify(study, threshold)["summary"]["certified"] > 0
    size = advice["pilot"]["pilot"] if advice["pilot"] else 24
    pilot = client.draw_pilot(**asked, wells=WELLS, pilot=size)
    results = [{"id": row["id"], asked["response"]: truth[int(row["id"])]} for row in client.rows(pilot, "calibration")]
    client.calibrate(pilot, [results])
    floor = client.certify(pilot, threshold, wells=WELLS).plate["hits_at_least"]
    return (floor > 0) == (advice["remedy"] == "pilot")


def main():
    runs = runs_of(__doc__, SETTINGS, trials, seeds=10)
    cases = [*runs.groupby("remedy"), ("all", runs)]
    print_table(
        ["Advice", "Cases", "Helped"], [[remedy, len(each), f"{each['helped'].mean():.0%}"] for remedy, each in cases]
    )


if __name__ == "__main__":
    main()
