"""POST /certify, which reads its own body: pydantic would make an object of every cell."""

import asyncio
import re
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import msgspec
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from tiltcert import shapes
from tiltcert.api.access import IDEMPOTENCY_KEY, caller_of, guarded_router, needs, store_of
from tiltcert.api.routes.certificates import rendered
from tiltcert.api.uploads import ROWS, read_upload, table_body
from tiltcert.certificates.issuing import Draft, Repeated
from tiltcert.errors import TiltcertError, quoted
from tiltcert.plates import FileOptions
from tiltcert.receipts import Receipt
from tiltcert.store.entries import Claimed, Superseded
from tiltcert.studies.calibrated import CertifyOptions
from tiltcert.studies.certifying import Certifier, Certifiers
from tiltcert.tables import Source, json_rows

router = guarded_router("Certificates")

_JSON_OBJECT = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
# Up to this size a body is parsed on the event loop, where that costs less than the trip to a thread.
_SMALL_BYTES = 2**16


class _Options(CertifyOptions, FileOptions):
    pass


# Splits a body into its options, which pydantic then checks, and its rows, which are left undecoded.
_Body: Any = msgspec.defstruct(
    "_Body",
    [
        ("candidates", list[msgspec.Raw] | None, None),
        *((name, float | str | bool | None, None) for name in CertifyOptions.model_fields),
    ],
    forbid_unknown_fields=True,
)


@dataclass(slots=True)
class _Parsed:
    options: _Options
    source: Source | None

    def is_quick(self, certifier: Certifier) -> bool:
        return isinstance(self.source, list) and not self.options.fdr and certifier.is_quick(len(self.source))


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
    return needs("lims", parameters=[IDEMPOTENCY_KEY, *query], **extra)


@router.post("/certify", response_model=shapes.Certificate, openapi_extra=_documentation())
async def certify(request: Request) -> Response:
    """Gives each candidate a bound, its test-atom mass and a p-value, in a signed certificate.

    With a file as the body, the other fields are query parameters. `Accept: text/csv` returns the results as CSV.
    """
    body, caller, certifiers = await read_upload(request), caller_of(request), _certifiers(request)
    query = dict(request.query_params) if request.scope["query_string"] else {}
    small, form = (
        len(body) < _SMALL_BYTES,
        "csv" if "text/csv" in request.headers.get("accept", "") else "json",
    )
    asked = _parse(body, query) if small else await run_in_threadpool(_parse, body, query)

    def submit(certifier: Certifier) -> tuple[Draft, Future[Receipt | None]]:
        draft = certifier.draft(asked.options, asked.source, asked.options.dialect(), caller)
        return draft, draft.submit()

    certifier = certifiers.cached(asked.options.study) or await run_in_threadpool(certifiers.load, asked.options.study)
    while True:
        quick = small and asked.is_quick(certifier)
        try:
            draft, committed = submit(certifier) if quick else await run_in_threadpool(submit, certifier)
            certificate = draft.certificate(await asyncio.wrap_future(committed))
        except Superseded:
            await run_in_threadpool(store_of(request).signer.reload)
            certifier = await run_in_threadpool(certifiers.load, asked.options.study)
            continue
        except Claimed:
            certificate = await run_in_threadpool(draft.earlier_answer)
        except Repeated as retry:
            certificate = retry.certificate
        return rendered(certificate, form) if quick else await run_in_threadpool(rendered, certificate, form)


def _certifiers(request: Request) -> Certifiers:
    return request.app.state.certifiers  # type: ignore[no-any-return]


def _parse(body: bytes, query: dict[str, str]) -> _Parsed:
    if not _JSON_OBJECT.match(body):
        return _Parsed(_Options.model_validate(query), body or None)
    try:
        fields = json_rows.decode(body, _Body)
    except ValueError as error:
        raise TiltcertError("invalid-request", f"The body is not a certify request: {error}.") from error
    given = {name: value for name in CertifyOptions.model_fields if (value := getattr(fields, name)) is not None}
    if twice := [name for name in given if name in query]:
        raise TiltcertError("invalid-request", f"{quoted(twice)} is in both the body and the query. Give it once.")
    return _Parsed(_Options.model_validate(given | query), fields.candidates)
