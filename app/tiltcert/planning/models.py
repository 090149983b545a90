"""The models that `plan` chooses among, by their error out of fold."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge

from tiltcert.client import own_models
from tiltcert.numerics import trees
from tiltcert.numerics.arrays import Floats, Singles
from tiltcert.planning import estimators, gaussian_process
from tiltcert.planning.cross_fitting import CrossFitted, Predict, Task, average, cross_fit

# A tree cannot split on what hardly any design has, and pays for every column that it looks at.
_MOST_COLUMNS_FOR_TREES = 400
_EXTRA_TREES_A_FOLD = 30
# Out-of-fold error is mostly about ordinary designs, and a plate is made of unusual ones, where an average errs less.
# So a single model must have this share of the averages' squared error, or less, to be taken.
_CLEARLY_BETTER = 0.8


def best_model(task: Task, on_step: Callable[[str], None]) -> CrossFitted:
    on_step("Fitting ridge")
    ridge = _ridge(task)
    on_step("Fitting trees")
    of_trees = _trees(task)
    processes = []
    if task.measured.sum() <= gaussian_process.MOST_DESIGNS:
        on_step("Fitting a Gaussian process")
        processes.append(gaussian_process.cross_fit(task))

    curved = [of_trees, *(_within(task, process) for process in processes)]
    averages = [
        average(f"the average of {_listed(parts)}", parts)
        for parts in ([_within(task, ridge), *curved], curved)
        if len(parts) > 1
    ]
    blend, single = (
        min(models, key=lambda model: model.error(task)) for models in (averages, [ridge, of_trees, *processes])
    )
    return single if single.error(task) ** 2 < _CLEARLY_BETTER * blend.error(task) ** 2 else blend


def own_model(task: Task, estimator: Any) -> CrossFitted:
    """The caller's own estimator, cloned for each fold. A classifier gives its probability of a hit."""

    def fit(rows: Any, responses: Floats) -> Predict:
        fitted = clone(estimator).fit(rows, responses.round() if is_classifier(estimator) else responses)
        return lambda rows: own_models.predict(fitted, rows)["mu"]

    return cross_fit(type(estimator).__name__, task, fit, threads=1)


def _ridge(task: Task) -> CrossFitted:
    penalty = estimators.ridge().fit(task.rows[task.measured].astype(float), task.responses[task.measured]).alpha_

    def fit(rows: Singles, responses: Floats) -> Predict:
        model = Ridge(penalty).fit(rows.astype(float), responses)
        return lambda rows: rows @ model.coef_ + model.intercept_

    return cross_fit("ridge", task, fit)


def _trees(task: Task) -> CrossFitted:
    """Extra trees and boosted trees, half and half."""
    columns = np.sort(np.argsort(-np.count_nonzero(task.rows, axis=0), kind="stable")[:_MOST_COLUMNS_FOR_TREES])

    def fit(rows: Singles, responses: Floats) -> Predict:
        # A tree stops at a variance or a gain that is small in absolute terms, as a response in mol/L would have.
        scale = responses.std() or 1
        extra = ExtraTreesRegressor(_EXTRA_TREES_A_FOLD, max_features=0.3, random_state=task.seed)
        boosted = estimators.boosted_trees(len(rows), task.seed)
        for model in (extra, boosted):
            model.fit(rows[:, columns], responses / scale)
        states = [member.tree_.__getstate__() for member in extra.estimators_]
        forest = trees.join(
            [trees.classic_tree(each["nodes"], each["values"]) for each in states], start=0, features=len(columns)
        )
        boosting = trees.of_boosting(boosted)

        def predict(rows: Singles) -> Floats:
            chosen = rows[:, columns].astype(float, order="C")
            return np.asarray(scale * (forest.predict(chosen) / len(states) + boosting.predict(chosen)) / 2)

        return predict

    return cross_fit("trees", task, fit)


def _within(task: Task, model: CrossFitted) -> CrossFitted:
    """Kept to the range that was measured, so that one part's wild extrapolation cannot decide an average."""
    ends = np.nanmin(task.responses), np.nanmax(task.responses)
    return CrossFitted(model.name, model.out_of_fold.clip(*ends), lambda rows: model.predict(rows).clip(*ends))


def _listed(parts: list[CrossFitted]) -> str:
    *others, last = (part.name for part in parts)
    return f"{', '.join(others)} and {last}"
