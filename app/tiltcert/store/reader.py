"""Reading records, blobs and events."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from tiltcert.core.errors import TiltcertError
from tiltcert.store.entries import Version
from tiltcert.store.tables import blobs, events, head, records

Row = sa.Row[*tuple[Any, ...]]

_WITHOUT_PAYLOAD = [column for column in records.c if column.name != "payload"]


@dataclass(frozen=True)
class Paging:
    limit: int = 100
    cursor: int | None = None
    study: str | None = None
    newest_first: bool = False


class Reader:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def rows(self, query: sa.Executable) -> list[Row]:
        with self._engine.connect() as connection:
            return list(connection.execute(query))

    def head(self) -> tuple[int, str]:
        ((sequence, hash),) = self.rows(sa.select(head.c.sequence, head.c.hash))
        return sequence, hash

    def first_hash(self) -> str | None:
        return next((str(row.hash) for row in self.events(Paging(limit=1))), None)

    def counts(self, kind: str, studies: Sequence[str]) -> dict[str, int]:
        """How many records of a kind each of these studies has. One with none is left out."""
        query = sa.select(records.c.study, sa.func.count()).where(records.c.kind == kind, records.c.study.in_(studies))
        return {row[0]: row[1] for row in self.rows(query.group_by(records.c.study))}

    def events_at(self, sequences: Sequence[int]) -> list[Row]:
        return self.rows(sa.select(events).where(events.c.sequence.in_(sequences)))

    def record(self, kind: str, id: str, version: int | None = None, *, with_payload: bool = True) -> Row | None:
        """The latest version unless one is named."""
        if not re.fullmatch(r"[\w-]{1,100}", id, re.ASCII):
            return None  # no id looks like that, and Postgres would refuse a NUL with an error
        query = sa.select(*(records.c if with_payload else _WITHOUT_PAYLOAD)).where(
            records.c.kind == kind, records.c.id == id
        )
        if version is not None:
            query = query.where(records.c.version == version)
        return next(iter(self.rows(query.order_by(records.c.version.desc()).limit(1))), None)

    def claimant(self, claim: str, *, with_payload: bool = True) -> Row | None:
        """The latest version of the record that holds `claim`."""
        holders = self.rows(sa.select(records.c.kind, records.c.id).where(records.c.claim == claim))
        return self.record(*holders[0], with_payload=with_payload) if holders else None

    def payloads(self, version: Version) -> list[bytes]:
        """Those of a record's versions up to this one, oldest first."""
        query = sa.select(records.c.payload).where(
            records.c.kind == version.kind, records.c.id == version.id, records.c.version <= version.number
        )
        return [payload for (payload,) in self.rows(query.order_by(records.c.version)) if payload]

    def versions(self, kind: str) -> list[Row]:
        return self.rows(sa.select(*_WITHOUT_PAYLOAD).where(records.c.kind == kind).order_by(records.c.sequence))

    def latest(self, kind: str, paging: Paging | None = None) -> list[Row]:
        """Each record's latest version, placed by `cursor`: the sequence of its first."""
        first = records.alias()
        later = records.alias()
        newest = (
            sa.select(later.c.sequence)
            .where(later.c.kind == first.c.kind, later.c.id == first.c.id)
            .order_by(later.c.version.desc())
            .limit(1)
        )
        query = (
            sa.select(*_WITHOUT_PAYLOAD, first.c.sequence.label("cursor"))
            .join_from(first, records, records.c.sequence == newest.scalar_subquery())
            .where(first.c.kind == kind, first.c.version == 1)
        )
        return self.rows(_paged(query, first, paging) if paging else query.order_by(first.c.sequence))

    def events(self, paging: Paging) -> list[Row]:
        return self.rows(_paged(sa.select(events, events.c.sequence.label("cursor")), events, paging))

    def export(self) -> Iterator[bytes]:
        """The trail as it stands now, as lines of JSON."""
        cursor = 0
        (last, _) = self.head()
        while cursor < last and (page := self.events(Paging(min(5000, last - cursor), cursor))):
            yield b"".join(event_json(row) + b"\n" for row in page)
            cursor = page[-1].sequence

    def blob(self, digest: str) -> bytes:
        parts = self.rows(sa.select(blobs.c.data).where(blobs.c.digest == digest).order_by(blobs.c.part))
        data = b"".join(part.data for part in parts)
        if hashlib.sha256(data).hexdigest() != digest:
            raise TiltcertError("internal-error", f"The stored blob {digest} is damaged. Run `tiltcert audit verify`.")
        return data


def event_json(row: Any) -> bytes:
    return b'%b,"hash":"%b"}' % (row.body[:-1], row.hash.encode())


def _paged(query: sa.Select[*tuple[Any, ...]], table: sa.FromClause, paging: Paging) -> sa.Executable:
    sequence = table.c.sequence
    if paging.study is not None:
        query = query.where(table.c.study == paging.study)
    if paging.cursor is not None:
        query = query.where(sequence < paging.cursor if paging.newest_first else sequence > paging.cursor)
    return query.order_by(sequence.desc() if paging.newest_first else sequence).limit(paging.limit)
