"""What a caller has in hand, as the bytes to send. Heavy libraries load only for the kinds that need them."""

import io
import math
import os
import pickle
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import msgspec
from typing_extensions import TypeIs

from tiltcert.client.transport import plain_value
from tiltcert.core.errors import TiltcertError


class DataFrame(Protocol):
    def __arrow_c_stream__(self) -> Any: ...


class Estimator(Protocol):
    def predict(self, rows: Any, /) -> Any: ...


File: TypeAlias = str | os.PathLike[str] | bytes
TableLike: TypeAlias = File | DataFrame | Iterable[Mapping[str, Any]]


def is_a_file(given: object) -> TypeIs[File]:
    return isinstance(given, str | os.PathLike | bytes)


def artifact_bytes(surrogate: File | Estimator) -> bytes:
    if is_a_file(surrogate):
        return _file_bytes(surrogate)
    import joblib

    try:
        joblib.dump(surrogate, dumped := io.BytesIO())
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        why = f"The model cannot be saved ({error}). Give it to `run_study`, which then predicts with it here."
        raise TiltcertError("unsupported-surrogate", why) from error
    return dumped.getvalue()


def table_bytes(table: TableLike) -> bytes:
    if is_a_file(table):
        return _file_bytes(table)
    if hasattr(table, "to_frame"):  # a Series is a table of one column
        return table_bytes(table.to_frame())
    if hasattr(table, "__arrow_c_stream__"):
        return parquet_bytes(_as_text_where_mixed(table) if hasattr(table, "reset_index") else table)
    rows = list(table)
    encoded = msgspec.json.encode(rows, enc_hook=plain_value)
    # JSON has no infinity. It would be written as null, and so pass for a missing value.
    if b"null" in encoded:
        for number, row in enumerate(rows, 1):
            for column in (column for column, cell in row.items() if isinstance(cell, Real) and abs(cell) == math.inf):
                raise TiltcertError(
                    "invalid-table", f"Row {number}, column {column!r}: The cell must be a finite number."
                )
    return encoded


def _file_bytes(file: File) -> bytes:
    try:
        return file if isinstance(file, bytes) else Path(file).read_bytes()
    except OSError as error:
        raise TiltcertError("unreadable-file", f"{str(file)[:300]} cannot be read: {error.strerror}.") from error


def _as_text_where_mixed(frame: Any) -> Any:
    """A pandas column such as [1.5, "<5"] has no one type to be written as."""
    keep_index = any(frame.index.names) and not set(frame.index.names) & set(frame.columns)
    frame = frame.reset_index(drop=not keep_index).rename(columns=str)
    return frame.astype({name: "string" for name, dtype in frame.dtypes.items() if dtype == "object"})


def parquet_bytes(columns: Any) -> bytes:
    """Exact for every float, and much quicker to write and read than text."""
    import pyarrow.parquet

    try:
        table = pyarrow.table(columns)
    except (ValueError, TypeError) as error:
        raise TiltcertError("invalid-table", f"The table cannot be sent: {error}.") from error
    pyarrow.parquet.write_table(
        table, written := io.BytesIO(), compression=None, use_dictionary=False, write_statistics=False
    )
    return written.getvalue()
