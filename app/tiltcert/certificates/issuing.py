"""From computed results to a signed certificate in the trail."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from tiltcert import receipts
from tiltcert.certificates.certificate import KIND, Certificate, Columns
from tiltcert.errors import TiltcertError
from tiltcert.receipts import Receipt
from tiltcert.store import Store
from tiltcert.store.entries import Blob, Entry, Record, Version, claim, new_id, now
from tiltcert.store.keys import ApiKey


@dataclass(frozen=True, slots=True)
class Caller:
    key: ApiKey
    idempotency_key: str | None = None

    @property
    def claim(self) -> str | None:
        return self.idempotency_key and claim(KIND, self.key.id, self.idempotency_key)


class Repeated(Exception):
    """The request was answered before, with this certificate."""

    def __init__(self, certificate: Certificate) -> None:
        self.certificate = certificate


def fingerprint(*request: Any) -> str:
    """Tells a retry from another request under the same idempotency key, on parsed content."""
    return hashlib.sha256(msgspec.json.encode(request)).hexdigest()


def earlier_answer(store: Store, caller: Caller, request: str) -> Certificate | None:
    if not caller.claim or (row := store.read.claimant(caller.claim)) is None:
        return None
    first = Certificate.from_row(row)
    if first.header["provenance"]["request"] != request:
        raise TiltcertError(
            "idempotency-key-reused", "This Idempotency-Key was used for a different request. Use a new one."
        )
    return first


class Draft:
    """A certificate that is worked out, but is not one until `submit` has made it durable."""

    def __init__(
        self,
        store: Store,
        caller: Caller,
        basis: Version,
        fields: dict[str, Any],
        columns: Columns,
        blobs: Sequence[Blob] = (),
    ) -> None:
        self._store, self._caller, self._basis, self._columns = store, caller, basis, columns
        self._header = header = {"id": new_id("ct"), "created_at": now(), **fields}
        payload = receipts.canonical_columns(columns)
        self._content = receipts.content_digest(header, payload)
        self._record = Record(Version(KIND, header["id"], 1), msgspec.json.encode(header), payload, blobs, caller.claim)

    def submit(self) -> Future[Receipt | None]:
        """Fails with Superseded if its basis or the signing key has changed, and Claimed for a retry."""
        key = self._store.signer.current
        return self._store.trail.submit(
            Entry(
                action="certificate-issued",
                actor=self._caller.key.actor,
                study=self._basis.id,
                details={"certificate": self._header["id"], **self._header["summary"]},
                record=self._record,
                requires=(self._basis, key.version),
                sign=partial(key.sign, self._content),
            )
        )

    def certificate(self, receipt: Receipt | None) -> Certificate:
        assert receipt is not None
        return Certificate(self._header, self._columns, receipt)

    def earlier_answer(self) -> Certificate:
        first = earlier_answer(self._store, self._caller, self._header["provenance"]["request"])
        assert first is not None
        return first
