"""The steps of a pipeline that come before its regressor."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from tiltcert.featurisers.encoder import Encoder
from tiltcert.numerics.arrays import unpack
from tiltcert.surrogates.joblib_files import feature_selection
from tiltcert.surrogates.joblib_files.building_blocks import (
    Step,
    as_floats,
    builder,
    checked_sparse,
    dense,
    revive,
)
from tiltcert.surrogates.joblib_files.saved_objects import Name, Saved
from tiltcert.surrogates.loaded import Levels, Matrix, unsupported

_FUNCTIONS = {
    "log",
    "log1p",
    "log2",
    "log10",
    "exp",
    "expm1",
    "exp2",
    "sqrt",
    "square",
    "negative",
    "arcsinh",
    "sinh",
}
_ROUNDING = 1e-13
_IDENTITY = Step(lambda rows: rows, lambda later: later)


def build_step(saved: Any) -> Step:
    if saved is None or (isinstance(saved, str) and saved == "passthrough"):
        return _IDENTITY
    step: Step = builder(saved, _BUILDERS)(saved)
    return step


def chain(saved_steps: Sequence[Any]) -> Step:
    steps = [build_step(saved) for saved in saved_steps]
    return Step(
        lambda rows: reduce(lambda passed, step: step.transform(passed), steps, rows),
        lambda later: reduce(lambda needed, step: step.levels(needed), reversed(steps), later),
        max((step.fitted_rows for step in steps), default=0),
    )


def function(name: Any) -> Callable[[Matrix], Matrix]:
    """One of numpy's element-wise functions, or none."""
    if name is None:
        return lambda rows: rows
    if not isinstance(name, Name) or name.package != "numpy" or name.name not in _FUNCTIONS:
        raise unsupported(f"A FunctionTransformer may apply only numpy's {', '.join(sorted(_FUNCTIONS))}.")
    apply = getattr(np, name.name)
    # As in scikit-learn, sparse rows stay sparse, which matters: xgboost reads a zero that is left out as missing.
    return lambda rows: apply(rows) if sparse.issparse(rows) and hasattr(rows, name.name) else apply(as_floats(rows))


def inverse_function(saved: Saved) -> Callable[[Matrix], Matrix]:
    """Of a FunctionTransformer that was applied to a target."""
    name = saved["inverse_func"]
    # Ten to a power has no function of its own in numpy, so it is written in one of these ways.
    is_partial = isinstance(name, Saved) and name.kind == "partial" and str(name.state[0]) == "numpy.power"
    if is_partial and len(name.state[1]) == 1 and not name.state[2]:
        base = float(name.state[1][0])
        return lambda rows: np.power(base, rows)
    return (lambda rows: np.power(10.0, rows)) if str(name) == "scipy.exp10" else function(name)


def _numeric(saved: Saved) -> Step:
    saved["n_features_in_"]
    seen = float(np.max(saved.get("n_samples_seen_", saved.get("n_samples_", 0))))
    # With sample weights a scaler records their sum, which says nothing about rows.
    step = revive(saved)
    return Step(
        lambda rows: step.transform(rows if sparse.issparse(rows) else as_floats(rows)),
        fitted_rows=int(seen) if seen.is_integer() else 0,
    )


def _quantiles(saved: Saved) -> Step:
    """The transform jumps at a value that many fitted rows shared, so there the last digit decides the result.

    A power or a logarithm before it rounds differently from one processor to the next. A value within rounding of
    such a tie is therefore put on it, which is where it lay when the model was fitted.
    """
    step = _numeric(saved)
    ties = [np.unique(column[1:][np.diff(column) == 0]) for column in saved["quantiles_"].T]

    def transform(rows: Matrix) -> Matrix:
        if not sparse.issparse(rows):
            rows = as_floats(rows).copy()
            for values, tied in zip(rows.T, ties, strict=True):
                for tie in tied:
                    values[np.abs(values - tie) <= _ROUNDING * abs(tie)] = tie
        return step.transform(rows)

    return replace(step, transform=transform)


def _imputer(saved: Saved) -> Step:
    fills = saved["statistics_"]
    imputer = revive(saved)
    vars(imputer).setdefault("_fill_dtype", saved["_fit_dtype"])  # added in scikit-learn 1.8
    is_of_text = saved["_fit_dtype"].kind == "O"
    if str(saved["missing_values"]) == "pandas.NA":
        imputer.missing_values = np.nan
    kept = [column for column, fill in enumerate(fills) if fill == fill or saved["keep_empty_features"]]

    def transform(rows: Matrix) -> Matrix:
        rows = rows if sparse.issparse(rows) else rows.astype(object) if is_of_text else as_floats(rows)
        return imputer.transform(rows if saved["missing_values"] is not None else np.where(rows != rows, None, rows))

    def levels(later: Levels) -> Levels:
        return {column: later[slot] for slot, column in enumerate(kept) if slot in later}

    return Step(transform, levels)


def _encoder(saved: Saved) -> Step:
    categories = saved["categories_"]
    encoder = revive(saved)
    as_fitted = object if any(levels.dtype.kind in "OU" for levels in categories) else np.float64
    encoder.categories_ = [levels.astype(as_fitted) for levels in categories]
    # A one-hot encoder computes sparse indices from its saved state, so they are checked before anything uses them.
    encoder.sparse_output = True

    def transform(rows: Matrix) -> Matrix:
        coded = encoder.transform(rows.astype(as_fitted))
        if not sparse.issparse(coded):
            return coded
        return checked_sparse(coded) if saved["sparse_output"] else dense(checked_sparse(coded))

    return Step(transform, lambda _later: dict(enumerate(categories)))


def _columns(saved: Saved) -> Step:
    branches = [
        (
            build_step(step),
            columns,
            saved["output_indices_"][name],
            (saved["transformer_weights"] or {}).get(name),
        )
        for name, step, _ in saved["transformers_"]
        if step != "drop" and (columns := list(saved["_transformer_to_input_indices"][name]))
    ]

    def transform(rows: Matrix) -> Matrix:
        outputs = [
            step.transform(rows[:, columns]) if weight is None else step.transform(rows[:, columns]) * weight
            for step, columns, _, weight in branches
        ]
        # xgboost reads a sparse zero as missing, so the output stays as sparse as it was in training.
        if saved["sparse_output_"]:
            return sparse.hstack([out if sparse.issparse(out) else dense(out) for out in outputs], format="csr")
        return np.hstack([out.toarray() if sparse.issparse(out) else out for out in outputs])

    def levels(later: Levels) -> Levels:
        return {
            columns[slot]: known
            for step, columns, span, _ in branches
            for slot, known in step.levels(
                {output - span.start: value for output, value in later.items() if span.start <= output < span.stop}
            ).items()
        }

    return Step(transform, levels, max(step.fitted_rows for step, *_ in branches))


def _designs(saved: Saved) -> Step:
    """The service has put each design in its one spelling already."""
    encoder = unpack(saved["packed_"], Encoder)
    return Step(lambda rows: encoder.encode(rows[:, 0].tolist()), lambda _later: {0: [saved["example_"]]})


def _function(saved: Saved) -> Step:
    if saved["kw_args"]:
        raise unsupported("A FunctionTransformer with kw_args cannot be run.")
    return _IDENTITY if saved["func"] is None else Step(function(saved["func"]))


_BUILDERS: dict[str, Callable[[Saved], Step]] = {
    **dict.fromkeys(
        (
            *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "Normalizer"),
            *("PowerTransformer", "PolynomialFeatures", "KNNImputer"),
            *("PCA", "TruncatedSVD", "VarianceThreshold", "SelectKBest"),
        ),
        _numeric,
    ),
    "QuantileTransformer": _quantiles,
    "DesignEncoder": _designs,
    "SelectFromModel": feature_selection.from_model,
    "SimpleImputer": _imputer,
    "OneHotEncoder": _encoder,
    "OrdinalEncoder": _encoder,
    "ColumnTransformer": _columns,
    "FunctionTransformer": _function,
    "Pipeline": lambda saved: chain([step for _, step in saved["steps"]]),
}
