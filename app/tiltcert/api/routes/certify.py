"""POST /certify, which reads its own body: pydantic would make an object of every cell."""

import re
from functools import lru_cache
from typing import Any

import msgspec
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from tiltcert.answers.question import CertifyRequest
from tiltcert.answers.reply_types import StudyCertificate
from tiltcert.api import budget, errors
from tiltcert.api.access import IDEMPOTENCY_KEY, admit, caller_of, guarded_router, needs
from tiltcert.api.routes.certificates import accepted_form, rendered
from tiltcert.api.uploads import ROWS, read_upload, table_body
from tiltcert.core import limits
from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.schema.files import FileOptions
from tiltcert.schema.vocabulary import KeyRole
from tiltcert.tables import json_document
from tiltcert.tables.reader import Source, opened

router = guarded_router("Certificates")

_ROLE: KeyRole = "lims"
_FIELDS = list(CertifyRequest.model_fields)
_JSON_OBJECT = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
# Up to this size, writing a reply takes about a millisecond, and stays on the event loop, as opening a small body does.
_SMALL_ROWS = 500
_FEW_ROWS_BYTES = 2**16


class _Options(CertifyRequest, FileOptions):
    @classmethod
    @lru_cache(maxsize=256)
    def checked(cls, given: bytes) -> "_Options":
        """From JSON. A LIMS asks the same of every sample, so it is checked once."""
        return cls.model_validate(msgspec.json.decode(given))


# Splits a body into its options, which pydantic then checks, and its rows, which are left undecoded.
_Body: Any = msgspec.defstruct(
    "_Body",
    [
        ("candidates", list[msgspec.Raw] | None, None),
        *((name, float | str | bool | None, None) for name in _FIELDS),
    ],
    forbid_unknown_fields=True,
)


def _documentation() -> dict[str, Any]:
    fields = _Options.model_json_schema()["properties"]
    body = CertifyRequest.model_json_schema()
    body["properties"]["candidates"] = ROWS | {"description": "By default, the frozen candidates."}
    example = {"study": "round-3", "threshold": 80, "alpha": 0.1, "candidates": [{"id": "c1", "x": 0.3}]}
    extra = table_body({"id": "c1", "x": 0.3})
    extra["requestBody"]["content"] = extra["requestBody"]["content"] | {
        "application/json": {"schema": body, "example": example}
    }
    # Without defaults, which /docs would fill in beside those of the body.
    query = [
        {"name": name, "in": "query", "schema": {key: value for key, value in schema.items() if key != "default"}}
        for name, schema in fields.items()
    ]
    return needs(_ROLE, parameters=[IDEMPOTENCY_KEY, *query], **extra)


@router.post("/certify", response_model=StudyCertificate, openapi_extra=_documentation())
async def certify(request: Request) -> Response:
    """Gives each candidate a bound, its test-atom mass and a p-value, in a signed certificate.

    With a file as the body, the other fields are query parameters. `Accept: text/csv` returns the results as CSV.
    """
    body = await read_upload(request)
    query = _query(request) if request.scope["query_string"] else {}
    small = len(body) < limits.SMALL_BYTES
    form = accepted_form(request)
    options, source = _parse(body, query) if small else await run_in_threadpool(_parse, body, query)
    # A packed table, or none at all, may stand for far more rows than its size says.
    if source is None or (isinstance(source, bytes) and len(source) > _FEW_ROWS_BYTES):
        await budget.half(request)
    certificate = await request.app.state.certify_queue.certify(options, source, options, caller_of(request))
    request.scope["object"] = certificate.header["id"]
    if len(certificate) < _SMALL_ROWS:
        return rendered(certificate, form)
    return await run_in_threadpool(rendered, certificate, form)


class Dispatch:
    """Hands every POST /certify to its handler directly. The route above is what documents it.

    FastAPI's routing and dependency layers, which it has no use for, were a quarter of a small request's time.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or scope["path"] != "/certify":
            await self._app(scope, receive, send)
            return
        scope["route"], request = router.routes[0], Request(scope, receive)
        try:
            await admit(request, _ROLE)
            response = await certify(request)
        except errors.EXPECTED as error:
            response = await errors.handle(request, error)
        await response(scope, receive, send)


def _query(request: Request) -> dict[str, Any]:
    repeatable = {"no_value": values} if (values := request.query_params.getlist("no_value")) else {}
    return dict(request.query_params) | repeatable


def _parse(body: bytes, query: dict[str, Any]) -> tuple[_Options, Source | None]:
    if not _JSON_OBJECT.match(body):
        return _Options.checked(msgspec.json.encode(query)), opened(body) if body.startswith(b"[") else body
    try:
        fields = json_document.decode(body, _Body)
    except ValueError as error:
        if "study" in query and b'"candidates"' not in body and body.count(b"\n"):  # a table, as JSON Lines
            return _Options.checked(msgspec.json.encode(query)), body
        raise TiltcertError("invalid-request", f"The body is not a certify request: {error}.") from error
    given = {name: value for name in _FIELDS if (value := getattr(fields, name)) is not None}
    if twice := [name for name in given if name in query]:
        raise TiltcertError("invalid-request", f"{quoted(twice)} is in both the body and the query. Give it once.")
    return _Options.checked(msgspec.json.encode(given | query)), fields.candidates
