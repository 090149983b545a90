"""Calibration responses: plate by plate, the seal, corrections, and withdrawing a study."""

import hashlib
from typing import Any

import msgspec
import numpy as np

from tiltcert.conformal.censoring import ABOVE, BELOW, EXACT, Readings, worst_case
from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.numerics.arrays import pack, unpack
from tiltcert.schema.files import MeasurementOptions
from tiltcert.schema.studies import CorrectionRequest, Withdrawal
from tiltcert.store import Store, documents
from tiltcert.store.documents import Change
from tiltcert.store.entries import Blob
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.study import Correction, ResponseCounts, Responses, Study
from tiltcert.tables.measurements import already_recorded, read_measurements
from tiltcert.tables.reader import Source


class _Ledger:
    """A frozen study's responses, oriented, in the order of its calibration table."""

    def __init__(self, store: Store, study: Study) -> None:
        if study.freeze is None:
            why = "The weights must be fixed before any calibration response is seen. Freeze the study first."
            raise TiltcertError("responses-before-freeze", why)
        calibration = DesignTable.stored(store, study, "calibration")
        assert calibration is not None
        self._study = study
        self._digest = study.freeze.summary.digest
        self.calibration = calibration
        self.ids = calibration.ids
        stored = study.responses
        self.as_sent, self.corrected = (
            [unpack(store.read.blob(blob), Readings) for blob in (stored.as_sent, stored.corrected)]
            if stored
            else [Readings.empty(len(calibration))] * 2
        )

    def read(self, source: Source, options: MeasurementOptions) -> tuple[Readings, list[str]]:
        settings = self._study.settings
        return read_measurements(
            source,
            options,
            ids=self.ids,
            id_column=settings.id_column,
            response=settings.response,
            goal=settings.goal,
        )

    def change(self, action: str, *, seal: bool = False, **fields: Any) -> Change:
        received = self.corrected.received
        counts = ResponseCounts(
            expected=len(received),
            received=int(received.sum()),
            missing=int((~received).sum()),
            censored=int((self.corrected.relation != EXACT).sum()),
        )
        held = self.calibration.record_keys(self._study)[received | self.as_sent.received]
        blobs = [Blob.of(pack(part)) for part in (self.as_sent, self.corrected, held)]
        fields["responses"] = Responses(
            counts=counts, as_sent=blobs[0].digest, corrected=blobs[1].digest, held_records=blobs[2].digest
        )
        if self._study.xi is None and (seal or self.as_sent.received.all()):
            fields["xi"] = self._xi()
        return Change(
            action,
            fields,
            counts.model_dump() | {"calibrated": bool(fields.get("xi") or self._study.xi)},
            blobs,
        )

    def _xi(self) -> float:
        """In (0, 1), from the frozen weights and the responses, so that nobody can choose or re-roll it."""
        responses = np.sort(worst_case(self.corrected)[0])
        bits = int.from_bytes(hashlib.sha256(self._digest.encode() + responses.tobytes()).digest()[:6])
        return (bits + 0.5) / 2**48


def add_responses(
    store: Store, study: Study, source: Source, options: MeasurementOptions, actor: str
) -> tuple[Study, list[str]]:
    """The study, and the columns that were ignored."""
    ignored: list[str] = []

    def decide(study: Study) -> Change | None:
        ledger = _Ledger(store, study)
        plate, ignored[:] = ledger.read(source, options)
        # A value that has since been corrected may still come from a script that is run again.
        known = [version.received & ~version.differs_from(plate) for version in (ledger.as_sent, ledger.corrected)]
        new = plate.received & ~known[0] & ~known[1]
        if (refused := new & (ledger.as_sent.received | (study.state == "calibrated"))).any():
            why = "This response is already recorded, or was sealed as failed. To change it, POST a correction."
            raise already_recorded([ledger.ids[row] for row in np.flatnonzero(refused)], study.settings.response, why)
        if not new.any():
            return None
        plate.value[~new] = np.nan
        ledger.as_sent = ledger.as_sent.overlaid(plate)
        ledger.corrected = ledger.corrected.overlaid(plate)
        return ledger.change("responses-recorded")

    return documents.update(store, study, actor, decide), ignored


def seal(store: Store, study: Study, actor: str) -> Study:
    def decide(study: Study) -> Change | None:
        return None if study.state == "calibrated" else _Ledger(store, study).change("responses-sealed", seal=True)

    return documents.update(store, study, actor, decide)


def correct(store: Store, study: Study, request: CorrectionRequest, actor: str) -> Study:
    id = str(request.id)
    settings = study.settings

    def decide(study: Study) -> Change | None:
        ledger = _Ledger(store, study)
        if id not in ledger.ids:
            raise TiltcertError("invalid-request", f"No calibration row has the id {quoted([id])}.")
        row = ledger.ids.index(id)
        old = ledger.corrected
        if study.state == "frozen" and not ledger.as_sent.received[row]:
            raise TiltcertError("invalid-request", f"{quoted([id])} has no response to correct. Send it as a response.")
        plate, _ = ledger.read(
            msgspec.json.encode([{settings.id_column: id, settings.response: request.value}]), MeasurementOptions()
        )
        here = np.arange(len(ledger.ids)) == row
        ledger.corrected = Readings(
            np.where(here, plate.value, old.value), np.where(here, plate.relation, old.relation)
        )
        previous, value = (_spelled(readings, settings.goal)[row] for readings in (old, ledger.corrected))
        if previous == value:
            return None
        correction = Correction(
            id=id, previous=previous, value=value, reason=request.reason, revision=study.revision + 1
        )
        change = ledger.change("response-corrected", corrections=[*study.corrections, correction])
        change.details = correction.model_dump(exclude={"previous", "value"})
        return change

    return documents.update(store, study, actor, decide)


def withdraw(store: Store, study: Study, request: Withdrawal, actor: str) -> Study:
    change = Change("study-withdrawn", {"withdrawn": request.reason}, {"reason": request.reason})
    return documents.update(store, study, actor, lambda study: None if study.withdrawn else change)


def current_values(store: Store, study: Study) -> tuple[list[str], list[float | str | None]]:
    ledger = _Ledger(store, study)
    return ledger.ids, _spelled(ledger.corrected, study.settings.goal)


def _spelled(readings: Readings, goal: str) -> list[float | str | None]:
    """As a lab would write them."""
    written = readings.oriented(goal)
    signs = {BELOW: "<", ABOVE: ">"}
    return [
        None if not np.isfinite(value) else value if relation == EXACT else f"{signs[relation]}{value!r}"
        for value, relation in zip(written.value.tolist(), written.relation.tolist(), strict=True)
    ]
