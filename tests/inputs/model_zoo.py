"""Models of every kind that is served.

Run under another scikit-learn, this writes that version's files for `test_models.py`:

    uv run --no-project --with scikit-learn==1.5.2 --with pandas tests/inputs/model_zoo.py
"""

import io
import warnings
import zipfile
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import sklearn
from scipy.special import exp10
from scipy.stats import loguniform, randint
from sklearn import ensemble, linear_model, preprocessing, svm, tree
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectFromModel, SelectKBest, VarianceThreshold, f_regression
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline as pipe

LINEAR = """LinearRegression Ridge RidgeCV LassoCV ElasticNet LassoLarsIC BayesianRidge ARDRegression HuberRegressor
QuantileRegressor SGDRegressor PoissonRegressor GammaRegressor TweedieRegressor"""
NUMBERS = ["a", "b", "dose"]


def table(kind, seed, rows=60):
    """`kind` is "numbers", "gaps" (with missing values) or "mixed" (with text too)."""
    rng = np.random.RandomState(seed)  # whose stream is the same in every numpy
    frame = pd.DataFrame({"a": rng.normal(size=rows), "b": rng.uniform(1, 9, rows), "dose": rng.randint(0, 4, rows)})
    salt = rng.choice(["NaCl", "KCl", "007", "rare"], rows, p=[0.4, 0.3, 0.25, 0.05])
    responses = np.exp(0.3 * frame["a"] + 0.1 * frame["b"] + 0.4 * (frame["dose"] % 2) + 0.8 * (salt == "KCl"))
    if kind != "numbers":
        frame.loc[::7, "a"] = np.nan
    if kind == "mixed":
        frame.insert(1, "salt", pd.Series(salt, dtype=object).mask(rng.rand(rows) < 0.1))
    return frame, responses.to_numpy()


def _columns(numbers=NUMBERS, encoder=None, **options):
    text = pipe(
        SimpleImputer(strategy="most_frequent"), encoder or preprocessing.OneHotEncoder(handle_unknown="ignore")
    )
    scaled = pipe(SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    return ColumnTransformer([("text", text, ["salt"]), ("numbers", scaled, numbers)], **options)


def zoo():
    """Name → (kind of table, unfitted model)."""
    ridge, scale, few = (
        linear_model.Ridge,
        preprocessing.StandardScaler,
        {"n_estimators": 4, "max_depth": 4, "random_state": 0},
    )
    histogram = {"max_iter": 6, "min_samples_leaf": 3, "random_state": 0}
    kernel = kernels.ConstantKernel() * kernels.Matern([1, 1, 1]) + kernels.DotProduct() ** 2 + kernels.WhiteKernel()
    search = {"cv": KFold(2), "scoring": "neg_mean_absolute_error"}
    members = [("line", pipe(scale(), ridge())), ("trees", ensemble.RandomForestRegressor(**few))]
    numbers = {
        **{name: getattr(linear_model, name)() for name in LINEAR.split()},
        "boosting": ensemble.GradientBoostingRegressor(**few),
        "boosting-huber": ensemble.GradientBoostingRegressor(loss="huber", subsample=0.7, n_iter_no_change=3, **few),
        "boosting-from-zero": ensemble.GradientBoostingRegressor(loss="quantile", init="zero", **few),
        "extra-trees": ensemble.ExtraTreesRegressor(**few),
        "gaussian-process": pipe(scale(), GaussianProcessRegressor(kernel, normalize_y=True)),
        "gaussian-process-default": GaussianProcessRegressor(alpha=0.01),
        "mlp": pipe(preprocessing.MinMaxScaler(), MLPRegressor(hidden_layer_sizes=[4], max_iter=20, random_state=0)),
        "svr": pipe(preprocessing.RobustScaler(), svm.SVR()),
        "nu-svr": pipe(preprocessing.MaxAbsScaler(), svm.NuSVR(kernel="poly", coef0=1)),
        "linear-svr": svm.LinearSVR(),
        "kernel-ridge": KernelRidge(kernel="rbf"),
        "neighbours": KNeighborsRegressor(weights="distance"),
        "neighbours-manhattan": KNeighborsRegressor(algorithm="ball_tree", p=1),
        "pls": PLSRegression(),
        "pca-polynomial": pipe(
            scale(copy=False), PCA(2, whiten=True), preprocessing.PolynomialFeatures(), "passthrough", ridge()
        ),
        "power-quantile": pipe(
            preprocessing.PowerTransformer(), preprocessing.QuantileTransformer(n_quantiles=9), ridge()
        ),
        "selection": pipe(VarianceThreshold(), SelectKBest(f_regression, k=2), preprocessing.Normalizer(), ridge()),
        "grid-search": GridSearchCV(pipe(scale(), ridge()), {"ridge__alpha": [0.1, 1]}, **search),
        "random-search": RandomizedSearchCV(ridge(), {"alpha": loguniform(0.1, 9)}, n_iter=2, **search),
        "log-target": TransformedTargetRegressor(ridge(), func=np.log1p, inverse_func=np.expm1),
        "log10-target": TransformedTargetRegressor(ridge(), func=np.log10, inverse_func=exp10),
        "log10-target-by-power": TransformedTargetRegressor(ridge(), func=np.log10, inverse_func=partial(np.power, 10)),
        "random-integers": RandomizedSearchCV(
            tree.DecisionTreeRegressor(), {"max_depth": randint(2, 5)}, n_iter=2, **search
        ),
        "voting": ensemble.VotingRegressor(members, weights=[1, 3]),
        "stacking": ensemble.StackingRegressor(members, passthrough=True),
        "bagging": ensemble.BaggingRegressor(ridge(), 3, max_features=2, random_state=0),
        "selected-by-lasso": pipe(SelectFromModel(linear_model.Lasso(0.2)), ridge()),
        "selected-by-forest": pipe(SelectFromModel(ensemble.RandomForestRegressor(**few), threshold="median"), ridge()),
        "scaled-target": TransformedTargetRegressor(
            pipe(scale(), GaussianProcessRegressor(alpha=0.1)), transformer=scale()
        ),
        "remainder": pipe(
            ColumnTransformer(
                [
                    ("log", preprocessing.FunctionTransformer(np.log), [1]),
                    ("dose", preprocessing.OneHotEncoder(drop="first"), ["dose"]),
                ],
                remainder="passthrough",
                transformer_weights={"log": 3},
            ),
            ridge(),
        ),
    }
    gaps = {
        "tree": tree.DecisionTreeRegressor(max_depth=5, random_state=0),
        "forest": ensemble.RandomForestRegressor(**few),
        "histogram": ensemble.HistGradientBoostingRegressor(**histogram),
        "histogram-poisson": ensemble.HistGradientBoostingRegressor(loss="poisson", early_stopping=True, **histogram),
        "histogram-gamma": ensemble.HistGradientBoostingRegressor(loss="gamma", categorical_features=[2], **histogram),
        "median-imputer": pipe(SimpleImputer(strategy="median"), scale(), ridge()).set_output(transform="pandas"),
        "pandas-missing": pipe(SimpleImputer(missing_values=pd.NA), ridge()),
        "knn-imputer": pipe(KNNImputer(), ridge()),
    }
    infrequent = preprocessing.OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=6)
    mixed = {
        "histogram-categories": ensemble.HistGradientBoostingRegressor(
            categorical_features=["salt", "dose"], **histogram
        ),
        "one-hot": pipe(_columns(pd.Index(NUMBERS)), ridge()),
        "one-hot-sparse": pipe(
            _columns(make_column_selector(dtype_include="number"), infrequent, sparse_threshold=1), svm.SVR()
        ),
        "one-hot-neighbours": pipe(_columns(sparse_threshold=1), KNeighborsRegressor()),
        "one-hot-of-missing": pipe(
            ColumnTransformer(
                [("text", preprocessing.OneHotEncoder(), ["salt", "dose"])], remainder="passthrough", sparse_threshold=0
            ),
            ensemble.RandomForestRegressor(**few),
        ),
        "ordinal": pipe(_columns(encoder=preprocessing.OrdinalEncoder()), ensemble.ExtraTreesRegressor(**few)),
    }
    if "categorical_features" in tree.DecisionTreeRegressor().get_params():
        mixed["forest-categories"] = ensemble.RandomForestRegressor(categorical_features=["salt", "dose"], **few)
    kinds = {"numbers": numbers, "gaps": gaps, "mixed": mixed}
    return {name: (kind, model) for kind, models in kinds.items() for name, model in models.items()}


def fitted(kind, model):
    with warnings.catch_warnings(action="ignore"):
        return model.fit(*table(kind, seed=0))


def dumped(model, **options):
    joblib.dump(model, file := io.BytesIO(), **options)
    return file.getvalue()


if __name__ == "__main__":
    with zipfile.ZipFile(
        Path(__file__).with_name("old_models") / f"{sklearn.__version__}.zip", "w", zipfile.ZIP_DEFLATED
    ) as archive:
        for name, (kind, model) in zoo().items():
            archive.writestr(f"{kind}/{name}.joblib", dumped(fitted(kind, model)))
            archive.writestr(
                f"{kind}/{name}.txt", " ".join(map(repr, model.predict(table(kind, seed=1)[0]).ravel().tolist()))
            )
