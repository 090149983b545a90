"""From a history to predictions: out of fold for its own designs, and for a whole library."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from tiltcert.core.errors import quoted
from tiltcert.numerics.arrays import Flags, Floats, blocks
from tiltcert.planning import estimators, models
from tiltcert.planning.cross_fitting import THREADS, CrossFitted, Task, deal_folds
from tiltcert.planning.history import Designs, History

_ROWS_AT_ONCE = 4096
# Standardised features this far out say no more, and their squares must fit in single precision.
_FARTHEST = 1e6


@dataclass(frozen=True)
class Fit:
    """The model of one response."""

    response: str
    model: CrossFitted
    error: float
    rank_correlation: float
    judged: int  # designs

    @property
    def has_learned(self) -> bool:
        return estimators.has_learned(self.rank_correlation, self.judged)

    def __str__(self) -> str:
        verdict = "" if self.has_learned else ", which is no better than chance"
        return (
            f"{quoted([self.response])} by {self.model.name}: on designs that it had not seen, its error is "
            f"{self.error:.3g} and its rank correlation {self.rank_correlation:.2f}{verdict}"
        )


class Predictor:
    def __init__(
        self,
        history: History,
        designs: Designs,
        is_held_out: Flags,
        estimator: Any,
        seed: int,
        on_step: Callable[[str], None],
    ) -> None:
        """Rows that are not held out train every fold's model. Replicates train as their mean."""
        self._on_step = on_step
        _, first, self._design_of_row = np.unique(designs.keys, return_index=True, return_inverse=True)
        distinct = designs.take(first)
        takes_frames = isinstance(estimator, Pipeline) and isinstance(estimator[0], ColumnTransformer)
        self._encoder = None if takes_frames else estimators.encoder(distinct, is_canonical=True).fit(distinct.frame)
        rows = self._encoded(distinct.frame)
        # One sequence under several conditions stays in one fold, since a candidate's sequence is usually new.
        groups = Designs(distinct.frame[[distinct.design["column"]]], None) if distinct.design else distinct
        folds = deal_folds(groups.keys, is_held_out[first], seed)

        self.fits = []
        for assay, readings in zip(history.assays, history.readings, strict=True):
            task = Task(rows, self._means(readings.value), folds, seed)
            estimators.require_enough(assay.response, int(task.judged.sum()))
            with threadpool_limits(1, "openmp"):  # the folds run side by side
                model = models.best_model(task, on_step) if estimator is None else models.own_model(task, estimator)
            correlation = estimators.rank_correlation(model.out_of_fold[task.judged], task.responses[task.judged])
            self.fits.append(Fit(assay.response, model, model.error(task), correlation, int(task.judged.sum())))
        if not any(fit.has_learned for fit in self.fits):
            first_fit = self.fits[0]
            raise estimators.nothing_learned(first_fit.response, designs, first_fit.rank_correlation, first_fit.judged)

    def of_history(self) -> Floats:
        """(responses, rows), out of fold."""
        return np.array([fit.model.out_of_fold[self._design_of_row] for fit in self.fits])

    def of_library(self, designs: Designs) -> Floats:
        """(responses, designs). Only a block is ever encoded at once."""

        def predict(block: slice) -> Floats:
            rows = self._encoded(designs.frame.iloc[block])
            return np.array([fit.model.predict(rows) for fit in self.fits])

        total = len(designs.frame)
        parts: list[Floats] = []
        tenths = -1
        with threadpool_limits(1), ThreadPoolExecutor(THREADS) as pool:
            for part in pool.map(predict, blocks(total, _ROWS_AT_ONCE)):
                done = len(parts) * _ROWS_AT_ONCE
                if 10 * done // total > tenths and (tenths < 0 or total > 10 * _ROWS_AT_ONCE):
                    tenths = 10 * done // total
                    self._on_step(f"Predicting {total:,} designs" + f": {tenths}0%" * bool(tenths))
                parts.append(part)
        return np.concatenate(parts, axis=1)

    def _encoded(self, frame: Any) -> Any:
        if self._encoder is None:
            return frame
        return np.ascontiguousarray(self._encoder.transform(frame).clip(-_FARTHEST, _FARTHEST), np.float32)

    def _means(self, values: Floats) -> Floats:
        # In order of value, so that not even the last digit depends on the order of the rows.
        rows = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        designs = self._design_of_row.max() + 1
        counts = np.bincount(self._design_of_row[rows], minlength=designs)
        totals = np.bincount(self._design_of_row[rows], values[rows], designs)
        return np.asarray(np.divide(totals, counts, out=np.full(designs, np.nan), where=counts > 0))
