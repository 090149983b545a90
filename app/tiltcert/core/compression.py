"""Compressed uploads, unpacked within the size limit."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable
from typing import Any

from joblib.compressor import BinaryZlibFile

from tiltcert.core import limits

_OPENERS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x5d\x00\x00": lzma.open,
    **dict.fromkeys((b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"), BinaryZlibFile),
}


def decompressed(data: bytes) -> bytes:
    """`data` itself if it is not compressed. Raises ValueError if it is damaged."""
    opener = next((opener for magic, opener in _OPENERS.items() if data.startswith(magic)), None)
    if opener is None:
        return data
    try:
        # Measured before it is kept, so that a bomb costs no memory.
        stream = opener(io.BytesIO(data))
        size = 0
        while block := stream.read(2**22):
            size += len(block)
            limits.require_at_most(size, limits.UNPACKED_BYTES, "bytes once decompressed")
        return bytes(opener(io.BytesIO(data)).read(size))
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"it does not decompress ({error})") from error
