"""Models that every measurement trains, and of which every measurement is still a fair test.

A design's out-of-fold prediction comes from the model that did not see its fold. A candidate's is the mean of all five.
"""

import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiltcert.numerics.arrays import Flags, Floats, Integers, Keys
from tiltcert.numerics.row_keys import row_keys

FOLDS = 5
TRAINS_ONLY = -1
THREADS = min(8, os.cpu_count() or 1)

Predict = Callable[[Any], Floats]


@dataclass(frozen=True)
class Task:
    """One row for each distinct design of the history."""

    rows: Any  # as the model takes them
    responses: Floats  # NaN where this response was not measured
    folds: Integers
    seed: int

    @property
    def measured(self) -> Flags:
        return ~np.isnan(self.responses)

    @property
    def judged(self) -> Flags:
        """The designs that a model's error is taken on."""
        return np.where(self.folds == TRAINS_ONLY, False, self.measured)

    def training(self, fold: int) -> Flags:
        return np.asarray(self.measured & (self.folds != fold))


@dataclass(frozen=True)
class CrossFitted:
    name: str
    out_of_fold: Floats  # NaN for a design that only trains
    predict: Predict

    def error(self, task: Task) -> float:
        """The root mean square, out of fold."""
        return float(np.sqrt(np.square(self.out_of_fold - task.responses)[task.judged].mean()))


def deal_folds(groups: Keys, is_held_out: Flags, seed: int) -> Integers:
    """Whole groups in turn, in an order that depends on their content and the seed, and not on that of the rows."""
    lots = row_keys(np.column_stack([groups, np.full(len(groups), seed, np.uint64)]))
    folds = np.full(len(groups), TRAINS_ONLY)
    folds[is_held_out] = np.unique(lots[is_held_out], return_inverse=True)[1] % FOLDS
    return folds


def cross_fit(name: str, task: Task, fit: Callable[[Any, Floats], Predict], threads: int = THREADS) -> CrossFitted:
    # scikit-learn swaps the process's warning filters as it fits. Threads that race over those cause stray warnings.
    with warnings.catch_warnings(record=threads > 1), ThreadPoolExecutor(threads) as pool:
        models = list(
            pool.map(lambda rows: fit(task.rows[rows], task.responses[rows]), map(task.training, range(FOLDS)))
        )
    out_of_fold = np.full(len(task.folds), np.nan)
    for fold, predict in enumerate(models):
        if (held_out := task.folds == fold).any():
            out_of_fold[held_out] = predict(task.rows[held_out])
    return CrossFitted(name, out_of_fold, _mean(models))


def average(name: str, parts: Sequence[CrossFitted]) -> CrossFitted:
    return CrossFitted(
        name, np.mean([part.out_of_fold for part in parts], axis=0), _mean([part.predict for part in parts])
    )


def _mean(models: Sequence[Predict]) -> Predict:
    return lambda rows: np.mean([predict(rows) for predict in models], axis=0)
