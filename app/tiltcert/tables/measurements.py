"""Reads measurements as a lab exports them, for calibration responses and for outcomes alike."""

from collections.abc import Sequence

import numpy as np

from tiltcert.conformal.censoring import Readings, pool_replicates
from tiltcert.core.errors import CellError, TiltcertError
from tiltcert.schema.files import MeasurementOptions
from tiltcert.tables.columns import MISSING_COLUMN, Column, Schema
from tiltcert.tables.reader import Source, read_table
from tiltcert.tables.table import invalid


def read_measurements(
    source: Source, options: MeasurementOptions, *, ids: Sequence[str], id_column: str, response: str, goal: str
) -> tuple[Readings, list[str]]:
    """An oriented reading for each of `ids`, and the columns that were ignored."""
    id_column = options.id_column or id_column
    column = options.column or response
    if id_column == column:
        raise TiltcertError("invalid-request", "column and id_column must differ.")
    only = frozenset(ids) if options.unknown_ids == "ignore" else None
    try:
        table = read_table(source, Schema(id_column, [Column(column, "reading")], "any", only_ids=only), options)
    except TiltcertError as error:
        if error.errors and error.errors[0]["detail"] == MISSING_COLUMN:
            advice = " If the export has other headers, name them with id_column= and column=."
            raise TiltcertError(error.code, error.detail + advice, error.errors) from None
        raise

    position = {id: index for index, id in enumerate(ids)}
    group = np.array([position.get(id, -1) for id in table.ids], np.int64)
    why = "No design has this id. If it is a control or a blank, skip such rows with unknown_ids=ignore."
    table.refuse(np.flatnonzero(group < 0), id_column, why)

    relations = np.zeros(len(table), np.int64) if table.relations is None else table.relations
    written = Readings(table.column(column), relations).oriented(goal)
    readings, differ = pool_replicates(written, group, len(ids))
    if options.replicates == "refuse":
        why = "This id has differing values. To average them, use replicates=mean."
        table.refuse(np.flatnonzero(differ[group] & written.received), column, why)
    return readings, table.ignored_columns


def already_recorded(ids: Sequence[str], column: str, why: str) -> TiltcertError:
    faults = [CellError(row=None, id=id, column=column, detail=why) for id in ids[:20]]
    return invalid(faults, "response-already-recorded")
