"""API keys."""

from fastapi import Response

from tiltcert.api.access import Actor, Store, guarded_router, needs
from tiltcert.api.routes.audit import attach_receipt
from tiltcert.schema import replies
from tiltcert.schema.keys import KeyRequest

router = guarded_router("Keys")


@router.post("/keys", status_code=201, openapi_extra=needs("admin"))
def create_key(request: KeyRequest, store: Store, actor: Actor) -> replies.NewApiKey:
    """The reply is the only time that the key is shown."""
    key, secret = store.keys.create(request.name, request.role, actor, days=request.days)
    return {**key.view(), "key": secret}


@router.get("/keys", openapi_extra=needs("admin"))
def list_keys(store: Store) -> replies.Page[replies.ApiKey]:
    return {"items": [key.view() for key in store.keys.all()], "next_cursor": None}


@router.delete("/keys/{id}", status_code=204, openapi_extra=needs("admin"))
def revoke_key(id: str, store: Store, actor: Actor, response: Response) -> None:
    """Any but the last admin key."""
    store.keys.revoke(id, actor)
    attach_receipt(response, store)
