"""Rows that are no designs: units or types under the header, and sums under the table."""

import re
from collections.abc import Sequence
from operator import countOf

from tiltcert.numerics.arrays import Text
from tiltcert.tables.cells import Cells, as_text, words
from tiltcert.tables.numbers import NO_VALUE, SUMMARIES
from tiltcert.tables.table import Table

_MOST_UNDER_THE_HEADER = 8
_MOST_UNDER_THE_TABLE = 4
_PUBCHEM_TAG = re.compile(r"RESULT_[A-Z_]+")
_NO_ID = re.compile(r"|[-–]|[\[(]?(units?|types?|text|string)[\])]?", re.IGNORECASE)
_NUMBER = re.compile(r"[<>≤≥=]*\s*[+\-−]?[.,]?\d(?!/[^\d])")
_UNIT = re.compile(r"[\[(].*[\])]|.*[%°/].*|[kmunpµμ]?(M|g|L|l|s|m|mol|Pa|Da)|h|min|K|C|float|integer", re.IGNORECASE)


def rows_of_units(cells: Cells, id_column: str) -> int:
    """How many of the first rows describe the columns. A row with an id of its own is never one of them."""
    ids = cells.text.get(id_column)
    first_id = None if ids is None else words(ids[:1])[0] or ""
    if first_id and not (_NO_ID.fullmatch(first_id) or _PUBCHEM_TAG.fullmatch(first_id)):
        return 0
    if not cells.written and len(cells.text) <= (ids is not None):
        return 0
    head = _head(cells, _MOST_UNDER_THE_HEADER + 20)
    own_ids = head.pop(id_column, None)
    count = 0
    while count < min(_MOST_UNDER_THE_HEADER, len(cells.row_numbers) - 1):
        if not _describes_columns(list(head.values()), count, None if own_ids is None else own_ids[count] or ""):
            break
        count += 1
    return count


def refuse_summary(table: Table, id_column: str) -> None:
    labels: Sequence[str | None]
    column, labels = next(iter(table.text.items()), ("", [])) if table.numbered else (id_column, table.ids)
    last = range(max(1, len(labels) - _MOST_UNDER_THE_TABLE), len(labels))
    summaries = (
        row
        for row in last
        if (labels[row] or "").lower().rstrip(":") in SUMMARIES and countOf(labels, labels[row]) == 1
    )
    table.refuse(summaries, column, "This looks like a summary under the table. Remove it, or rename it.")


def _head(cells: Cells, rows: int) -> dict[str, Text]:
    head = {name: words(text[:rows]) for name, text in cells.text.items()}
    for name, values in zip(cells.layout.numeric_names, cells.numbers[:rows].T.tolist(), strict=True):
        written = cells.written[name][:rows].to_pylist() if name in cells.written else [None] * len(values)
        head[name] = [word or as_text(value) for word, value in zip(written, values, strict=True)]
    return head


def _describes_columns(columns: Sequence[Text], row: int, id: str | None) -> bool:
    filled = {place: cell for place, column in enumerate(columns) if (cell := column[row])}
    if any(_PUBCHEM_TAG.fullmatch(cell) for cell in [id or "", *filled.values()]):
        return True
    if (id and not _NO_ID.fullmatch(id)) or any(map(_NUMBER.match, filled.values())):
        return False
    over_numbers = [
        cell
        for place, cell in filled.items()
        if cell.lower() not in NO_VALUE and _is_mostly_numbers(columns[place][row + 1 :])
    ]
    # Without ids, only the look of a unit tells this row from a design whose cells are wrong.
    return bool(over_numbers) if id is not None else any(map(_UNIT.fullmatch, over_numbers))


def _is_mostly_numbers(cells: Text) -> bool:
    return sum(1 if _NUMBER.match(cell) else -1 for cell in cells if cell) > 0
