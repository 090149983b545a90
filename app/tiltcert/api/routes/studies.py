"""Studies, from open to calibrated."""

from typing import Annotated, Any, Literal

import numpy as np
from fastapi import Depends, Path, Query, Response
from pydantic import Field

from tiltcert.api import budget, paging
from tiltcert.api.access import Actor, IdempotencyKey, Store, guarded_router, needs
from tiltcert.api.routes.audit import attach_receipt
from tiltcert.api.uploads import Upload, file_body, table_body
from tiltcert.core.errors import TiltcertError
from tiltcert.schema import fields, replies
from tiltcert.schema.files import FileOptions, MeasurementOptions
from tiltcert.schema.studies import CorrectionRequest, FreezeRequest, StudySettings, Withdrawal
from tiltcert.schema.vocabulary import TableRole
from tiltcert.studies import creating, freezing, responses, uploading
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.ordered import ordered_designs
from tiltcert.studies.predictions import artifact_agrees
from tiltcert.studies.study import Study

router = guarded_router("Studies")


def _study(store: Store, study: Annotated[str, Path(description="An id or a name.", examples=["round-3"])]) -> Study:
    return Study.get(store, study)


Named = Annotated[Study, Depends(_study)]


class FreezeOptions(fields.Request):
    dry_run: bool = Field(False, description="Answers with the weights and their outlook, without freezing.")


@router.post("/studies", status_code=201)
def create_study(settings: StudySettings, store: Store, actor: Actor) -> replies.Study:
    """The same name and settings give the existing study."""
    return creating.create_study(store, settings, actor).view(store)


@router.get("/studies")
def list_studies(store: Store, options: paging.Listing) -> replies.Page[replies.Study]:
    return paging.records(store, Study.kind, options, lambda row: Study.load(row).view(store))


@router.get("/studies/{study}")
def get_study(study: Named, store: Store) -> replies.Study:
    return study.view(store)


@router.post("/studies/{study}/freeze", dependencies=[Depends(budget.half)])
def freeze(
    study: Named,
    store: Store,
    actor: Actor,
    options: Annotated[FreezeOptions, Query()],
    request: FreezeRequest | None = None,
) -> replies.Study:
    """Fits the weights from the designs alone, once. Only then are responses accepted."""
    request = request or FreezeRequest()
    if options.dry_run:
        return freezing.dry_run(store, study, request, actor).view(store) | {
            "state": study.state,
            "next_step": study.next_step,
        }
    return freezing.freeze(store, study, request, actor).view(store)


@router.post(
    "/studies/{study}/responses",
    openapi_extra=needs("lims", **table_body({"id": "a1", "critical_temp": 41.5}, {"id": "a2", "critical_temp": "<5"})),
)
def add_responses(
    study: Named, store: Store, actor: Actor, body: Upload, options: Annotated[MeasurementOptions, Query()]
) -> replies.Study:
    """Calibration responses, one plate at a time if need be."""
    study, ignored = responses.add_responses(store, study, body, options, actor)
    return study.view(store) | {"ignored_columns": ignored}


@router.post("/studies/{study}/seal")
def seal(study: Named, store: Store, actor: Actor) -> replies.Study:
    """Responses still out count as failed assays, which keeps the bounds valid."""
    return responses.seal(store, study, actor).view(store)


@router.post("/studies/{study}/corrections", openapi_extra=needs("lims"))
def correct(
    study: Named, request: CorrectionRequest, store: Store, actor: Actor, idempotency_key: IdempotencyKey = None
) -> replies.Study:
    """A new revision beside the old value. The weights stay, and earlier certificates become `superseded`."""
    return responses.correct(store, study, request, actor, idempotency_key).view(store)


@router.post("/studies/{study}/withdraw")
def withdraw(study: Named, request: Withdrawal, store: Store, actor: Actor, response: Response) -> replies.Study:
    """No more certificates. Nothing is erased."""
    study = responses.withdraw(store, study, request, actor)
    attach_receipt(response, store)
    return study.view(store)


@router.post("/studies/{study}/surrogate-check", openapi_extra=file_body())
def check_surrogate(study: Named, store: Store, body: Upload) -> replies.Agreement:
    """Whether a joblib file predicts the calibration rows as the study's surrogate does. It is not stored."""
    return {"agrees": artifact_agrees(store, study, body)}


@router.post("/studies/{study}/{table}/check", openapi_extra=table_body({"id": "a1", "x": 0.3}))
def check_table(
    study: Named, table: TableRole, store: Store, body: Upload, options: Annotated[FileOptions, Query()]
) -> replies.Agreement:
    """Whether a table has the rows that the study holds, in any order and format. It is not stored."""
    return {"agrees": uploading.holds_table(store, study, table, body, options)}


@router.put("/studies/{study}/{table}", openapi_extra=table_body({"id": "a1", "x": 0.3}))
def put_table(
    study: Named,
    table: TableRole,
    store: Store,
    actor: Actor,
    body: Upload,
    options: Annotated[FileOptions, Query()],
) -> replies.Upload:
    """A table of designs. `calibration` holds no responses, and `candidates` all of the optimiser's proposals."""
    read = uploading.put_table(store, study, table, body, options, actor)
    return {"rows": len(read), "ignored_columns": read.ignored_columns, "remarks": read.remarks}


@router.get("/studies/{study}/{table}")
def get_table(
    study: Named,
    table: Literal[TableRole, "responses", "ordered"],
    store: Store,
    options: Annotated[paging.PageOptions, Query()],
) -> replies.Page[dict[str, Any]]:
    """`ordered` lists the designs on the study's orders and in its pilot."""
    start = options.cursor or 0
    span = slice(start, start + options.limit)
    if table == "responses":
        columns = responses.current_values(store, study)
    else:
        designs = ordered_designs(store, study) if table == "ordered" else DesignTable.stored(store, study, table)
        if designs is None and table != "ordered":
            raise TiltcertError("not-found", f"The study has no {table} table.")
        columns = designs.columns(study) if designs else {study.settings.id_column: []}
    cells = (values[span].tolist() if isinstance(values, np.ndarray) else values[span] for values in columns.values())
    is_last = span.stop >= len(columns[study.settings.id_column])
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]
    return {"items": rows, "next_cursor": None if is_last else str(span.stop)}
