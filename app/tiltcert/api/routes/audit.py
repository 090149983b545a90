"""The audit trail."""

from typing import Annotated

import msgspec
from fastapi import Path, Response
from fastapi.responses import StreamingResponse

from tiltcert import shapes
from tiltcert.api import replies
from tiltcert.api.access import Store, guarded_router
from tiltcert.errors import TiltcertError
from tiltcert.store.reader import Paging, event_json

router = guarded_router("Audit")


@router.get("/audit", response_model=shapes.Page[shapes.Event])
def list_events(store: Store, options: replies.Listing) -> Response:
    rows = store.read.events(options.paging(store))
    return replies.json(replies.page(rows, options, lambda row: msgspec.Raw(event_json(row))))


@router.get("/audit/export", response_class=StreamingResponse)
def export_events(store: Store) -> Response:
    """The whole trail, one JSON event a line, for `tiltcert audit verify`."""
    return StreamingResponse(store.read.export(), media_type="application/x-ndjson")


@router.get("/audit/{sequence}", response_model=shapes.Event)
def get_event(sequence: Annotated[int, Path(ge=1, lt=2**62)], store: Store) -> Response:
    if not (rows := store.read.events(Paging(limit=1, cursor=sequence - 1))):
        raise TiltcertError("not-found", f"There is no event {sequence} yet.")
    return replies.json(msgspec.Raw(event_json(rows[0])))
