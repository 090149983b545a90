"""Surrogates."""

import msgspec
from fastapi import Response

from tiltcert import shapes
from tiltcert.api import replies
from tiltcert.api.access import Actor, Store, guarded_router
from tiltcert.api.uploads import Upload, file_body
from tiltcert.studies.artifacts import KIND, Artifact, add_surrogate
from tiltcert.studies.study import Study

router = guarded_router("Surrogates")


@router.post("/surrogates", status_code=201, response_model=shapes.Surrogate, openapi_extra=file_body())
def upload_surrogate(store: Store, actor: Actor, body: Upload) -> Response:
    """A regressor saved by `joblib.dump`. It is read as data: no code in it is ever run."""
    return replies.json(add_surrogate(store, body, actor).view(), 201)


@router.get("/surrogates", response_model=shapes.Page[shapes.Surrogate])
def list_surrogates(store: Store, options: replies.Listing) -> Response:
    if options.study:
        id = Study.get(store, options.study).settings.surrogate
        return replies.json({"items": [Artifact.get(store, id).view()] if id else [], "next_cursor": None})
    rows = store.read.latest(KIND, options.paging(store))
    return replies.json(
        replies.page(rows, options, lambda row: msgspec.json.decode(row.document, type=Artifact).view())
    )


@router.get("/surrogates/{id}", response_model=shapes.Surrogate)
def get_surrogate(id: str, store: Store) -> Response:
    return replies.json(Artifact.get(store, id).view())
