"""Reads a table of any format, and holds every format to the same rules."""

import re
from collections.abc import Sequence
from itertools import compress

import msgspec
import numpy as np
import pyarrow as pa

from tiltcert.core import limits
from tiltcert.core.compression import decompressed
from tiltcert.core.errors import CellError, quoted
from tiltcert.numerics.arrays import Flags, Text
from tiltcert.schema.files import FileOptions
from tiltcert.tables import delimited, json_document, json_rows, numbers, parquet, workbook
from tiltcert.tables.cells import Cells, as_text, words
from tiltcert.tables.columns import Column, Schema
from tiltcert.tables.table import MOST_ERRORS, Table, invalid, unreadable

# The bytes of a file, or the rows of a JSON document that has already been opened.
Source = bytes | Sequence[msgspec.Raw]

_SUMMARY_ROWS = {"total", "totals", "grand total", "sum", "mean", "average"}
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*[\[\]{]|\{\s*["}])')


def read_table(source: Source, schema: Schema, reading: FileOptions = FileOptions()) -> Table:  # noqa: B008
    cells = _cells(source, schema, reading)
    if not len(cells.row_numbers):
        raise unreadable("The table has no rows.")
    layout = cells.layout
    numbered = schema.id_column not in cells.text
    if numbered:
        ids = list(map(str, range(1, len(cells.numbers) + 1)))
    else:
        ids = [id or "" for id in words(cells.text.pop(schema.id_column))]
    if schema.only_ids is not None:
        kept = np.array([id in schema.only_ids for id in ids])
        _keep_rows(cells, kept, schema.id_column)
        ids = list(compress(ids, kept))
    table = Table(
        ids=ids,
        row_numbers=cells.row_numbers,
        numeric=layout.numeric_names,
        numbers=cells.numbers,
        text={name: words(values) for name, values in cells.text.items()},
        relations=None,
        ignored_columns=layout.ignored,
        numbered=numbered,
        semicolons=cells.semicolons,
    )
    if cells.written:
        _parse_written(table, cells, reading)
    flat = table.numbers.ravel()
    if not np.vdot(flat, flat) <= limits.MAGNITUDE**2:  # one pass, which NaN and inf fail too
        _check_finite(table, layout.columns)
    table.numbers += 0.0  # −0.0 becomes 0.0, so that equal numbers have equal bytes
    if not numbered and schema.ids in ("unique", "optional"):
        _check_ids(table, schema.id_column)
    return table


def opened(upload: bytes) -> Source:
    """Decompressed, and split into rows if it is JSON."""
    try:
        data = decompressed(upload)
        return json_document.decode(data, list[msgspec.Raw]) if _JSON.match(data) else data
    except ValueError as error:
        raise unreadable(f"The table cannot be read: {error}. As JSON it is a list of objects.") from error


def _cells(source: Source, schema: Schema, reading: FileOptions) -> Cells:
    # Told apart by content: curl and many LIMS send whatever Content-Type they like.
    data = opened(source) if isinstance(source, bytes) else source
    if not isinstance(data, bytes):
        return json_rows.read(data, schema)
    if data.startswith(b"PK\x03\x04"):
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


def _parse_written(table: Table, cells: Cells, reading: FileOptions) -> None:
    kinds = {column.name: column.kind for column in cells.layout.columns}
    for name in cells.written:
        if kinds[name] == "reading":
            cells.written[name], table.relations = numbers.split_relations(cells.written[name])
    mark = numbers.decimal_mark(cells.written.values(), semicolons=cells.semicolons, stated=reading.decimal)

    faults: list[CellError] = []
    for name, values in zip(table.numeric, table.numbers.T, strict=True):
        if (text := cells.written.pop(name, None)) is None:
            continue
        flags = kinds[name] in ("feature", "either")
        parsed = numbers.parse(text, mark, stated=mark == reading.decimal, no_value=reading.no_value, flags=flags)
        if kinds[name] == "either" and numbers.is_text(text, parsed, np.isfinite(np.fmax(values, parsed.values)).sum()):
            table.text[name] = _as_words(text.to_pylist(), values.tolist())
            continue
        np.fmax(values, parsed.values, out=values)
        for row in np.flatnonzero(parsed.unreadable)[:MOST_ERRORS]:
            faults.append(table.fault(row, name, _why(text[row].as_py(), kinds[name], parsed.ambiguous[row])))
    pa.default_memory_pool().release_unused()
    if faults:
        raise invalid(sorted(faults, key=lambda fault: fault["row"] or 0))
    if not table.text.keys().isdisjoint(table.numeric):
        kept = [name not in table.text for name in table.numeric]
        table.numeric = [name for name in table.numeric if name not in table.text]
        table.numbers = np.ascontiguousarray(table.numbers[:, kept])


def _as_words(written: Text, native: list[float]) -> Text:
    return [word or as_text(number) for word, number in zip(written, native, strict=True)]


def _why(cell: str, kind: str, ambiguous: bool) -> str:
    if ambiguous:
        return (
            f"{quoted([cell])} is ambiguous: its mark may start the decimals or separate the thousands. "
            "Save it without thousands separators, or name the decimal mark with decimal=. or decimal=,"
        )
    advice = {
        "reading": " If it means that there is no value, name it with no_value=.",
        "either": " If the column is text, list it in text_features; if it is no feature, leave it out.",
    }.get(kind, "")
    return f"{quoted([cell])} is not a number.{advice}"


def _check_finite(table: Table, columns: Sequence[Column]) -> None:
    needed = {column.name for column in columns if column.kind == "number"}
    bad = (table.numbers > limits.MAGNITUDE) | (table.numbers < -limits.MAGNITUDE)
    bad |= np.isnan(table.numbers) & np.array([name in needed for name in table.numeric])
    places = [(row, slot) for row in np.flatnonzero(bad.any(axis=1))[:MOST_ERRORS] for slot in bad[row].nonzero()[0]]
    if places:
        raise invalid(
            [
                table.fault(row, table.numeric[slot], "The cell must be a finite number, within ±1e100.")
                for row, slot in places
            ]
        )


def _check_ids(table: Table, column: str) -> None:
    if table.ids[-1].lower() in _SUMMARY_ROWS:
        table.refuse([len(table) - 1], column, "This looks like a summary under the table. Remove it, or rename it.")
    distinct = set(table.ids)
    if "" in distinct:
        table.refuse((row for row, id in enumerate(table.ids) if not id), column, "The row has no id.")
    if len(distinct) < len(table):
        first = {id: row for row, id in reversed(list(enumerate(table.ids)))}
        repeats = (row for row, id in enumerate(table.ids) if first[id] != row)
        table.refuse(repeats, column, "An earlier row has the same id. Give each row its own.")
