"""A study's certificate, looked at again beside the version of the study that it came from."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from tiltcert.answers.answer import Columns
from tiltcert.certificates.certificate import FIRST_RULE, Certificate
from tiltcert.certificates.evaluation import ALPHAS, Coverage
from tiltcert.conformal.bounds import Scored, normalised_weights
from tiltcert.conformal.outlook import outlook
from tiltcert.numerics.arrays import Floats, Keys, unpack
from tiltcert.numerics.orientation import orient
from tiltcert.schema import replies
from tiltcert.schema.certificate import StudyHeader
from tiltcert.store import Store
from tiltcert.studies.calibrated import CalibratedStudy
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.study import Study

_NEAREST_MISSES = 5


class IssuedByStudy:
    def __init__(self, store: Store, certificate: Certificate[StudyHeader]) -> None:
        self._store = store
        self.certificate = certificate
        self._header = certificate.header
        self._study = Study.get(store, certificate.subject, self._header["provenance"]["study_version"])
        self._goal = self._study.settings.goal
        self.id_column = self._study.settings.id_column
        self.threshold = orient(self._goal, certificate.question.threshold)

    @cached_property
    def calibrated(self) -> CalibratedStudy:
        return CalibratedStudy(self._store, self._study, self._header["provenance"].get("rule", FIRST_RULE))

    @cached_property
    def scored(self) -> Scored:
        mu, sigma, log_weight = map(self.certificate.numbers, ("mu", "sigma", "log_weight"))
        outside = np.array([reason == "outside-support" for reason in self.certificate.columns["reason"]])
        return Scored(orient(self._goal, mu), sigma, log_weight, outside)

    def status(self) -> replies.Status:
        now = Study.get(self._store, self._study.id)
        later = now.corrections[self._study.revision - 1 :]
        if now.withdrawn:
            return {"status": "withdrawn", "reason": now.withdrawn}
        if later:
            return {"status": "superseded", "reason": f"A response was corrected: {later[-1].reason}"}
        return {"status": "current", "reason": None}

    def record_keys(self) -> Keys:
        return self._inputs().record_keys(self._study)

    def replay(self) -> tuple[Columns, dict[str, Any]]:
        """From the stored inputs, weights and responses. Only a new design's μ and σ are taken on trust."""
        designs = self._inputs()
        calibrated = self.calibrated
        if self._study.settings.surrogate:
            designs.predicted = {name: self.certificate.numbers(name) for name in ("mu", "sigma")}
        return calibrated.answer(self.certificate.question, calibrated.batch(designs, calibrated.frozen_rows(designs)))

    def levels(self, outcomes: Floats) -> Iterator[Coverage]:
        for alpha in sorted({*ALPHAS, self._header["alpha"]}):
            verdicts = self.calibrated.calibration.judge(self.scored, threshold=self.threshold, alpha=alpha)
            yield Coverage(
                alpha, outcomes >= verdicts.lower_bound, np.isfinite(verdicts.lower_bound), verdicts.certified
            )

    def shortfall(self) -> dict[str, Any]:
        """The nearest misses, and how many calibration rows it would take to bound the candidates."""
        columns = self.certificate.columns
        alpha = self._header["alpha"]
        p_value = self.certificate.numbers("p_value")
        missed = np.flatnonzero(~np.array(columns["certified"]) & (p_value < 0.999))
        nearest = missed[np.argsort(p_value[missed], kind="stable")[:_NEAREST_MISSES]]

        inside = self.scored.log_weight[~self.scored.outside]
        thin = "too-little-calibration" in columns["reason"]
        return {
            "calibration_rows": len(self.calibrated.calibration.responses),
            "calibration_rows_needed": outlook(self.calibrated.weights.calibration, inside, alpha)[1] if thin else None,
            "nearest_misses": [
                {
                    "id": columns["id"][row],
                    "mu": columns["mu"][row],
                    "alpha": math.ceil(1000 * p_value[row] - 1e-9) / 1000,
                }
                for row in nearest
            ],
        }

    def history(self) -> tuple[Floats, Floats, Floats, Floats | None]:
        """The calibration rows' μ and responses, their weights, and those of a pure Gibbs tilt."""
        calibration = self.calibrated.calibration
        temperature = self.calibrated.weights.temperature
        rows = calibration.rows
        gibbs = normalised_weights(rows.mu / temperature) if temperature else None
        return (
            orient(self._goal, rows.mu),
            orient(self._goal, calibration.responses),
            normalised_weights(rows.log_weight),
            gibbs,
        )

    def _inputs(self) -> DesignTable:
        digest = self._header["provenance"]["inputs"] or self._study.tables["candidates"].blob
        return unpack(self._store.read.blob(digest), DesignTable)
