"""JSON tables: a list of objects, decoded a row at a time so that a large one never exists as Python objects."""

import struct
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
import pyarrow as pa

from tiltcert.core import limits
from tiltcert.core.errors import TiltcertError
from tiltcert.numerics.arrays import Text, blocks
from tiltcert.tables.cells import Cells, as_text, from_values
from tiltcert.tables.columns import Column, Layout, Schema, match
from tiltcert.tables.json_document import too_deep
from tiltcert.tables.table import unreadable

Row = dict[str, Any]

_row_decoder = msgspec.json.Decoder(Row)
_overflowing_row_decoder = msgspec.json.Decoder(Row, float_hook=float)
_BYTES_AT_ONCE = 2**20


def read(rows: Sequence[msgspec.Raw], schema: Schema) -> Cells:
    if not rows:
        raise unreadable("The table has no rows.")
    pieces: list[Cells] = []
    for block in blocks(len(rows), max(1, _BYTES_AT_ONCE // len(rows[0]))):
        done = block.start
        # Rows nearly always have the keys of those before them, even in the request before, and plain numbers.
        if (shape := _last_shape.get(schema)) and (piece := shape.plain(rows[block], done + 1)):
            limits.require_table_size(len(rows), len(shape.header))
            pieces.append(piece)
            continue
        decoded = [_decode_row(raw, number) for number, raw in enumerate(rows[block], done + 1)]
        for header, run in groupby(decoded, tuple):
            limits.require_table_size(len(rows), len(header))
            pieces.append(_piece(list(run), done + 1, header, schema))
            done += len(pieces[-1].row_numbers)
        if shape is None or shape.header != header:
            _last_shape[schema] = _Shape(match(schema, header), header)
    return pieces[0] if len(pieces) == 1 else _joined(pieces, schema)


def _decode_row(raw: msgspec.Raw, number: int) -> Row:
    limits.require_at_most(len(raw), limits.SETTINGS_BYTES, "bytes in a row")
    try:
        try:
            return _row_decoder.decode(raw)
        except msgspec.ValidationError:
            return _overflowing_row_decoder.decode(raw)
    except ValueError as error:
        raise unreadable(f'A row is an object, such as {{"id": "a1", "x": 0.3}} ({error}).', row=number) from error
    except RecursionError:
        raise too_deep() from None


class _Shape:
    """Decodes rows with one set of keys straight to typed fields, three times as fast as to dictionaries."""

    def __init__(self, layout: Layout, header: tuple[str, ...]) -> None:
        self._layout = layout
        self.header = header
        places = {column.name: position for column, position in zip(layout.columns, layout.positions, strict=True)}
        numeric = [places.pop(name) for name in layout.numeric_names]
        self._text = list(places)
        self._pack = struct.Struct(f"{len(numeric)}d").pack
        types = dict.fromkeys(range(len(header)), msgspec.Raw) | dict.fromkeys(places.values(), str | int | None)
        types |= dict.fromkeys(numeric, float)
        # Fields are in the order that is wanted. In the usual case, that is also the order of the keys.
        order = list(dict.fromkeys([*numeric, *places.values(), *range(len(header))]))
        try:
            row = msgspec.defstruct(
                "Row",
                [(f"f{position}", types[position]) for position in order],
                rename={f"f{position}": key for position, key in enumerate(header)},
                forbid_unknown_fields=True,
                gc=False,
            )
            self._decode: Callable[[msgspec.Raw], Any] = msgspec.json.Decoder(row).decode
        except ValueError:  # a key with a quote or a backslash in it
            self._decode = msgspec.json.Decoder(None).decode

    def plain(self, rows: Sequence[msgspec.Raw], first: int) -> Cells | None:
        """None unless every row has these keys, with a finite number wherever one is wanted."""
        try:
            values = [msgspec.structs.astuple(self._decode(row)) for row in rows]
        except (ValueError, TypeError, RecursionError):
            return None
        width = len(self._layout.numeric_names)
        numbers = np.frombuffer(bytearray().join([self._pack(*row[:width]) for row in values])).reshape(
            len(rows), width
        )
        text = {name: [as_text(row[slot]) for row in values] for slot, name in enumerate(self._text, width)}
        return Cells(self._layout, range(first, first + len(rows)), numbers, text=text)


_last_shape: WeakKeyDictionary[Schema, _Shape] = WeakKeyDictionary()


def _piece(rows: list[Row], first: int, header: tuple[str, ...], schema: Schema) -> Cells:
    """Consecutive rows that have the same keys."""
    try:
        layout = match(schema, header)
    except TiltcertError as error:
        for fault in error.errors:
            fault["row"] = first
            fault["id"] = as_text(rows[0].get(schema.id_column))
        raise TiltcertError(error.code, f"Row {first}: {error.detail}", error.errors) from None
    columns = [
        [_word(row[key], column.name, number) for number, row in enumerate(rows, first)]
        if column.kind == "text"
        else [_number(row[key], column) for row in rows]
        for column, key in zip(layout.columns, map(header.__getitem__, layout.positions), strict=True)
    ]
    return from_values(layout, columns, range(first, first + len(rows)))


def _number(value: object, column: Column) -> object:
    """JSON has a type for numbers, so a list in their place is a mistake. So is `true`, but as a hit or a miss."""
    if isinstance(value, bool) and column.kind in ("reading", "descriptor", "unknown"):
        return float(value)
    if isinstance(value, bool | list | dict):
        return "[a list]" if column.kind in ("descriptor", "unknown") else np.inf
    return value


def _word(value: object, column: str, row: int) -> str | None:
    if isinstance(value, list | dict) or value in (np.inf, -np.inf):
        raise unreadable("The cell must hold text, a finite number or null.", row=row, column=column)
    return as_text(value)


def _joined(pieces: list[Cells], schema: Schema) -> Cells:
    """Rows that lack an optional column have no value in it."""
    present = {column.name: column for piece in pieces for column in piece.layout.columns}
    columns = [present.pop(column.name) for column in schema.wanted if column.name in present] + [*present.values()]
    layout = Layout(
        columns,
        [],
        list(dict.fromkeys(name for piece in pieces for name in piece.layout.ignored)),
        {name: beside for piece in pieces for name, beside in piece.layout.companions.items() if beside},
    )
    slot = {name: index for index, name in enumerate(layout.numeric_names)}
    rows = pieces[-1].row_numbers[-1]
    whole = Cells(layout, range(1, rows + 1), np.full((rows, len(slot)), np.nan))
    for piece in pieces:
        span = slice(piece.row_numbers[0] - 1, piece.row_numbers[-1])
        names = piece.layout.numeric_names
        whole.numbers[span, slice(None) if names == layout.numeric_names else [slot[name] for name in names]] = (
            piece.numbers
        )

    def gathered(name: str, of: Callable[[Cells], Any]) -> Text:
        return [cell for piece in pieces for cell in of(piece).get(name, [None] * len(piece.row_numbers))]

    for column in columns:
        if column.kind == "text":
            whole.text[column.name] = gathered(column.name, lambda piece: piece.text)
        elif any(column.name in piece.written for piece in pieces):
            whole.written[column.name] = pa.array(gathered(column.name, lambda piece: piece.written), pa.string())
    return whole
