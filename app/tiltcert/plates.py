"""Reads measurements as a lab exports them, for calibration responses and for outcomes alike."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from tiltcert.conformal.censoring import Readings, pool_replicates
from tiltcert.errors import CellError, TiltcertError
from tiltcert.fields import Label, Request
from tiltcert.orientation import orient_readings
from tiltcert.tables import Column, Dialect, Schema, Source, invalid, read_table
from tiltcert.tables.schema import MISSING_COLUMN


class FileOptions(Request):
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark, if numbers such as 1,234 leave it open."
    )
    sheet: Label | None = Field(None, description="The sheet to read, if several in a workbook would fit.")

    def dialect(self) -> Dialect:
        return Dialect(self.decimal, self.sheet)


class PlateOptions(FileOptions):
    column: Label | None = Field(None, description="The measured column, if it is not named as the response is.")
    id_column: Label | None = Field(None, description="The id column, if it is not named as the study's is.")
    no_value: list[Label] = Field([], description="Other text that means no value. It may be given several times.")
    unknown_ids: Literal["refuse", "ignore"] = Field("refuse", description="`ignore` skips controls and blanks.")
    replicates: Literal["refuse", "mean"] = Field("refuse", description="`mean` averages values under one id.")

    def dialect(self) -> Dialect:
        return Dialect(self.decimal, self.sheet, self.no_value)


def read_plate(
    source: Source, options: PlateOptions, *, ids: Sequence[str], id_column: str, response: str, goal: str
) -> tuple[Readings, list[str]]:
    """An oriented reading for each of `ids`, and the columns that were ignored."""
    id_column, column = options.id_column or id_column, options.column or response
    if id_column == column:
        raise TiltcertError("invalid-request", "column and id_column must differ.")
    only = frozenset(ids) if options.unknown_ids == "ignore" else None
    try:
        table = read_table(
            source, Schema(id_column, [Column(column, "reading")], "any", only_ids=only), options.dialect()
        )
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
    written = orient_readings(goal, Readings(table.column(column), relations))
    readings, differ = pool_replicates(written, group, len(ids))
    if options.replicates == "refuse":
        why = "This id has differing values. To average them, use replicates=mean."
        table.refuse(np.flatnonzero(differ[group] & written.received), column, why)
    return readings, table.ignored_columns


def already_recorded(ids: Sequence[str], column: str, why: str) -> TiltcertError:
    faults = [CellError(row=None, id=id, column=column, detail=why) for id in ids[:20]]
    return invalid(faults, "response-already-recorded")
