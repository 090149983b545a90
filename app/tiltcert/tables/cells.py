"""The wanted cells of a table, as each format hands them over: numbers where it has them, else text."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tiltcert.numerics.arrays import Floats, Text
from tiltcert.tables.columns import Layout
from tiltcert.tables.table import unreadable


@dataclass(slots=True)
class Cells:
    layout: Layout
    row_numbers: Sequence[int]
    # (rows, the layout's columns that are not text). NaN where the cell is empty or is in `written`.
    numbers: Floats
    written: dict[str, pa.Array] = field(default_factory=dict)
    text: dict[str, Text | pa.ChunkedArray] = field(default_factory=dict)
    # A semicolon between cells hints that a point may separate thousands.
    semicolons: bool = False
    is_single_precision: bool = False


def from_values(layout: Layout, columns: Sequence[Sequence[object]], row_numbers: Sequence[int]) -> Cells:
    """From Python values, one sequence for each of the layout's columns."""
    cells = Cells(layout, row_numbers, np.empty((len(row_numbers), len(layout.numeric_names))))
    slots = iter(cells.numbers.T)
    for column, values in zip(layout.columns, columns, strict=True):
        if column.kind == "text":
            cells.text[column.name] = [as_text(value) for value in values]
            continue
        next(slots)[:] = [value if type(value) is float else np.nan for value in values]
        others = [None if type(value) is float else as_text(value) for value in values]
        if any(others):
            cells.written[column.name] = pa.array(others, pa.string())
    return cells


def from_arrow(layout: Layout, table: pa.Table) -> Cells:
    """From a table whose columns are the layout's, in order. Rows that are empty in all of them are dropped."""
    for column, values in zip(layout.columns, table.columns, strict=True):
        if pa.types.is_duration(values.type) and column.kind != "text":
            raise unreadable("The column holds durations. Convert them to numbers, such as hours.", column=column.name)
    columns = [_tidy(values) for values in table.columns]
    filled = np.zeros(len(table), bool)
    for values in columns:
        filled |= values.is_valid().to_numpy()
    if not filled.all():
        columns = [values.filter(filled) for values in columns]
    cells = Cells(
        layout,
        (np.flatnonzero(filled) + 1).tolist(),
        np.full((filled.sum(), len(layout.numeric_names)), np.nan),
    )
    features = (
        values.type
        for column, values in zip(layout.columns, columns, strict=True)
        if column.kind in ("feature", "descriptor")
    )
    cells.is_single_precision = set(filter(pa.types.is_floating, features)) == {pa.float32()}
    slots = iter(cells.numbers.T)
    for column, values in zip(layout.columns, columns, strict=True):
        if column.kind == "text":
            cells.text[column.name] = values
        elif not _is_numeric(values):
            cells.written[column.name] = values
            next(slots)
        else:
            next(slots)[:] = values.cast(pa.float64(), safe=False).to_numpy()
    return cells


def words(cells: Text | pa.ChunkedArray) -> Text:
    """Text is turned into Python objects last, once it is known which rows are wanted."""
    if isinstance(cells, list):
        return cells
    return list(map(as_text, cells.to_pylist())) if _is_numeric(cells) else cells.to_pylist()


def _is_numeric(values: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_floating(values.type) or pa.types.is_integer(values.type))


def _tidy(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if _is_numeric(values):
        return values
    if pa.types.is_duration(values.type):  # which would be cast to a bare count of its own unit
        return pa.chunked_array([[as_text(value) for value in values.to_pylist()]], pa.string())
    text = values if pa.types.is_string(values.type) else values.cast(pa.large_string())
    # Most columns need no tidying, and keeping those as they are halves the memory of a large table.
    trimmed = pc.utf8_trim_whitespace(text)
    text = text if trimmed.equals(text) else trimmed
    return pc.if_else(empty, None, text) if pc.any(empty := pc.equal(text, "")).as_py() else text


def as_text(value: object) -> str | None:
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, float):
        # A spreadsheet holds the id 7 as 7.0.
        return None if value != value else str(int(value)) if value.is_integer() else repr(value)
    return None if value is None else str(value)
