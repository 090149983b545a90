"""Later measurements of a certificate's candidates."""

from typing import Any

import numpy as np

from tiltcert.certificates.certificate import Certificate
from tiltcert.conformal.censoring import BELOW, Readings
from tiltcert.numerics.arrays import Floats, Keys, pack, unpack
from tiltcert.schema import replies
from tiltcert.schema.files import MeasurementOptions
from tiltcert.store import Store
from tiltcert.store.documents import Change, Document, update
from tiltcert.store.entries import Blob
from tiltcert.tables.measurements import already_recorded, read_measurements
from tiltcert.tables.reader import Source


class Outcomes(Document):
    """Version 0 stands for none yet."""

    kind = "outcomes"

    subject: str
    response: str
    readings: str | None = None  # a blob, with one for each distinct id
    held_records: str | None = None  # a blob: the record keys of those measured

    @property
    def owner(self) -> str:
        return self.subject


def record_outcomes(
    store: Store,
    certificate: Certificate[Any],
    source: Source,
    options: MeasurementOptions,
    actor: str,
    *,
    id_column: str,
    record_keys: Keys | None,
) -> replies.Outcomes:
    ids = _distinct_ids(certificate)
    header = certificate.header
    plate, ignored = read_measurements(
        source, options, ids=ids, id_column=id_column, response=header["response"], goal=header["goal"]
    )

    def decide(outcomes: Outcomes) -> Change | None:
        before = _readings(store, outcomes, len(ids))
        if (clash := before.differs_from(plate)).any():
            why = "A different outcome is already recorded for this candidate."
            raise already_recorded([ids[row] for row in np.flatnonzero(clash)], header["response"], why)
        if not (plate.received & ~before.received).any():
            return None
        after = before.overlaid(plate)
        held = np.empty(0, np.uint64) if record_keys is None else record_keys[after.received]
        blobs = [Blob.of(pack(after)), Blob.of(pack(held))]
        details = {"certificate": header["id"], "measured": int(after.received.sum())}
        return Change(
            "outcomes-recorded",
            {"readings": blobs[0].digest, "held_records": blobs[1].digest},
            details,
            blobs,
        )

    measured = _readings(store, update(store, _outcomes(store, certificate), actor, decide), len(ids)).received
    return {"candidates": len(ids), "measured": int(measured.sum()), "ignored_columns": ignored}


def measured(store: Store, certificate: Certificate[Any]) -> Floats | None:
    """Each result's oriented outcome at its worst, and NaN where there is none."""
    ids = _distinct_ids(certificate)
    readings = _readings(store, _outcomes(store, certificate), len(ids))
    if not readings.received.any():
        return None
    position = {id: index for index, id in enumerate(ids)}
    worst = np.where(readings.relation == BELOW, -np.inf, readings.value)
    return worst[[position[id] for id in certificate.columns["id"]]]


def _distinct_ids(certificate: Certificate[Any]) -> list[str]:
    return list(dict.fromkeys(certificate.columns["id"]))


def _outcomes(store: Store, certificate: Certificate[Any]) -> Outcomes:
    id = certificate.header["id"]
    response = certificate.header["response"]
    return Outcomes.find(store, id) or Outcomes(id=id, version=0, subject=certificate.subject, response=response)


def _readings(store: Store, outcomes: Outcomes, rows: int) -> Readings:
    return unpack(store.read.blob(outcomes.readings), Readings) if outcomes.readings else Readings.empty(rows)
