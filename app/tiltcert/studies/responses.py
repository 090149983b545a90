"""Calibration responses: plate by plate, the seal, corrections, and withdrawing a study."""

import hashlib
from typing import Any

import numpy as np

from tiltcert.certificates.ledger import Ledger
from tiltcert.conformal.censoring import worst_case
from tiltcert.core.errors import TiltcertError
from tiltcert.schema.files import MeasurementOptions
from tiltcert.schema.studies import CorrectionRequest, Withdrawal
from tiltcert.store import Store, documents
from tiltcert.store.documents import Change
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.study import ResponseCounts, Study
from tiltcert.tables.measurements import read_measurements, spelled
from tiltcert.tables.reader import Source


def add_responses(
    store: Store, study: Study, source: Source, options: MeasurementOptions, actor: str
) -> tuple[Study, list[str]]:
    """The study, and the columns that were ignored."""
    rows = _calibration_rows(store, study, actor)
    plate, ignored = read_measurements(
        source, options, ids=rows.ids, id_column=study.settings.id_column, assays=study.assays
    )
    record_keys = rows.record_keys(study)

    def decide(study: Study) -> Change | None:
        ledger = Ledger(store, study, rows.ids, study.assays)
        entry = ledger.add(plate, record_keys, is_sealed=study.state == "calibrated")
        return _change("responses-recorded", study, ledger, entry) if entry else None

    return documents.update_in_turn(store, study, actor, decide), ignored


def seal(store: Store, study: Study, actor: str) -> Study:
    rows = _calibration_rows(store, study, actor)

    def decide(study: Study) -> Change | None:
        if study.state == "calibrated":
            return None
        return _change("responses-sealed", study, Ledger(store, study, rows.ids, study.assays), b"", seal=True)

    return documents.update_in_turn(store, study, actor, decide)


def correct(store: Store, study: Study, request: CorrectionRequest, actor: str, key: str | None) -> Study:
    rows = _calibration_rows(store, study, actor)

    def decide(study: Study) -> Change | None:
        ledger = Ledger(store, study, rows.ids, study.assays)
        corrected = ledger.correct(request, key, rows.record_keys(study), is_sealed=study.state == "calibrated")
        if corrected is None:
            return None
        entry, correction = corrected
        change = _change("response-corrected", study, ledger, entry)
        change.fields |= {"corrections_made": study.corrections_made + 1, "last_correction": correction.reason}
        change.details = {"id": correction.id, "reason": correction.reason, "revision": study.revision + 1}
        return change

    return documents.update_in_turn(store, study, actor, decide)


def withdraw(store: Store, study: Study, request: Withdrawal, actor: str) -> Study:
    change = Change("study-withdrawn", {"withdrawn": request.reason}, {"reason": request.reason})
    return documents.update(store, study, actor, lambda study: None if study.withdrawn else change)


def current_values(store: Store, study: Study) -> dict[str, list[Any]]:
    """The ids, and each response as it now stands."""
    rows = DesignTable.stored(store, study, "calibration") if study.freeze else None
    ids = rows.ids if rows else []
    values = map(spelled, Ledger(store, study, ids, study.assays).by_assay())
    return {study.settings.id_column: ids} | dict(zip((assay.response for assay in study.assays), values, strict=True))


def _calibration_rows(store: Store, study: Study, actor: str) -> DesignTable:
    """Once a study is frozen these never change, so they are read outside the turn that a change waits for."""
    with documents.auditing_refusals(store, study.id, actor):
        if study.freeze is None:
            why = "The weights must be fixed before any calibration response is seen. Freeze the study first."
            raise TiltcertError("responses-before-freeze", why)
    rows = DesignTable.stored(store, study, "calibration")
    assert rows is not None
    return rows


def _change(action: str, study: Study, ledger: Ledger, entry: bytes, *, seal: bool = False) -> Change:
    received = ledger.combined().received
    counts = ResponseCounts(
        expected=len(received),
        received=int(received.sum()),
        missing=int((~received).sum()),
        censored=int(ledger.is_censored().sum()),
    )
    xi = study.xi or (_xi(study, ledger) if seal or ledger.is_complete() else None)
    return Change(
        action, {"responses": counts, "xi": xi}, counts.model_dump() | {"calibrated": bool(xi)}, payload=entry
    )


def _xi(study: Study, ledger: Ledger) -> float:
    """In (0, 1), from the frozen weights and the responses, so that nobody can choose or re-roll it."""
    assert study.freeze
    responses = np.sort(worst_case(ledger.combined())[0])
    bits = int.from_bytes(hashlib.sha256(study.freeze.summary.digest.encode() + responses.tobytes()).digest()[:6])
    return (bits + 0.5) / 2**48
