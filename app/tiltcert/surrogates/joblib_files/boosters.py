"""xgboost and LightGBM, which are extras. Each predicts with its own library, from its own model format."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from tiltcert.numerics.arrays import Floats
from tiltcert.surrogates.joblib_files.building_blocks import dense, one_target
from tiltcert.surrogates.joblib_files.saved_objects import Saved
from tiltcert.surrogates.loaded import Matrix, Regressor, extra, unsupported


def xgboost(saved: Saved) -> Regressor:
    library = extra("xgboost", "xgboost")
    _refuse_newer(_xgboost_version(saved["_Booster"]["handle"]), library)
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
            _coded(rows, levels, refuses_new=True),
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
    booster = extra("lightgbm", "lightgbm").Booster(model_str=text)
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
    # The file lists the categories of every category column, ordered ones too, but not which columns those were.
    if known and len(known) != len(columns):
        raise unsupported("The LGBMRegressor has category columns, such as ordered ones, that it takes as numbers.")
    levels = dict(zip(columns, known, strict=False))
    root_rows = re.search(r"^internal_count=(\d+)", text, re.M)
    return Regressor(
        lambda rows: booster.predict(
            _coded(rows, levels, refuses_new=False), num_iteration=state["best_iteration"], num_threads=1
        ),
        dict(levels),
        fitted_rows=int(root_rows[1]) if root_rows else 0,
    )


def _refuse_newer(writer: Sequence[int | str], library: Any) -> None:
    """A library reads its older files. Of a newer one it silently skips whatever it does not know."""
    if tuple(map(int, writer[:2])) > tuple(map(int, library.__version__.split(".")[:2])):
        version = ".".join(map(str, writer))
        raise unsupported(
            f"The file is from {library.__name__} {version}, and this server has only {library.__version__}."
        )


def _xgboost_version(handle: bytes) -> list[int]:
    """Its UBJSON holds the model's "version" as three small integers."""
    if not (found := re.search(rb"version\[(?:#L\0{7}\x03)?i(.)i(.)i(.)", handle, re.DOTALL)):
        raise unsupported("The XGBRegressor does not say which xgboost wrote it, as 2.0 and later do.")
    return [ord(part) for part in found.groups()]


def _xgboost_levels(booster: Any) -> dict[int, list[Any]]:
    columns: list[tuple[str, pa.Array | None]] = booster.get_categories(export_to_arrow=True).to_arrow() or []
    wanted = [column for column, kind in enumerate(booster.feature_types) if kind == "c"]
    if not columns or not all(columns[column][1] for column in wanted):
        raise unsupported("The XGBRegressor does not record its categories, as xgboost 3.1 and later do.")
    return {column: known.to_pylist() for column, (_, known) in enumerate(columns) if known is not None}


def _check_features(used: list[str], features: int) -> None:
    if not all(0 <= int(feature) < features for feature in used):
        raise ValueError("a tree's feature index is out of range")


def _coded(rows: Matrix, levels: dict[int, list[Any]], *, refuses_new: bool) -> Matrix:
    if sparse.issparse(rows):
        return rows
    rows = rows.copy()
    for column, known in levels.items():
        code = {level: index for index, level in enumerate(known)}
        if refuses_new and any(level == level and level not in code for level in rows[:, column]):
            raise ValueError("a category that the model never saw")
        rows[:, column] = [code.get(level, np.nan) for level in rows[:, column]]
    return dense(rows)
