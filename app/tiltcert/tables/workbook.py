"""XLSX workbooks."""

from tiltcert.core import limits
from tiltcert.core.errors import quoted
from tiltcert.tables.cells import Cells, as_text, from_values
from tiltcert.tables.columns import ROWS_ABOVE_HEADER, Schema, find_header, match
from tiltcert.tables.table import unreadable
from tiltcert.tables.workbook_cells import read_sheets


def read(data: bytes, schema: Schema, sheet: str | None) -> Cells:
    sheets = {name: rows for name, rows in read_sheets(data, sheet).items() if rows}
    if not sheets:
        raise unreadable("The workbook is empty.")
    headers = {name: find_header(rows[:ROWS_ABOVE_HEADER], schema) for name, rows in sheets.items()}
    named = {name: recognised for name, ((recognised, _), _) in headers.items()}
    best = [name for name in named if named[name] == max(named.values())]
    if len(best) > 1 and (named[best[0]] or schema.others):
        raise unreadable(f"The sheets {quoted(best)} could each be the table. Name one with sheet=.")

    rows = sheets[best[0]]
    (_, index) = headers[best[0]]
    limits.require_table_size(len(rows), len(rows[0]))
    layout = match(schema, tuple(as_text(cell) or "" for cell in rows[index]))
    filled = {
        number: row
        for number, row in enumerate(rows[index + 1 :], 1)
        if any(as_text(row[position]) for position in layout.positions)
    }
    columns = [[row[position] for row in filled.values()] for position in layout.positions]
    return from_values(layout, columns, list(filled))
