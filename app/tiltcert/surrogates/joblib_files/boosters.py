"""xgboost and LightGBM, which are extras. Each predicts with its own library, from its own model format."""

import re
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from tiltcert.numerics.arrays import Floats
from tiltcert.surrogates.joblib_files.building_blocks import Matrix, Regressor, dense, one_target
from tiltcert.surrogates.joblib_files.saved_objects import Saved, unsupported


def xgboost(saved: Saved) -> Regressor:
    library = _library("xgboost")
    booster = library.Booster.__new__(library.Booster)
    booster.__setstate__({"handle": bytearray(saved["_Booster"]["handle"])})
    booster.set_param({"nthread": 1, "device": "cpu"})
    # Dumping walks every node, here in the trial process, before any row can reach a broken one.
    kinds = booster.feature_types
    names = booster.feature_names
    levels = _xgboost_levels(booster) if kinds and "c" in kinds else {}
    booster.feature_names = None
    _check_features(re.findall(r"\[f(\d+)", "".join(booster.get_dump())), booster.num_features())
    saved.state |= {"n_features_in_": booster.num_features(), "feature_names_in_": names}
    rounds = int(booster.attr("best_iteration") or -1) + 1

    def predict(rows: Matrix) -> Floats:
        data = library.DMatrix(
            _coded(rows, levels),
            missing=saved["missing"],
            feature_types=kinds,
            enable_categorical=True,
            nthread=1,
        )
        predictions = booster.predict(data, iteration_range=(0, rounds)).reshape(rows.shape[0], -1)
        one_target(predictions.shape[1], saved)
        return np.asarray(predictions[:, 0], np.float64)

    return Regressor(predict, dict(levels))


def lightgbm(saved: Saved) -> Regressor:
    state = saved["_Booster"]
    text = state.get("_handle") or state["handle"]
    booster = _library("lightgbm").Booster(model_str=text)
    booster.dump_model()  # walks every node, as above
    _check_features(
        " ".join(re.findall(r"^(?:split_feature|leaf_features)=(.*)", text, re.M)).split(),
        booster.num_feature(),
    )
    names = booster.feature_name()
    named = names != [f"Column_{column}" for column in range(len(names))]
    saved.state |= {"n_features_in_": len(names), "feature_names_in_": names if named else None}

    known = state.get("pandas_categorical") or []
    columns = state["params"].get("categorical_column", [])
    if known and len(known) != len(columns):
        raise unsupported("The LGBMRegressor has category columns that it does not treat as categorical.")
    levels = dict(zip(columns, known, strict=False))
    root_rows = re.search(r"^internal_count=(\d+)", text, re.M)
    return Regressor(
        lambda rows: booster.predict(_coded(rows, levels), num_iteration=state["best_iteration"], num_threads=1),
        dict(levels),
        fitted_rows=int(root_rows[1]) if root_rows else 0,
    )


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise unsupported(f"This server cannot run {name} models: install tiltcert with its `{name}` extra.") from None


def _xgboost_levels(booster: Any) -> dict[int, list[Any]]:
    columns: list[tuple[str, pa.Array | None]] = booster.get_categories(export_to_arrow=True).to_arrow() or []
    if not columns:
        raise unsupported("The XGBRegressor does not record its categories, as xgboost 3.1 and later do.")
    return {column: known.to_pylist() for column, (_, known) in enumerate(columns) if known is not None}


def _check_features(used: list[str], features: int) -> None:
    if not all(0 <= int(feature) < features for feature in used):
        raise ValueError("a tree's feature index is out of range")


def _coded(rows: Matrix, levels: dict[int, list[Any]]) -> Matrix:
    if sparse.issparse(rows):
        return rows
    rows = rows.copy()
    for column, known in levels.items():
        code = {level: index for index, level in enumerate(known)}
        rows[:, column] = [code.get(level, np.nan) for level in rows[:, column]]
    return dense(rows)
