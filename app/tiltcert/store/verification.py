"""Checks a database against its own trail: every event, record, blob and signature."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import msgspec
import sqlalchemy as sa

from tiltcert.receipts import signatures
from tiltcert.receipts.chain import ChainCheck, broken
from tiltcert.store.entries import record_digest
from tiltcert.store.reader import Row, event_json
from tiltcert.store.tables import blobs, events, head, records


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
    """The number of events. A server may be writing meanwhile."""
    with engine.connect() as connection:
        _pin_snapshot(connection)
        last, last_hash = connection.execute(sa.select(head.c.sequence, head.c.hash)).one()
        intact = set(_intact_blobs(connection))
        check = ChainCheck(kept)
        described = 0
        joined = sa.select(*_columns(events), *_columns(records, "record_")).outerjoin_from(
            events, records, records.c.sequence == events.c.sequence
        )
        for row in _streamed(connection, joined.order_by(events.c.sequence)):
            event = check.add(event_json(row))
            if (row.sequence, row.study) != (event["sequence"], event["study"]):
                raise broken(check.sequence, "its row was edited")
            if "record" in event["details"]:
                _check_record(row, event, intact, check)
                described += 1
            if check.sequence % 1000 == 0:
                progress(check.sequence, last)
        if (check.sequence, check.hash) != (last, last_hash):
            raise broken(check.sequence + 1, f"the head, at event {last}, does not match the last event")
        if described != connection.scalar(sa.select(sa.func.count()).select_from(records)):
            raise broken(check.sequence, "the database holds a record that no event describes")
    return check.finish()


def _check_record(row: Row, event: dict[str, Any], intact: set[str], check: ChainCheck) -> None:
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
    if not intact.issuperset(stated["blobs"]):
        raise broken(check.sequence, f"a table, surrogate or set of weights of {name} was edited or removed")
    if stated["kind"] == "certificate" and not _has_true_receipt(row, check):
        raise broken(check.sequence, f"the receipt of {name} does not verify")


def _has_true_receipt(row: Row, check: ChainCheck) -> bool:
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
