"""One version of a calibrated study, in memory and ready to judge candidates. It needs no surrogate."""

from typing import Any

import numpy as np
from pydantic import Field

from tiltcert.arrays import Integers, unpack
from tiltcert.certificates.certificate import RULE, Columns, column
from tiltcert.conformal.bounds import REASONS, Calibration, Scored
from tiltcert.conformal.censoring import Readings, worst_case
from tiltcert.conformal.selection import Score, select
from tiltcert.conformal.weights import Weights, frozen
from tiltcert.errors import TiltcertError
from tiltcert.fields import Label, Level, Number, Request
from tiltcert.orientation import bound_name, orient
from tiltcert.store import Store
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.study import Study


class CertifyOptions(Request):
    study: Label = Field(description="An id or a name.")
    threshold: Number = Field(description="The response that a candidate must reach.")
    alpha: Level = Field(0.1, description="How often a bound may be wrong.")
    fdr: Level | None = Field(None, description="Also select a set with this false discovery rate.")
    fdr_score: Score = "clipped"
    allow_drift: bool = Field(False, description="Certify even a batch that does not look like the frozen candidates.")

    @property
    def levels(self) -> tuple[float, float, float | None, Score]:
        return self.threshold, self.alpha, self.fdr, self.fdr_score


class CalibratedStudy:
    def __init__(self, store: Store, study: Study, rule: int = RULE) -> None:
        if not (study.freeze and study.responses and study.xi):
            raise TiltcertError(
                "not-calibrated", f"The study is {study.state}, so it cannot certify yet. {study.next_step}"
            )
        self.study, self.freeze, self.xi, self.goal = study, study.freeze, study.xi, study.settings.goal
        packed = store.read.blob(study.freeze.blob)
        self.weights = unpack(packed, Weights)

        rows = DesignTable.stored(store, study, "calibration")
        assert rows is not None
        self.sample = rows.take(np.arange(1))
        responses, limit = worst_case(unpack(store.read.blob(study.responses.corrected), Readings))
        in_use = np.arange(len(rows)) if self.weights.rows_in_use is None else self.weights.rows_in_use
        self.calibration = Calibration(
            frozen(rows.take(in_use).designs(self.goal), self.weights.calibration),
            responses[in_use],
            detection_limit=limit,
            has_ceiling=rule >= 2 and study.freeze.request.method == "auto",
        )

        # The given columns that a result depends on. With the features, they say whether a design was frozen.
        self.deciding = [
            name for name in rows.given if name != "log_weight" or study.freeze.request.method == "supplied"
        ]
        self.frozen: Scored | None = None
        self.frozen_ids: list[str] = []
        self._frozen_rows: dict[int, int] = {}
        if candidates := DesignTable.stored(store, study, "candidates"):
            self.frozen, self.frozen_ids = (
                frozen(candidates.designs(self.goal), self.weights.candidates),
                candidates.ids,
            )
            self._frozen_rows = {key: row for row, key in enumerate(candidates.design_keys(self.deciding).tolist())}
        self.size = 2 * len(packed) + 250 * (len(self.frozen_ids) + len(rows))

    def frozen_rows(self, designs: DesignTable) -> Integers:
        """Each design's row among the frozen candidates, or −1."""
        return np.array([self._frozen_rows.get(key, -1) for key in designs.design_keys(self.deciding).tolist()])

    def score(self, designs: DesignTable, frozen_rows: Integers) -> Scored:
        """A frozen design keeps its frozen values, to the last digit."""
        scored = self.weights.score(designs.designs(self.goal))
        if self.frozen is None or frozen_rows.max() < 0:
            return scored
        was_frozen, stored = frozen_rows >= 0, self.frozen.take(frozen_rows)
        return Scored(
            np.where(was_frozen, stored.mu, scored.mu),
            np.where(was_frozen, stored.sigma, scored.sigma),
            np.where(was_frozen, stored.log_weight, scored.log_weight),
            scored.outside & ~was_frozen,
        )

    def results(self, ids: list[str], scored: Scored, frozen_rows: Integers | None, options: CertifyOptions) -> Columns:
        """`frozen_rows` is given if all of the batch was frozen."""
        threshold = orient(self.goal, options.threshold)
        if threshold <= self.calibration.detection_limit:
            limit = orient(self.goal, self.calibration.detection_limit)
            why = f"The assay cannot tell responses apart at or beyond its detection limit of {limit:g}."
            raise TiltcertError("invalid-request", f"{why} Choose a stricter threshold than that.")
        verdicts = self.calibration.judge(scored, threshold=threshold, alpha=options.alpha)
        columns: Columns = {
            "id": ids,
            "mu": column(orient(self.goal, scored.mu)),
            "sigma": scored.sigma.tolist(),
            "log_weight": column(scored.log_weight),
            bound_name(self.goal): column(orient(self.goal, verdicts.lower_bound)),
            "test_atom_mass": verdicts.atom.tolist(),
            "p_value": verdicts.p_value.tolist(),
            "certified": verdicts.certified.tolist(),
            "reason": [REASONS[index] for index in verdicts.reason.tolist()],
        }
        if options.fdr is not None:
            # The rate holds for the optimiser's whole batch, so a shortlist is selected from within it.
            batch, asked = (
                (self.frozen, frozen_rows) if self.frozen and frozen_rows is not None else (scored, slice(None))
            )
            p_value, selected = select(
                self.calibration,
                batch,
                threshold=threshold,
                fdr=options.fdr,
                score=options.fdr_score,
                xi=self.xi,
            )
            columns |= {"selection_p_value": p_value[asked].tolist(), "selected": selected[asked].tolist()}
        return columns

    def warnings(self) -> list[str]:
        measured = np.isfinite(self.calibration.responses)
        mu, responses = self.calibration.rows.mu[measured], self.calibration.responses[measured]
        varies = len(mu) > 2 and np.ptp(mu) > 0 and np.ptp(responses) > 0
        disagrees = varies and (mu - mu.mean()) @ (responses - responses.mean()) < 0
        return self.freeze.warnings + ["surrogate-disagrees"] * bool(disagrees)


def summary(columns: Columns, goal: str) -> dict[str, Any]:
    counts = {
        "candidates": len(columns["id"]),
        "certified": sum(columns["certified"]),
        "unbounded": columns[bound_name(goal)].count(None),
    }
    return counts | {"selected": sum(columns["selected"])} if "selected" in columns else counts
