"""The audit trail."""

from typing import Annotated, Any

import msgspec
from fastapi import Path, Response
from fastapi.responses import StreamingResponse

from tiltcert.api import paging
from tiltcert.api.access import Store, guarded_router
from tiltcert.core.errors import TiltcertError
from tiltcert.schema import replies
from tiltcert.store.reader import Paging, Row, event_json

router = guarded_router("Audit")


def event(row: Row) -> replies.Event:
    return msgspec.json.decode(event_json(row), type=replies.Event)


def attach_receipt(response: Response, store: Store) -> None:
    """For an act that a restore must not silently undo."""
    response.headers["Tiltcert-Receipt"] = msgspec.json.encode(store.signer.receipt_for_head()).decode()


@router.get("/audit")
def list_events(store: Store, options: paging.Listing) -> replies.Page[replies.Event]:
    return paging.page(store.read.events(options.paging(store)), options, event)


@router.get("/audit/export", response_class=StreamingResponse)
def export_events(store: Store) -> Response:
    """The whole trail, one JSON event a line, for `tiltcert audit verify`."""
    return StreamingResponse(store.read.export(), media_type="application/x-ndjson")


@router.get("/audit/receipt")
def get_receipt(store: Store) -> dict[str, Any]:
    """A signed receipt for everything done so far, which `tiltcert audit verify --against` takes."""
    return store.signer.receipt_for_head()


@router.get("/audit/{sequence}")
def get_event(sequence: Annotated[int, Path(ge=1, lt=2**62)], store: Store) -> replies.Event:
    if not (rows := store.read.events(Paging(limit=1, cursor=sequence - 1))):
        raise TiltcertError("not-found", f"There is no event {sequence} yet.")
    return event(rows[0])
