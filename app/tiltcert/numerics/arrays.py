"""Array types, and how arrays are packed for storage."""

from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
import numpy as np

Floats = np.ndarray[Any, np.dtype[np.float64]]
Singles = np.ndarray[Any, np.dtype[np.float32]]
Integers = np.ndarray[Any, np.dtype[np.int64]]
Flags = np.ndarray[Any, np.dtype[np.bool_]]
Keys = np.ndarray[Any, np.dtype[np.uint64]]
Text = list[str | None]

T = TypeVar("T")


def _pack_array(array: Any) -> tuple[str, tuple[int, ...], memoryview]:
    return array.dtype.str, array.shape, np.ascontiguousarray(array).reshape(-1).data


def _unpack_array(_type: type, packed: tuple[str, list[int], bytes]) -> Any:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape)


_encoder = msgspec.msgpack.Encoder(enc_hook=_pack_array)


def pack(value: object) -> bytes:
    """MessagePack, with each array as [dtype, shape, bytes]. Stored data is never a pickle."""
    return _encoder.encode(value)


def unpack(data: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(data, type=kind, dec_hook=_unpack_array)


def rounded(numbers: Floats) -> Floats:
    """To single precision."""
    with np.errstate(over="ignore"):
        return numbers.astype(np.float32).astype(np.float64) + 0.0


def blocks(rows: int, size: int) -> Iterator[slice]:
    """Slices that cover `rows`, so that temporaries stay small however large the job is."""
    return (slice(start, start + size) for start in range(0, rows, size))
