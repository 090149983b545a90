"""Compressed uploads, unpacked within the size limit."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable
from typing import Any

import lz4.frame

from tiltcert.core import limits

_OPENERS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\x04\x22\x4d\x18": lz4.frame.open,
    b"\xfd7zXZ": lzma.open,
    b"\x5d\x00\x00": lzma.open,
}
# joblib's default. It is not looked for in tables, because a header such as "x^2" starts in the same way.
_ZLIB = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")


def decompressed(data: bytes, *, may_be_zlib: bool = False) -> bytes:
    """`data` itself if it is not compressed. Raises ValueError if it is damaged."""
    opener = next((opener for magic, opener in _OPENERS.items() if data.startswith(magic)), None)
    if may_be_zlib and data.startswith(_ZLIB):
        from joblib.compressor import BinaryZlibFile

        opener = BinaryZlibFile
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
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"it does not decompress ({error})") from error
