"""Read-only pages for a browser."""

from typing import Annotated, Any
from urllib.parse import parse_qs

import msgspec
from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from tiltcert import store as stores
from tiltcert.api import paging
from tiltcert.api.access import SESSION_COOKIE, GuardedRoute, Store, within
from tiltcert.api.html import html
from tiltcert.api.paging import ListOptions
from tiltcert.api.routes.audit import event
from tiltcert.certificates import certificate
from tiltcert.core.errors import TiltcertError
from tiltcert.design_problems.problem import DesignProblem
from tiltcert.reports.templates import render
from tiltcert.schema.replies import Page
from tiltcert.store.keys import SESSION_SECONDS
from tiltcert.studies.study import Study

public = APIRouter(include_in_schema=False)
router = APIRouter(route_class=GuardedRoute, include_in_schema=False)
Older = Annotated[paging.PageOptions, Query()]


@public.post("/ui/sign-in")
async def sign_in(request: Request, store: Store) -> Response:
    _refuse_other_sites(request)
    form = parse_qs((await within(request, 4096).body()).decode(errors="replace"))
    if (session := await run_in_threadpool(store.keys.open_session, form.get("key", [""])[0].strip())) is None:
        raise TiltcertError("unauthorized", "That key is not valid.")
    response = RedirectResponse("/", 303)
    secure = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(SESSION_COOKIE, session, SESSION_SECONDS, secure=secure, httponly=True, samesite="lax")
    return response


@public.post("/ui/sign-out")
async def sign_out(request: Request) -> Response:
    _refuse_other_sites(request)
    response = RedirectResponse("/", 303)
    response.delete_cookie(SESSION_COOKIE)
    return response


@router.get("/")
def studies(store: Store, older: Older) -> Response:
    return _page(
        "studies.html",
        studies=paging.records(store, Study.kind, _newest(older), lambda row: Study.load(row).view(store)),
    )


@router.get("/ui/studies/{study}")
def study(study: str, store: Store, older: Older) -> Response:
    found = Study.get(store, study)
    return _page("study.html", study=found.view(store), certificates=_certificates(store, found.id, older))


@router.get("/ui/design-problems")
def design_problems(store: Store, older: Older) -> Response:
    return _page(
        "design_problems.html",
        problems=paging.records(store, DesignProblem.kind, _newest(older), lambda row: DesignProblem.load(row).view()),
    )


@router.get("/ui/design-problems/{id}")
def design_problem(id: str, store: Store, older: Older) -> Response:
    found = DesignProblem.get(store, id)
    return _page(
        "design_problem.html",
        problem=found.view(),
        certificates=_certificates(store, found.id, older),
    )


@router.get("/ui/audit")
def audit(store: Store, options: paging.Listing) -> Response:
    rows = store.read.events(options.model_copy(update={"newest_first": True}).paging(store))
    events = paging.page(rows, options, event)
    return _page("audit.html", events=events, study=options.study)


def _newest(older: paging.PageOptions, study: str | None = None) -> ListOptions:
    return ListOptions(**older.model_dump(), study=study, newest_first=True)


def _certificates(store: stores.Store, study: str, older: paging.PageOptions) -> Page[Any]:
    rows = store.read.latest(certificate.KIND, _newest(older, study).paging(store))
    return paging.page(rows, older, lambda row: msgspec.json.decode(row.document))


def _page(template: str, **context: Any) -> Response:
    return html(render(template, navigation=True, **context))


def _refuse_other_sites(request: Request) -> None:
    # Browsers send Sec-Fetch-Site only over TLS or to this machine; elsewhere Origin tells.
    origin = request.headers.get("origin")
    host = request.headers.get("host")
    by_origin = "same-origin" if origin is None or origin.partition("://")[2] == host else "cross-site"
    if request.headers.get("sec-fetch-site", by_origin) != "same-origin":
        raise TiltcertError("forbidden", "Sign in and out from this service's own page.")
