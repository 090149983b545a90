"""What is appended to the trail: an event, with the record and blobs that commit with it."""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from tiltcert.receipts.signatures import Receipt


class Version(NamedTuple):
    kind: str
    id: str
    number: int


@dataclass(slots=True)
class Blob:
    digest: str
    data: bytes

    @classmethod
    def of(cls, data: bytes) -> "Blob":
        return cls(hashlib.sha256(data).hexdigest(), data)


@dataclass(slots=True)
class Record:
    version: Version
    document: bytes  # JSON
    payload: bytes = b""
    blobs: Sequence[Blob] = ()
    claim: str | None = None  # something that only one record may ever hold, such as a name


@dataclass(slots=True)
class Entry:
    action: str
    actor: str
    study: str | None = None
    details: dict[str, Any] = field(default_factory=dict)
    record: Record | None = None
    # The versions that the entry was computed from. It commits only if they are still the latest.
    requires: Sequence[Version] = ()
    sign: Callable[[int, str], Receipt] | None = None


class Conflict(Exception):
    """Another writer got there first, and nothing of this entry was stored."""


class Superseded(Conflict):
    pass


class Claimed(Conflict):
    pass


def claim(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()


def record_digest(document: bytes, payload: bytes) -> str:
    digest = hashlib.sha256(len(document).to_bytes(8) + document)
    digest.update(payload)
    return digest.hexdigest()


def new_id(prefix: str) -> str:
    """Ordered by time, which keeps the index's newest entries on one page."""
    return f"{prefix}_{time.time_ns() // 1_000_000:011x}{os.urandom(8).hex()}"


def now(plus_days: float = 0) -> str:
    return (datetime.now(UTC) + timedelta(plus_days)).isoformat("T", "milliseconds")[:-6] + "Z"
