"""Read-only pages for a browser."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query, Response
from pydantic import Field

from tiltcert import store as stores
from tiltcert.api import paging
from tiltcert.api.access import GuardedRoute, Store
from tiltcert.api.html import html
from tiltcert.api.paging import ListOptions
from tiltcert.api.routes.audit import event
from tiltcert.certificates import certificate
from tiltcert.design_problems.jobs import sweeps
from tiltcert.design_problems.problem import DesignProblem
from tiltcert.follow_up.status import standing
from tiltcert.reports import result_tables
from tiltcert.reports.templates import render
from tiltcert.schema.replies import Page
from tiltcert.store.reader import Paging, Row
from tiltcert.studies.study import Study

router = APIRouter(route_class=GuardedRoute, include_in_schema=False)
Older = Annotated[paging.PageOptions, Query()]


class Search(paging.PageOptions):
    search: str = Field("", max_length=200)


@router.get("/")
def studies(store: Store, options: Annotated[Search, Query()]) -> Response:
    found = list(islice(_matching(store, options), options.limit + 1))
    shown = found[: options.limit]
    counts = store.read.counts(certificate.KIND, [study.id for _, study, _ in shown])
    items = [study.view(store) | {"owner": owner, "certificates": counts.get(study.id, 0)} for _, study, owner in shown]
    listed = {"items": items, "next_cursor": shown[-1][0] if len(found) > len(shown) else None}
    return _page("studies.html", studies=listed, search=options.search)


@router.get("/ui/studies/{study}")
def study(study: str, store: Store, older: Older) -> Response:
    found = Study.get(store, study)
    return _page("study.html", study=found.view(store), certificates=_certificates(store, found, older))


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
        certificates=_certificates(store, found, older),
        sweep=(sweep := next(sweeps(store, found), None)),
        tradeoff=sweep and result_tables.tradeoff(sweep["results"]),
    )


@router.get("/ui/audit")
def audit(store: Store, options: paging.Listing) -> Response:
    rows = store.read.events(options.model_copy(update={"newest_first": True}).paging(store))
    events = paging.page(rows, options, event)
    newer = None
    if options.cursor and rows:
        above = replace(options.paging(store), limit=options.limit, cursor=rows[0].cursor, newest_first=False)
        newer = max((row.cursor + 1 for row in store.read.events(above)), default=None)
    return _page("audit.html", events=events, newer=newer, study=options.study)


def _matching(store: stores.Store, options: Search) -> Iterator[tuple[int, Study, str]]:
    """Newest first: each one's place in the trail, the study, and the name of the key that made it."""
    cursor = options.cursor
    while rows := store.read.latest(Study.kind, Paging(cursor=cursor, newest_first=True)):
        made = {row.sequence: event(row)["actor"] for row in store.read.events_at([row.cursor for row in rows])}
        for row in rows:
            study = Study.load(row)
            owner = made[row.cursor].rsplit(" (", 1)[0]
            words = " ".join([study.id, study.settings.name or "", *(each.response for each in study.assays), owner])
            if options.search.strip().casefold() in words.casefold():
                yield row.cursor, study, owner
        cursor = rows[-1].cursor


def _newest(older: paging.PageOptions, study: str | None = None) -> ListOptions:
    return ListOptions(**older.model_dump(), study=study, newest_first=True)


def _certificates(store: stores.Store, subject: Study | DesignProblem, older: paging.PageOptions) -> Page[Any]:
    def with_status(row: Row) -> Any:
        header = msgspec.json.decode(row.document)
        return header | standing(subject, header)

    return paging.records(store, certificate.KIND, _newest(older, subject.id), with_status)


def _page(template: str, **context: Any) -> Response:
    return html(render(template, navigation=True, **context))
