"""The connection that a process writes through.

Its statements are built by SQLAlchemy and compiled once, but run on the driver's own cursor: for one
certificate, SQLAlchemy's execution layer would take longer than the flush to disk.
"""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from tiltcert.store.tables import blobs, events, head, records, unfinished

_STALL_SECONDS = 10
# A replica that was paused in its commit would hold the head's lock for good. It has acknowledged nothing yet.
_END_STALLED_WRITERS = f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE relation = 'head'::regclass AND mode = 'RowExclusiveLock' AND datname = current_database()
    AND usename = current_user AND wait_event = 'ClientRead' AND state_change < now() - interval '{_STALL_SECONDS} s'
"""
_LOCK_TIMED_OUT = "55P03"
_READ_ONLY = ("25006", "42501")  # by a setting or as a standby, and by its grants


class Busy(Exception):
    """Another process is writing."""


class WriteConnection:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._connection: Any = None
        self._outage: type[Exception] = engine.dialect.loaded_dbapi.OperationalError
        dialect = type(engine.dialect)(paramstyle="named" if engine.name == "sqlite" else "pyformat")  # type: ignore[call-arg]
        insert = sqlite.insert if engine.name == "sqlite" else postgresql.insert
        digest = sa.bindparam("digest", type_=sa.Text)
        parts = sa.select(sa.func.count()).where(blobs.c.digest == digest)
        is_new = ~sa.exists().where(blobs.c.digest == digest)
        statements: dict[str, sa.ClauseElement] = {
            # Unlike SELECT … FOR UPDATE on the last event, this makes writers queue, on both databases.
            "lock": sa.update(head).values(sequence=head.c.sequence).returning(head.c.sequence, head.c.hash),
            "move": sa.update(head).values(sequence=sa.bindparam("sequence"), hash=sa.bindparam("hash")),
            "latest": sa.select(sa.func.max(records.c.version)).where(
                records.c.kind == sa.bindparam("kind"), records.c.id == sa.bindparam("id")
            ),
            "taken": sa.select(records.c.sequence).where(records.c.claim == sa.bindparam("claim")),
            "blobs": insert(blobs).on_conflict_do_nothing(),
            "begin blob": insert(unfinished)
            .from_select(["digest"], sa.select(digest).where(is_new))
            .on_conflict_do_nothing(),
            "parts": parts,
            "finish blob": sa.delete(unfinished).where(unfinished.c.digest == digest),
            "discard blob": sa.delete(blobs).where(blobs.c.digest == digest, blobs.c.digest.in_(sa.select(unfinished))),
            "events": insert(events),
            "records": insert(records),
        }
        self._sql = {name: str(statement.compile(dialect=dialect)) for name, statement in statements.items()}

    @contextmanager
    def transaction(self) -> Iterator[tuple[int, str]]:
        """Holds the head's lock, and gives its sequence and hash. Raises Busy rather than wait for long."""
        try:
            yield self._lock()
            self._connection.commit()
        except Busy:
            raise
        except BaseException as error:
            self.close()
            if isinstance(error, self._outage) or getattr(error, "sqlstate", None) in _READ_ONLY:
                raise sa.exc.OperationalError(None, None, error) from error
            raise

    def latest(self, kind: str, id: str) -> int:
        return int(self._cursor.execute(self._sql["latest"], {"kind": kind, "id": id}).fetchall()[0][0] or 0)

    def is_taken(self, claim: str) -> bool:
        return bool(self._cursor.execute(self._sql["taken"], {"claim": claim}).fetchall())

    def insert(self, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self._cursor.executemany(self._sql[table], rows)

    def add_part(self, digest: str, part: int, data: memoryview) -> None:
        self._cursor.execute(self._sql["begin blob"], {"digest": digest})
        self.insert("blobs", [{"digest": digest, "part": part, "data": data}])

    def parts(self, digest: str) -> int:
        return int(self._cursor.execute(self._sql["parts"], {"digest": digest}).fetchall()[0][0])

    def finish_blob(self, digest: str) -> None:
        """From now on it is kept for good."""
        self._cursor.execute(self._sql["finish blob"], {"digest": digest})

    def discard_blob(self, digest: str) -> None:
        """Unless something refers to it."""
        self._cursor.execute(self._sql["discard blob"], {"digest": digest})
        self.finish_blob(digest)

    def move_head(self, sequence: int, hash: str) -> None:
        self._cursor.execute(self._sql["move"], {"sequence": sequence, "hash": hash})

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _lock(self) -> tuple[int, str]:
        is_new = self._connection is None
        if is_new:
            self._connect()
        try:
            ((sequence, hash),) = self._cursor.execute(self._sql["lock"]).fetchall()
        except self._outage as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
                self._connection.rollback()
                raise Busy from error
            if getattr(error, "sqlstate", None) == _LOCK_TIMED_OUT:
                self._connection.rollback()
                self._cursor.execute(_END_STALLED_WRITERS)
                self._connection.commit()
                raise Busy from error
            if is_new:
                raise
            self.close()  # it may only have been dropped while it was idle
            return self._lock()
        return sequence, hash

    def _connect(self) -> None:
        pooled = self._engine.raw_connection()
        self._connection = pooled.driver_connection
        pooled.detach()
        self._cursor = self._connection.cursor()
        if self._engine.name == "sqlite":
            self._cursor.execute("PRAGMA busy_timeout=0")
        else:
            self._cursor.execute("SET lock_timeout = '2s'")
            self._connection.commit()
