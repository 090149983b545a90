"""Large requests take turns, so that together they cannot use up a worker's memory or its threads."""

import asyncio

from fastapi import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from tiltcert.core import limits
from tiltcert.core.errors import TiltcertError


class Budget:
    """First come, first served. What is larger than the whole budget runs alone."""

    def __init__(self, size: int, what: str) -> None:
        self._size = size
        self._free = size
        self._what = what
        self._front = asyncio.Lock()
        self._freed = asyncio.Event()

    async def take(self, request: Request, wanted: int) -> None:
        """Until the reply has been sent. A request takes from a budget once, so that it never waits for itself."""
        held: dict[Budget, int] = request.scope["held"]
        if self in held:
            return
        wanted = min(wanted, self._size)
        try:
            async with asyncio.timeout(limits.QUEUE_SECONDS), self._front:
                while self._free < wanted:
                    self._freed.clear()
                    await self._freed.wait()
                self._free -= wanted
                held[self] = wanted
        except TimeoutError:
            raise TiltcertError("unavailable", f"The server is busy with other {self._what}. Try again.") from None

    def give_back(self, size: int) -> None:
        self._free += size
        self._freed.set()


async def take_bytes(request: Request, size: int) -> None:
    if size >= limits.SMALL_BYTES:
        await request.app.state.byte_budget.take(request, size)


async def half(request: Request) -> None:
    """For work that may be large, and whose size is not known beforehand."""
    await take_bytes(request, limits.BYTES_AT_ONCE // 2)


class GivingBack:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        held: dict[Budget, int] = {}
        scope["held"] = held
        try:
            await self._app(scope, receive, send)
        finally:
            for budget, size in held.items():
                budget.give_back(size)
