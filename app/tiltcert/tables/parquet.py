"""Parquet files."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from tiltcert.core import limits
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
        layout = match(schema, tuple(fields.names))
        names = [fields.names[position] for position in layout.positions]
        for name in names:
            if pa.types.is_nested(fields.field(name).type):
                raise unreadable("The column holds lists or records, not single values.", column=name)
        # One long string repeated on every row is tiny on disk, so text is measured before it is spelled out.
        table = pyarrow.parquet.ParquetFile(pa.BufferReader(data), read_dictionary=names).read(names).select(names)
        limits.require_at_most(sum(map(_spelled_out, table.columns)), limits.UNPACKED_BYTES, "bytes of text")
        return from_arrow(layout, table)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise unreadable(f"The file is not readable Parquet ({error}).") from error


def _spelled_out(column: pa.ChunkedArray) -> int:
    if not pa.types.is_dictionary(column.type):
        return 0
    return sum(pc.sum(pc.binary_length(part.dictionary).take(part.indices)).as_py() or 0 for part in column.chunks)
