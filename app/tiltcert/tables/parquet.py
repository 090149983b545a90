"""Parquet files."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from tiltcert.core import limits
from tiltcert.numerics.arrays import Integers
from tiltcert.tables.cells import Cells, from_arrow
from tiltcert.tables.columns import Schema, match
from tiltcert.tables.table import unreadable


def read(data: bytes, schema: Schema) -> Cells:
    try:
        metadata = pyarrow.parquet.read_metadata(pa.BufferReader(data))
        limits.require_table_size(metadata.num_rows, metadata.num_columns)
        declared = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        limits.require_at_most(declared, limits.UNPACKED_BYTES, "bytes once decompressed")
        fields = metadata.schema.to_arrow_schema()
        ranges = _named_ranges(metadata, fields)
        header = (*fields.names, *ranges)
        layout = match(schema, header)
        wanted = [header[position] for position in layout.positions]
        names = [name for name in wanted if name not in ranges]
        for name in names:
            if pa.types.is_nested(fields.field(name).type):
                raise unreadable("The column holds lists or records, not single values.", column=name)
        # One long string repeated on every row is tiny on disk, so text is measured before it is spelled out.
        table = pyarrow.parquet.ParquetFile(pa.BufferReader(data), read_dictionary=names).read(names).select(names)
        limits.require_at_most(sum(map(_spelled_out, table.columns)), limits.UNPACKED_BYTES, "bytes of text")
        columns = [pa.array(ranges[name]) if name in ranges else table[name] for name in wanted]
        return from_arrow(layout, pa.table(columns, wanted))
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise unreadable(f"The file is not readable Parquet ({error}).") from error


def _named_ranges(metadata: Any, fields: pa.Schema) -> dict[str, Integers]:
    """pandas stores an index of consecutive integers as a description, and not as a column."""
    try:
        described = json.loads((metadata.metadata or {}).get(b"pandas", b"{}")).get("index_columns", [])
        ranges = {
            str(each["name"]): range(each["start"], each["stop"], each["step"])
            for each in described
            if isinstance(each, dict) and each["name"]
        }
        if any(len(ids) != metadata.num_rows for ids in ranges.values()):
            raise ValueError("it does not match the rows")
        return {name: np.array(ids, np.int64) for name, ids in ranges.items() if name not in fields.names}
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise unreadable(f"The file's pandas index cannot be read ({error}).") from error


def _spelled_out(column: pa.ChunkedArray) -> int:
    if not pa.types.is_dictionary(column.type):
        return 0
    return sum(pc.sum(pc.binary_length(part.dictionary).take(part.indices)).as_py() or 0 for part in column.chunks)
