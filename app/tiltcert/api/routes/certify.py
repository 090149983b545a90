"""POST /certify, which reads its own body: pydantic would make an object of every cell."""

import re
from typing import Any

import msgspec
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from tiltcert import shapes
from tiltcert.api import problems
from tiltcert.api.access import IDEMPOTENCY_KEY, admit, caller_of, guarded_router, needs
from tiltcert.api.routes.certificates import accepted_form, rendered
from tiltcert.api.uploads import ROWS, read_upload, table_body
from tiltcert.errors import TiltcertError, quoted
from tiltcert.plates import FileOptions
from tiltcert.store.keys import Role
from tiltcert.studies.calibrated import CertifyOptions
from tiltcert.tables import Source, json_document
from tiltcert.tables.reader import opened

router = guarded_router("Certificates")

_ROLE: Role = "lims"
_FIELDS = list(CertifyOptions.model_fields)
_JSON_OBJECT = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
# Up to these sizes, opening a body and writing a reply take about a millisecond, and stay on the event loop.
_SMALL_BYTES, _SMALL_ROWS = 2**20, 500


class _Options(CertifyOptions, FileOptions):
    pass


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
    body = CertifyOptions.model_json_schema()
    body["properties"]["candidates"] = ROWS | {"description": "By default, the frozen candidates."}
    example = {"study": "round-3", "threshold": 80, "alpha": 0.1, "candidates": [{"id": "c1", "x": 0.3}]}
    extra = table_body({"id": "c1", "x": 0.3})
    extra["requestBody"]["content"] = extra["requestBody"]["content"] | {
        "application/json": {"schema": body, "example": example}
    }
    query = [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
    return needs(_ROLE, parameters=[IDEMPOTENCY_KEY, *query], **extra)


@router.post("/certify", response_model=shapes.Certificate, openapi_extra=_documentation())
async def certify(request: Request) -> Response:
    """Gives each candidate a bound, its test-atom mass and a p-value, in a signed certificate.

    With a file as the body, the other fields are query parameters. `Accept: text/csv` returns the results as CSV.
    """
    body, desk = await read_upload(request), request.app.state.desk
    query = dict(request.query_params) if request.scope["query_string"] else {}
    small, form = len(body) < _SMALL_BYTES, accepted_form(request)
    options, source = _parse(body, query) if small else await run_in_threadpool(_parse, body, query)
    certificate = await desk.certify(options, source, options.dialect(), caller_of(request))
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
        except problems.EXPECTED as error:
            response = await problems.handle(request, error)
        await response(scope, receive, send)


def _parse(body: bytes, query: dict[str, str]) -> tuple[_Options, Source | None]:
    if not _JSON_OBJECT.match(body):
        return _Options.model_validate(query), opened(body) if body.startswith(b"[") else body
    try:
        fields = json_document.decode(body, _Body)
    except ValueError as error:
        raise TiltcertError("invalid-request", f"The body is not a certify request: {error}.") from error
    given = {name: value for name in _FIELDS if (value := getattr(fields, name)) is not None}
    if twice := [name for name in given if name in query]:
        raise TiltcertError("invalid-request", f"{quoted(twice)} is in both the body and the query. Give it once.")
    return _Options.model_validate(given | query), fields.candidates
