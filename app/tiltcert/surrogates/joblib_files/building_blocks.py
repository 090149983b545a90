"""What a predictor is assembled from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from tiltcert.numerics.arrays import Floats
from tiltcert.surrogates.joblib_files.saved_objects import Name, Saved
from tiltcert.surrogates.loaded import Levels, Matrix, unsupported


@dataclass(frozen=True)
class Step:
    transform: Callable[[Matrix], Matrix]
    # From the levels that the next part needs to those that this one does. Most steps take numbers only.
    levels: Callable[[Levels], Levels] = lambda _later: {}
    fitted_rows: int = 0  # as far as the artifact shows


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


def as_floats(rows: Matrix) -> Matrix:
    """Dense, and still in single precision if that is what they came in."""
    rows = rows.toarray() if sparse.issparse(rows) else rows
    is_single = rows.dtype == np.float32 or (rows.dtype == object and all(type(cell) is np.float32 for cell in rows[0]))
    return rows.astype(np.float32 if is_single else np.float64, copy=False)


def one_target(count: int, saved: Saved) -> None:
    if count != 1:
        raise unsupported(f"The {saved.kind} predicts {count} targets. Fit one model for each response.")


def builder(saved: Any, builders: Mapping[str, Any]) -> Any:
    kind = saved.kind if isinstance(saved, Saved) else type(saved).__name__
    if kind not in builders:
        if "Classifier" in kind or (
            isinstance(saved, Saved) and saved.get("classes_") is not None and "Encoder" not in kind
        ):
            raise unsupported(f"{kind} is a classifier, and a bound needs a regressor.")
        raise unsupported(f"{kind} is not a model or step that the service can run.")
    return builders[kind]
