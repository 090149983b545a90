"""JSON tables: a list of objects, decoded a row at a time so that a large one never exists as Python objects."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from tiltcert import limits
from tiltcert.arrays import Text, blocks
from tiltcert.errors import TiltcertError
from tiltcert.tables.cells import Cells, as_text, from_values
from tiltcert.tables.schema import Layout, Schema, match
from tiltcert.tables.table import unreadable

T = TypeVar("T")
Row = dict[str, Any]

_row_decoder = msgspec.json.Decoder(Row)
_overflowing_row_decoder = msgspec.json.Decoder(Row, float_hook=float)
_STRING_OR_NON_FINITE = re.compile(rb'("[^"\\]*+(?:\\.[^"\\]*+)*+"?)|NaN|Infinity')
_CELLS_AT_ONCE = 20_000


def decode(data: bytes, kind: type[T]) -> T:
    """Decodes a document whose rows are left as `msgspec.Raw`. Raises ValueError if it is not a `kind`."""
    if len(data) > 3 * limits.ROWS:
        limits.require_at_most(data.count(b"{") - 1, limits.ROWS, "rows in a table")
    data = data.removeprefix(b"\xef\xbb\xbf")
    try:
        try:
            return msgspec.json.decode(data, type=kind)
        except msgspec.DecodeError:
            # Python writes NaN, which is not JSON. As an overflow it gets far enough to be refused by row.
            return msgspec.json.decode(_STRING_OR_NON_FINITE.sub(lambda found: found[1] or b"1e999", data), type=kind)
    except RecursionError:
        raise _too_deep() from None


def read(rows: Sequence[msgspec.Raw], schema: Schema) -> Cells:
    if not rows:
        raise unreadable("The table has no rows.")
    pieces: list[Cells] = []
    count = 0
    # A cell takes at least six bytes.
    for block in blocks(len(rows), max(1, 6 * _CELLS_AT_ONCE // len(rows[0]))):
        decoded = [_decode_row(raw, number) for number, raw in enumerate(rows[block], block.start + 1)]
        for header, run in groupby(decoded, tuple):
            limits.require_table_size(len(rows), len(header))
            pieces.append(_piece(list(run), count + 1, header, schema))
            count += len(pieces[-1].row_numbers)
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
        raise _too_deep() from None


def _too_deep() -> TiltcertError:
    return TiltcertError("too-large", "The JSON is nested too deeply. A table is a list of flat objects.")


@dataclass(frozen=True)
class _Picker:
    layout: Layout
    numbers: Callable[[Row], Sequence[Any]]
    text: dict[str, str]


@lru_cache(maxsize=64)
def _picker(schema: Schema, header: tuple[str, ...]) -> _Picker:
    layout = match(schema, header)
    key = {column.name: header[position] for column, position in zip(layout.columns, layout.positions, strict=True)}
    numbers = [key.pop(name) for name in layout.numeric_names]
    return _Picker(layout, itemgetter(*numbers) if len(numbers) > 1 else lambda row: [row[k] for k in numbers], key)


def _piece(rows: list[Row], first: int, header: tuple[str, ...], schema: Schema) -> Cells:
    """Consecutive rows that have the same keys."""
    try:
        picker = _picker(schema, header)
    except TiltcertError as error:
        for fault in error.errors:
            fault["row"], fault["id"] = first, as_text(rows[0].get(schema.id_column))
        raise TiltcertError(error.code, f"Row {first}: {error.detail}", error.errors) from None
    row_numbers = range(first, first + len(rows))
    values = list(chain.from_iterable(map(picker.numbers, rows)))
    text = {
        name: [_word(row[key], name, number) for number, row in enumerate(rows, first)]
        for name, key in picker.text.items()
    }
    if set(map(type, values)) <= {float, int, type(None)}:
        try:
            return Cells(picker.layout, row_numbers, np.array(values, float).reshape(len(rows), -1), text=text)
        except OverflowError:
            pass
    # JSON has a type for numbers, so `true` or a list in their place is a mistake, like an overflow.
    width, cleaned = (
        len(values) // len(rows),
        [np.inf if isinstance(v, bool | list | dict) else v for v in values],
    )
    numbers = (cleaned[start::width] for start in range(width))
    columns = [text[column.name] if column.kind == "text" else next(numbers) for column in picker.layout.columns]
    return from_values(picker.layout, columns, row_numbers)


def _word(value: object, column: str, row: int) -> str | None:
    if isinstance(value, list | dict) or value in (np.inf, -np.inf):
        raise unreadable("The cell must hold text, a finite number or null.", row=row, column=column)
    return as_text(value)


def _joined(pieces: list[Cells], schema: Schema) -> Cells:
    """Rows that lack an optional column have no value in it."""
    present = {column.name: column for piece in pieces for column in piece.layout.columns}
    columns = [present.pop(column.name) for column in schema.wanted if column.name in present] + [*present.values()]
    layout = Layout(columns, [], list(dict.fromkeys(name for piece in pieces for name in piece.layout.ignored)))
    slot = {name: index for index, name in enumerate(layout.numeric_names)}
    rows = pieces[-1].row_numbers[-1]
    whole = Cells(layout, range(1, rows + 1), np.full((rows, len(slot)), np.nan))
    for piece in pieces:
        span = slice(piece.row_numbers[0] - 1, piece.row_numbers[-1])
        whole.numbers[span, [slot[name] for name in piece.layout.numeric_names]] = piece.numbers

    def gathered(name: str, of: Callable[[Cells], Any]) -> Text:
        return [cell for piece in pieces for cell in of(piece).get(name, [None] * len(piece.row_numbers))]

    for column in columns:
        if column.kind == "text":
            whole.text[column.name] = gathered(column.name, lambda piece: piece.text)
        elif any(column.name in piece.written for piece in pieces):
            whole.written[column.name] = pa.array(gathered(column.name, lambda piece: piece.written), pa.string())
    return whole
