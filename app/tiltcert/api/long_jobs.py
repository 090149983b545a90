"""Design jobs run a few at a time, and only while their client is waiting."""

import time
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

import msgspec
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from tiltcert.api import errors
from tiltcert.design_problems.jobs import Job

Result = TypeVar("Result")
_PROGRESS = "application/x-ndjson"
_SLICE_SECONDS = 0.2


async def run_job(request: Request, start: Callable[[], Job[Result]], encode: Callable[[Result], bytes]) -> Response:
    await request.app.state.job_budget.take(request, 1)
    if await request.is_disconnected():
        raise ClientDisconnect
    lines = _lines(request, await run_in_threadpool(start), encode)
    if _PROGRESS in request.headers.get("accept", ""):
        return StreamingResponse(_with_any_problem(lines), media_type=_PROGRESS)
    return Response([line async for line in lines][-1], media_type="application/json")


async def _lines(request: Request, job: Job[Result], encode: Callable[[Result], bytes]) -> AsyncIterator[bytes]:
    """{"done", "total"} now and then, and at last the result."""
    done = 0

    def advance() -> bytes | None:
        nonlocal done
        deadline = time.monotonic() + _SLICE_SECONDS
        try:
            while time.monotonic() < deadline:
                next(job.steps)
                done += 1
        except StopIteration as finished:
            return encode(finished.value)
        return None

    result = None
    while result is None:
        yield b'{"done":%d,"total":%d}' % (done, job.total)
        if await request.is_disconnected():
            raise ClientDisconnect
        result = await run_in_threadpool(advance)
    yield result


async def _with_any_problem(lines: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    try:
        async for line in lines:
            yield line + b"\n"
    except errors.EXPECTED as error:
        yield msgspec.json.encode(errors.translated(error).problem()) + b"\n"
