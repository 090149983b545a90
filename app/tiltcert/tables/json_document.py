"""Opens a JSON document as far as its rows, within the limits."""

import re
from typing import TypeVar

import msgspec
import numpy as np

from tiltcert.core import limits
from tiltcert.core.errors import TiltcertError
from tiltcert.numerics.arrays import blocks

T = TypeVar("T")

_STRING_OR_NON_FINITE = re.compile(rb'("[^"\\]*+(?:\\.[^"\\]*+)*+"?)|NaN|Infinity')
_MOST_UNCHECKED_ITEMS = 10_000_000


class _Object(msgspec.Struct):
    pass


class _Envelope(msgspec.Struct):
    candidates: list[_Object] | None = None


def _count(data: bytes, character: str) -> int:
    """Through numpy, which lets other requests run meanwhile."""
    view = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(view[block] == ord(character))) for block in blocks(len(data), 2**20))


def decode(data: bytes, kind: type[T]) -> T:
    """Decodes a document whose rows are left as `msgspec.Raw`. Raises ValueError if it is not a `kind`."""
    if len(data) > 2 * limits.ROWS:
        limits.require_at_most(_count(data, "{") - 1, limits.ROWS, "rows in a table")
    data = data.removeprefix(b"\xef\xbb\xbf")
    try:
        if len(data) > 2 * _MOST_UNCHECKED_ITEMS and _count(data, ",") > _MOST_UNCHECKED_ITEMS:
            # Only objects were counted, and a list of millions of bare values would be held as rows too.
            msgspec.json.decode(data, type=list[_Object] | _Envelope)
        try:
            return msgspec.json.decode(data, type=kind)
        except msgspec.DecodeError:
            # Python writes NaN, which is not JSON. As an overflow it gets far enough to be refused by row.
            return msgspec.json.decode(_STRING_OR_NON_FINITE.sub(lambda found: found[1] or b"1e999", data), type=kind)
    except RecursionError:
        raise too_deep() from None


def rows(data: bytes) -> list[msgspec.Raw]:
    """Of a list of objects, or of JSON Lines. Raises ValueError if it is neither."""
    if not (lines := data.removeprefix(b"\xef\xbb\xbf").lstrip()).startswith(b"{"):
        return decode(data, list[msgspec.Raw])
    if not re.search(rb"\}\s*\n\s*\{", lines) and re.search(rb'":\s*[\[{]', lines):
        raise ValueError("it is one object that holds others")
    return decode(b"[%b]" % re.sub(rb"\}\s*\n\s*(?=\{)", b"},", lines), list[msgspec.Raw])


def too_deep() -> TiltcertError:
    return TiltcertError("too-large", "The JSON is nested too deeply. A table is a list of flat objects.")
