"""Certificates once they are issued."""

from typing import Annotated, Any, Literal

import msgspec
from fastapi import Depends, Path, Query, Request, Response

from tiltcert.answers import reply_types
from tiltcert.api import budget, paging
from tiltcert.api.access import Actor, IdempotencyKey, Store, guarded_router, needs
from tiltcert.api.html import html
from tiltcert.api.uploads import Upload, table_body
from tiltcert.certificates import formats
from tiltcert.certificates.certificate import KIND, Certificate
from tiltcert.certificates.outcomes import OutcomeBook
from tiltcert.core.errors import TiltcertError
from tiltcert.follow_up import lookup, status
from tiltcert.follow_up.advice import advise
from tiltcert.schema import fields, replies
from tiltcert.schema.certificate import ProblemCertificate, ProblemHeader
from tiltcert.schema.files import MeasurementOptions
from tiltcert.schema.studies import CorrectionRequest

router = guarded_router("Certificates")
Id = Annotated[str, Path(description="A certificate's id.")]


def _issued(store: Store, id: Id) -> lookup.Issued:
    return lookup.look_up(store, id)


Issued = Annotated[lookup.Issued, Depends(_issued)]
_AnyHeader: Any = reply_types.StudyHeader | ProblemHeader


class Format(fields.Request):
    format: Literal["json", "csv", "order", "html"] | None = None


def accepted_form(request: Request) -> str:
    return "csv" if "text/csv" in request.headers.get("accept", "") else "json"


def rendered(certificate: Certificate[Any], form: str) -> Response:
    """As bytes, and not through its type, because it must leave exactly as it was signed."""
    if form == "json":
        return Response(formats.to_json(certificate), media_type="application/json")
    return _csv(formats.to_csv(certificate.columns), certificate.header["id"])


def _csv(content: bytes, id: str, suffix: str = "") -> Response:
    headers = {
        "Content-Disposition": f'attachment; filename="{id}{suffix}.csv"',
        "Content-Location": f"/certificates/{id}",
    }
    return Response(content, headers=headers, media_type="text/csv")


@router.get("/certificates", response_model=replies.Page[_AnyHeader])
def list_certificates(store: Store, options: paging.Listing) -> Response:
    """Without their results."""
    headers = paging.records(store, KIND, options, lambda row: msgspec.Raw(row.document))
    return Response(msgspec.json.encode(headers), media_type="application/json")


@router.get(
    "/certificates/{id}",
    response_model=reply_types.StudyCertificate | ProblemCertificate,
    dependencies=[Depends(budget.half)],
    responses={200: {"content": {"text/csv": {}, "text/html": {}}}},
)
def get_certificate(id: Id, request: Request, store: Store, options: Annotated[Format, Query()]) -> Response:
    """The same JSON for good. As a `format`, `order` is the list to make, `csv` all results, and `html` a report."""
    if options.format == "html":
        # Imported here, so that a command which draws nothing does not wait for matplotlib.
        from tiltcert.follow_up.report import report

        return html(report(store, lookup.look_up(store, id), navigation="signed_in" in request.scope))
    form = options.format or accepted_form(request)
    if form == "json":
        return rendered(Certificate.get(store, id), form)
    if form == "order":
        status.require_not_withdrawn(store, id)
    certificate = Certificate.get(store, id)
    columns = certificate.order() if form == "order" else certificate.columns
    # A spreadsheet travels without its certificate, so each row says so if that no longer stands.
    if (standing := status.status(store, id)["status"]) != "current":
        columns = columns | {"status": [standing] * len(columns["id"])}
    return _csv(formats.to_csv(columns), id, "-order" * (form == "order"))


@router.get("/certificates/{id}/status")
def get_status(id: Id, store: Store) -> replies.Status:
    """Whether a correction or a withdrawal has come since."""
    return status.status(store, id)


@router.get("/certificates/{id}/advice")
def get_advice(issued: Issued) -> replies.Advice:
    """What holds the candidates back, and what would change that."""
    return advise(issued)


@router.post(
    "/certificates/{id}/outcomes", openapi_extra=needs("lims", **table_body({"id": "c1", "critical_temp": 91.2}))
)
def add_outcomes(
    issued: Issued, store: Store, actor: Actor, body: Upload, options: Annotated[MeasurementOptions, Query()]
) -> replies.Outcomes:
    """Later measurements of the candidates, read like responses."""
    book = OutcomeBook(store, issued.certificate, issued.assays)
    return book.record(body, options, actor, id_column=issued.id_column, record_keys=issued.record_keys())


@router.post("/certificates/{id}/corrections", openapi_extra=needs("lims"))
def correct_outcome(
    issued: Issued, request: CorrectionRequest, store: Store, actor: Actor, idempotency_key: IdempotencyKey = None
) -> replies.Outcomes:
    """Replaces an outcome that was mistyped, or takes it back with null. The old value stays on record."""
    return OutcomeBook(store, issued.certificate, issued.assays).correct(request, actor, idempotency_key)


@router.get("/certificates/{id}/evaluation", response_model=reply_types.Evaluation)
def get_evaluation(issued: Issued, store: Store) -> dict[str, Any]:
    """How each promise fared, and coverage across α, against the outcomes so far."""
    if (evaluation := lookup.evaluation(store, issued)) is None:
        why = "No candidate has an outcome yet. POST them to this certificate's /outcomes."
        raise TiltcertError("missing-table", why)
    return evaluation
