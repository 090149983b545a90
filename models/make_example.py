"""Makes the simulated campaign in this folder. No value in it was measured in a lab.

A reaction's yield rises with temperature and catalyst until the product starts to decompose. The surrogate was
trained on mild runs, so it misses most of that loss, and its optimiser heads straight for it.
"""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

RANGES = {"temperature": (40, 140), "catalyst": (0.5, 5), "hours": (1, 12), "solvent_ratio": (0.1, 0.9)}

folder = Path(__file__).parent
rng = np.random.default_rng(0)


def designs(count, prefix):
    frame = pd.DataFrame({name: rng.uniform(*ends, count).round(2) for name, ends in RANGES.items()})
    return frame.set_axis(pd.Index([f"{prefix}{row:04d}" for row in range(count)], name="id"))


def assay(frame):
    heat, catalyst, hours, solvent = ((frame[name] - low) / (high - low) for name, (low, high) in RANGES.items())
    formed = 8 + 30 * heat + 24 * catalyst + 18 * hours + 8 * solvent
    decomposed = 10 / (1 + np.exp(-(heat + catalyst - 1.3) * 10))
    return (formed - decomposed + rng.normal(0, 2, len(frame))).clip(0, 100).round(1).rename("yield")


def main():
    training, calibration = designs(300, "t"), designs(1500, "h")
    # Earlier rounds were run in mild conditions, and the model was trained on those alone.
    training[["temperature", "catalyst"]] = (training[["temperature", "catalyst"]] * [0.7, 0.7] + [12, 0.15]).round(2)
    responses = assay(training)
    surrogate = make_pipeline(StandardScaler(), Ridge(1.0)).fit(training, responses)
    pool = designs(9000, "c")
    energy = surrogate.predict(pool) / 5
    candidates = pool.iloc[np.sort(np.argsort(-(energy + rng.gumbel(size=len(pool))))[:200])]

    joblib.dump(surrogate, folder / "surrogate.joblib")
    training.join(responses).to_csv(folder / "training.csv")
    calibration.join(assay(calibration)).to_csv(folder / "calibration.csv")
    candidates.to_csv(folder / "candidates.csv")
    assay(candidates).to_csv(folder / "outcomes.csv")

    # For a lab with no model of its own.
    history = designs(400, "m")
    history.join(assay(history)).to_csv(folder / "history.csv")
    designs(1000, "d").to_csv(folder / "library.csv")


if __name__ == "__main__":
    main()
