"""Reads a table of any format, and holds every format to the same rules."""

import re
from collections.abc import Sequence
from itertools import compress

import msgspec
import numpy as np

from tiltcert.core import limits
from tiltcert.core.compression import decompressed
from tiltcert.core.errors import quoted
from tiltcert.numerics.arrays import Flags
from tiltcert.schema.files import FileOptions
from tiltcert.tables import companions, delimited, json_document, json_rows, parquet, stray_rows, workbook
from tiltcert.tables.cells import Cells, words
from tiltcert.tables.columns import Column, Layout, Schema
from tiltcert.tables.table import MOST_ERRORS, Table, invalid, unreadable
from tiltcert.tables.written_numbers import parse_written

# The bytes of a file, or the rows of a JSON document that has already been opened.
Source = bytes | Sequence[msgspec.Raw]

_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*[\[\]{]|\{\s*["}])')
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(source: Source, schema: Schema, reading: FileOptions = FileOptions()) -> Table:  # noqa: B008
    cells = _cells(source, schema, reading)
    if not len(cells.row_numbers) and cells.layout.ignored and not cells.layout.columns:
        wanted = quoted([column.name for column in schema.wanted])
        raise unreadable(f"The table has none of the columns {wanted}. It has {quoted(cells.layout.ignored)}.")
    if not len(cells.row_numbers):
        raise unreadable("The table has no rows.")
    table = _wanted_rows(cells, schema)
    if cells.written:
        parse_written(table, cells, reading)
    if len(table) > 1:
        stray_rows.refuse_summary(table, schema.id_column)
    flat = table.numbers.ravel()
    if not np.vdot(flat, flat) <= limits.MAGNITUDE**2:  # one pass, which NaN and inf fail too
        _check_finite(table, cells.layout.columns)
    table.numbers += 0.0  # −0.0 becomes 0.0, so that equal numbers have equal bytes
    if cells.layout.companions:
        _apply_companions(table, cells.layout, keep_others=schema.others is not None)
    if not table.numbered and schema.ids in ("unique", "optional"):
        _check_ids(table, schema.id_column)
    return table


def _wanted_rows(cells: Cells, schema: Schema) -> Table:
    remarks = []
    units = {}
    if skipped := stray_rows.rows_of_units(cells, schema.id_column):
        units = {name: text[:skipped].drop_null().to_pylist() for name, text in cells.written.items()}
        _keep_rows(cells, np.arange(len(cells.numbers)) >= skipped, schema.id_column)
        remarks.append(f"Rows of units or types under the header, skipped: {skipped}.")
    numbered = schema.id_column not in cells.text
    if numbered:
        ids = list(map(str, range(1, len(cells.numbers) + 1)))
    else:
        ids = [id or "" for id in words(cells.text.pop(schema.id_column))]
    if schema.only_ids is not None:
        kept = np.array([id in schema.only_ids for id in ids])
        _keep_rows(cells, kept, schema.id_column)
        ids = list(compress(ids, kept))
    return Table(
        ids=ids,
        row_numbers=cells.row_numbers,
        numeric=cells.layout.numeric_names,
        numbers=cells.numbers,
        text={name: words(values) for name, values in cells.text.items()},
        ignored_columns=cells.layout.ignored,
        numbered=numbered,
        semicolons=cells.semicolons,
        is_single_precision=cells.is_single_precision,
        remarks=remarks,
        units=units,
    )


def _apply_companions(table: Table, layout: Layout, *, keep_others: bool) -> None:
    pairs = [(reading, each) for reading, beside in layout.companions.items() for each in beside]
    used = {each.column for reading, each in pairs if companions.apply(table, reading, each)}
    table.ignored_columns = [name for name in table.ignored_columns if name not in used]
    for name in used if keep_others else {each.column for _, each in pairs}:
        table.text.pop(name, None)


def opened(upload: bytes) -> Source:
    """Decompressed, and split into rows if it is JSON."""
    try:
        data = decompressed(upload)
        return json_document.rows(data) if _JSON.match(data) else data
    except ValueError as error:
        raise unreadable(f"The table cannot be read: {error}. As JSON it is a list of objects.") from error


def _cells(source: Source, schema: Schema, reading: FileOptions) -> Cells:
    # Told apart by content: curl and many LIMS send whatever Content-Type they like.
    data = opened(source) if isinstance(source, bytes) else source
    if not isinstance(data, bytes):
        return json_rows.read(data, schema)
    if data.startswith(_WORKBOOKS):
        return workbook.read(data, schema, reading.sheet)
    if data.startswith(b"PAR1") and b"\0" in data:
        return parquet.read(data, schema)
    return delimited.read(data, schema)


def _keep_rows(cells: Cells, kept: Flags, id_column: str) -> None:
    if not kept.any():
        raise unreadable(
            "None of the table's ids is known. Is this the right file, and the right id column?",
            column=id_column,
        )
    cells.row_numbers = list(compress(cells.row_numbers, kept))
    cells.numbers = cells.numbers[kept]
    cells.written = {name: text.filter(kept) for name, text in cells.written.items()}
    cells.text = {
        name: list(compress(text, kept)) if isinstance(text, list) else text.filter(kept)
        for name, text in cells.text.items()
    }


def _check_finite(table: Table, columns: Sequence[Column]) -> None:
    kinds = {column.name: column.kind for column in columns}
    bad = (table.numbers > limits.MAGNITUDE) | (table.numbers < -limits.MAGNITUDE)
    failed = bad & np.array([kinds[name] in ("descriptor", "unknown") for name in table.numeric])
    if failed.any():
        table.numbers[failed] = np.nan
        names = quoted(list(compress(table.numeric, failed.any(axis=0))))
        table.remarks.append(
            f"Cells that are infinite or an error's text, taken as missing: {failed.sum():,}, in {names}."
        )
    bad ^= failed
    bad |= np.isnan(table.numbers) & np.array([kinds[name] == "number" for name in table.numeric])
    places = [(row, slot) for row in np.flatnonzero(bad.any(axis=1))[:MOST_ERRORS] for slot in bad[row].nonzero()[0]]
    if places:
        raise invalid(
            [
                table.fault(row, table.numeric[slot], "The cell must be a finite number, within ±1e100.")
                for row, slot in places
            ]
        )


def _check_ids(table: Table, column: str) -> None:
    distinct = set(table.ids)
    if "" in distinct:
        table.refuse((row for row, id in enumerate(table.ids) if not id), column, "The row has no id.")
    if len(distinct) < len(table):
        first = {id: row for row, id in reversed(list(enumerate(table.ids)))}
        repeats = (row for row, id in enumerate(table.ids) if first[id] != row)
        table.refuse(
            repeats,
            column,
            "An earlier row has the same id. If they are replicates, keep them in one table and number them apart, "
            "as `tiltcert split` does.",
        )
