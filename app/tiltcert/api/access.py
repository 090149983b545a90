"""Who may call a route, and how much they may send. Both are settled before the body is read."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from starlette.types import Message, Receive

from tiltcert import store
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

        async def guarded(request: Request) -> Response:
            await admit(request, role)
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
    """The same request, with a body that ends in `too-large` once it passes `limit`."""
    declared = request.headers.get("content-length", "")
    if not declared.isdecimal():
        return Request(request.scope, _counted(request.receive, limit))
    limits.require_at_most(int(declared), limit, "bytes in this request's body")
    return request


def _counted(receive: Receive, limit: int) -> Receive:
    size = 0

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        limits.require_at_most(size, limit, "bytes in this request's body")
        return message

    return counting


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
