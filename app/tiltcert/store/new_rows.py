"""The rows that one transaction adds after the head of the trail."""

from typing import Any

import msgspec

from tiltcert.receipts import signatures
from tiltcert.receipts.signatures import Receipt
from tiltcert.store.entries import Entry, Record, now, record_digest
from tiltcert.store.tables import FORMAT

# A larger blob has been written ahead, in parts of this size.
PART_BYTES = 2**20


class NewRows:
    def __init__(self, sequence: int, hash: str) -> None:
        self.sequence = sequence
        self.hash = hash
        self._time = now()
        self.events: list[dict[str, Any]] = []
        self.records: list[dict[str, Any]] = []
        self.blobs: list[dict[str, Any]] = []

    def add(self, entry: Entry) -> Receipt | None:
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
        self.hash = signatures.event_hash(event)
        place = {"sequence": self.sequence, "study": entry.study}
        self.events.append(place | {"hash": self.hash, "body": msgspec.json.encode(event)})
        receipt = entry.sign(self.sequence, self.hash) if entry.sign else None
        if record:
            self.records.append(place | _row(record, receipt))
            self.blobs += [
                {"digest": b.digest, "part": 0, "data": b.data} for b in record.blobs if len(b.data) <= PART_BYTES
            ]
        return receipt


def _identity(record: Record) -> dict[str, Any]:
    kind, id, version = record.version
    return {"kind": kind, "id": id, "version": version, "format": FORMAT, "claim": record.claim}


def _summary(record: Record) -> dict[str, Any]:
    digest = record_digest(record.document, record.payload)
    return _identity(record) | {"digest": digest, "blobs": [blob.digest for blob in record.blobs]}


def _row(record: Record, receipt: Receipt | None) -> dict[str, Any]:
    signed = receipt and msgspec.json.encode(receipt)
    return _identity(record) | {"receipt": signed, "document": record.document, "payload": record.payload}
