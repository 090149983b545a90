"""Later measurements of a certificate's candidates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tiltcert.certificates.certificate import Certificate
from tiltcert.certificates.ledger import Kept, Ledger, corrections
from tiltcert.conformal.censoring import BELOW
from tiltcert.numerics.arrays import Floats, Keys
from tiltcert.schema import replies
from tiltcert.schema.files import MeasurementOptions
from tiltcert.schema.studies import CorrectionRequest
from tiltcert.store import Store
from tiltcert.store.documents import Change, update_in_turn
from tiltcert.tables.measurements import Assay, read_measurements
from tiltcert.tables.reader import Source


class Outcomes(Kept):
    """Version 0 stands for none yet."""

    kind = "outcomes"

    subject: str
    responses: list[str]

    @property
    def owner(self) -> str:
        return self.subject

    @classmethod
    def upgraded(cls, fields: dict[str, Any], written_as: int) -> dict[str, Any]:
        if written_as < 2:
            fields["responses"] = [fields["response"]]
            fields["opening"] = dict.fromkeys(("as_sent", "corrected"), fields["readings"]) | {
                "held_records": fields["held_records"]
            }
        return fields


class OutcomeBook:
    """The outcomes of one certificate, with one for each distinct id."""

    def __init__(self, store: Store, certificate: Certificate[Any], assays: Sequence[Assay]) -> None:
        self._store = store
        self._certificate = certificate
        self._assays = assays
        self._ids = list(dict.fromkeys(certificate.columns["id"]))
        id = certificate.header["id"]
        responses = [assay.response for assay in assays]
        self._document = Outcomes.find(store, id) or Outcomes(
            id=id, version=0, subject=certificate.subject, responses=responses
        )

    def record(
        self, source: Source, options: MeasurementOptions, actor: str, *, id_column: str, record_keys: Keys | None
    ) -> replies.Outcomes:
        plate, ignored = read_measurements(source, options, ids=self._ids, id_column=id_column, assays=self._assays)

        def decide(outcomes: Outcomes) -> Change | None:
            ledger = self._ledger(outcomes)
            entry = ledger.add(plate, record_keys, is_sealed=False)
            details = {"certificate": outcomes.id, "measured": int(ledger.combined().received.sum())}
            return Change("outcomes-recorded", {}, details, payload=entry) if entry else None

        return self._view(update_in_turn(self._store, self._document, actor, decide), ignored)

    def correct(self, request: CorrectionRequest, actor: str, key: str | None) -> replies.Outcomes:
        def decide(outcomes: Outcomes) -> Change | None:
            if (corrected := self._ledger(outcomes).correct(request, key, None, is_sealed=False)) is None:
                return None
            entry, correction = corrected
            details = {"certificate": outcomes.id, "id": correction.id, "reason": correction.reason}
            return Change(
                "outcome-corrected", {"corrections_made": outcomes.corrections_made + 1}, details, payload=entry
            )

        return self._view(update_in_turn(self._store, self._document, actor, decide), [])

    def measured(self) -> Floats | None:
        """Each result's oriented outcome at its worst, and NaN where there is none. None if no result has one."""
        readings = self._ledger(self._document).combined()
        if not readings.received.any():
            return None
        position = {id: index for index, id in enumerate(self._ids)}
        worst = np.where(readings.relation == BELOW, -np.inf, readings.value)
        return worst[[position[id] for id in self._certificate.columns["id"]]]

    def _ledger(self, outcomes: Outcomes) -> Ledger:
        return Ledger(self._store, outcomes, self._ids, self._assays)

    def _view(self, outcomes: Outcomes, ignored: list[str]) -> replies.Outcomes:
        return {
            "candidates": len(self._ids),
            "measured": int(self._ledger(outcomes).combined().received.sum()),
            "corrections": corrections(self._store, outcomes),
            "ignored_columns": ignored,
        }
