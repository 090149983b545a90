"""Who may call a route, and how much they may send. Both are settled before the body is read."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from starlette.types import Message

from tiltcert import store
from tiltcert.api import budget
from tiltcert.api.html import is_from_a_browser
from tiltcert.certificates import issuing
from tiltcert.core import limits
from tiltcert.core.errors import TiltcertError, quoted
from tiltcert.schema.vocabulary import KeyRole
from tiltcert.store.keys import RANK, ApiKey

SESSION_COOKIE = "tiltcert_session"
IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "schema": {"type": "string"},
    "description": "Every retry under this key gets the first certificate.",
}


def needs(role: KeyRole, **openapi: Any) -> dict[str, Any]:
    """A route's `openapi_extra`. Without it, GET needs a reader and any other method a scientist."""
    return {"x-role": role, **openapi}


class GuardedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        extra = self.openapi_extra or {}
        role = extra.get("x-role", "reader" if self.methods == {"GET"} else "scientist")
        takes_json = self.body_field is not None

        models: list[Any] = [field.field_info.annotation for field in self.dependant.query_params]
        parameters = {name for model in models for name in model.model_fields}

        async def guarded(request: Request) -> Response:
            await admit(request, role)
            if request.method == "GET" and is_from_a_browser(request):
                # Mail and chat programs add their own parameters to a link.
                kept = [pair for pair in request.query_params.multi_items() if pair[0] in parameters]
                request.scope["query_string"] = urlencode(kept).encode()
                request = Request(request.scope, request.receive)
            if request.scope["query_string"] and not self.dependant.query_params:
                raise TiltcertError("invalid-request", f"This route takes no {quoted(list(request.query_params))}.")
            if takes_json:
                # `curl -d` calls its body a form.
                request.scope["headers"] = [(b"content-type", b"application/json"), *request.scope["headers"]]
                request = within(Request(request.scope, request.receive), limits.SETTINGS_BYTES)
                await request.body()  # here, because FastAPI would report the limit as a parsing error
            return await handle(request)

        return guarded


async def admit(request: Request, role: KeyRole) -> None:
    request.scope["key"] = key = await _authenticate(request)
    if RANK[key.role] < RANK[role]:
        raise TiltcertError("forbidden", f"This needs a key with the role {role!r}, and yours has {key.role!r}.")


def guarded_router(tag: str) -> APIRouter:
    return APIRouter(route_class=GuardedRoute, tags=[tag])


def within(request: Request, limit: int) -> Request:
    """The same request. Its body waits its turn if it is large, and is refused if it passes `limit` or stalls."""
    declared = request.headers.get("content-length", "")
    expected = int(declared) if declared.isdecimal() else 0
    limits.require_at_most(expected, limit, "bytes in this request's body")
    size = 0
    is_whole = False

    async def receive() -> Message:
        nonlocal size, is_whole
        if is_whole:  # then this only waits for the client to go
            return await request.receive()
        await budget.take_bytes(request, expected)
        if size >= limits.SMALL_BYTES:
            await budget.half(request)
        try:
            async with asyncio.timeout(limits.STALLED_BODY_SECONDS):
                message = await request.receive()
        except TimeoutError:
            raise TiltcertError("invalid-request", "The body stopped arriving. Send the request again.") from None
        is_whole = not message.get("more_body")
        size += len(message.get("body", b""))
        limits.require_at_most(size, limit, "bytes in this request's body")
        return message

    return Request(request.scope, receive)


async def _authenticate(request: Request) -> ApiKey:
    keys = store_of(request).keys
    headers = request.headers
    scheme, _, token = headers.get("authorization", "").partition(" ")
    key = None
    if secret := (token if scheme.lower() == "bearer" else headers.get("x-api-key", "")).strip():
        key = keys.recently_checked(secret) or await run_in_threadpool(keys.check, secret)
    elif request.method == "GET" and (session := request.cookies.get(SESSION_COOKIE)):
        # Reading only, so that no other site can change anything through a browser that is signed in.
        key = await run_in_threadpool(keys.check_session, session)
        request.scope["signed_in"] = True
    if key is None:
        raise TiltcertError("unauthorized", "Send a valid key, as `Authorization: Bearer …` or `X-API-Key: …`.")
    return key


def store_of(request: Request) -> store.Store:
    return request.app.state.store  # type: ignore[no-any-return]


def caller_of(request: Request) -> issuing.Caller:
    return issuing.Caller(request.scope["key"], request.headers.get("idempotency-key") or None)


# FastAPI would send a plain function to a thread.
async def _store(request: Request) -> store.Store:
    return store_of(request)


async def _actor(request: Request) -> str:
    return caller_of(request).key.actor


IdempotencyKey = Annotated[
    str | None, Header(max_length=200, description="A retry under this key changes nothing, however late it comes.")
]
Store = Annotated[store.Store, Depends(_store)]
Actor = Annotated[str, Depends(_actor)]
