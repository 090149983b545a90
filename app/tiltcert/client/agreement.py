"""Checks that the service predicts what a live estimator does. This catches misreadings that nobody has met yet."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from tiltcert.core.errors import TiltcertError
from tiltcert.schema.replies import Examples, Study

ROWS = 200
# Of the predictions' size. Single precision, which xgboost and many networks use, loses a little less than this.
_TOLERANCE = 1e-4


def estimators_of(study: Study, uploaded: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `uploaded` that the study uses, by the suffix of their `mu`."""
    ids = {f"_{target['response']}": target["surrogate"] for target in study["targets"]} | {"": study["surrogate"]}
    return {suffix: uploaded[id] for suffix, id in ids.items() if id and id in uploaded}


def check_on_made_up_rows(estimator: Any, examples: Examples) -> None:
    if examples["rows"]:
        frame = pd.DataFrame(examples["rows"], columns=examples["features"])
        _check(
            estimator,
            frame,
            examples["mu"],
            examples["single_precision"],
            [f"made-up row {row + 1}" for row in frame.index],
        )


def check_on_rows(estimator: Any, study: Study, rows: Sequence[Mapping[str, Any]], column: str) -> None:
    table = pd.DataFrame(rows)
    numeric = {name: float for name in study["features"] if name not in (study["text_features"] or ())}
    frame = table[study["features"]].astype(numeric).fillna(np.nan)
    _check(
        estimator,
        frame,
        table[column].tolist(),
        study["single_precision"],
        [f"id {id!r}" for id in table[study["id_column"]]],
    )


def _check(
    estimator: Any, frame: pd.DataFrame, served: Sequence[float], is_single: bool, labels: Sequence[str]
) -> None:
    if is_single:
        frame = frame.astype(dict.fromkeys(frame.select_dtypes("number"), np.float32))
    if (own := _predictions(estimator, frame)) is None:
        return
    tolerance = _TOLERANCE * np.abs(served).max()
    differs = ~np.isclose(served, own, 0, tolerance)
    if differs.any():
        # Which of several equally near neighbours counts depends on the number of threads, and a server uses one.
        with threadpool_limits(1):
            differs &= ~np.isclose(served, np.asarray(_predictions(estimator, frame), float), 0, tolerance)
    if differs.any():
        row = int(differs.argmax())
        raise TiltcertError(
            "surrogate-misread",
            f"The service does not predict what this model does: for {labels[row]} it gives {served[row]:.6g}, and the "
            f"model {own[row]:.6g}. Give `run_study` the function `model.predict` instead, to run on your side.",
        )


def _predictions(estimator: Any, frame: pd.DataFrame) -> np.ndarray | None:
    """On the rows in the first form that the estimator takes: it knows its columns' names and types, and we do not."""
    names = list(getattr(estimator, "feature_names_in_", ()))
    named = frame.reindex(columns=names) if names and set(names) & set(frame) else frame
    as_categories = named.astype(dict.fromkeys(named.select_dtypes(exclude="number"), "category"))
    width = getattr(estimator, "n_features_in_", None)
    for rows in (named, as_categories) if names else (frame.iloc[:, :width].to_numpy(),):
        try:
            with warnings.catch_warnings(action="ignore"):
                return np.asarray(estimator.predict(rows), float).ravel()
        except Exception:  # whatever its library raises for a form that it does not take
            continue
    return None
