"""Reads measurements as a lab exports them: calibration responses, outcomes and histories alike."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tiltcert.conformal.censoring import ABOVE, BELOW, EXACT, Readings, pool_replicates
from tiltcert.conformal.criteria import Criterion
from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.numerics.arrays import Flags
from tiltcert.schema.files import MeasurementOptions
from tiltcert.schema.vocabulary import Concentration, Goal
from tiltcert.tables.columns import MISSING_COLUMN, Column, Schema
from tiltcert.tables.reader import Source, read_table
from tiltcert.tables.table import Table, unreadable

_P_OF_ONE: dict[Concentration, int] = {"M": 0, "mM": 3, "uM": 6, "nM": 9, "pM": 12}


@dataclass(frozen=True)
class Assay:
    """One thing that is measured, and how it arrives."""

    response: str
    column: str
    goal: Goal
    unit: Concentration | None = None  # if it arrives as a concentration, and the response is −log₁₀ of that
    criterion: Criterion | None = None  # if it is one of a study's targets

    def read(self, table: Table) -> Readings:
        """In the response's own scale and direction."""
        if self.column not in table.numeric:
            return Readings.empty(len(table))
        written = table.readings(self.column)
        if self.criterion and self.criterion.is_hit_or_miss:
            is_other = written.received & (~np.isin(written.value, (0, 1)) | (written.relation != EXACT))
            why = "A hit/no-hit assay is TRUE, FALSE, 1 or 0. Otherwise give its target a limit."
            table.refuse(np.flatnonzero(is_other), self.column, why)
        if self.unit is None:
            return written
        stated = re.findall(
            r"(?<![^\W_])[munp]M(?![^\W_])",
            re.sub("[µμ]", "u", " ".join([self.column, *table.units.get(self.column, ())])),
        )
        if others := set(stated) - {self.unit}:
            raise unreadable(
                f"The table says {min(others)}, and the conversion is from {self.unit}.", column=self.column
            )
        table.refuse(np.flatnonzero(written.value <= 0), self.column, "A concentration must be above zero.")
        # Rounded, so that 100 nM is exactly 7. More than a concentration is less than its negative logarithm.
        return Readings((_P_OF_ONE[self.unit] - np.log10(written.value)).round(12), -written.relation)


def assays_of(settings: Any) -> list[Assay]:
    """From a study's settings, as they are asked for or as they are stored."""
    assays = [
        Assay(
            each.response,
            each.response,
            "minimize" if each.at_least is None and each.at_most is not None else "maximize",
            criterion=Criterion(each.at_least, each.at_most),
        )
        for each in settings.targets
    ] or [Assay(settings.response, settings.response, settings.goal)]
    converted = {each.response or assays[0].response: each for each in settings.conversions}
    return [
        replace(assay, column=how.column, unit=how.unit) if (how := converted.get(assay.response)) else assay
        for assay in assays
    ]


def read_plate(
    source: Source,
    options: MeasurementOptions,
    id_column: str,
    assays: Sequence[Assay],
    only_ids: frozenset[str] | None = None,
) -> tuple[Table, list[Assay]]:
    """The table, and the assays under its own column names. Of several assays, a plate may hold only some."""
    id_column = options.id_column or id_column
    if options.column and len(assays) > 1:
        raise TiltcertError("invalid-request", "With several targets, each column must be named as its response is.")
    assays = [replace(assay, column=options.column or assay.column) for assay in assays]
    if id_column in (assay.column for assay in assays):
        raise TiltcertError("invalid-request", "The measured column and the id column must differ.")
    columns = [Column(assay.column, "reading", required=len(assays) == 1) for assay in assays]
    try:
        table = read_table(source, Schema(id_column, columns, "any", only_ids=only_ids), options)
    except TiltcertError as error:
        if error.errors and error.errors[0]["detail"] == MISSING_COLUMN:
            advice = " If the export has other headers, name them with id_column= and column=."
            raise TiltcertError(error.code, error.detail + advice, error.errors) from None
        raise
    if not table.numeric:
        raise unreadable(f"The table has none of the columns {quoted([assay.column for assay in assays])}.")
    return table, assays


def read_measurements(
    source: Source, options: MeasurementOptions, *, ids: Sequence[str], id_column: str, assays: Sequence[Assay]
) -> tuple[list[Readings], list[str]]:
    """For each assay, an oriented reading for each of `ids`; and the columns that were ignored."""
    table, assays = read_plate(
        source, options, id_column, assays, frozenset(ids) if options.unknown_ids == "ignore" else None
    )
    position = {id: index for index, id in enumerate(ids)}
    group = np.array([position.get(id, -1) for id in table.ids], np.int64)
    why = "No design has this id. If it is a control or a blank, skip such rows with unknown_ids=ignore."
    table.refuse(np.flatnonzero((group < 0) & ~is_blank(table)), options.id_column or id_column, why)

    pooled = []
    for assay in assays:
        written = assay.read(table).oriented(assay.goal)
        readings, differ = pool_replicates(written, group, len(ids))
        if options.replicates == "refuse":
            why = "This id has differing values. To average them, use replicates=mean."
            table.refuse(np.flatnonzero(differ[group] & written.received), assay.column, why)
        pooled.append(readings)
    return pooled, table.ignored_columns


def is_blank(plate: Table) -> Flags:
    """Where a row has no value at all, and no word such as "n.d." that says that an assay was run and failed."""
    return np.asarray(np.all([plate.is_blank(name) for name in plate.numeric], axis=0))


def spelled(readings: Readings) -> list[float | str | None]:
    """As a lab would write them."""
    signs = {BELOW: "<", ABOVE: ">"}
    return [
        None if not np.isfinite(value) else value if relation == EXACT else f"{signs[relation]}{value!r}"
        for value, relation in zip(readings.value.tolist(), readings.relation.tolist(), strict=True)
    ]
