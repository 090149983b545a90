"""Features that were chosen by another model's importances."""

from typing import Any

import numpy as np

from tiltcert.numerics.arrays import Floats
from tiltcert.surrogates.joblib_files.building_blocks import Step, dense, matrix
from tiltcert.surrogates.joblib_files.saved_objects import Saved
from tiltcert.surrogates.loaded import unsupported


def from_model(saved: Saved) -> Step:
    """SelectFromModel, whose choice scikit-learn works out anew from its model's importances each time."""
    from sklearn.feature_selection import SelectFromModel

    model = saved.get("estimator_") or saved["estimator"]
    if saved["importance_getter"] != "auto" or not isinstance(saved["max_features"], int | None):
        raise unsupported("A SelectFromModel with a function of its own cannot be run.")
    scores = _importances(model)
    # Its default threshold depends on whether the model has an L1 penalty.
    is_sparse = (
        "Lasso" in model.kind
        or model.get("penalty") == "l1"
        or ("ElasticNet" in model.kind and np.isclose(model.get("l1_ratio_", model.get("l1_ratio")), 1))
    )
    threshold = (1e-5 if is_sparse else "mean") if saved["threshold"] is None else saved["threshold"]
    selector = SelectFromModel(
        None, threshold=threshold, max_features=saved["max_features"], importance_getter=lambda _: scores
    )
    vars(selector).update(estimator_=model, max_features_=saved["max_features"])
    kept = np.flatnonzero(selector._get_support_mask())
    saved.state.setdefault("n_features_in_", len(scores))
    return Step(lambda rows: rows[:, kept])


def _importances(model: Saved) -> Floats:
    if model.get("coef_") is not None:
        return np.abs(dense(matrix(model["coef_"]))).ravel()
    members = np.ravel(model.get("estimators_", [model]))
    if not all(isinstance(member, Saved) and member.get("tree_") for member in members):
        raise unsupported(f"A SelectFromModel that chooses by a {model.kind} cannot be run.")
    gains = np.array([_impurity_gains(member["tree_"]["nodes"], model["n_features_in_"]) for member in members])
    gains = gains[gains.any(axis=1)]
    total = (gains if model.kind == "GradientBoostingRegressor" else gains / gains.sum(axis=1, keepdims=True)).sum(
        axis=0
    )
    return np.asarray(total / total.sum())


def _impurity_gains(nodes: Any, features: int) -> Floats:
    """How much each feature's splits lower a tree's impurity, weighted by the share of rows that they see."""
    impurity = nodes["weighted_n_node_samples"] * nodes["impurity"] / nodes["weighted_n_node_samples"][0]
    splits = nodes["left_child"] != -1
    gains = impurity[splits] - impurity[nodes["left_child"][splits]] - impurity[nodes["right_child"][splits]]
    return np.bincount(nodes["feature"][splits], gains, features).astype(float)
