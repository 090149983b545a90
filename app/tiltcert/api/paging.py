"""Lists, a page at a time."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import Query
from pydantic import Field

from tiltcert.design_problems.problem import DesignProblem
from tiltcert.schema.fields import Label, Request
from tiltcert.schema.replies import Page
from tiltcert.store import Store
from tiltcert.store.reader import Paging, Row
from tiltcert.studies.study import Study

Item = TypeVar("Item")


class PageOptions(Request):
    limit: int = Field(100, ge=1, le=1000)
    cursor: int | None = Field(None, ge=0, lt=2**62, description="The `next_cursor` of the page before.")


class ListOptions(PageOptions):
    study: Label | None = Field(None, description="Only those of this study or design problem.")
    newest_first: bool = False

    def paging(self, store: Store) -> Paging:
        study = (
            self.study
            and (
                Study.find(store, self.study) or DesignProblem.find(store, self.study) or Study.get(store, self.study)
            ).id
        )
        # One more than was asked for tells whether another page follows.
        return Paging(self.limit + 1, self.cursor, study, self.newest_first)


Listing = Annotated[ListOptions, Query()]


def page(rows: list[Row], options: PageOptions, item: Callable[[Row], Item]) -> Page[Item]:
    shown = rows[: options.limit]
    return {
        "items": [item(row) for row in shown],
        "next_cursor": str(shown[-1].cursor) if len(rows) > len(shown) else None,
    }


def records(store: Store, kind: str, options: ListOptions, item: Callable[[Row], Item]) -> Page[Item]:
    """A page of the latest versions of one kind of record."""
    return page(store.read.latest(kind, options.paging(store)), options, item)
