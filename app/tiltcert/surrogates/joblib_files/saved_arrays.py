"""numpy's dtypes and arrays, rebuilt from their pickled description.

numpy's own `__setstate__` trusts its input, so a file could describe raw bytes as object pointers.
"""

import math
import re
from typing import Any

import numpy as np


def dtype(code: str, state: tuple[Any, ...]) -> np.dtype[Any]:
    if not re.fullmatch(r"[biufOUSV]\d{1,9}", code):
        raise ValueError(f"an array has the type {code[:20]!r}")
    _version, byte_order, subarray, names, fields, size = state[:6]
    if subarray is not None:
        result: np.dtype[Any] = np.dtype((_checked(subarray[0]), subarray[1]))
    elif names is not None:
        formats = [_checked(fields[name][0]) for name in names]
        offsets = [fields[name][1] for name in names]
        result = np.dtype({"names": list(names), "formats": formats, "offsets": offsets, "itemsize": size})
    else:
        return np.dtype(object) if code[0] == "O" else np.dtype(code).newbyteorder(byte_order)
    if result.hasobject:
        raise ValueError("a record array holds objects")
    return result


def array(content: Any, kind: Any, shape: tuple[int, ...], *, fortran: bool) -> np.ndarray:
    if _checked(kind).hasobject:
        if not isinstance(content, list) or len(content) != size(shape):
            raise ValueError("an array's shape does not match its content")
        return np.fromiter(content, object, len(content)).reshape(shape)
    flat = np.frombuffer(content, kind).astype(kind.newbyteorder("="))
    return flat.reshape(shape, order="F" if fortran else "C")


def size(shape: tuple[int, ...]) -> int:
    if not all(isinstance(length, int) and 0 <= length < 2**40 for length in shape) or len(shape) > 8:
        raise ValueError("an array's shape is not a shape")
    return math.prod(shape)


def _checked(kind: Any) -> np.dtype[Any]:
    if not isinstance(kind, np.dtype):
        raise ValueError("an array has no type")
    return kind
