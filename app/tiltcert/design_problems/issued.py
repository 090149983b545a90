"""A design problem's certificate, looked at again beside the tables that it came from."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tiltcert.answers.answer import Findings
from tiltcert.certificates.certificate import FIRST_RULE, Certificate
from tiltcert.certificates.evaluation import Coverage
from tiltcert.design_problems.fitted import FittedProblem, widths
from tiltcert.design_problems.jobs import finish, sweeps
from tiltcert.design_problems.problem import DesignProblem
from tiltcert.numerics.arrays import Floats
from tiltcert.numerics.orientation import orient
from tiltcert.schema.certificate import ProblemHeader
from tiltcert.schema.design_problems import SetOptions
from tiltcert.store import Store
from tiltcert.tables.measurements import Assay


class IssuedByProblem:
    def __init__(self, store: Store, certificate: Certificate[ProblemHeader]) -> None:
        self._store = store
        self.certificate = certificate
        self._header = certificate.header
        self._problem = DesignProblem.get(store, certificate.subject, self._header["provenance"]["problem_version"])
        self._goal = self._problem.settings.goal
        self.assays = [Assay(self._header["response"], self._header["response"], self._goal)]
        self.id_column = self._problem.settings.id_column
        threshold = self._header["threshold"]
        self.threshold = np.nan if threshold is None else orient(self._goal, threshold)

    def record_keys(self) -> None:
        """No study can calibrate on these."""

    def replay(self) -> Findings:
        rule = self._header["provenance"].get("rule", FIRST_RULE)
        fitted = FittedProblem(self._store, self._problem, SetOptions.picked_from(self._header), rule)
        designs = fitted.rows_of(self.certificate.columns["id"])
        return Findings(finish(fitted.results(designs, self._header["inverse_temperature"])))

    def levels(self, outcomes: Floats) -> Iterator[Coverage]:
        columns = self.certificate.columns
        covered = [
            any((low is None or low <= outcome) and (high is None or outcome <= high) for low, high in intervals)
            for outcome, intervals in zip(orient(self._goal, outcomes), columns["intervals"], strict=True)
        ]
        bounded = np.isfinite(widths(columns, self._header["side"]))
        yield Coverage(self._header["alpha"], np.array(covered), bounded, np.array(columns["certified"]))

    def tradeoff(self) -> list[dict[str, Any]]:
        """The last sweep before it, on the same tables and with the same settings, if there is one."""
        settings = SetOptions.picked_from(self._header)
        earlier = sweeps(self._store, self._problem, before=self.certificate.receipt.sequence)
        return next((list(sweep["results"]) for sweep in earlier if SetOptions.picked_from(sweep) == settings), [])
