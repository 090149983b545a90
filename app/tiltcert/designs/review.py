"""A design problem's certificate, looked at again beside the tables that it came from."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from tiltcert.arrays import Floats
from tiltcert.certificates.certificate import Certificate, Columns
from tiltcert.certificates.outcomes import Level
from tiltcert.designs.fitted import FittedProblem, widths
from tiltcert.designs.jobs import TRADEOFF, finish
from tiltcert.designs.problem import Problem
from tiltcert.designs.requests import SetOptions
from tiltcert.orientation import orient
from tiltcert.store import Store
from tiltcert.store.reader import Paging


class DesignReview:
    def __init__(self, store: Store, certificate: Certificate) -> None:
        self._store, self.certificate, self._header = store, certificate, certificate.header
        self._problem = Problem.get(store, certificate.subject, self._header["provenance"]["problem_version"])
        self.id_column, self._goal = self._problem.settings.id_column, self._problem.settings.goal

    def status(self) -> dict[str, Any]:
        if Problem.get(self._store, self._problem.id).tables != self._problem.tables:
            return {"status": "superseded", "reason": "The library or the measurements have been replaced."}
        return {"status": "current", "reason": None}

    def record_keys(self) -> None:
        """No study can calibrate on these."""

    def replay(self) -> Columns:
        options = SetOptions(**{name: self._header[name] for name in SetOptions.model_fields})
        fitted = FittedProblem(self._store, self._problem, options, self._header["provenance"].get("rule", 1))
        return finish(
            fitted.results(fitted.rows_of(self.certificate.columns["id"]), self._header["inverse_temperature"])
        )

    def levels(self, outcomes: Floats) -> Iterator[Level]:
        columns = self.certificate.columns
        covered = [
            any((low is None or low <= outcome) and (high is None or outcome <= high) for low, high in intervals)
            for outcome, intervals in zip(orient(self._goal, outcomes), columns["intervals"], strict=True)
        ]
        bounded = np.isfinite(widths(columns, self._header["side"]))
        yield Level(self._header["alpha"], np.array(covered), bounded, np.array(columns["certified"]))

    def tradeoff(self) -> list[dict[str, Any]]:
        """The latest sweep on the same tables, if there is one."""
        for row in self._store.read.latest(TRADEOFF, Paging(study=self._problem.id, newest_first=True)):
            if (sweep := msgspec.json.decode(row.document))["problem_version"] == self._problem.version:
                return list(sweep["results"])
        return []
