"""XLSX and XLS workbooks."""

from tiltcert.core import limits
from tiltcert.core.errors import quoted
from tiltcert.tables.cells import Cells, as_text, from_values
from tiltcert.tables.columns import ROWS_ABOVE_HEADER, Layout, Schema, find_header, match
from tiltcert.tables.table import unreadable
from tiltcert.tables.workbook_cells import Sheet, read_sheets


def read(data: bytes, schema: Schema, sheet: str | None) -> Cells:
    sheets = {name: each for name, each in read_sheets(data, sheet).items() if each.rows}
    if not sheets:
        raise unreadable("The workbook is empty.")
    headers = {name: find_header(each.rows[:ROWS_ABOVE_HEADER], schema) for name, each in sheets.items()}
    named = {name: recognised for name, ((recognised, _), _) in headers.items()}
    best = [name for name in named if named[name] == max(named.values())]
    if len(best) > 1 and (named[best[0]] or schema.others):
        raise unreadable(f"The sheets {quoted(best)} could each be the table. Name one with sheet=.")

    rows = sheets[best[0]].rows
    (_, index) = headers[best[0]]
    limits.require_table_size(len(rows), len(rows[0]))
    layout = match(schema, tuple(as_text(cell) or "" for cell in rows[index]))
    _refuse_uncalculated(sheets[best[0]], index, layout)
    _spread_merged(sheets[best[0]], index)
    filled = {
        number: row
        for number, row in enumerate(rows[index + 1 :], 1)
        if any(as_text(row[position]) for position in layout.positions)
    }
    columns = [[row[position] for row in filled.values()] for position in layout.positions]
    return from_values(layout, columns, list(filled))


def _refuse_uncalculated(sheet: Sheet, header: int, layout: Layout) -> None:
    names = {position: column.name for position, column in zip(layout.positions, layout.columns, strict=True)}
    for row, position in sheet.formulas:
        if row > header and position in names and (row >= len(sheet.rows) or sheet.rows[row][position] == ""):
            why = "The formula was saved without its value. Open the workbook in a spreadsheet, and save it again."
            raise unreadable(why, row=row - header, column=names[position])


def _spread_merged(sheet: Sheet, header: int) -> None:
    """A merged range shows one value for all its cells, and stores it in the first alone."""
    for (top, left), (bottom, right) in sheet.merged:
        if header < top < len(sheet.rows) and left < len(sheet.rows[top]):
            value = sheet.rows[top][left]
            for row in sheet.rows[top : bottom + 1]:
                row[left : right + 1] = [value] * len(row[left : right + 1])
