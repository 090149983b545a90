"""XLSX workbooks."""

import io
import re
import zipfile
import zlib

from python_calamine import CalamineError, CalamineWorkbook

from tiltcert import limits
from tiltcert.errors import quoted
from tiltcert.tables.cells import Cells, as_text, from_values
from tiltcert.tables.schema import ROWS_ABOVE_HEADER, Schema, find_header, match
from tiltcert.tables.table import unreadable

_REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{0,7})(\d{1,12})""")


def read(data: bytes, schema: Schema, sheet: str | None) -> Cells:
    try:
        _check_size(data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data), load_merged_cells=False)  # type: ignore[call-arg]
        rows = book.get_sheet_by_name(_choose_sheet(book, schema, sheet)).to_python()
    except (CalamineError, zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError) as error:
        raise unreadable(f"The file is not a readable XLSX workbook ({error}).") from error

    _, index = find_header(rows[:ROWS_ABOVE_HEADER], schema)
    layout = match(schema, tuple(as_text(cell) or "" for cell in (rows[index] if rows else ())))
    filled = {
        number: row
        for number, row in enumerate(rows[index + 1 :], 1)
        if any(as_text(row[position]) for position in layout.positions)
    }
    columns = [[row[position] for row in filled.values()] for position in layout.positions]
    return from_values(layout, columns, list(filled))


def _check_size(data: bytes) -> None:
    """A sheet is laid out in memory up to its farthest cell, so one stray cell can ask for gigabytes."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = archive.infolist()
        limits.require_at_most(sum(part.file_size for part in parts), limits.UNPACKED_BYTES, "bytes once unzipped")
        for part in parts:
            rows, columns, overlap = 0, 0, b""
            with archive.open(part) as stream:
                while block := stream.read(2**22):
                    if found := _REFERENCE.findall(overlap + block):
                        letters, digits = map(set, zip(*found, strict=True))
                        rows = max(rows, *map(int, digits))
                        columns = max(columns, *map(_column_number, letters))
                    overlap = block[-40:]
                    limits.require_table_size(rows, columns)
                    limits.require_at_most(rows * columns, limits.WORKBOOK_CELLS, "cells up to a sheet's farthest")


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters.upper())))


def _choose_sheet(book: CalamineWorkbook, schema: Schema, named: str | None) -> str:
    names = book.sheet_names
    if named is not None and named not in names:
        raise unreadable(f"There is no sheet {quoted([named])}. The workbook has {quoted(names)}.")
    if named is not None or len(names) == 1:
        return named or names[0]
    heads = {name: book.get_sheet_by_name(name).to_python(nrows=ROWS_ABOVE_HEADER) for name in names}
    fits = {name: find_header(head, schema)[0][0] for name, head in heads.items() if head}
    best = [name for name in fits if fits[name] == max(fits.values())]
    if not best:
        raise unreadable("The workbook is empty.")
    if len(best) > 1 and (fits[best[0]] or schema.others):
        raise unreadable(f"The sheets {quoted(best)} could each be the table. Name one with sheet=.")
    return best[0]
