"""What `plan` is timed against: its models on five folds, in plain scikit-learn, and the top 96. It promises nothing.

python -m benchmarks.plain_plan HISTORY LIBRARY
"""

import sys

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor, VotingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_validate
from sklearn.preprocessing import OneHotEncoder

history, library = (pd.read_csv(path, keep_default_na=False) for path in sys.argv[1:])
encoder = OneHotEncoder(sparse_output=False, handle_unknown="ignore", dtype=np.float32)
x = encoder.fit_transform([list(variant) for variant in history["variant"]])
models = {
    "ridge": RidgeCV(np.logspace(-2, 4, 13)),
    "extra": ExtraTreesRegressor(30, max_features=0.3, n_jobs=-1),
    "boosted": HistGradientBoostingRegressor(),
    "process": GaussianProcessRegressor(kernels.Matern(3, nu=0.5), alpha=0.1, normalize_y=True, optimizer=None),
}
folds = cross_validate(VotingRegressor(list(models.items())), x, history["y"], return_estimator=True)["estimator"]
predictions = []
for start in range(0, len(library), 10_000):
    rows = encoder.transform([list(variant) for variant in library["variant"][start : start + 10_000]])
    predictions.extend(np.mean([model.predict(rows) for model in folds], axis=0))
print(library.assign(mu=predictions).nlargest(96, "mu").to_csv(index=False))
