"""What a freeze checks: that the calibration rows are new to the model and to the service."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tiltcert.certificates.ledger import held_records
from tiltcert.certificates.outcomes import Outcomes
from tiltcert.core.errors import CellError, TiltcertError, quoted
from tiltcert.numerics.arrays import Flags, Keys
from tiltcert.schema.studies import FreezeRequest
from tiltcert.schema.vocabulary import Split, TableRole
from tiltcert.store import Store
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.predictions import Model, checked_models
from tiltcert.studies.study import Study
from tiltcert.tables.columns import normalised
from tiltcert.tables.table import invalid

_REFIT = "A model refitted on its calibration rows gives bounds that are too tight."


def check_split(store: Store, study: Study, tables: Mapping[TableRole, DesignTable], request: FreezeRequest) -> Split:
    if request.method == "pilot":
        return "pilot"  # the draw is fair to the pool, whatever the model has seen
    if "training" not in tables and not (request.held_out or request.cross_fitted):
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
    for model in checked_models(store, study):
        _check_artifact(model, calibration, declared)
    return "cross-fitted" if request.cross_fitted else "checked" if "training" in tables else "attested"


@dataclass(frozen=True)
class Reuse:
    was_allowed: bool  # only by `reuse_calibration`, so that every certificate will carry a warning
    cross_fitted_rows: int


def check_reuse(store: Store, study: Study, calibration: DesignTable, request: FreezeRequest) -> Reuse:
    """A cross-fitted study may use again the rows that no model chose, since each is predicted out of fold anyway."""
    records = calibration.record_keys(study)
    reused = np.zeros(len(calibration), bool)
    again = reused.copy()
    holders = []
    for holder, held, was_chosen in _held_records(store, study):
        shared = np.isin(records, held)
        if request.cross_fitted and not was_chosen:
            again |= shared
        elif shared.any():
            reused |= shared
            holders.append(holder)
    if not request.reuse_calibration:
        why = (
            f"The service already holds this record's response, in {quoted(holders, 3)}, so these weights could have "
            "been tuned to it. Use fresh rows, or allow it with reuse_calibration: true."
        )
        _refuse(calibration, reused, why, "calibration-reused")
    return Reuse(bool(holders), int(again.sum()))


def _has_records(table: DesignTable) -> bool:
    return bool(table.width or table.given)


def _shared_records(study: Study, calibration: DesignTable, other: DesignTable) -> Flags:
    if _has_records(other):
        return np.isin(calibration.record_keys(study), other.record_keys(study))
    ids = set(other.ids)
    return np.array([id in ids for id in calibration.ids])


def _check_artifact(model: Model, calibration: DesignTable, declared: Mapping[TableRole, DesignTable]) -> None:
    fitted = model.surrogate.description.fitted_rows
    rows = sum(map(len, declared.values()))
    if "training" in declared and fitted > rows:
        raise TiltcertError(
            "overlapping-splits",
            f"The surrogate was fitted on {fitted:,} rows, but the training and validation tables hold {rows:,}. "
            f"{_REFIT} Fit it on the training rows alone, or upload all the rows that it saw.",
        )
    keys = model.memorised(calibration)
    memorised = keys != 0
    # A design may be repeated under another id, so one stored input proves a refit only if no declared row explains it.
    if "training" in declared and _has_records(declared["training"]):
        for table in declared.values():
            memorised &= ~np.isin(keys, model.memorised(table))
    elif not memorised.all():
        return
    _refuse(
        calibration,
        memorised,
        f"The surrogate holds this design among its own fitted rows. {_REFIT}",
        "overlapping-splits",
    )


def _held_records(store: Store, study: Study) -> Iterator[tuple[str, Keys, bool]]:
    """With the name of the study, or the id of the certificate, that holds them, and whether a model chose them."""
    wanted = {normalised(assay.response) for assay in study.assays}
    for other in map(Study.load, store.read.latest(Study.kind)):
        if other.freeze and other.responses and wanted & {normalised(assay.response) for assay in other.assays}:
            yield other.settings.name or other.id, held_records(store, other), other.freeze.split == "pilot"
    for outcomes in map(Outcomes.load, store.read.latest(Outcomes.kind)):
        if wanted & set(map(normalised, outcomes.responses)):
            yield outcomes.id, held_records(store, outcomes), True


def _refuse(calibration: DesignTable, rows: Flags, why: str, code: str) -> None:
    if rows.any():
        why += f" This applies to {rows.sum():,} of the {len(rows):,} calibration rows."
        faults = [
            CellError(row=int(r) + 1, id=calibration.ids[r], column=None, detail=why) for r in np.flatnonzero(rows)[:20]
        ]
        raise invalid(faults, code)
