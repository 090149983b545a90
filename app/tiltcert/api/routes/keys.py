"""API keys."""

from typing import Any

from fastapi import Response

from tiltcert import fields, shapes
from tiltcert.api import replies
from tiltcert.api.access import Actor, Store, guarded_router, needs
from tiltcert.store.keys import ApiKey, Role

router = guarded_router("Keys")


class KeyRequest(fields.Request):
    model_config = fields.example(name="plate-reader", role="lims")

    name: fields.Label
    role: Role


@router.post("/keys", status_code=201, openapi_extra=needs("admin"))
def create_key(request: KeyRequest, store: Store, actor: Actor) -> dict[str, Any]:
    """The reply is the only time that the key is shown."""
    key, secret = store.keys.create(request.name, request.role, actor)
    return key.model_dump() | {"key": secret}


@router.get("/keys", response_model=shapes.Page[ApiKey], openapi_extra=needs("admin"))
def list_keys(store: Store) -> Response:
    return replies.json({"items": store.keys.all(), "next_cursor": None})


@router.delete("/keys/{id}", status_code=204, openapi_extra=needs("admin"))
def revoke_key(id: str, store: Store, actor: Actor) -> None:
    """Any but the last admin key."""
    store.keys.revoke(id, actor)
