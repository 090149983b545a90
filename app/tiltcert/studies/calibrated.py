"""One version of a calibrated study, in memory and ready to judge candidates. It needs no surrogate."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tiltcert.answers.answer import Case, Columns
from tiltcert.answers.question import Question
from tiltcert.certificates.certificate import RULE, column
from tiltcert.conformal.bounds import Calibration, Scored
from tiltcert.conformal.censoring import Readings, worst_case
from tiltcert.conformal.weights import Weights, frozen
from tiltcert.core.errors import TiltcertError
from tiltcert.numerics.arrays import Integers, unpack
from tiltcert.numerics.orientation import orient
from tiltcert.store import Store
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.study import Study


@dataclass(frozen=True, slots=True)
class Batch:
    """The candidates that a request asks about."""

    designs: DesignTable
    scored: Scored
    frozen_rows: Integers | None  # each one's row among the frozen candidates, if all of them were frozen


class CalibratedStudy:
    def __init__(self, store: Store, study: Study, rule: int = RULE) -> None:
        if not (study.freeze and study.responses and study.xi):
            raise TiltcertError(
                "not-calibrated", f"The study is {study.state}, so it cannot certify yet. {study.next_step}"
            )
        self.study = study
        self.freeze = study.freeze
        self.goal = study.settings.goal
        self.method = study.freeze.recipe.method
        self._xi = study.xi
        packed = store.read.blob(study.freeze.blob)
        self.weights = unpack(packed, Weights)

        table = DesignTable.stored(store, study, "calibration")
        assert table is not None
        in_use = np.arange(len(table)) if self.weights.rows_in_use is None else self.weights.rows_in_use
        self.rows = table.take(in_use)
        responses, limit = worst_case(unpack(store.read.blob(study.responses.corrected), Readings))
        self.calibration = Calibration(
            frozen(self.rows.designs(self.goal), self.weights.calibration),
            responses[in_use],
            detection_limit=limit,
            has_ceiling=rule >= 2 and self.method == "auto",
        )

        # The given columns that a result depends on. With the features, they say whether a design was frozen.
        self.deciding = [name for name in table.given if name != "log_weight" or self.method == "supplied"]
        self.frozen: Batch | None = None
        self.size = 2 * len(packed) + self.rows.size
        if candidates := DesignTable.stored(store, study, "candidates"):
            scored = frozen(candidates.designs(self.goal), self.weights.candidates)
            self.frozen = Batch(candidates, scored, np.arange(len(candidates)))
            self.size += candidates.size

    def frozen_rows(self, designs: DesignTable) -> Integers:
        """Each design's row among the frozen candidates, or −1."""
        return np.array([self._frozen_rows.get(key, -1) for key in designs.design_keys(self.deciding).tolist()])

    def batch(self, designs: DesignTable, frozen_rows: Integers) -> Batch:
        """A frozen design keeps its frozen values, to the last digit. Any other must have been predicted."""
        if self.frozen and frozen_rows.min() >= 0:
            return Batch(designs, self.frozen.scored.take(frozen_rows), frozen_rows)
        scored = self.weights.score(designs.designs(self.goal))
        if self.frozen and frozen_rows.max() >= 0:
            was_frozen = frozen_rows >= 0
            stored = self.frozen.scored.take(frozen_rows)
            scored = Scored(
                np.where(was_frozen, stored.mu, scored.mu),
                np.where(was_frozen, stored.sigma, scored.sigma),
                np.where(was_frozen, stored.log_weight, scored.log_weight),
                scored.outside & ~was_frozen,
            )
        return Batch(designs, scored, None)

    def answer(self, question: Question, batch: Batch) -> tuple[Columns, dict[str, Any]]:
        """A certificate's results, and the fields that its answers add to its header."""
        scored = batch.scored
        arrays = {"mu": orient(self.goal, scored.mu), "sigma": scored.sigma, "log_weight": scored.log_weight}
        fields: dict[str, Any] = {}
        for answer in question.answers:
            # Such a promise holds for the optimiser's whole batch, so a shortlist is answered from within it.
            whole = self.frozen if answer.depends_on_batch and batch.frozen_rows is not None else None
            findings = answer.find(self.case(question, whole or batch))
            arrays |= {
                name: values[batch.frozen_rows] if whole else values for name, values in findings.columns.items()
            }
            fields |= findings.fields
        return {"id": batch.designs.ids} | {name: column(values) for name, values in arrays.items()}, fields

    def case(self, question: Question, batch: Batch) -> Case:
        threshold = orient(self.goal, question.threshold)
        if threshold <= self.calibration.detection_limit:
            limit = orient(self.goal, self.calibration.detection_limit)
            why = f"The assay cannot tell responses apart at or beyond its detection limit of {limit:g}."
            raise TiltcertError("invalid-request", f"{why} Choose a stricter threshold than that.")
        return Case(self.calibration, batch.scored, threshold, self.goal, self._xi)

    def warnings(self) -> list[str]:
        measured = np.isfinite(self.calibration.responses)
        mu = self.calibration.rows.mu[measured]
        responses = self.calibration.responses[measured]
        varies = len(mu) > 2 and np.ptp(mu) > 0 and np.ptp(responses) > 0
        disagrees = varies and (mu - mu.mean()) @ (responses - responses.mean()) < 0
        return self.freeze.warnings + ["surrogate-disagrees"] * bool(disagrees)

    @cached_property
    def _frozen_rows(self) -> dict[int, int]:
        keys = self.frozen.designs.design_keys(self.deciding).tolist() if self.frozen else []
        return {key: row for row, key in enumerate(keys)}
