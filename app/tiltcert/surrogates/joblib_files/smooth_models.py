"""Linear models, kernel methods, neighbours and neural networks."""

from collections.abc import Callable

import numpy as np

from tiltcert.numerics.arrays import Floats, Keys, rounded
from tiltcert.numerics.row_keys import row_keys
from tiltcert.surrogates.joblib_files.building_blocks import dense, matrix, one_target, revive
from tiltcert.surrogates.joblib_files.saved_objects import Saved
from tiltcert.surrogates.joblib_files.tree_models import inverse_link
from tiltcert.surrogates.loaded import Matrix, Regressor, unsupported

LINEAR = (
    *(
        "LinearRegression",
        "Ridge",
        "RidgeCV",
        "Lasso",
        "LassoCV",
        "ElasticNet",
        "ElasticNetCV",
        "Lars",
        "LarsCV",
    ),
    *("LassoLars", "LassoLarsCV", "LassoLarsIC", "OrthogonalMatchingPursuit", "OrthogonalMatchingPursuitCV"),
    *("BayesianRidge", "ARDRegression", "HuberRegressor", "QuantileRegressor", "TheilSenRegressor"),
    *("SGDRegressor", "LinearSVR", "PoissonRegressor", "GammaRegressor", "TweedieRegressor"),
)
# Of the prior SD. A noise-free Gaussian process has σ = 0 at its training points, and a score divides by σ.
_SIGMA_FLOOR = 1e-6


def linear(saved: Saved) -> Regressor:
    coefficients = np.atleast_2d(dense(matrix(saved["coef_"])))
    one_target(len(coefficients), saved)
    intercept = np.asarray(saved["intercept_"], float).item()
    inverse = inverse_link(saved["_base_loss"]) if saved.get("_base_loss") else np.asarray
    rows_seen = len(saved.get("outliers_", ()))
    return Regressor(lambda rows: inverse(dense(rows) @ coefficients[0] + intercept), fitted_rows=rows_seen)


def gaussian_process(saved: Saved) -> Regressor:
    inputs = saved["X_train_"]
    process = revive(saved)
    one_target(saved["alpha_"].size // len(inputs), saved)
    prior_sd = np.sqrt(process.kernel_.diag(inputs).mean()) * np.asarray(saved["_y_train_std"]).item()
    return Regressor(
        lambda rows: np.reshape(process.predict(dense(rows), return_std=True), (2, rows.shape[0])),
        fitted_rows=len(inputs),
        sigma_floor=float(_SIGMA_FLOOR * prior_sd),
        memorised=_among(inputs),
    )


def kernel_ridge(saved: Saved) -> Regressor:
    inputs = matrix(saved["X_fit_"])
    _refuse_precomputed(saved, "kernel")
    return Regressor(_predict_with(revive(saved), saved), fitted_rows=inputs.shape[0], memorised=_among(inputs))


def support_vectors(saved: Saved) -> Regressor:
    # Not through libsvm, which would read past the end of arrays whose shapes disagree.
    from sklearn.metrics import pairwise_kernels

    vectors = dense(matrix(saved["support_vectors_"]))
    weights = dense(matrix(saved["dual_coef_"]))[0]
    _refuse_precomputed(saved, "kernel")
    settings = {"gamma": saved["_gamma"], "coef0": saved["coef0"], "degree": saved["degree"]}

    def predict(rows: Matrix) -> Floats:
        kernel = pairwise_kernels(dense(rows), vectors, saved["kernel"], filter_params=True, **settings)
        return np.asarray(kernel @ weights + saved["intercept_"].item())

    return Regressor(predict, fitted_rows=saved["shape_fit_"][0], memorised=_among(vectors))


def neighbours(saved: Saved) -> Regressor:
    # The saved search tree is native code's to trust, so an equal one is built from the saved rows.
    from sklearn.neighbors import KNeighborsRegressor

    inputs = matrix(saved["_fit_X"])
    _refuse_precomputed(saved, "metric")
    settings = {name: saved[name] for name in ("n_neighbors", "weights", "leaf_size", "p", "metric", "metric_params")}
    model = KNeighborsRegressor(algorithm=saved["_fit_method"], **settings).fit(inputs, saved["_y"])
    return Regressor(_predict_with(model, saved), fitted_rows=inputs.shape[0], memorised=_among(inputs))


def perceptron(saved: Saved) -> Regressor:
    rows_seen = saved["t_"] // saved["n_iter_"] if saved["solver"] != "lbfgs" and not saved["warm_start"] else 0
    # After partial_fit the counters cover different spans, which shows as more losses than iterations.
    in_one_fit = len(saved.get("loss_curve_", ())) == saved["n_iter_"]
    return Regressor(_predict_with(revive(saved), saved), fitted_rows=rows_seen if in_one_fit else 0)


def partial_least_squares(saved: Saved) -> Regressor:
    rows_seen = len(saved["x_scores_"])
    return Regressor(_predict_with(revive(saved), saved), fitted_rows=rows_seen)


def _predict_with(model: Matrix, saved: Saved) -> Callable[[Matrix], Floats]:
    def predict(rows: Matrix) -> Floats:
        predictions = np.reshape(model.predict(rows), (rows.shape[0], -1))
        one_target(predictions.shape[1], saved)
        return predictions[:, 0]

    return predict


def _refuse_precomputed(saved: Saved, setting: str) -> None:
    if isinstance(saved[setting], str) and saved[setting] == "precomputed":
        raise unsupported(f"The {saved.kind} has a precomputed {setting}, so it cannot predict from features.")


def _among(inputs: Matrix) -> Callable[[Matrix], Keys]:
    def memorised(rows: Matrix) -> Keys:
        # Rounded, because the steps before the model do not repeat their last digit from batch to batch.
        keys, stored = (row_keys(rounded(dense(part))) for part in (rows, inputs))
        return np.asarray(keys * np.isin(keys, stored))

    return memorised
