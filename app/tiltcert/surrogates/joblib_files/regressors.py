"""The regressors that can be served, and those that wrap another."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tiltcert.numerics.arrays import Floats
from tiltcert.surrogates.joblib_files import boosters, smooth_models, steps, tree_models
from tiltcert.surrogates.joblib_files.building_blocks import Matrix, Regressor, builder, revive
from tiltcert.surrogates.joblib_files.saved_objects import Saved, unsupported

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
        inverse = steps.function(transformer["inverse_func"])
    elif transformer.kind in _TARGET_SCALERS:
        inverse = revive(transformer).inverse_transform
    else:
        raise unsupported(f"A target transformed by {transformer.kind} cannot be run.")

    def predict(rows: Matrix) -> Floats:
        # A σ on the transformed scale is not one on the response's, so only μ passes.
        mu = inner.predict(rows) if inner.sigma_floor is None else inner.predict(rows)[0]
        unscaled: Floats = inverse(mu[:, None])[:, 0]
        return unscaled

    return replace(inner, predict=predict, sigma_floor=None)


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
    "TransformedTargetRegressor": _transformed_target,
    **dict.fromkeys(_SEARCHES, lambda saved: build_regressor(saved["best_estimator_"])),
}
