"""A sound default surrogate."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.numerics.arrays import Floats
from tiltcert.schema.files import FileOptions
from tiltcert.tables.columns import Column, Schema, normalised
from tiltcert.tables.reader import read_table

_FEWEST_ROWS = 10
_MOST_LEVELS = 50
_MOST_ROWS_COMPARED = 5000


@dataclass(frozen=True)
class Rows:
    features: pd.DataFrame
    responses: Floats
    remarks: list[str]


def read_rows(
    data: bytes,
    response: str,
    features: list[str] | None,
    exclude: list[str],
    id_column: str,
    reading: FileOptions,
) -> Rows:
    """Without `features`, every column but the id, the response and `exclude` that could be one."""
    if len({normalised(name) for name in (id_column, response, *(features or ()), *exclude)}) < 2 + len(
        features or ()
    ) + len(exclude):
        raise TiltcertError(
            "invalid-request", "The id, the response, the features and the excluded columns must all differ."
        )
    named = [
        Column(response, "reading"),
        *(Column(name, "either") for name in features or ()),
        *(Column(name, "text") for name in exclude),
    ]
    table = read_table(data, Schema(id_column, named, "unused", others=None if features else "either"), reading)
    frame = pd.DataFrame(dict(zip(table.numeric, table.numbers.T, strict=True)) | table.text).drop(columns=exclude)
    measured = frame[response].notna().to_numpy()
    responses = frame.pop(response).to_numpy()[measured]
    frame = frame[measured]

    # Text with a new value on most rows is a name or a sequence, which one-hot columns cannot learn from.
    most = min(_MOST_LEVELS, len(frame) // 2)
    labels = [name for name in frame if not features and name in table.text and frame[name].nunique() > most]
    empty = [name for name in frame if frame[name].isna().all()]
    frame = frame.drop(columns=labels + empty)
    if len(frame) < _FEWEST_ROWS or frame.empty:
        why = f"Training needs {_FEWEST_ROWS} rows with a response, and a feature."
        raise TiltcertError("invalid-table", f"{why} There are {len(frame)} such rows and {frame.shape[1]} features.")
    censored = 0 if table.relations is None else np.count_nonzero(table.relations)
    remarks = {
        f"Left out, as labels or empty: {quoted(labels + empty)}.": labels + empty,
        f"Rows without a response, left out: {(~measured).sum():,}.": not measured.all(),
        f"Censored responses, taken at their limit: {censored:,}.": censored,
    }
    return Rows(frame, responses, [remark for remark, applies in remarks.items() if applies])


def fit_surrogate(rows: Rows, seed: int, on_step: Callable[[str], None]) -> tuple[dict[str, float], Any]:
    """Each model's cross-validated RMSE, and the best, fitted on all the rows."""
    models = _models(rows.features, seed)
    errors = {}
    sample = np.random.default_rng(seed).permutation(len(rows.responses))[:_MOST_ROWS_COMPARED]
    for name, model in models.items():
        on_step(f"Trying {name}")
        scores = cross_val_score(
            model,
            rows.features.iloc[sample],
            rows.responses[sample],
            cv=KFold(3),
            scoring="neg_root_mean_squared_error",
        )
        errors[name] = -float(scores.mean())
    best = min(errors, key=errors.__getitem__)
    on_step(f"Fitting {best}")
    return errors, models[best].fit(rows.features, rows.responses)


def _models(features: pd.DataFrame, seed: int) -> dict[str, Any]:
    text = list(features.select_dtypes(exclude="number"))
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encode = [ColumnTransformer([("text", one_hot, text)], remainder="passthrough")] if text else []
    trees = HistGradientBoostingRegressor(
        max_iter=200,
        learning_rate=0.08,
        max_depth=6,
        min_samples_leaf=int(np.clip(len(features) // 50, 3, 20)),
        early_stopping=False,
        random_state=seed,
    )
    impute = SimpleImputer(strategy="median", keep_empty_features=True)
    return {
        "ridge": make_pipeline(*encode, impute, StandardScaler(), RidgeCV(np.logspace(-3, 4, 15))),
        "boosted trees": make_pipeline(*encode, trees),
    }
