"""CSV and TSV, as Excel and instruments write them."""

import csv
from dataclasses import dataclass
from itertools import islice

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tiltcert.core import limits
from tiltcert.tables.cells import Cells, from_arrow
from tiltcert.tables.columns import ROWS_ABOVE_HEADER, Schema, find_header, match
from tiltcert.tables.numbers import ERROR_CELLS
from tiltcert.tables.table import unreadable

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class _Header:
    fit: tuple[int, int]
    separator: str
    names: list[str]
    end: int  # in bytes
    width: int  # of the rows under it


def read(data: bytes, schema: Schema) -> Cells:
    data = _as_utf8(data)
    # The whole of the head is tried with each separator: a `sep=` line is then just another title.
    head = data[: limits.SETTINGS_BYTES].splitlines(keepends=True)[:ROWS_ABOVE_HEADER]
    present = [separator for separator in _SEPARATORS if any(separator.encode() in line for line in head)]
    header = max((_header(head, separator, schema) for separator in present or ","), key=lambda found: found.fit)
    layout = match(schema, tuple(header.names))
    table = _rows(data, header, layout.positions)
    if b'"' in data:
        table = _with_quotes_checked(table, data[header.end :], header)
    if b"'" in data or b"#" in data:
        table = pa.table(list(map(_as_a_spreadsheet_holds_it, table.columns)), table.column_names)
    cells = from_arrow(layout, table)
    cells.semicolons = header.separator == ";"
    return cells


def _as_a_spreadsheet_holds_it(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without the apostrophe that keeps a cell from running as a formula, and with error cells empty."""
    if pc.any(pc.starts_with(cells, "'")).as_py():
        cells = pc.replace_substring_regex(cells, r"^'([=+\-@])", r"\1")
    return pc.if_else(pc.is_in(cells, pa.array(ERROR_CELLS)), "", cells)


def _as_utf8(data: bytes) -> bytes:
    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    # In this order and not by its own ranking, which can prefer "Î¼M" in Windows-1252 to "μM" in UTF-8.
    text = next((one for name in _ENCODINGS for one in readings if name in one.could_be_from_charset), None)
    if text is None or b"\0" in (encoded := str(text).encode()):
        raise unreadable("The file is not JSON, XLSX, XLS, Parquet, or text in UTF-8, UTF-16 or Windows-1252.")
    return encoded


def _header(lines: list[bytes], separator: str, schema: Schema) -> _Header:
    reader = csv.reader((line.decode(errors="ignore") for line in lines), delimiter=separator, skipinitialspace=True)
    rows = []
    ends = []
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
            if len(row) > limits.COLUMNS or schema.recognises(row) == len(schema.landmarks) > 1:
                break
        # Two more are enough to see how wide the rows under that header are.
        rows += islice((row for row in reader if any(row)), 2)
    except csv.Error:
        pass  # an unclosed quote under this separator; the rows before it may still hold the header
    if not ends:
        return _Header((0, 0), separator, [], 0, 0)
    fit, index = find_header(rows[: len(ends)], schema)
    names = rows[index]
    first = next((row for row in rows[index + 1 :] if any(row)), rows[index])
    # Some instruments end only the header with a separator, and some only the rows.
    width = len(names) if any(cell.strip() for cell in names[len(first) :] + first[len(names) :]) else len(first)
    return _Header(fit, separator, names, sum(map(len, lines[: ends[index]])), width)


def _rows(data: bytes, header: _Header, positions: list[int]) -> pa.Table:
    names = [str(position) for position in range(header.width)]
    # Cells beyond the header are read too: a value in one means that the row has shifted.
    unnamed = names[len(header.names) :]
    wanted = [names[position] for position in positions]
    ragged: list[pyarrow.csv.InvalidRow] = []

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f' \t"{header.separator}'):
            ragged.append(row)
            return "error"
        return "skip"

    body = pa.py_buffer(data)[header.end :]
    if not body.size:
        return pa.table({name: pa.array([], pa.string()) for name in wanted})
    batches = []
    rows = 0
    try:
        for batch in pyarrow.csv.open_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=limits.SETTINGS_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), include_columns=wanted + unnamed
            ),
        ):
            for name in unnamed:
                if strays := [row for row, cell in enumerate(batch[name].to_pylist()) if cell.strip()]:
                    raise unreadable("The row has more cells than the header.", row=rows + strays[0] + 1)
            rows += len(batch)
            limits.require_table_size(rows, header.width)
            batches.append(batch.select(wanted))
    except pa.ArrowInvalid as error:
        if not ragged:
            raise unreadable("The rows cannot be told apart: look for a quote that is never closed.") from error
        raise unreadable(
            f"The row has {ragged[0].actual_columns} cells where the header has {header.width}. Look for a "
            f"missing cell, a note under the table, or a {header.separator!r} inside an unquoted value.",
            row=ragged[0].number,
        ) from error
    return pa.Table.from_batches(batches, pa.schema(dict.fromkeys(wanted, pa.string())))


def _with_quotes_checked(table: pa.Table, body: bytes, header: _Header) -> pa.Table:
    """A stray quote makes one cell of the rows after it, which would then go missing without a word."""
    if max(body.count(b"\n"), body.count(b"\r")) + (not body.endswith((b"\n", b"\r"))) > len(table):
        number = 0
        lines = (line.decode() for line in body.splitlines(keepends=True))
        try:
            for number, row in enumerate(csv.reader(lines, delimiter=header.separator), 1):  # noqa: B007
                if any(
                    line.count(header.separator) >= header.width - 1 for cell in row for line in cell.splitlines()[1:]
                ):
                    raise csv.Error
        except csv.Error:
            raise unreadable(
                "A quote opens here and takes in the rows after it. Close it, or remove it.", row=number
            ) from None
    if f'{header.separator} "'.encode() in body:  # after a space, the parser takes a quote as part of the cell
        return pa.table(
            [pc.replace_substring_regex(cells, r'^ +"(.*)" *$', r"\1") for cells in table.columns], table.column_names
        )
    return table
