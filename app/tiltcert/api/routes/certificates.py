"""Certificates once they are issued."""

from typing import Annotated, Any, Literal

import msgspec
from fastapi import Query, Request, Response

from tiltcert import fields, reviews, shapes
from tiltcert.api import replies
from tiltcert.api.access import Actor, Store, guarded_router, needs
from tiltcert.api.uploads import Upload, table_body
from tiltcert.certificates.certificate import KIND, Certificate
from tiltcert.certificates.outcomes import record_outcomes
from tiltcert.errors import TiltcertError
from tiltcert.plates import PlateOptions

router = guarded_router("Certificates")


class Format(fields.Request):
    format: Literal["json", "csv", "html"] | None = None


def accepted_form(request: Request) -> str:
    return "csv" if "text/csv" in request.headers.get("accept", "") else "json"


def rendered(certificate: Certificate, form: str) -> Response:
    id = certificate.header["id"]
    if form == "json":
        return Response(certificate.to_json(), media_type="application/json")
    headers = {
        "Content-Disposition": f'attachment; filename="{id}.csv"',
        "Content-Location": f"/certificates/{id}",
    }
    return Response(certificate.to_csv(), headers=headers, media_type="text/csv")


@router.get("/certificates", response_model=shapes.Page[shapes.CertificateHeader])
def list_certificates(store: Store, options: replies.Listing) -> Response:
    """Without their results."""
    rows = store.read.latest(KIND, options.paging(store))
    return replies.json(replies.page(rows, options, lambda row: msgspec.Raw(row.document)))


@router.get("/certificates/{id}", response_model=shapes.Certificate)
def get_certificate(id: str, request: Request, store: Store, options: Annotated[Format, Query()]) -> Response:
    """The same JSON for good. `format=csv` gives the results, and `format=html` a self-contained report."""
    if options.format == "html":
        return replies.html(reviews.report(store, reviews.review(store, id), navigation="signed_in" in request.scope))
    form = options.format or accepted_form(request)
    return rendered(Certificate.get(store, id), form)


@router.get("/certificates/{id}/status", response_model=shapes.Status)
def get_status(id: str, store: Store) -> Response:
    """Whether a correction or a withdrawal has come since."""
    return replies.json(reviews.review(store, id).status())


@router.get("/certificates/{id}/advice", response_model=shapes.Advice)
def get_advice(id: str, store: Store) -> Response:
    """Why candidates were not certified, and what would change that."""
    return replies.json(reviews.advice(reviews.review(store, id)))


@router.post(
    "/certificates/{id}/outcomes",
    openapi_extra=needs("lims", **table_body({"id": "c1", "critical_temp": 91.2})),
)
def add_outcomes(
    id: str, store: Store, actor: Actor, body: Upload, options: Annotated[PlateOptions, Query()]
) -> dict[str, Any]:
    """Later measurements of the candidates, read like responses."""
    review = reviews.review(store, id)
    return record_outcomes(
        store,
        review.certificate,
        body,
        options,
        actor,
        id_column=review.id_column,
        record_keys=review.record_keys(),
    )


@router.get("/certificates/{id}/evaluation", response_model=shapes.Evaluation)
def get_evaluation(id: str, store: Store) -> Response:
    """Coverage across α, precision and the false share, against the outcomes so far."""
    if (evaluation := reviews.evaluation(store, reviews.review(store, id))) is None:
        raise TiltcertError(
            "missing-table", "No candidate has an outcome yet. POST them to this certificate's /outcomes."
        )
    return replies.json(evaluation)
