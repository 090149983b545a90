"""A log line and metrics for each request. Neither holds a key, a query, a body or an exception's message."""

import logging
import os
import re
import sys
import time
import traceback
from contextlib import suppress
from functools import cache

import msgspec
import prometheus_client as prometheus
from prometheus_client import multiprocess
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tiltcert.api.errors import log, problem
from tiltcert.core.errors import TiltcertError
from tiltcert.store.entries import now

_REQUESTS = prometheus.Counter("tiltcert_requests", "Requests answered.", ["method", "route", "status"])
_SECONDS = prometheus.Histogram(
    "tiltcert_request_seconds",
    "Time to answer.",
    ["route"],
    buckets=(0.002, 0.005, 0.02, 0.1, 0.5, 2, 10, 60),
)
_REQUEST_ID = re.compile(rb"[\w.-]{1,64}")
_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE"}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = getattr(record, "fields", {})
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            fields |= {"error": type(error).__name__, "trace": [f"{f.filename}:{f.lineno} {f.name}" for f in frames]}
        return _line(record.levelname.lower(), record.getMessage(), fields)


def _line(level: str, message: str, fields: dict[str, object]) -> str:
    return msgspec.json.encode({"time": now(), "level": level, "message": message, **fields}).decode()


class Telemetry:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = time.perf_counter()
        status = 0
        headers = dict(scope["headers"])
        scope["forwarded_for"] = headers.get(b"x-forwarded-for", b"")[:200].decode("latin1") or None
        given = headers.get(b"x-request-id", b"")
        request_id = given if _REQUEST_ID.fullmatch(given) else os.urandom(8).hex().encode()

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", request_id),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except Exception:
            log.exception("unexpected failure", extra={"fields": {"request_id": request_id.decode()}})
            if not status:
                why = f"Something went wrong. The server's log has it under the request id {request_id.decode()}."
                await problem(TiltcertError("internal-error", why))(scope, receive, send_with_id)
        _record(scope, request_id.decode(), status, time.perf_counter() - started)


def metrics() -> bytes:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return prometheus.generate_latest()
    registry = prometheus.CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return prometheus.generate_latest(registry)


def _record(scope: Scope, request_id: str, status: int, seconds: float) -> None:
    route = getattr(scope.get("route"), "path", "other")
    key = scope.get("key")
    method = scope["method"] if scope["method"] in _METHODS else "other"
    requests, durations = _series(method, route, status)
    requests.inc()
    durations.observe(seconds)
    fields = {
        "request_id": request_id,
        "method": method,
        "route": route,
        "status": status,
        "code": scope.get("code"),
        "key_id": key and key.id,
        "object": scope.get("object") or next(iter(scope.get("path_params", {}).values()), None),
        "client": scope["client"] and scope["client"][0],
        "forwarded_for": scope["forwarded_for"],
        "ms": round(1000 * seconds, 2),
    }
    if log.isEnabledFor(logging.INFO):
        # Not through a LogRecord, which takes as long to make as a certificate takes to sign.
        with suppress(OSError):
            sys.stderr.write(_line("info", "request", fields) + "\n")


@cache
def _series(method: str, route: str, status: int) -> tuple[prometheus.Counter, prometheus.Histogram]:
    return _REQUESTS.labels(method, route, status), _SECONDS.labels(route)
