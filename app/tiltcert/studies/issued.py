"""A study's certificate, beside the version of the study that issued it."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tiltcert.answers.answer import Case, Findings
from tiltcert.certificates.certificate import FIRST_RULE, Certificate
from tiltcert.certificates.evaluation import ALPHAS, Coverage
from tiltcert.conformal.bounds import Scored
from tiltcert.numerics.arrays import Floats, Keys, unpack
from tiltcert.numerics.orientation import orient
from tiltcert.schema.certificate import StudyHeader
from tiltcert.store import Store
from tiltcert.studies.calibrated import Batch, CalibratedStudy
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.study import Study


class IssuedByStudy:
    def __init__(self, store: Store, certificate: Certificate[StudyHeader]) -> None:
        self._store = store
        self.certificate = certificate
        self._provenance = certificate.header["provenance"]
        self.study = Study.get(store, certificate.subject, self._provenance["study_version"])
        self.assays = self.study.assays
        self.id_column = self.study.settings.id_column

    @cached_property
    def calibrated(self) -> CalibratedStudy:
        return CalibratedStudy(self._store, self.study, self._provenance.get("rule", FIRST_RULE))

    @property
    def threshold(self) -> float:
        """Oriented, and as it was asked for."""
        asked = self.certificate.question
        return (
            self.calibrated.threshold(asked)
            if asked.threshold is None
            else orient(self.calibrated.goal, asked.threshold)
        )

    @cached_property
    def scored(self) -> Scored:
        """The candidates, as the certificate has them."""
        mu, sigma, log_weight = map(self.certificate.numbers, ("mu", "sigma", "log_weight"))
        outside = np.array(
            [reason in ("outside-support", "no-prediction") for reason in self.certificate.columns["reason"]]
        )
        return Scored(orient(self.calibrated.goal, np.nan_to_num(mu)), sigma, log_weight, outside)

    @cached_property
    def case(self) -> Case:
        """Of the whole batch that the candidates came from."""
        batch = Batch(self.designs, self.scored, None)
        if not self._provenance["inputs"] or self.calibrated.frozen_rows(self.designs).min() >= 0:
            batch = self.calibrated.frozen or batch
        return self.calibrated.case(self.certificate.question, batch)

    @cached_property
    def designs(self) -> DesignTable:
        """One for each result."""
        if digest := self._provenance["inputs"]:
            return unpack(self._store.read.blob(digest), DesignTable)
        assert self.calibrated.remaining
        return self.calibrated.remaining.designs

    def record_keys(self) -> Keys:
        return self.designs.record_keys(self.study)

    def replay(self) -> Findings:
        """From the stored inputs, weights and responses. Only a new design's μ and σ are taken on trust."""
        designs = self.designs
        if self._provenance["inputs"]:
            designs.predicted = {name: self.certificate.numbers(name) for name in self.calibrated.rows.predicted}
        batch = self.calibrated.batch(designs, self.calibrated.frozen_rows(designs))
        return self.calibrated.answer(self.certificate.question, batch)

    def levels(self, outcomes: Floats) -> Iterator[Coverage]:
        case = self.calibrated.case(self.certificate.question, Batch(self.designs, self.scored, None))
        for alpha in sorted({*ALPHAS, self.certificate.header["alpha"]}):
            verdicts = case.calibration.judge(case.candidates, threshold=case.threshold, alpha=alpha)
            yield Coverage(
                alpha, outcomes >= verdicts.lower_bound, np.isfinite(verdicts.lower_bound), verdicts.certified
            )
