"""Surrogates."""

import msgspec

from tiltcert.api import paging
from tiltcert.api.access import Actor, Store, guarded_router
from tiltcert.api.uploads import Upload, file_body
from tiltcert.schema import replies
from tiltcert.studies.stored_surrogates import KIND, StoredSurrogate, add_surrogate, load_surrogate
from tiltcert.studies.study import Study

router = guarded_router("Surrogates")


@router.post("/surrogates", status_code=201, openapi_extra=file_body())
def upload_surrogate(store: Store, actor: Actor, body: Upload) -> replies.Surrogate:
    """A regressor saved by `joblib.dump`, or an ONNX model. It is read as data: no code in it is ever run."""
    return add_surrogate(store, body, actor).view()


@router.get("/surrogates")
def list_surrogates(store: Store, options: paging.Listing) -> replies.Page[replies.Surrogate]:
    if options.study:
        id = Study.get(store, options.study).settings.surrogate
        return {"items": [StoredSurrogate.get(store, id).view()] if id else [], "next_cursor": None}
    return paging.records(
        store, KIND, options, lambda row: msgspec.json.decode(row.document, type=StoredSurrogate).view()
    )


@router.get("/surrogates/{id}")
def get_surrogate(id: str, store: Store) -> replies.Surrogate:
    return StoredSurrogate.get(store, id).view()


@router.get("/surrogates/{id}/examples")
def get_examples(id: str, store: Store) -> replies.Examples:
    """Made-up rows with their predictions, to compare with the model's own."""
    surrogate = load_surrogate(store, id)
    rows, mu = surrogate.examples()
    described = surrogate.description
    return {"features": described.features, "rows": rows, "mu": mu, "single_precision": described.single_precision}
