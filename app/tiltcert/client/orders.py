"""A list of designs to make, with the caller's own columns beside it."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from tiltcert.core.text import as_it_was, for_a_spreadsheet
from tiltcert.schema.files import FileOptions
from tiltcert.tables.columns import Schema
from tiltcert.tables.design_columns import MODEL_COLUMNS
from tiltcert.tables.reader import read_table

Columns = dict[str, list[Any]]


def from_csv(order: bytes) -> Columns:
    """Of the service's own CSV, whose cells stay text."""
    titles, *rows = csv.reader(io.StringIO(order.decode(), newline=""))
    return {title: [as_it_was(row[place]) for row in rows] for place, title in enumerate(titles)}


def own_rows(table: bytes, ids: Sequence[str], id_column: str, reading: FileOptions) -> Columns:
    """The cells of these ids, as they were written, and in this order."""
    if not ids:
        return {id_column: []}
    read = read_table(table, Schema(id_column, [], "unused", others="text", only_ids=frozenset(ids)), reading)
    row_of = dict(zip(read.ids, range(len(read)), strict=True))
    return {id_column: list(ids)} | {name: [cells[row_of[id]] for id in ids] for name, cells in read.text.items()}


def beside(own: Columns, order: Columns) -> Columns:
    """The caller's columns, and then the results. A column of the caller's that has a result's name is renamed."""
    results = {name: cells for name, cells in order.items() if name != "id"}
    # A prediction that the caller gave comes back among the results.
    theirs = {name: cells for name, cells in own.items() if name not in results or not name.startswith(MODEL_COLUMNS)}
    return {f"your {name}" if name in results else name: cells for name, cells in theirs.items()} | results


def to_csv(columns: Mapping[str, Sequence[Any]]) -> bytes:
    """With no cell or title that a spreadsheet would run."""
    text = io.StringIO()
    rows = [columns, *zip(*columns.values(), strict=True)]
    csv.writer(text).writerows(
        [for_a_spreadsheet(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue().encode()
