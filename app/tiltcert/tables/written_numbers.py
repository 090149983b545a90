"""Turns a table's cells of text into numbers, column by column, or names the cells that are none."""

import numpy as np
import pyarrow as pa

from tiltcert.core.errors import CellError, quoted
from tiltcert.numerics.arrays import Flags, Floats
from tiltcert.schema.files import FileOptions
from tiltcert.tables import numbers
from tiltcert.tables.cells import Cells, as_text
from tiltcert.tables.columns import Kind
from tiltcert.tables.table import MOST_ERRORS, Table, invalid

# In a batch this small, failed calculations may well be the majority.
_FEW_CELLS = 3


def parse_written(table: Table, cells: Cells, reading: FileOptions) -> None:
    kinds = {column.name: column.kind for column in cells.layout.columns}
    for name in cells.written:
        if kinds[name] == "reading":
            cells.written[name], table.relations[name] = numbers.split_relations(cells.written[name])
    mark = numbers.decimal_mark(cells.written.values(), semicolons=cells.semicolons, stated=reading.decimal)

    faults: list[CellError] = []
    for name, values in zip(table.numeric, table.numbers.T, strict=True):
        if (text := cells.written.pop(name, None)) is None:
            continue
        kind = kinds[name]
        parsed = numbers.parse(
            text, mark, stated=mark == reading.decimal, no_value=reading.no_value, flags=kind != "number"
        )
        merged = np.fmax(values, parsed.values)
        if kind in ("either", "unknown") and _is_text(text, parsed, merged, kind):
            table.text[name] = [
                word or as_text(number) for word, number in zip(text.to_pylist(), values.tolist(), strict=True)
            ]
            continue
        values[:] = merged
        unreadable = parsed.unreadable
        if kind == "reading":
            table.failed[name] = np.isnan(values) & text.is_valid().to_numpy(zero_copy_only=False)
        if kind in ("descriptor", "unknown") and 0 < unreadable.sum() <= max(_FEW_CELLS, len(values) / 2):
            failed = unreadable & numbers.is_error_text(text)
            values[failed] = np.inf  # which is taken as missing, and remarked on, with the other infinities
            unreadable = unreadable & ~failed
        faults += _faults(table, name, kind, text, unreadable, parsed.ambiguous)
    pa.default_memory_pool().release_unused()
    if faults:
        raise invalid(sorted(faults, key=lambda fault: fault["row"] or 0))
    if not table.text.keys().isdisjoint(table.numeric):
        kept = [name not in table.text for name in table.numeric]
        table.numeric = [name for name in table.numeric if name not in table.text]
        table.numbers = np.ascontiguousarray(table.numbers[:, kept])


def _is_text(text: pa.Array, parsed: numbers.Parsed, values: Floats, kind: Kind) -> bool:
    known = values[np.isfinite(values)]
    # Catalogue numbers: whole, large and each its own, and here and there with letters in them.
    is_catalogue = kind == "unknown" and parsed.unreadable.any() and (known >= 1000).all() and (known % 1 == 0).all()
    return bool(
        numbers.is_text(text, parsed, len(known))
        or (is_catalogue and not parsed.ambiguous.any() and len(np.unique(known)) == len(known))
    )


def _faults(
    table: Table, name: str, kind: Kind, text: pa.Array, unreadable: Flags, ambiguous: Flags
) -> list[CellError]:
    return [
        table.fault(row, name, _why(text[row].as_py(), kind, ambiguous[row]))
        for row in np.flatnonzero(unreadable)[:MOST_ERRORS]
    ]


def _why(cell: str, kind: Kind, ambiguous: bool) -> str:
    if ambiguous:
        return (
            f"{quoted([cell])} is ambiguous: its mark may start the decimals or separate the thousands. "
            "Save it without thousands separators, or name the decimal mark with decimal=. or decimal=,"
        )
    advice = {
        "either": "If the column is text, list it in text_features. If it is no feature, leave it out.",
        "unknown": "If the column is no feature, leave it out with `exclude`.",
    }.get(kind, "If it means that there is no value, give no_value= its text.")
    return f"{quoted([cell])} is not a number. {advice}"
