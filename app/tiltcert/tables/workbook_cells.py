"""A workbook's cells, read in isolation.

A sheet is laid out in memory up to its farthest cell, so a small file can ask for gigabytes, and the native
reader aborts its process when it does not get them. This module imports little, so that it starts quickly.
"""

import io
import zipfile
from typing import Any

import msgspec
from python_calamine import load_workbook

from tiltcert.core import isolation, limits
from tiltcert.core.errors import TiltcertError, quoted

Sheets = dict[str, list[list[Any]]]


def read_sheets(data: bytes, only: str | None) -> Sheets:
    try:
        return msgspec.msgpack.decode(isolation.run_isolated(__name__, data, only or ""), type=Sheets)
    except isolation.Overran as why:
        advice = "Look for a stray cell far from the table, or send the table as CSV."
        raise TiltcertError("too-large", f"Reading the workbook {why}. {advice}") from None


def _read(data: bytes, only: str) -> Sheets:
    isolation.limit_memory(limits.ISOLATED_BYTES + len(data))
    try:
        unzipped = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
        limits.require_at_most(unzipped, limits.UNPACKED_BYTES, "bytes once unzipped")
        book = load_workbook(io.BytesIO(data))
        if only and only not in book.sheet_names:
            raise LookupError(f"it has no sheet {quoted([only])}, only {quoted(book.sheet_names)}")
        return {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()
            for name in ([only] if only else book.sheet_names)
        }
    except (TiltcertError, MemoryError):
        raise
    except Exception as error:
        if "limit exceeded" in str(error):
            raise MemoryError from error
        raise TiltcertError("invalid-table", f"The file cannot be read as an XLSX workbook: {error}.") from error


if __name__ == "__main__":
    isolation.answer(_read)
