"""The regressors that can be served, and those that wrap another."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from tiltcert.numerics.arrays import Floats
from tiltcert.surrogates.joblib_files import boosters, smooth_models, steps, tree_models
from tiltcert.surrogates.joblib_files.building_blocks import builder, revive
from tiltcert.surrogates.joblib_files.saved_objects import Saved
from tiltcert.surrogates.loaded import Matrix, Regressor, unsupported

_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")
_TARGET_SCALERS = (
    "StandardScaler",
    "MinMaxScaler",
    "MaxAbsScaler",
    "RobustScaler",
    "QuantileTransformer",
    "PowerTransformer",
)


def build_regressor(saved: Any) -> Regressor:
    regressor: Regressor = builder(saved, _BUILDERS)(saved)
    return regressor


def outline(saved: Saved) -> list[Saved]:
    """The model's steps and its regressor, in the order that a row meets them."""
    if saved.kind == "Pipeline":
        return [part for _, step in saved["steps"] if isinstance(step, Saved) for part in outline(step)]
    inner = saved.get("best_estimator_") or saved.get("regressor_")
    return outline(inner) if inner else [saved]


def _pipeline(saved: Saved) -> Regressor:
    *earlier, last = (step for _, step in saved["steps"])
    final = build_regressor(last)
    before = steps.chain(earlier)
    memorised = final.memorised
    return replace(
        final,
        predict=lambda rows: final.predict(before.transform(rows)),
        levels=before.levels(final.levels),
        # The regressor's own count first, because a scaler counts a row with weight 3 as three.
        fitted_rows=final.fitted_rows or before.fitted_rows,
        memorised=memorised and (lambda rows: memorised(before.transform(rows))),
    )


def _transformed_target(saved: Saved) -> Regressor:
    inner = build_regressor(saved["regressor_"])
    transformer = saved["transformer_"]
    if transformer.kind == "FunctionTransformer" and not transformer["inv_kw_args"]:
        inverse = steps.inverse_function(transformer)
    elif transformer.kind in _TARGET_SCALERS:
        inverse = revive(transformer).inverse_transform
    else:
        raise unsupported(f"A target transformed by {transformer.kind} cannot be run.")

    def predict(rows: Matrix) -> Floats:
        unscaled: Floats = inverse(_mu(inner, rows)[:, None])[:, 0]
        return unscaled

    return replace(inner, predict=predict, sigma_floor=None)


def _mu(regressor: Regressor, rows: Matrix) -> Floats:
    """A σ is the model's own, and means nothing once its predictions are transformed or combined."""
    # A copy, because steps fitted with copy=False work in place.
    return regressor.predict(rows.copy()) if regressor.sigma_floor is None else regressor.predict(rows.copy())[0]


def _combined(members: list[Regressor], predict: Callable[[Matrix], Floats]) -> Regressor:
    levels = {column: known for member in members for column, known in member.levels.items()}
    memorised = next((member.memorised for member in members if member.memorised), None)
    return Regressor(predict, levels, max(member.fitted_rows for member in members), memorised=memorised)


def _members(saved: Saved) -> list[Regressor]:
    """These report their first member's inputs as their own, and do not store them."""
    members = [member for member in saved["estimators_"] if member != "drop"]
    regressors = list(map(build_regressor, members))
    first = outline(members[0])[0]
    for name in ("n_features_in_", "feature_names_in_"):
        saved.state.setdefault(name, first.get(name))
    return regressors


def _voting(saved: Saved) -> Regressor:
    members = _members(saved)
    weights = saved["weights"]
    if weights is not None:
        weights = [weight for weight, (_, member) in zip(weights, saved["estimators"], strict=True) if member != "drop"]
    return _combined(
        members, lambda rows: np.average([_mu(member, rows) for member in members], axis=0, weights=weights)
    )


def _stacking(saved: Saved) -> Regressor:
    members = _members(saved)
    final = build_regressor(saved["final_estimator_"])

    def predict(rows: Matrix) -> Floats:
        predictions = np.column_stack([_mu(member, rows) for member in members])
        if not saved["passthrough"]:
            return _mu(final, predictions)
        return _mu(
            final,
            sparse.hstack([predictions, rows], format="csr")
            if sparse.issparse(rows)
            else np.hstack([predictions, rows]),
        )

    return _combined(members, predict)


def _bagging(saved: Saved) -> Regressor:
    members = list(zip(map(build_regressor, saved["estimators_"]), saved["estimators_features_"], strict=True))
    return Regressor(
        lambda rows: np.mean([_mu(member, rows[:, features]) for member, features in members], axis=0),
        fitted_rows=saved["_n_samples"],
    )


_BUILDERS: dict[str, Callable[[Saved], Regressor]] = {
    **dict.fromkeys(smooth_models.LINEAR, smooth_models.linear),
    **dict.fromkeys(
        ("DecisionTreeRegressor", "ExtraTreeRegressor", "RandomForestRegressor", "ExtraTreesRegressor"),
        tree_models.forest,
    ),
    "GradientBoostingRegressor": tree_models.gradient_boosting,
    "HistGradientBoostingRegressor": tree_models.histogram_boosting,
    "GaussianProcessRegressor": smooth_models.gaussian_process,
    "KernelRidge": smooth_models.kernel_ridge,
    "SVR": smooth_models.support_vectors,
    "NuSVR": smooth_models.support_vectors,
    "KNeighborsRegressor": smooth_models.neighbours,
    "MLPRegressor": smooth_models.perceptron,
    "PLSRegression": smooth_models.partial_least_squares,
    "XGBRegressor": boosters.xgboost,
    "XGBRFRegressor": boosters.xgboost,
    "LGBMRegressor": boosters.lightgbm,
    "Pipeline": _pipeline,
    "VotingRegressor": _voting,
    "StackingRegressor": _stacking,
    "BaggingRegressor": _bagging,
    "TransformedTargetRegressor": _transformed_target,
    **dict.fromkeys(_SEARCHES, lambda saved: build_regressor(saved["best_estimator_"])),
}
