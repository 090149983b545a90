"""What a caller has in hand, as the bytes to send. Heavy libraries load only for the kinds that need them."""

import io
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from tiltcert.client.transport import encode
from tiltcert.errors import TiltcertError
from tiltcert.shapes import Study

if TYPE_CHECKING:
    from tiltcert.tables import Dialect


class DataFrame(Protocol):
    def __arrow_c_stream__(self) -> Any: ...


class Estimator(Protocol):
    def predict(self, rows: Any, /) -> Any: ...


File: TypeAlias = str | os.PathLike[str] | bytes
TableLike: TypeAlias = File | DataFrame | Iterable[Mapping[str, Any]]


def artifact_bytes(surrogate: File | Estimator) -> bytes:
    if isinstance(surrogate, str | os.PathLike | bytes):
        return _file_bytes(surrogate)
    import joblib

    joblib.dump(surrogate, dumped := io.BytesIO())
    return dumped.getvalue()


def table_bytes(table: TableLike) -> bytes:
    if isinstance(table, str | os.PathLike | bytes):
        return _file_bytes(table)
    if hasattr(table, "__arrow_c_stream__"):
        return _parquet(_as_text_where_mixed(table) if hasattr(table, "reset_index") else table)
    rows = list(table)
    encoded = encode(rows)
    # JSON has no infinity. It would be written as null, and so pass for a missing value.
    if b"null" in encoded:
        for number, row in enumerate(rows, 1):
            for column in (column for column, cell in row.items() if isinstance(cell, float) and math.isinf(cell)):
                raise TiltcertError(
                    "invalid-table", f"Row {number}, column {column!r}: The cell must be a finite number."
                )
    return encoded


def without_responses(table: bytes, study: Study, dialect: "Dialect", *, replicates: bool) -> bytes:
    """A calibration table with the study's design columns and no others, so that its responses stay here."""
    from tiltcert.tables import Column, Schema, read_table

    text, features = study["text_features"], study["features"]
    columns = [Column(name, "either" if text is None else "text" if name in text else "feature") for name in features]
    modelled = ("log_weight",) if study["surrogate"] else ("mu", "sigma", "log_weight")
    columns += [Column(name, "number", required=name == "mu") for name in modelled if name not in features]
    read = read_table(table, Schema(study["id_column"], columns, "any" if replicates else "unique"), dialect)
    designs = {
        study["id_column"]: read.ids,
        **dict(zip(read.numeric, read.numbers.T, strict=True)),
        **read.text,
    }
    if not replicates:
        return _parquet(designs)
    import pandas

    return _parquet(pandas.DataFrame(designs).drop_duplicates().reset_index(drop=True))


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


def _parquet(columns: Any) -> bytes:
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
