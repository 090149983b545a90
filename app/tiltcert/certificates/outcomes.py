"""Later measurements of a certificate's candidates, and how its promises fared against them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv

from tiltcert.arrays import Flags, Floats, Keys, pack, unpack
from tiltcert.certificates.certificate import Certificate
from tiltcert.conformal.censoring import BELOW, Readings
from tiltcert.orientation import orient
from tiltcert.plates import PlateOptions, already_recorded, read_plate
from tiltcert.store import Store
from tiltcert.store.documents import Change, Document, update
from tiltcert.store.entries import Blob
from tiltcert.tables import Source

LEVELS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.5)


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


@dataclass(frozen=True)
class Level:
    """What a certificate would have said at one α, set against the outcomes."""

    alpha: float
    covered: Flags
    bounded: Flags
    certified: Flags


def record_outcomes(
    store: Store,
    certificate: Certificate,
    source: Source,
    options: PlateOptions,
    actor: str,
    *,
    id_column: str,
    record_keys: Keys | None,
) -> dict[str, Any]:
    ids, header = _distinct_ids(certificate), certificate.header
    plate, ignored = read_plate(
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


def measured(store: Store, certificate: Certificate) -> Floats | None:
    """Each result's oriented outcome at its worst, and NaN where there is none."""
    ids = _distinct_ids(certificate)
    readings = _readings(store, _outcomes(store, certificate), len(ids))
    if not readings.received.any():
        return None
    position = {id: index for index, id in enumerate(ids)}
    worst = np.where(readings.relation == BELOW, -np.inf, readings.value)
    return worst[[position[id] for id in certificate.columns["id"]]]


def evaluate(certificate: Certificate, outcomes: Floats, levels: Iterable[Level]) -> dict[str, Any]:
    header, known = certificate.header, ~np.isnan(outcomes)
    has_threshold = header["threshold"] is not None
    hit = outcomes >= orient(header["goal"], header["threshold"] if has_threshold else np.nan)
    chosen = {name: known & np.array(certificate.columns.get(name, False), bool) for name in ("certified", "selected")}
    return {
        "certificate": header["id"],
        "measured": int(known.sum()),
        "measured_share": float(known.mean()),
        "chosen_subset": not known.all(),
        "note": _NOTES[bool(known.all())],
        **_share("false_share_certified", ~hit[chosen["certified"]]),
        **_share("false_share_selected", ~hit[chosen["selected"]]),
        "levels": [
            {
                "alpha": level.alpha,
                **_share("coverage", level.covered[known]),
                **_share("coverage_among_bounded", level.covered[known & level.bounded]),
                "certified": int((known & level.certified).sum()),
                **_share("precision", hit[known & level.certified]),
            }
            for level in levels
        ],
    }


_INTERVALS = (
    " Intervals are 95% Clopper-Pearson. They count chance in these candidates, and not in the calibration "
    "set that they share, so the true uncertainty is larger."
)
_NOTES = {
    True: "Every candidate was measured, so coverage can be compared with 1 − α." + _INTERVALS,
    False: "Only some candidates were measured. Unless they were picked at random they are a chosen subset, and "
    "coverage on a chosen subset is not what was promised." + _INTERVALS,
}


def _share(name: str, successes: Flags) -> dict[str, Any]:
    count, trials = int(successes.sum()), len(successes)
    if not trials:
        return {name: None, f"{name}_interval": None}
    low = betaincinv(count, trials - count + 1, 0.025) if count else 0.0
    high = betaincinv(count + 1, trials - count, 0.975) if count < trials else 1.0
    return {name: count / trials, f"{name}_interval": [float(low), float(high)]}


def _distinct_ids(certificate: Certificate) -> list[str]:
    return list(dict.fromkeys(certificate.columns["id"]))


def _outcomes(store: Store, certificate: Certificate) -> Outcomes:
    id, response = certificate.header["id"], certificate.header["response"]
    return Outcomes.find(store, id) or Outcomes(id=id, version=0, subject=certificate.subject, response=response)


def _readings(store: Store, outcomes: Outcomes, rows: int) -> Readings:
    return unpack(store.read.blob(outcomes.readings), Readings) if outcomes.readings else Readings.empty(rows)
