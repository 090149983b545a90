"""A joblib file as a predictor."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from tiltcert.schema.vocabulary import DesignKind
from tiltcert.surrogates.joblib_files.pickles import read_pickle
from tiltcert.surrogates.joblib_files.regressors import build_regressor, outline
from tiltcert.surrogates.joblib_files.saved_objects import Saved
from tiltcert.surrogates.loaded import Inputs, Levels, Loaded, unsupported

# The releases whose files the tests read. Before and after them, the same attributes may mean other things.
_SCIKIT_LEARN = (1, 5), (1, 10)
_FITTED_ARRAYS = (
    "_fit_X",
    "data_min_",
    "center_",
    "max_abs_",
    "components_",
    "mean_",
    "scale_",
    "n_samples_seen_",
    "_fit_dtype",
    "statistics_",
)


def load(data: bytes, *, is_new: bool) -> Loaded:
    """A file that `is_new` is held to the releases that are known. A stored one is checked against its predictions."""
    saved = read_pickle(data)
    if is_new:
        _require_known_release(saved)
    regressor = build_regressor(saved)
    parts = outline(saved)
    return Loaded(
        kind=" > ".join(part.kind for part in parts),
        regressor=regressor,
        inputs=_inputs(parts[0], regressor.levels),
        single_precision=_was_fitted_on_singles(parts),
        takes_failed_descriptors=saved.get("takes_failed_descriptors_") is True,
    )


def _inputs(first: Saved, levels: Levels) -> Inputs:
    width, names = int(first["n_features_in_"]), first.get("feature_names_in_")
    if names is None or first.kind != "ColumnTransformer":
        return Inputs(width, names, levels)
    taken = first["_transformer_to_input_indices"]
    kept = {name: step for name, step, _ in first["transformers_"] if step != "drop"}
    designs = [
        (int(taken[name][0]), msgspec.convert(step["kind"], DesignKind))
        for name, step in kept.items()
        if isinstance(step, Saved) and step.kind == "DesignEncoder"
    ]
    return Inputs(width, names, levels, sorted({int(at) for name in kept for at in taken[name]}), *designs[:1])


def _require_known_release(saved: Any) -> None:
    for version in {part.get("_sklearn_version") for part in _objects(saved, set())} - {None}:
        release = tuple(map(int, re.findall(r"\d+", version)[:2]))
        if not _SCIKIT_LEARN[0] <= release <= _SCIKIT_LEARN[1]:
            known = " to ".join(f"{major}.{minor}" for major, minor in _SCIKIT_LEARN)
            raise unsupported(
                f"The file is from scikit-learn {version[:20]}, and only {known} are known to be read rightly."
            )


def _was_fitted_on_singles(parts: list[Saved]) -> bool:
    """Going by what its first step kept of the data. A step that makes float32 of its own accord is not the first."""
    first = parts[0]
    if first.kind == "ColumnTransformer":
        return any(
            _was_fitted_on_singles(outline(step)) for _, step, _ in first["transformers_"] if isinstance(step, Saved)
        )
    return any(
        getattr(kept, "dtype", kept) == np.dtype(np.float32)
        for name in _FITTED_ARRAYS
        if isinstance(kept := first.get(name), np.ndarray | np.generic | np.dtype)
    )


def _objects(value: Any, seen: set[int]) -> Iterator[Saved]:
    """Every saved object with attributes, within `value`."""
    if id(value) in seen or not isinstance(value, Saved | dict | list | tuple):
        return
    seen.add(id(value))
    if isinstance(value, Saved) and isinstance(value.state, dict):
        yield value
    for part in [value.state] if isinstance(value, Saved) else value.values() if isinstance(value, dict) else value:
        yield from _objects(part, seen)
