"""Things that change, such as studies, kept as numbered versions of one JSON document."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, TypeVar

import msgspec
from pydantic import BaseModel, Field

from tiltcert.core.errors import LEAKAGE, TiltcertError, quoted
from tiltcert.store import Store
from tiltcert.store.entries import Blob, Claimed, Entry, Record, Superseded, Version, claim, now
from tiltcert.store.reader import Row
from tiltcert.store.tables import FORMAT

_TURNS = [threading.Lock() for _ in range(64)]


class Document(BaseModel):
    """A stored type. It shares no class with a request or a reply, so either can change without breaking a database."""

    kind: ClassVar[str]

    id: str
    version: int = 1
    created_at: str = Field(default_factory=now)

    @property
    def stamp(self) -> Version:
        return Version(self.kind, self.id, self.version)

    @property
    def owner(self) -> str:
        """The study or design problem under which the trail files it."""
        return self.id

    @classmethod
    def find(cls, store: Store, reference: str, version: int | None = None) -> Self | None:
        """By id, or by name."""
        row = store.read.record(cls.kind, reference, version, with_payload=False) or store.read.claimant(
            claim(cls.kind, reference), with_payload=False
        )
        return cls.load(row) if row else None

    @classmethod
    def load(cls, row: Row) -> Self:
        """The one way from stored bytes to a document, whichever release wrote them."""
        if row.format == FORMAT:
            return cls.model_validate_json(row.document)
        return cls.model_validate(cls.upgraded(msgspec.json.decode(row.document), row.format))

    @classmethod
    def upgraded(cls, fields: dict[str, Any], written_as: int) -> dict[str, Any]:
        """The fields of an earlier format, as they are now. One that was only added needs nothing but a default."""
        return fields

    @classmethod
    def get(cls, store: Store, reference: str, version: int | None = None) -> Self:
        if (document := cls.find(store, reference, version)) is None:
            raise TiltcertError("not-found", f"There is no {cls.kind.replace('-', ' ')} {quoted([reference])}.")
        return document


D = TypeVar("D", bound=Document)


@dataclass
class Change:
    action: str
    fields: dict[str, Any]
    details: dict[str, Any] = field(default_factory=dict)
    blobs: Sequence[Blob] = ()
    payload: bytes = b""  # kept with this version alone


def create(store: Store, document: D, actor: str, *, name: str | None, details: dict[str, Any]) -> D:
    """Returns the holder of `name` instead, if there is one."""
    record = Record(document.stamp, document.model_dump_json().encode(), claim=name and claim(document.kind, name))
    try:
        store.trail.append(Entry(f"{document.kind}-created", actor, document.id, details, record))
    except Claimed:
        return type(document).get(store, name or "")
    return document


@contextmanager
def auditing_refusals(store: Store, study: str, actor: str) -> Iterator[None]:
    """Writes a refusal that guards against leakage to the trail. Its message names ids, and never values."""
    try:
        yield
    except TiltcertError as error:
        if error.code in LEAKAGE:
            store.trail.append(Entry("refused", actor, study, {"code": error.code, "detail": error.detail}))
        raise


def update(store: Store, document: D, actor: str, decide: Callable[[D], Change | None]) -> D:
    """Applies the change that `decide` returns, if any.

    No lock is held while it works. The change commits only if the document is still as it saw it; if not,
    it decides again on the newer one. That is what keeps every rule true between workers and under races.
    """
    while True:
        with auditing_refusals(store, document.owner, actor):
            change = decide(document)
        if change is None:
            return document
        changed = document.model_copy(update=change.fields | {"version": document.version + 1})
        record = Record(changed.stamp, changed.model_dump_json().encode(), change.payload, change.blobs)
        try:
            store.trail.append(Entry(change.action, actor, document.owner, change.details, record, [document.stamp]))
        except Superseded:
            document = type(document).get(store, document.id)
        else:
            return changed


def update_in_turn(store: Store, document: D, actor: str, decide: Callable[[D], Change | None]) -> D:
    """`update`, for changes that often arrive together. Within a process they queue, and so redo no work."""
    with _TURNS[hash(document.id) % len(_TURNS)]:
        return update(store, type(document).find(store, document.id) or document, actor, decide)
