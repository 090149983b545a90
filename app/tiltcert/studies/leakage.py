"""What a freeze checks: that the calibration rows are new to the model and to the service."""

from collections.abc import Iterator, Mapping

import numpy as np

from tiltcert.certificates.outcomes import Outcomes
from tiltcert.core.errors import CellError, TiltcertError, quoted
from tiltcert.numerics.arrays import Flags, Keys, unpack
from tiltcert.schema.studies import FreezeRequest
from tiltcert.schema.vocabulary import Split, TableRole
from tiltcert.store import Store
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.stored_surrogates import load_surrogate
from tiltcert.studies.study import Study
from tiltcert.surrogates.surrogate import Surrogate
from tiltcert.tables.columns import normalised
from tiltcert.tables.table import invalid

_REFIT = "A model refitted on its calibration rows gives bounds that are too tight."


def check_split(store: Store, study: Study, tables: Mapping[TableRole, DesignTable], request: FreezeRequest) -> Split:
    if request.method == "pilot":
        return "pilot"  # the draw is fair to the pool, whatever the model has seen
    if "training" not in tables and not request.held_out:
        raise TiltcertError(
            "split-unconfirmed",
            "Upload the training table (ids alone will do), or freeze with held_out: true to attest that neither "
            "the surrogate nor the optimiser saw the calibration rows.",
        )
    calibration = tables["calibration"]
    declared: dict[TableRole, DesignTable] = {
        role: tables[role] for role in tables if role in ("training", "validation")
    }
    for role, table in declared.items():
        why = f"This calibration record is also in the {role} table. Calibration rows must be held out."
        _refuse(calibration, _shared_records(study, calibration, table), why, "overlapping-splits")
    if study.settings.surrogate:
        _check_artifact(load_surrogate(store, study.settings.surrogate), calibration, declared)
    return "checked" if "training" in tables else "attested"


def check_reuse(store: Store, study: Study, calibration: DesignTable, request: FreezeRequest) -> list[str]:
    """The warnings that every certificate of the study will carry."""
    records = calibration.record_keys(study)
    reused = np.zeros(len(calibration), bool)
    holders = []
    for holder, held in _held_records(store, study):
        if (shared := np.isin(records, held)).any():
            reused |= shared
            holders.append(holder)
    if request.reuse_calibration:
        return ["calibration-reused"] if holders else []
    why = (
        f"The service already holds this record's response, in {quoted(holders, 3)}, so these weights could have "
        "been tuned to it. Use fresh rows, or allow it with reuse_calibration: true."
    )
    _refuse(calibration, reused, why, "calibration-reused")
    return []


def _has_records(table: DesignTable) -> bool:
    return bool(table.width or "mu" in table.given)


def _shared_records(study: Study, calibration: DesignTable, other: DesignTable) -> Flags:
    if _has_records(other):
        return np.isin(calibration.record_keys(study), other.record_keys(study))
    ids = set(other.ids)
    return np.array([id in ids for id in calibration.ids])


def _check_artifact(surrogate: Surrogate, calibration: DesignTable, declared: Mapping[TableRole, DesignTable]) -> None:
    fitted = surrogate.description.fitted_rows
    rows = sum(map(len, declared.values()))
    if "training" in declared and fitted > rows:
        raise TiltcertError(
            "overlapping-splits",
            f"The surrogate was fitted on {fitted:,} rows, but the training and validation tables hold {rows:,}. "
            f"{_REFIT} Fit it on the training rows alone, or upload all the rows that it saw.",
        )
    keys = surrogate.memorised(calibration.numbers, calibration.words)
    memorised = keys != 0
    # A design may be repeated under another id, so one stored input proves a refit only if no declared row explains it.
    if "training" in declared and _has_records(declared["training"]):
        for table in declared.values():
            memorised &= ~np.isin(keys, surrogate.memorised(table.numbers, table.words))
    elif not memorised.all():
        return
    _refuse(
        calibration,
        memorised,
        f"The surrogate holds this design among its own fitted rows. {_REFIT}",
        "overlapping-splits",
    )


def _held_records(store: Store, study: Study) -> Iterator[tuple[str, Keys]]:
    """With the name of the study, or the id of the certificate, that holds them."""
    others = (Study.load(row) for row in store.read.latest(Study.kind))
    outcomes = (Outcomes.load(row) for row in store.read.latest(Outcomes.kind))
    held = [(o.settings.name or o.id, o.settings.response, o.responses.held_records) for o in others if o.responses]
    held += [(measured.id, measured.response, measured.held_records) for measured in outcomes if measured.held_records]
    wanted = normalised(study.settings.response)
    for digest, holder in {
        digest: holder for holder, response, digest in held if normalised(response) == wanted
    }.items():
        yield holder, unpack(store.read.blob(digest), Keys)


def _refuse(calibration: DesignTable, rows: Flags, why: str, code: str) -> None:
    if rows.any():
        why += f" This applies to {rows.sum():,} of the {len(rows):,} calibration rows."
        faults = [
            CellError(row=int(r) + 1, id=calibration.ids[r], column=None, detail=why) for r in np.flatnonzero(rows)[:20]
        ]
        raise invalid(faults, code)
