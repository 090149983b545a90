"""Studies, from open to calibrated."""

from typing import Annotated, Any, Literal

from fastapi import Depends, Path, Query, Response
from pydantic import Field

from tiltcert import fields, shapes
from tiltcert.api import replies
from tiltcert.api.access import Actor, Store, guarded_router, needs
from tiltcert.api.uploads import Upload, file_body, table_body
from tiltcert.errors import TiltcertError
from tiltcert.plates import FileOptions, PlateOptions
from tiltcert.studies import freezing, opening, responses
from tiltcert.studies.design_tables import DesignTable
from tiltcert.studies.predictions import artifact_agrees
from tiltcert.studies.study import FreezeRequest, Role, Study, StudySettings

router = guarded_router("Studies")


def _study(store: Store, study: Annotated[str, Path(description="An id or a name.", examples=["round-3"])]) -> Study:
    return Study.get(store, study)


Named = Annotated[Study, Depends(_study)]


class FreezeOptions(fields.Request):
    dry_run: bool = Field(False, description="Answers with the weights and their outlook, without freezing.")


@router.post("/studies", status_code=201, response_model=shapes.Study)
def create_study(settings: StudySettings, store: Store, actor: Actor) -> Response:
    """The same name and settings give the existing study."""
    return replies.json(opening.create_study(store, settings, actor).view(), 201)


@router.get("/studies", response_model=shapes.Page[shapes.Study])
def list_studies(store: Store, options: replies.Listing) -> Response:
    return replies.json(replies.views(store, Study, options))


@router.get("/studies/{study}", response_model=shapes.Study)
def get_study(study: Named) -> Response:
    return replies.json(study.view())


@router.post("/studies/{study}/freeze", response_model=shapes.Study)
def freeze(
    study: Named,
    store: Store,
    actor: Actor,
    options: Annotated[FreezeOptions, Query()],
    request: FreezeRequest | None = None,
) -> Response:
    """Fits the weights from the designs alone, once. Only then are responses accepted."""
    request = request or FreezeRequest()
    if options.dry_run:
        return replies.json(study.view() | {"weights": freezing.dry_run(store, study, request, actor)})
    return replies.json(freezing.freeze(store, study, request, actor).view())


@router.post(
    "/studies/{study}/responses",
    response_model=shapes.Study,
    openapi_extra=needs("lims", **table_body({"id": "a1", "critical_temp": 41.5}, {"id": "a2", "critical_temp": "<5"})),
)
def add_responses(
    study: Named, store: Store, actor: Actor, body: Upload, options: Annotated[PlateOptions, Query()]
) -> Response:
    """Calibration responses, one plate at a time if need be."""
    study, ignored = responses.add_responses(store, study, body, options, actor)
    return replies.json(study.view() | {"ignored_columns": ignored})


@router.post("/studies/{study}/seal", response_model=shapes.Study)
def seal(study: Named, store: Store, actor: Actor) -> Response:
    """Responses still out count as failed assays, which keeps the bounds valid."""
    return replies.json(responses.seal(store, study, actor).view())


@router.post("/studies/{study}/corrections", response_model=shapes.Study, openapi_extra=needs("lims"))
def correct(study: Named, request: responses.CorrectionRequest, store: Store, actor: Actor) -> Response:
    """A new revision beside the old value. The weights stay, and earlier certificates become `superseded`."""
    return replies.json(responses.correct(store, study, request, actor).view())


@router.post("/studies/{study}/withdraw", response_model=shapes.Study)
def withdraw(study: Named, request: responses.Withdrawal, store: Store, actor: Actor) -> Response:
    """No more certificates. Nothing is erased."""
    return replies.json(responses.withdraw(store, study, request, actor).view())


@router.post("/studies/{study}/surrogate-check", openapi_extra=file_body())
def check_surrogate(study: Named, store: Store, body: Upload) -> dict[str, bool]:
    """Whether a joblib file predicts the calibration rows as the study's surrogate does. It is not stored."""
    return {"agrees": artifact_agrees(store, study, body)}


@router.put("/studies/{study}/{table}", response_model=shapes.Upload, openapi_extra=table_body({"id": "a1", "x": 0.3}))
def put_table(
    study: Named,
    table: Role,
    store: Store,
    actor: Actor,
    body: Upload,
    options: Annotated[FileOptions, Query()],
) -> Response:
    """A table of designs. `calibration` holds no responses, and `candidates` all of the optimiser's proposals."""
    read = opening.put_table(store, study, table, body, options.dialect(), actor)
    return replies.json({"rows": len(read), "ignored_columns": read.ignored_columns})


@router.get("/studies/{study}/{table}", response_model=shapes.Page[dict[str, Any]])
def get_table(
    study: Named,
    table: Literal[Role, "responses"],
    store: Store,
    options: Annotated[replies.PageOptions, Query()],
) -> Response:
    settings, start = study.settings, options.cursor or 0
    span = slice(start, start + options.limit)
    rows: list[dict[str, Any]]
    if table == "responses":
        ids, values = responses.current_values(store, study) if study.freeze else ([], [])
        total, rows = (
            len(ids),
            [
                {settings.id_column: id, settings.response: value}
                for id, value in zip(ids[span], values[span], strict=True)
            ],
        )
    elif designs := DesignTable.stored(store, study, table):
        total, rows = len(designs), designs.rows(span, study)
    else:
        raise TiltcertError("not-found", f"The study has no {table} table.")
    return replies.json({"items": rows, "next_cursor": str(span.stop) if span.stop < total else None})
