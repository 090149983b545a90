"""A workbook's cells, read in isolation.

A sheet is laid out in memory up to its farthest cell, so a small file can ask for gigabytes, and the native
reader aborts its process when it does not get them. This module imports little, so that it starts quickly.
"""

import io
import re
import zipfile
from typing import Any

import msgspec
from python_calamine import SheetVisibleEnum, load_workbook

from tiltcert.core import isolation, limits
from tiltcert.core.errors import TiltcertError, quoted

# A formula that is followed by no value, or by an empty one in a cell that is not text.
_UNCALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*>\s*<f\b[^>]*?(?:/>|>[^<]*</f>)\s*(?:<v\s*/>|<v></v>)?\s*</c>')

Place = tuple[int, int]  # a row and a column, from 0


class Sheet(msgspec.Struct):
    rows: list[list[Any]]
    merged: list[tuple[Place, Place]]  # the first and last cell of each range
    formulas: list[Place]  # if any in the workbook was saved without its value


Sheets = dict[str, Sheet]


def read_sheets(data: bytes, only: str | None) -> Sheets:
    try:
        return msgspec.msgpack.decode(isolation.run_isolated(__name__, data, only or ""), type=Sheets)
    except isolation.Overran as why:
        advice = "Look for a stray cell far from the table, or send the table as CSV."
        raise TiltcertError("too-large", f"Reading the workbook {why}. {advice}") from None


def _read(data: bytes, only: str) -> Sheets:
    isolation.limit_memory(limits.ISOLATED_BYTES + len(data))
    try:
        lacks_values = data.startswith(b"PK") and _lacks_values(zipfile.ZipFile(io.BytesIO(data)))
        book = load_workbook(io.BytesIO(data))
        if only and only not in book.sheet_names:
            raise LookupError(f"it has no sheet {quoted([only])}, only {quoted(book.sheet_names)}")
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = {name: book.get_sheet_by_name(name) for name in ([only] if only else visible)}
        return {
            name: Sheet(
                sheet.to_python(skip_empty_area=False),
                sheet.merged_cell_ranges or [],
                _formulas(data, name) if lacks_values and sheet.height else [],
            )
            for name, sheet in sheets.items()
        }
    except (TiltcertError, MemoryError):
        raise
    except Exception as error:
        if "limit exceeded" in str(error):
            raise MemoryError from error
        raise TiltcertError("invalid-table", f"The file cannot be read as an XLSX or XLS workbook: {error}.") from error


def _lacks_values(archive: zipfile.ZipFile) -> bool:
    """A program that writes formulas and does not calculate them leaves cells that would pass for empty ones."""
    unzipped = sum(part.file_size for part in archive.infolist())
    limits.require_at_most(unzipped, limits.UNPACKED_BYTES, "bytes once unzipped")
    sheets = (archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/"))
    return any(b"<f" in sheet and _UNCALCULATED.search(sheet) for sheet in sheets)


def _formulas(data: bytes, name: str) -> list[Place]:
    import openpyxl  # slow, and so kept for this rare case

    rows = openpyxl.load_workbook(io.BytesIO(data), read_only=True)[name].iter_rows()
    return [(cell.row - 1, cell.column - 1) for row in rows for cell in row if cell.data_type == "f"]


if __name__ == "__main__":
    isolation.answer(_read)
