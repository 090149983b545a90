"""Signing a browser in and out."""

import re
from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from tiltcert.api.access import SESSION_COOKIE, Store, within
from tiltcert.core.errors import TiltcertError
from tiltcert.store.keys import SESSION_SECONDS

public = APIRouter(include_in_schema=False)
# A browser takes "//host" and "/\\host" for another site.
_OWN_PAGE = re.compile(r"/(?![/\\])[^\x00-\x1f]*")


@public.get("/ui/sign-in")
async def sign_in_page() -> Response:
    """Any page asks for a key if it needs one."""
    return RedirectResponse("/", 303)


@public.post("/ui/sign-in")
async def sign_in(request: Request, store: Store) -> Response:
    _refuse_other_sites(request)
    form = parse_qs((await within(request, 4096).body()).decode(errors="replace"))
    asked_for = form.get("next", [""])[0]
    request.scope["next"] = page = asked_for if _OWN_PAGE.fullmatch(asked_for) else "/"
    if (session := await run_in_threadpool(store.keys.open_session, form.get("key", [""])[0].strip())) is None:
        raise TiltcertError("unauthorized", "That key is not valid.")
    response = RedirectResponse(page, 303)
    secure = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(SESSION_COOKIE, session, SESSION_SECONDS, secure=secure, httponly=True, samesite="lax")
    return response


@public.post("/ui/sign-out")
async def sign_out(request: Request, store: Store) -> Response:
    _refuse_other_sites(request)
    await run_in_threadpool(store.keys.end_session, request.cookies.get(SESSION_COOKIE, ""))
    response = RedirectResponse("/", 303)
    response.delete_cookie(SESSION_COOKIE)
    return response


def _refuse_other_sites(request: Request) -> None:
    # Browsers send Sec-Fetch-Site only over TLS or to this machine; elsewhere Origin tells.
    origin = request.headers.get("origin")
    host = request.headers.get("host")
    by_origin = "same-origin" if origin is None or origin.partition("://")[2] == host else "cross-site"
    if request.headers.get("sec-fetch-site", by_origin) != "same-origin":
        raise TiltcertError("forbidden", "Sign in and out from this service's own page.")
