"""The one way to write. Entries that arrive together share a transaction, and so one flush to disk."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import sqlalchemy as sa

from tiltcert.receipts.signatures import Receipt
from tiltcert.store.entries import Blob, Claimed, Conflict, Entry, Superseded, Version
from tiltcert.store.large_blobs import LargeBlobs, Work
from tiltcert.store.new_rows import PART_BYTES, NewRows
from tiltcert.store.write_connection import Busy, WriteConnection

Outcome = Receipt | Conflict | None

_PATIENCE_SECONDS = 30
_UNWELL_SECONDS = 5
_PROBE_SECONDS = 1


class Trail:
    def __init__(self, engine: sa.Engine) -> None:
        self._database = WriteConnection(engine)
        self._is_local = engine.name == "sqlite"
        self._writer = ThreadPoolExecutor(1, "trail")
        self._in_use = threading.Lock()
        self._waiting: deque[tuple[Sequence[Entry], Future[list[Outcome]]]] = deque()
        # Latest versions, as of the head `_known_at`. They hold until another process moves the head.
        self._latest: dict[tuple[str, str], int] = {}
        self._known_at: str | None = None
        self._large_blobs = LargeBlobs(engine, self._in_transaction)
        self._failed_at = -math.inf  # the latest commit, if that failed
        self._probed_at = -math.inf

    def append(self, entry: Entry) -> None:
        """Returns once the entry is durable, or raises a Conflict."""
        (outcome,) = self.submit([entry]).result()
        if isinstance(outcome, Conflict):
            raise outcome

    def submit(self, entries: Sequence[Entry]) -> Future[list[Outcome]]:
        """Done once the entries are durable or refused. Unless a blob is large, it waits on no lock and no network.

        A SQLite file that nobody else is writing is written here and now: waking a thread takes longer.
        """
        for blob in (blob for entry in entries for blob in _large_blobs(entry)):
            self._large_blobs.write_ahead(blob)
        future: Future[list[Outcome]] = Future()
        future.set_running_or_notify_cancel()
        self._waiting.append((entries, future))
        if self._is_local and self._in_use.acquire(blocking=False):
            try:
                self._flush(self._commit)
            except Busy:
                pass
            finally:
                self._in_use.release()
        if not future.done():
            self._writer.submit(self._flush_when_free)
        return future

    def require_writable(self) -> None:
        """Tries a write that leaves nothing behind. It may fit where a real one did not, so those count too."""

        def probe(database: WriteConnection) -> None:
            database.add_part("probe", 0, memoryview(bytes(2**13)))
            database.discard_blob("probe")

        if time.monotonic() < self._failed_at + _UNWELL_SECONDS:
            raise sa.exc.TimeoutError("the latest write failed")
        if time.monotonic() > self._probed_at + _PROBE_SECONDS:
            self._in_transaction(probe)
            self._probed_at = time.monotonic()

    def discard_unfinished(self) -> None:
        self._large_blobs.discard_unfinished()

    def close(self) -> None:
        self._writer.shutdown()
        self._database.close()

    def _in_transaction(self, work: Work) -> None:
        def attempt() -> None:
            with self._database.transaction():
                work(self._database)

        def when_free() -> None:
            with self._in_use:
                _patiently(attempt)

        self._writer.submit(when_free).result()

    def _flush_when_free(self) -> None:
        with self._in_use:
            self._flush(lambda entries: _patiently(self._commit, entries))

    def _flush(self, commit: Callable[[list[Entry]], list[Outcome]]) -> None:
        batch = [self._waiting.popleft() for _ in range(len(self._waiting))]
        try:
            outcomes = iter(commit([entry for entries, _ in batch for entry in entries]) if batch else ())
        except Busy:
            self._waiting.extendleft(reversed(batch))
            raise
        except Exception as failure:
            self._known_at = None
            self._failed_at = time.monotonic()
            for _, future in batch:
                future.set_exception(failure)
        else:
            for entries, future in batch:
                future.set_result([next(outcomes) for _ in entries])

    def _commit(self, entries: list[Entry]) -> list[Outcome]:
        database = self._database
        claims = set[str]()
        with database.transaction() as head:
            chain = NewRows(*head)
            if chain.hash != self._known_at or len(self._latest) > 10_000:
                self._latest.clear()
            outcomes = [self._admit(entry, claims) or chain.add(entry) for entry in entries]
            database.insert("blobs", chain.blobs)
            database.insert("events", chain.events)
            database.insert("records", chain.records)
            database.move_head(chain.sequence, chain.hash)
        self._known_at = chain.hash
        self._failed_at = -math.inf
        return outcomes

    def _admit(self, entry: Entry, claims: set[str]) -> Conflict | None:
        """Decided under the head's lock, so that one refused entry does not roll back the others."""
        record = entry.record
        if record and record.claim and (record.claim in claims or self._database.is_taken(record.claim)):
            return Claimed()
        for version in entry.requires:
            if self._latest_number(version) != version.number:
                return Superseded()
        large = _large_blobs(entry)
        if any(self._database.parts(blob.digest) != math.ceil(len(blob.data) / PART_BYTES) for blob in large):
            return Superseded()
        for blob in large:
            self._database.finish_blob(blob.digest)
        if record:
            if record.claim:
                claims.add(record.claim)
            if record.version[:2] in self._latest:
                self._latest[record.version[:2]] = record.version.number
        return None

    def _latest_number(self, version: Version) -> int:
        if (key := version[:2]) not in self._latest:
            self._latest[key] = self._database.latest(*key)
        return self._latest[key]


def _large_blobs(entry: Entry) -> list[Blob]:
    return [blob for blob in entry.record.blobs if len(blob.data) > PART_BYTES] if entry.record else []


def _patiently(write: Callable[..., Any], *arguments: Any) -> Any:
    # SQLite's own wait sleeps for longer and longer, so a busy worker would starve the others.
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            return write(*arguments)
        except Busy:
            time.sleep(0.0005)
    raise sa.exc.TimeoutError("the database stayed locked")
