"""A history and a library, as the tables that a study takes."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from tiltcert.client.payloads import parquet_bytes
from tiltcert.numerics.arrays import Flags, Floats
from tiltcert.planning.history import Designs, History
from tiltcert.schema.studies import StudySettings
from tiltcert.tables.measurements import spelled


def as_features(designs: Designs, id_column: str) -> Designs:
    """Replicates need ids of their own, so a design that is also the id gets a second column."""
    if not designs.design or designs.design["column"] != id_column:
        return designs
    kind = designs.design["kind"]
    column = f"{id_column} as {kind}"
    return Designs(designs.frame.rename(columns={id_column: column}), {"column": column, "kind": kind})


def design_table(settings: StudySettings, ids: list[str], designs: Designs, predicted: Floats) -> bytes:
    designs = as_features(designs, settings.id_column)
    names = [f"mu_{target.response}" for target in settings.targets] or ["mu"]
    columns = {
        name: values.tolist() if name in designs.text else values.to_numpy() for name, values in designs.frame.items()
    }
    return parquet_bytes(columns | {settings.id_column: ids} | dict(zip(names, predicted, strict=True)))


def history_ids(history: History, designs: Designs) -> list[str]:
    """Each row's own id if that is unique, and otherwise one that does not depend on the order of the rows."""
    table = history.table
    if not table.numbered and len(set(table.ids) - {""}) == len(table):
        return table.ids
    ids = [""] * len(table)
    seen = Counter[int]()
    keys = designs.keys.tolist()
    for row in np.lexsort([each.value for each in history.readings]).tolist():
        seen[keys[row]] += 1
        ids[row] = f"{keys[row]:016x}-{seen[keys[row]]}"
    return ids


def responses(history: History, id_column: str, ids: Sequence[str], rows: Flags) -> list[dict[str, Any]]:
    """As the lab wrote them, for the study to convert."""
    columns = {assay.column: spelled(history.table.readings(assay.column)) for assay in history.assays}
    return [
        {id_column: ids[row]} | {name: cells[row] for name, cells in columns.items()}
        for row in np.flatnonzero(rows).tolist()
    ]
