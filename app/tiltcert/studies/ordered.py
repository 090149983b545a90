"""The designs that a study has told a lab to make. A model chose those, so they may train and must not calibrate."""

import numpy as np

from tiltcert.certificates.certificate import KIND, Certificate
from tiltcert.numerics.arrays import unpack
from tiltcert.store import Store
from tiltcert.store.reader import Paging
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.study import Study

_CERTIFICATES_AT_ONCE = 1000


def ordered_designs(store: Store, study: Study) -> DesignTable | None:
    """Those on any of its orders, and its pilot. Each is given once, with its features alone."""
    parts = [DesignTable.stored(store, study, "calibration")] if study.freeze and study.freeze.split == "pilot" else []
    ids_by_table: dict[str, set[str]] = {}
    cursor = None
    while page := store.read.latest(KIND, Paging(_CERTIFICATES_AT_ONCE, cursor, study.id)):
        cursor = page[-1].cursor
        for row in page:
            certificate = Certificate.get(store, row.id)
            if ids := certificate.order()["id"]:
                table = certificate.header["provenance"]["inputs"] or study.tables["candidates"].blob
                ids_by_table.setdefault(table, set()).update(ids)
    for digest, wanted in ids_by_table.items():
        designs = unpack(store.read.blob(digest), DesignTable)
        parts.append(designs.take(np.flatnonzero([id in wanted for id in designs.ids])))
    if not parts:
        return None
    joined = DesignTable.joined([DesignTable(part.ids, part.numbers, part.text, {}) for part in parts if part])
    return joined.take(np.flatnonzero(joined.distinct))
