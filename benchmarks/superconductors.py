"""The paper's superconductor study."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks import datasets

RESPONSE = "critical_temp"


@dataclass
class Superconductors:
    model: HistGradientBoostingRegressor
    features: list[str]
    training: pd.DataFrame
    validation: pd.DataFrame
    calibration: pd.DataFrame
    pool: pd.DataFrame
    candidates: pd.DataFrame
    threshold: float

    def designs(self, part):
        return part[["id", *self.features]]

    def fresh(self, count, rng, temperature=10):
        """New designs from the same proposal: pool rows drawn again, each nudged so that none was frozen."""
        weights = np.exp(self.model.predict(self.pool[self.features]) / temperature)
        drawn = self.pool[self.features].iloc[rng.choice(len(weights), count, p=weights / weights.sum())]
        nudged = (drawn * (1 + 1e-7 * rng.standard_normal(drawn.shape))).round(8)
        return nudged.set_axis(pd.Index([f"n{row}" for row in range(count)], name="id")).reset_index()

    def calibrate(self, client, name, *, model=None, candidates=None, **recipe):
        study = client.create_study(
            RESPONSE, client.upload_surrogate(self.model if model is None else model), name=name, unit="K"
        )
        client.put_table(study, "training", self.training[["id"]])
        client.put_table(study, "validation", self.designs(self.validation))
        client.put_table(study, "calibration", self.designs(self.calibration))
        client.put_table(study, "candidates", self.designs(self.candidates if candidates is None else candidates))
        # Every seed and method draws on the same measurements, and nothing is tuned on them.
        client.freeze(study, reuse_calibration=True, **recipe)
        return client.add_responses(study, self.calibration[["id", RESPONSE]])


def superconductors(seed):
    rng = np.random.default_rng(seed)
    table = datasets.frame("superconductivity")
    features = list(table.columns[1:-1])
    table = table[table[RESPONSE] >= 4.02].rename_axis("id").reset_index().sample(frac=1, random_state=rng)
    ends = np.round(len(table) * np.array([0, 0.6, 0.6 + 0.2 * 0.2, 0.6 + 0.2 * 0.65, 0.8, 1])).astype(int)
    training, validation, calibration, _, pool = (table.iloc[ends[part] : ends[part + 1]] for part in range(5))
    model = HistGradientBoostingRegressor(max_iter=200, max_depth=4, learning_rate=0.05, random_state=seed)
    model.fit(training[features], training[RESPONSE])
    candidates = pool.iloc[datasets.gibbs_sample(model.predict(pool[features]) / 10, 200, rng)]
    return Superconductors(
        model, features, training, validation, calibration, pool, candidates, training[RESPONSE].quantile(0.8)
    )
