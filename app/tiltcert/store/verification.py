"""Checks a database against its own trail: every event, record, blob and signature."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import msgspec
import sqlalchemy as sa
from joblib import Parallel, delayed

from tiltcert.core.errors import TiltcertError
from tiltcert.receipts import signatures
from tiltcert.receipts.chain import ChainCheck, broken
from tiltcert.store import signing
from tiltcert.store.entries import record_digest
from tiltcert.store.reader import Row, event_json
from tiltcert.store.tables import blobs, events, head, records

_EVENTS_IN_A_STRETCH = 25_000
# Its fields are read several times as fast as those of SQLAlchemy's own rows.
_Joined: Any = msgspec.defstruct(
    "Joined", [*(str(column.name) for column in events.c), *(f"record_{column.name}" for column in records.c)], gc=False
)


def _columns(table: sa.Table, prefix: str = "") -> list[sa.Label[Any]]:
    # An edit made in the sqlite3 shell can leave text where bytes were, and must show as an edit.
    return [
        (sa.cast(column, column.type) if isinstance(column.type, sa.LargeBinary) else column).label(
            prefix + column.name
        )
        for column in table.c
    ]


def verify_database(
    engine: sa.Engine,
    kept: Sequence[bytes] = (),
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> int:
    """The number of events. A server may be writing meanwhile. A long trail is checked in stretches, on every core."""
    with engine.connect() as connection:
        _pin_snapshot(connection)
        last, last_hash = connection.execute(sa.select(head.c.sequence, head.c.hash)).one()
        newest, oldest = (
            connection.scalar(sa.select(end(events.c.sequence))) or 0 for end in (sa.func.max, sa.func.min)
        )
        stored = connection.scalar(sa.select(sa.func.count()).select_from(records))
        check = ChainCheck(kept)
        starts = range(0, newest, _EVENTS_IN_A_STRETCH)
        stretches = Parallel(min(len(starts), os.cpu_count() or 1) or 1, return_as="generator")(
            delayed(_check_stretch)(engine.url, start, min(start + _EVENTS_IN_A_STRETCH, newest), kept)
            for start in starts
        )
        intact = set(_intact_blobs(connection))
        described = 0
        for stretch in stretches:
            if stretch.fault:
                raise stretch.fault
            for digest, (sequence, name) in stretch.blobs.items():
                if digest not in intact:
                    raise broken(sequence, f"a table, surrogate or set of weights of {name} was edited or removed")
            check.start_after(stretch.sequence, stretch.hash, ())
            described += stretch.records
            progress(check.sequence, last)
    if (check.sequence, check.hash) != (last, last_hash) or oldest < 1:
        raise broken(check.sequence + 1, f"the head, at event {last}, does not match the last event")
    if described != stored:
        raise broken(check.sequence, "the database holds a record that no event describes")
    return check.finish()


@dataclass
class _Stretch:
    """What was found. A fault is handed back and not raised, so that the earliest is the one that is reported."""

    sequence: int = 0
    hash: str = ""
    records: int = 0
    blobs: dict[str, tuple[int, str]] = field(default_factory=dict)  # each with the first record that refers to it
    fault: TiltcertError | None = None


def _check_stretch(url: sa.URL, after: int, until: int, kept: Sequence[bytes]) -> _Stretch:
    """Rows never change, so it needs no share in the caller's snapshot."""
    found = _Stretch()
    check = ChainCheck(kept)
    joined = sa.select(*_columns(events), *_columns(records, "record_")).outerjoin_from(
        events, records, records.c.sequence == events.c.sequence
    )
    query = joined.where(events.c.sequence.between(after + 1, until)).order_by(events.c.sequence)
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        try:
            if after:
                _resume(check, connection, after)
            for cells in _streamed(connection, query):
                row = _Joined(*cells)
                event = check.add(event_json(row))
                if (row.sequence, row.study) != (event["sequence"], event["study"]):
                    raise broken(check.sequence, "its row was edited")
                if "record" in event["details"]:
                    _check_record(row, event, found, check)
            if check.sequence != until:
                raise broken(check.sequence + 1, "it is missing")
        except TiltcertError as fault:
            found.fault = fault
    found.sequence, found.hash = check.sequence, check.hash
    return found


def _resume(check: ChainCheck, connection: sa.Connection, after: int) -> None:
    """The stretches before this one check the hash and the keys that it starts from."""
    hash = connection.scalar(sa.select(events.c.hash).where(events.c.sequence == after))
    keys = sa.select(records.c.document).where(records.c.kind == signing.KIND, records.c.sequence <= after)
    try:
        pems = [msgspec.json.decode(each, type=signing.PublicKey).pem for each in connection.scalars(keys)]
    except ValueError as error:
        raise broken(after, "a stored signing key was edited") from error
    check.start_after(after, hash or "", pems)


def _check_record(row: Any, event: dict[str, Any], stretch: _Stretch, check: ChainCheck) -> None:
    stated = event["details"]["record"]
    name = f"the stored {stated['kind']} {stated['id']}"
    if row.record_sequence is None:
        raise broken(check.sequence, f"{name} was removed")
    found = (row.record_kind, row.record_id, row.record_version, row.record_format, row.record_claim)
    if (
        found != tuple(stated[field] for field in ("kind", "id", "version", "format", "claim"))
        or row.record_study != event["study"]
        or record_digest(row.record_document, row.record_payload) != stated["digest"]
    ):
        raise broken(check.sequence, f"{name} was edited")
    stretch.records += 1
    for digest in stated["blobs"]:
        stretch.blobs.setdefault(digest, (check.sequence, name))
    if stated["kind"] == "certificate" and not _has_true_receipt(row, check):
        raise broken(check.sequence, f"the receipt of {name} does not verify")


def _has_true_receipt(row: Any, check: ChainCheck) -> bool:
    try:
        receipt = msgspec.json.decode(row.record_receipt or b"", type=signatures.Receipt)
    except ValueError:
        return False
    content = signatures.content_digest(msgspec.json.decode(row.record_document), row.record_payload)
    return (receipt.sequence, receipt.hash) == (check.sequence, check.hash) and check.is_signed(receipt, content)


def _intact_blobs(connection: sa.Connection) -> Iterator[str]:
    rows = _streamed(connection, sa.select(*_columns(blobs)).order_by(blobs.c.digest, blobs.c.part))
    for digest, parts in groupby(rows, lambda row: str(row[0])):
        found = hashlib.sha256()
        for _, _, data in parts:
            found.update(data)
        if found.hexdigest() == digest:
            yield digest


def _pin_snapshot(connection: sa.Connection) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN")
    else:
        connection.execution_options(isolation_level="REPEATABLE READ")


def _streamed(connection: sa.Connection, query: sa.Executable) -> Iterator[Row]:
    yield from connection.execute(query, execution_options={"yield_per": 32})
