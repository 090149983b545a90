"""The one way to write. Entries that arrive together share a transaction, and so one flush to disk."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from tiltcert import receipts
from tiltcert.arrays import blocks
from tiltcert.receipts import Receipt
from tiltcert.store.entries import Claimed, Conflict, Entry, Record, Superseded, Version, now, record_digest
from tiltcert.store.schema import FORMAT, blobs, events, head, records

_PART_BYTES = 2**22
_MOST_ENTRIES = 256

_LOCK_HEAD = sa.update(head).values(sequence=head.c.sequence).returning(head.c.sequence, head.c.hash)
_MOVE_HEAD = sa.update(head)
_INSERT_EVENTS, _INSERT_RECORDS = sa.insert(events), sa.insert(records)
_LATEST = sa.select(sa.func.max(records.c.version)).where(
    records.c.kind == sa.bindparam("kind"), records.c.id == sa.bindparam("id")
)
_TAKEN = sa.select(records.c.claim).where(records.c.claim.in_(sa.bindparam("claims", expanding=True)))


class Trail:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._writer = ThreadPoolExecutor(1, "trail")
        self._waiting: deque[tuple[Entry, Future[Receipt | None]]] = deque()
        insert = sqlite.insert if engine.name == "sqlite" else postgresql.insert
        self._insert_blobs = insert(blobs).on_conflict_do_nothing()
        # Latest versions, as of the head `_known_at`. They hold until another process moves the head.
        self._latest: dict[tuple[str, str], int] = {}
        self._known_at: str | None = None

    def submit(self, entry: Entry) -> Future[Receipt | None]:
        """Done once the entry is durable. It fails with a Conflict if the entry was refused.

        Returns at once unless a blob is large. That is written first, part by part, so that others can commit between.
        """
        for blob in entry.record.blobs if entry.record else ():
            if len(blob.data) > _PART_BYTES:
                for part, span in enumerate(blocks(len(blob.data), _PART_BYTES)):
                    self._writer.submit(
                        self._write_part, {"digest": blob.digest, "part": part, "data": blob.data[span]}
                    ).result()
        future: Future[Receipt | None] = Future()
        future.set_running_or_notify_cancel()
        self._waiting.append((entry, future))
        self._writer.submit(self._flush)
        return future

    def append(self, entry: Entry) -> None:
        self.submit(entry).result()

    def close(self) -> None:
        self._writer.shutdown()

    def _write_part(self, row: dict[str, Any]) -> None:
        with self._engine.begin() as connection:
            connection.execute(self._insert_blobs, row)

    def _flush(self) -> None:
        batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), _MOST_ENTRIES))]
        if not batch:
            return
        outcomes: Sequence[Receipt | Exception | None]
        try:
            with self._engine.begin() as connection:
                outcomes = self._write(connection, [entry for entry, _ in batch])
        except Exception as failure:
            self._known_at, outcomes = None, [failure] * len(batch)
        for (_, future), outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)

    def _write(self, connection: sa.Connection, entries: list[Entry]) -> list[Receipt | Conflict | None]:
        chain = _Chain(*connection.execute(_LOCK_HEAD).one())
        if chain.hash != self._known_at or len(self._latest) > 10_000:
            self._latest.clear()
        claims = [entry.record.claim for entry in entries if entry.record and entry.record.claim]
        taken = set(connection.scalars(_TAKEN, {"claims": claims})) if claims else set()

        outcomes = [self._admit(connection, entry, taken) or chain.extend(entry) for entry in entries]
        for insert, rows in (
            (self._insert_blobs, chain.blobs),
            (_INSERT_EVENTS, chain.events),
            (_INSERT_RECORDS, chain.records),
        ):
            if rows:
                connection.execute(insert, rows)
        connection.execute(_MOVE_HEAD, {"sequence": chain.sequence, "hash": chain.hash})
        self._known_at = chain.hash
        return outcomes

    def _admit(self, connection: sa.Connection, entry: Entry, taken: set[str]) -> Conflict | None:
        """Decided under the head's lock, so that one refused entry does not roll back the others."""
        record = entry.record
        if record and record.claim in taken:
            return Claimed()
        if any(self._latest_number(connection, version) != version.number for version in entry.requires):
            return Superseded()
        if record:
            if record.claim:
                taken.add(record.claim)
            if record.version[:2] in self._latest:
                self._latest[record.version[:2]] = record.version.number
        return None

    def _latest_number(self, connection: sa.Connection, version: Version) -> int:
        if version[:2] not in self._latest:
            self._latest[version[:2]] = connection.scalar(_LATEST, {"kind": version.kind, "id": version.id}) or 0
        return self._latest[version[:2]]


class _Chain:
    """The rows that one transaction adds after the head."""

    def __init__(self, sequence: int, hash: str) -> None:
        self.sequence, self.hash, self._time = sequence, hash, now()
        self.events: list[dict[str, Any]] = []
        self.records: list[dict[str, Any]] = []
        self.blobs: list[dict[str, Any]] = []

    def extend(self, entry: Entry) -> Receipt | None:
        self.sequence += 1
        record = entry.record
        event = {
            "sequence": self.sequence,
            "time": self._time,
            "actor": entry.actor,
            "action": entry.action,
            "study": entry.study,
            "details": entry.details | {"record": _summary(record)} if record else entry.details,
            "previous": self.hash,
        }
        self.hash = receipts.event_hash(event)
        place = {"sequence": self.sequence, "study": entry.study}
        self.events.append(place | {"hash": self.hash, "body": msgspec.json.encode(event)})
        receipt = entry.sign(self.sequence, self.hash) if entry.sign else None
        if record:
            self.records.append(place | _row(record, receipt))
            self.blobs += [
                {"digest": b.digest, "part": 0, "data": b.data} for b in record.blobs if len(b.data) <= _PART_BYTES
            ]
        return receipt


def _summary(record: Record) -> dict[str, Any]:
    return {
        "kind": record.version.kind,
        "id": record.version.id,
        "version": record.version.number,
        "format": FORMAT,
        "claim": record.claim,
        "digest": record_digest(record.document, record.payload),
        "blobs": [blob.digest for blob in record.blobs],
    }


def _row(record: Record, receipt: Receipt | None) -> dict[str, Any]:
    return {
        "kind": record.version.kind,
        "id": record.version.id,
        "version": record.version.number,
        "format": FORMAT,
        "claim": record.claim,
        "receipt": receipt and msgspec.json.encode(receipt),
        "document": record.document,
        "payload": record.payload,
    }
