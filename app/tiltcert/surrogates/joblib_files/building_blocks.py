"""What a predictor is assembled from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from tiltcert.numerics.arrays import Floats, Keys
from tiltcert.surrogates.joblib_files.saved_objects import Name, Saved, unsupported

# Rows as scikit-learn passes them on: floats, objects where some columns are text, or a sparse matrix.
Matrix = Any
# The values that each categorical input was fitted on, by column.
Levels = dict[int, Sequence[Any]]


@dataclass(frozen=True)
class Step:
    transform: Callable[[Matrix], Matrix]
    # From the levels that the next part needs to those that this one does. Most steps take numbers only.
    levels: Callable[[Levels], Levels] = lambda _later: {}
    fitted_rows: int = 0  # as far as the artifact shows


@dataclass(frozen=True)
class Regressor:
    predict: Callable[[Matrix], Floats]  # (n,) for μ, or (2, n) for μ and σ
    levels: Levels = field(default_factory=dict)
    fitted_rows: int = 0
    sigma_floor: float | None = None  # set exactly when there is a σ
    # For a model that stores its inputs: a key for each row that is one of them once transformed, and else 0.
    memorised: Callable[[Matrix], Keys] | None = None


_REVIVABLE = {
    name: module
    for module, names in {
        "preprocessing": "StandardScaler MinMaxScaler MaxAbsScaler RobustScaler Normalizer QuantileTransformer "
        "PowerTransformer PolynomialFeatures OneHotEncoder OrdinalEncoder",
        "impute": "SimpleImputer KNNImputer MissingIndicator",
        "decomposition": "PCA TruncatedSVD",
        "feature_selection": "VarianceThreshold SelectKBest",
        "cross_decomposition": "PLSRegression",
        "kernel_ridge": "KernelRidge",
        "neural_network": "MLPRegressor",
        "gaussian_process": "GaussianProcessRegressor",
        "gaussian_process.kernels": "RBF Matern RationalQuadratic ExpSineSquared DotProduct WhiteKernel "
        "ConstantKernel PairwiseKernel Sum Product Exponentiation",
    }.items()
    for name in names.split()
}
_NUMBER_TYPES = {"float64", "float32", "int64", "int32", "int8", "uint8", "float", "int", "bool"}


def revive(saved: Saved) -> Any:
    """The real scikit-learn object, for classes that predict with numpy alone and so check their shapes."""
    cls = getattr(import_module(f"sklearn.{_REVIVABLE[saved.kind]}"), saved.kind)
    instance = cls.__new__(cls)
    if hasattr(cls, "fit"):
        instance.__init__()  # settings added since the file was written take their defaults
    state = {name: _revived(value) for name, value in saved.state.items()}
    # Columns arrive by position, in plain arrays.
    vars(instance).update({k: v for k, v in state.items() if k not in ("feature_names_in_", "_sklearn_output_config")})
    return instance


def _revived(value: Any) -> Any:
    if isinstance(value, Name):
        return np.dtype(value.name).type if value.name in _NUMBER_TYPES else None
    if isinstance(value, Saved):
        return revive(value) if value.kind in _REVIVABLE else matrix(value) if "indptr" in value.state else None
    return value


def matrix(value: Any) -> Matrix:
    """An array as it is, and a saved sparse matrix as a checked one."""
    if not isinstance(value, Saved):
        return value
    layout = {"csr": sparse.csr_matrix, "csc": sparse.csc_matrix}[value.kind[:3]]
    return checked_sparse(layout((value["data"], value["indices"], value["indptr"]), shape=value["_shape"]))


def checked_sparse(rows: Matrix) -> Matrix:
    """scipy's native code writes wherever a sparse matrix's indices point."""
    rows.check_format(full_check=True)
    if (np.diff(rows.indptr) < 0).any():  # which that skips for a matrix that claims to be empty
        raise ValueError("a sparse matrix's rows are out of order")
    return rows


def dense(rows: Matrix) -> Floats:
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows, dtype=np.float64)


def one_target(count: int, saved: Saved) -> None:
    if count != 1:
        raise unsupported(f"The {saved.kind} predicts {count} targets. Fit one model for each response.")


def builder(saved: Any, builders: Mapping[str, Any]) -> Any:
    kind = saved.kind if isinstance(saved, Saved) else type(saved).__name__
    if kind not in builders:
        if "Classifier" in kind or (isinstance(saved, Saved) and "classes_" in saved.state):
            raise unsupported(f"{kind} is a classifier, and a bound needs a regressor.")
        raise unsupported(f"{kind} is not a model or step that the service can run.")
    return builders[kind]
