"""The scikit-learn parts that `train` and `plan` both build on."""

from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.featurisers.pipeline_step import DesignEncoder
from tiltcert.numerics.arrays import Floats
from tiltcert.planning.history import Designs

FEWEST_DESIGNS = 10
# By chance, a rank correlation on n rows has a standard error of 1/√(n − 1).
_STANDARD_ERRORS = 2


def encoder(designs: Designs, *, is_canonical: bool) -> Any:
    """From a frame of these features to a dense matrix with no missing value. Columns of 0 and 1 stay as they are."""
    frame = designs.frame
    design = [designs.design["column"]] if designs.design else []
    flags = [name for name in frame.select_dtypes(float) if frame[name].dropna().isin((0, 1)).all()]
    steps = [
        ("design", DesignEncoder(designs.design["kind"], is_canonical) if designs.design else None, design),
        (
            "text",
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            [name for name in designs.text if name not in design],
        ),
        ("flags", _imputer(), flags),
        (
            "numbers",
            make_pipeline(_imputer(), StandardScaler()),
            [name for name in frame.select_dtypes(float) if name not in flags],
        ),
    ]
    return ColumnTransformer([step for step in steps if step[2]], sparse_threshold=0)


def ridge() -> Any:
    """With its penalty chosen by leave-one-out error."""
    return RidgeCV(np.logspace(-3, 4, 15))


def boosted_trees(rows: int, seed: int) -> Any:
    """More rows bear more trees, finer bins and larger leaves."""
    return HistGradientBoostingRegressor(
        max_iter=int(np.clip(rows // 25, 80, 200)),
        max_depth=6,
        min_samples_leaf=int(np.clip(rows // 400, min(5, max(1, rows // 10)), 20)),
        max_features=0.5,
        max_bins=int(np.clip(rows // 30, 63, 255)),
        early_stopping=False,
        random_state=seed,
    )


def rank_correlation(predicted: Floats, measured: Floats) -> float:
    """Spearman's, and 0 if either is constant."""
    if not (np.ptp(predicted) and np.ptp(measured)):
        return 0.0
    return float(np.corrcoef(rankdata(predicted), rankdata(measured))[0, 1])


def has_learned(correlation: float, rows: int) -> bool:
    """Whether a rank correlation on rows that were held out is more than chance would give."""
    return bool(correlation * np.sqrt(rows - 1) >= _STANDARD_ERRORS)


def nothing_learned(response: str, designs: Designs, correlation: float, rows: int) -> TiltcertError:
    return TiltcertError(
        "nothing-learned",
        f"No model ranks {quoted([response])} better than chance: on {rows:,} designs that it had not seen, the best "
        f"has a rank correlation of {correlation:.2f}. Either {quoted(list(designs.frame))} says nothing about it, or "
        "there are too few measurements. Check that each response is on its own design's row, or measure more designs.",
    )


def require_enough(response: str, designs: int) -> None:
    if designs < FEWEST_DESIGNS:
        why = f"A model needs {FEWEST_DESIGNS} different designs with a value of {quoted([response])}"
        raise TiltcertError("invalid-table", f"{why}, and there are {designs}.")


def _imputer() -> Any:
    return SimpleImputer(strategy="median", keep_empty_features=True, add_indicator=True)
