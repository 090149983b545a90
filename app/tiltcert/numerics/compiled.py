"""Loops that numba compiles."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., None])


def compiled(signature: Any, **options: Any) -> Callable[[Function], Function]:
    """Runs without the GIL. The machine code is cached on disk, wherever a folder can be written."""

    def compile(function: Function) -> Function:
        try:
            return cast(Function, numba.njit(signature, cache=True, nogil=True, **options)(function))
        except (RuntimeError, OSError):
            return cast(Function, numba.njit(signature, nogil=True, **options)(function))

    return compile
