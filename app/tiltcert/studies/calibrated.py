"""One version of a calibrated study, in memory and ready to judge candidates. It needs no surrogate."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tiltcert.answers.answer import Case, Findings
from tiltcert.answers.question import Question
from tiltcert.certificates.certificate import RULE, column
from tiltcert.certificates.ledger import Ledger
from tiltcert.conformal import criteria
from tiltcert.conformal.bounds import HALFWAY, METHODS_WITH_A_CEILING, Calibration, Scored
from tiltcert.conformal.censoring import worst_case
from tiltcert.conformal.weights import Weights, frozen
from tiltcert.core.errors import TiltcertError
from tiltcert.numerics.arrays import Floats, Integers, Keys, unpack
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

    def predicted(self) -> Scored:
        """Without those for which the caller's model gave no value."""
        return self.scored.take(np.flatnonzero(~self.designs.unpredicted))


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
        readings = Ledger(store, study, table.ids, study.assays).combined()
        responses, limit = worst_case(readings)
        is_hit_or_miss = bool(study.settings.targets) or (
            rule >= 2 and criteria.is_hit_or_miss(readings.oriented(self.goal))
        )
        rows = frozen(self.rows.designs(study.settings), self.weights.calibration)
        self.calibration = Calibration(
            rows.without_scale() if is_hit_or_miss else rows,
            responses[in_use],
            detection_limit=limit,
            has_ceiling=rule >= 2 and self.method in METHODS_WITH_A_CEILING,
            is_hit_or_miss=is_hit_or_miss,
        )

        # The given columns that a result depends on. With the features, they say whether a design was frozen.
        self.deciding = [name for name in table.given if name != "log_weight" or self.method == "supplied"]
        self.frozen: Batch | None = None
        self.size = 2 * len(packed) + self.rows.size
        if candidates := DesignTable.stored(store, study, "candidates"):
            scored = frozen(candidates.designs(self.study.settings), self.weights.candidates)
            scored = replace(scored, outside=candidates.unpredicted)
            if self.weights.pool is not None:
                scored = replace(scored, outside=~np.isin(candidates.identities, self.weights.pool))
            self.frozen = Batch(candidates, scored, np.arange(len(candidates)))
            self.size += candidates.size

    @cached_property
    def remaining(self) -> Batch | None:
        """The frozen candidates, less those that a pilot has measured."""
        if self.frozen is None or self.method != "pilot":
            return self.frozen
        rows = np.flatnonzero(~np.isin(self.frozen.designs.identities, self.rows.identities))
        return Batch(self.frozen.designs.take(rows), self.frozen.scored.take(rows), rows)

    def frozen_rows(self, designs: DesignTable) -> Integers:
        """Each design's row among the frozen candidates, or −1. Of several equal ones, that with its own id."""
        keys = designs.design_keys(self.deciding)
        rows = np.array([self._rows_by_content.get(key, -1) for key in keys.tolist()])
        if self.frozen is None or rows.max() < 0:
            return rows
        own = np.array([self._rows_by_id.get(id, -1) for id in designs.ids])
        is_own = (own >= 0) & (self._frozen_keys[own] == keys)
        # Without features, an equal prediction does not put another id in a pilot's pool.
        return np.where(is_own, own, -1 if self.method == "pilot" and not designs.width else rows)

    def batch(self, designs: DesignTable, frozen_rows: Integers) -> Batch:
        """A frozen design keeps its frozen values, to the last digit. Any other must have been predicted."""
        if self.frozen and frozen_rows.min() >= 0:
            designs.predicted = {name: values[frozen_rows] for name, values in self.frozen.designs.predicted.items()}
            return Batch(designs, self.frozen.scored.take(frozen_rows), frozen_rows)
        scored = self.weights.score(designs.designs(self.study.settings))
        scored.outside[:] |= designs.unpredicted | (self.method == "pilot")
        if self.frozen and frozen_rows.max() >= 0:
            was_frozen = frozen_rows >= 0
            stored = self.frozen.scored.take(frozen_rows)
            scored = Scored(
                np.where(was_frozen, stored.mu, scored.mu),
                np.where(was_frozen, stored.sigma, scored.sigma),
                np.where(was_frozen, stored.log_weight, scored.log_weight),
                np.where(was_frozen, stored.outside, scored.outside),
            )
        return Batch(designs, scored, None)

    def answer(self, question: Question, batch: Batch) -> Findings:
        """A certificate's results, and what its answers add to its header."""
        scored = batch.scored
        arrays = {"mu": orient(self.goal, scored.mu), "sigma": scored.sigma, "log_weight": scored.log_weight}
        if batch.designs.given:
            arrays["mu"] = np.where(batch.designs.unpredicted, np.nan, arrays["mu"])
        if targets := self.study.settings.targets:
            names = np.array([target.response for target in targets], object)
            arrays |= batch.designs.by_target(self.study.settings)
            arrays["nearest_to_failing"] = names[batch.designs.chances(self.study.settings).argmin(axis=0)]
        fields: dict[str, Any] = {}
        warnings = []
        for answer in question.answers:
            basis = self.whole(batch) if answer.depends_on_batch else batch
            found = answer.find(self.case(question, basis))
            columns = found.columns
            if basis is not batch and batch.frozen_rows is not None:
                columns = answer.shortlisted(columns, batch.frozen_rows)
                if answer.chooses and columns[answer.chooses].sum() < found.columns[answer.chooses].sum():
                    warnings.append("part-of-the-order")
            arrays |= columns
            fields |= found.fields
            warnings += found.warnings
        return Findings(
            {"id": batch.designs.ids} | {name: column(values) for name, values in arrays.items()}, fields, warnings
        )

    def whole(self, batch: Batch) -> Batch:
        """Some promises hold for the optimiser's whole batch, so a shortlist is answered from within that."""
        return self.frozen if self.frozen and batch.frozen_rows is not None else batch

    def threshold(self, question: Question) -> float:
        """Oriented. For a hit/no-hit assay, every threshold that tells its two values apart is the same one."""
        asked = question.threshold
        if self.study.settings.targets and asked is not None:
            raise TiltcertError("invalid-request", "The study's targets say what a hit is, so give no threshold.")
        if self.calibration.is_hit_or_miss:
            halfway = orient(self.goal, HALFWAY)
            if asked is None or halfway - HALFWAY < orient(self.goal, asked) <= halfway + HALFWAY:
                return halfway
        if question.threshold is None:
            raise TiltcertError("invalid-request", "Give the `threshold` that a candidate must reach.")
        threshold = orient(self.goal, question.threshold)
        if threshold <= self.calibration.detection_limit:
            limit = orient(self.goal, self.calibration.detection_limit)
            why = f"The assay cannot tell responses apart at or beyond its detection limit of {limit:g}."
            raise TiltcertError("invalid-request", f"{why} Choose a stricter threshold than that.")
        return threshold

    def case(self, question: Question, batch: Batch) -> Case:
        return Case(
            calibration=self.calibration,
            calibration_designs=self.rows,
            uncapped_log_weights=lambda: self._uncapped_log_weights,
            candidates=batch.scored.without_scale() if self.calibration.is_hit_or_miss else batch.scored,
            candidate_designs=batch.designs,
            threshold=self.threshold(question),
            goal=self.goal,
            method=self.method,
            xi=self._xi,
        )

    def warnings(self) -> list[str]:
        measured = np.isfinite(self.calibration.responses)
        mu = self.calibration.rows.mu[measured]
        responses = self.calibration.responses[measured]
        varies = len(mu) > 2 and np.ptp(mu) > 0 and np.ptp(responses) > 0
        # A pilot's predictions span too little for their slope to mean anything.
        disagrees = self.method != "pilot" and varies and (mu - mu.mean()) @ (responses - responses.mean()) < 0
        return self.freeze.warnings + ["surrogate-disagrees"] * bool(disagrees)

    @cached_property
    def _uncapped_log_weights(self) -> Floats:
        return self.weights.rule.log_weight(self.rows.designs(self.study.settings))

    @cached_property
    def _frozen_keys(self) -> Keys:
        return self.frozen.designs.design_keys(self.deciding) if self.frozen else np.empty(0, np.uint64)

    @cached_property
    def _rows_by_content(self) -> dict[int, int]:
        keys, first = np.unique(self._frozen_keys, return_index=True)
        return dict(zip(keys.tolist(), first.tolist(), strict=True))

    @cached_property
    def _rows_by_id(self) -> dict[str, int]:
        return {id: row for row, id in enumerate(self.frozen.designs.ids)} if self.frozen else {}
