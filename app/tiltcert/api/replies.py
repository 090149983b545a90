"""Replies, and lists a page at a time."""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from fastapi import Query, Response
from pydantic import BaseModel, Field

from tiltcert.designs.problem import Problem
from tiltcert.fields import Label, Request
from tiltcert.store import Store
from tiltcert.store.reader import Paging, Row
from tiltcert.studies.study import Study

_encoder = msgspec.json.Encoder(enc_hook=BaseModel.model_dump)
# The pages need no script at all, so none can run, whatever a name or an id holds.
_HTML_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
}


class PageOptions(Request):
    limit: int = Field(100, ge=1, le=1000)
    cursor: int | None = Field(None, ge=0, lt=2**62, description="The `next_cursor` of the page before.")


class ListOptions(PageOptions):
    study: Label | None = Field(None, description="Only those of this study or design problem.")
    newest_first: bool = False

    def paging(self, store: Store) -> Paging:
        study = (
            self.study
            and (Study.find(store, self.study) or Problem.find(store, self.study) or Study.get(store, self.study)).id
        )
        # One more than was asked for tells whether another page follows.
        return Paging(self.limit + 1, self.cursor, study, self.newest_first)


Listing = Annotated[ListOptions, Query()]


def page(rows: list[Row], options: PageOptions, item: Callable[[Row], Any]) -> dict[str, Any]:
    shown = rows[: options.limit]
    return {
        "items": [item(row) for row in shown],
        "next_cursor": str(shown[-1].cursor) if len(rows) > len(shown) else None,
    }


def views(store: Store, kind: type[Study] | type[Problem], options: ListOptions) -> dict[str, Any]:
    rows = store.read.latest(kind.kind, options.paging(store))
    return page(rows, options, lambda row: kind.model_validate_json(row.document).view())


def json(content: Any, status: int = 200) -> Response:
    return Response(_encoder.encode(content), status, media_type="application/json")


def html(content: str, status: int = 200) -> Response:
    return Response(content, status, _HTML_HEADERS, "text/html")
