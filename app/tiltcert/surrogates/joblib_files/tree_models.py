"""Trees, forests and boosting, read as node arrays.

scikit-learn's own tree classes do not load across versions, and trust the indices that they are given.
Classic trees round a feature to single precision before they compare it; histogram boosting does not.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tiltcert.numerics import trees
from tiltcert.numerics.arrays import Floats, rounded
from tiltcert.surrogates.joblib_files.building_blocks import Step, dense, one_target
from tiltcert.surrogates.joblib_files.saved_objects import Saved
from tiltcert.surrogates.joblib_files.steps import build_step
from tiltcert.surrogates.loaded import Matrix, Regressor, unsupported

_BITSET_SPLIT = 1


def forest(saved: Saved) -> Regressor:
    members = saved["estimators_"] if saved.kind.endswith(("ForestRegressor", "TreesRegressor")) else [saved]
    one_target(saved["n_outputs_"], saved)
    joined = trees.join([_classic(member) for member in members], start=0, features=saved["n_features_in_"])
    encode = _category_codes(saved, first=False)
    return Regressor(
        lambda rows: joined.predict(rounded(encode.transform(rows))) / len(members),
        encode.levels({}),
        fitted_rows=saved.get("_n_samples") or _root_rows(members[0]),
    )


def gradient_boosting(saved: Saved) -> Regressor:
    members = saved["estimators_"][:, 0]
    first_guess = saved["init_"]
    if first_guess != "zero" and first_guess.kind != "DummyRegressor":
        raise unsupported(f"A GradientBoostingRegressor that starts from a {first_guess.kind} cannot be run.")
    joined = trees.join(
        [_classic(member, saved["learning_rate"]) for member in members],
        start=0 if first_guess == "zero" else first_guess["constant_"].item(),
        features=saved["n_features_in_"],
    )

    def predict(rows: Matrix) -> Floats:
        rows = rounded(dense(_of_width(rows, saved)))
        return np.where(np.isnan(rows).any(axis=1), np.nan, joined.predict(rows))

    drawn = _root_rows(members[0]) / min(1.0, saved["subsample"])
    return Regressor(predict, fitted_rows=_before_holdout(drawn, saved, saved["n_iter_no_change"] is not None))


def histogram_boosting(saved: Saved) -> Regressor:
    members = [member for (member,) in saved["_predictors"]]
    joined = trees.join(
        [trees.histogram_tree(member["nodes"], member["raw_left_cat_bitsets"]) for member in members],
        start=saved["_baseline_prediction"].item(),
        features=saved["n_features_in_"],
    )
    encode = _category_codes(saved, first=True)
    inverse = inverse_link(saved["_loss"])
    # Early stopping keeps rows from the trees. If the caller gave X_val instead, that is the validation table.
    held_out = saved["do_early_stopping_"] and len(saved["validation_score_"]) > 0
    return Regressor(
        lambda rows: inverse(joined.predict(encode.transform(rows))),
        encode.levels({}),
        fitted_rows=_before_holdout(int(members[0]["nodes"]["count"][0]), saved, held_out),
    )


def inverse_link(loss: Saved) -> Callable[[Floats], Floats]:
    links: dict[str, Callable[[Floats], Floats]] = {"IdentityLink": np.asarray, "LogLink": np.exp}
    return links[loss["link"].kind]


def _classic(member: Saved, scale: float = 1.0) -> trees.Tree:
    nodes = member["tree_"]["nodes"]
    left_categories = None
    if "split_kind" in nodes.dtype.names and (nodes["split_kind"] > 0).any():
        if (nodes["split_kind"] > _BITSET_SPLIT).any():
            raise unsupported("Trees with random categorical splits cannot be run: one-hot encode those columns.")
        words = np.ascontiguousarray(nodes["left_cat_bitset"], "<u4").view(np.uint8)
        bits = np.unpackbits(words, axis=1, bitorder="little").astype(bool)
        left_categories = bits & (nodes["split_kind"] == _BITSET_SPLIT)[:, None]
    return trees.classic_tree(nodes, scale * member["tree_"]["values"], left_categories)


def _category_codes(saved: Saved, *, first: bool) -> Step:
    """Categorical columns as their codes: moved to the front if `first`, as histogram boosting has them."""
    if saved.get("_preprocessor") is None:
        return Step(lambda rows: dense(_of_width(rows, saved)))
    is_categorical = saved["is_categorical_"]
    categorical = np.flatnonzero(is_categorical)
    others = np.flatnonzero(~is_categorical)
    encoder = build_step(saved["_preprocessor"]["transformers_"][0][1])
    order = slice(None) if first else np.argsort([*categorical, *others])

    def transform(rows: Matrix) -> Matrix:
        coded = np.hstack([encoder.transform(rows[:, categorical]), dense(rows[:, others])])
        return _of_width(coded[:, order], saved)

    return Step(transform, lambda _: {int(categorical[slot]): value for slot, value in encoder.levels({}).items()})


def _of_width(rows: Matrix, saved: Saved) -> Any:
    if rows.shape[1] != saved["n_features_in_"]:
        raise ValueError(f"the {saved.kind} takes {saved['n_features_in_']} columns, not {rows.shape[1]}")
    return rows


def _root_rows(member: Saved) -> int:
    return int(member["tree_"]["nodes"]["n_node_samples"][0])


def _before_holdout(rows: float, saved: Saved, held_out: bool) -> int:
    share = saved["validation_fraction"] if held_out else 0
    return int(rows + share if share >= 1 else rows / (1 - share))
