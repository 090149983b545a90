"""Every failure leaves as problem+json, or as a page if a browser asked."""

import logging
from collections.abc import Mapping

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tiltcert.api.html import html, is_from_a_browser
from tiltcert.core.errors import TiltcertError
from tiltcert.reports.templates import render
from tiltcert.schema.fields import described
from tiltcert.store.database import OUTAGES

EXPECTED = (
    TiltcertError,
    RequestValidationError,
    ValidationError,
    HTTPException,
    ClientDisconnect,
    MemoryError,
    *OUTAGES,
)
_HEADERS = {"unauthorized": {"WWW-Authenticate": "Bearer"}, "unavailable": {"Retry-After": "1"}}

log = logging.getLogger("tiltcert")


def install(app: FastAPI) -> None:
    for kind in EXPECTED:
        app.add_exception_handler(kind, handle)


def translated(error: Exception) -> TiltcertError:
    if isinstance(error, TiltcertError):
        return error
    if isinstance(error, RequestValidationError | ValidationError):
        return TiltcertError("invalid-request", described(error.errors()))
    if isinstance(error, HTTPException):
        code = {404: "not-found", 405: "method-not-allowed"}.get(error.status_code, "invalid-request")
        return TiltcertError(code, f"{error.detail.rstrip('.')}. The routes are listed at /docs.")
    if isinstance(error, ClientDisconnect):
        return TiltcertError("invalid-request", "The body was cut off.")
    if isinstance(error, MemoryError):
        return TiltcertError("unavailable", "The server ran out of memory. Try again, or send less at once.")
    log.warning(
        "database unavailable",
        extra={"fields": {"cause": str(getattr(error, "orig", error)).partition("\n")[0]}},
    )
    return TiltcertError("unavailable", "The database cannot be reached or written just now. Send the request again.")


def problem(error: TiltcertError, headers: Mapping[str, str] | None = None) -> Response:
    body = msgspec.json.encode(error.problem())
    return Response(
        body,
        error.status or 500,
        {**_HEADERS.get(error.code, {}), **(headers or {})},
        "application/problem+json",
    )


async def handle(request: Request, error: Exception) -> Response:
    known = translated(error)
    request.scope["code"] = known.code
    if is_from_a_browser(request):
        asked_for = request.scope.get("next") or request.url.path + f"?{request.url.query}" * bool(request.url.query)
        template = "sign_in.html" if known.code == "unauthorized" else "problem.html"
        return html(
            render(template, problem=known, next=asked_for, refused=request.method == "POST"), known.status or 500
        )
    return problem(known, getattr(error, "headers", None))
